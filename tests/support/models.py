"""Tiny random models, and what plain transformers computes with any model."""

import numpy as np
import torch
import transformers

_WAV2VEC2 = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "conv_dim": (16,) * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
}
_WHISPER = {
    "d_model": 32,
    "encoder_layers": 3,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 48,
    "decoder_layers": 1,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 8,
    "vocab_size": 8,
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0),
}


def _wav2vec2(family="Wav2Vec2", normalise=True, **settings):
    config = getattr(transformers, f"{family}Config")(**_WAV2VEC2 | settings)
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=normalise)
    return getattr(transformers, f"{family}ForCTC")(config), extractor


def _whisper(bands=80, architecture="WhisperForConditionalGeneration"):
    config = transformers.WhisperConfig(**_WHISPER, num_mel_bins=bands)
    return getattr(transformers, architecture)(config), transformers.WhisperFeatureExtractor(bands)


def _conformer(**settings):
    sizes = {name: value for name, value in _WAV2VEC2.items() if "conv" not in name}
    config = transformers.Wav2Vec2BertConfig(**sizes, vocab_size=8, **settings)
    return transformers.Wav2Vec2BertForCTC(config), transformers.SeamlessM4TFeatureExtractor()


_STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}

TINY_MODELS = {
    "group-norm": _wav2vec2,
    "unnormalised": lambda: _wav2vec2(normalise=False, conv_bias=True, hidden_act="relu"),
    "stable-norm": lambda: _wav2vec2(**_STABLE),
    "mms": lambda: _wav2vec2(**_STABLE, adapter_attn_dim=4),
    "hubert": lambda: _wav2vec2("Hubert", conv_pos_batch_norm=True, feat_proj_layer_norm=False),
    "hubert-large": lambda: _wav2vec2("Hubert", **_STABLE),
    "wavlm": lambda: _wav2vec2("WavLM", normalise=False),
    "wavlm-large": lambda: _wav2vec2("WavLM", **_STABLE),
    "data2vec": lambda: _wav2vec2("Data2VecAudio", num_conv_pos_embeddings=3),
    "conformer": _conformer,
    "conformer-rotary": lambda: _conformer(position_embeddings_type="rotary"),
    "whisper": _whisper,
    "whisper-128": lambda: _whisper(128, "WhisperModel"),
}


def save_tiny_model(kind, folder, seed=0):
    torch.manual_seed(seed)
    model, extractor = TINY_MODELS[kind]()
    with torch.no_grad():
        # Fresh biases are zero and fresh norms do nothing, which would hide a missing one.
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return folder


class PlainModel:
    """One utterance at a time, in float32, with no embstore code."""

    def __init__(self, source):
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(source)
        model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32).eval()
        self.is_whisper = model.config.model_type == "whisper"
        self.model = model.encoder if self.is_whisper else model

    @torch.no_grad()
    def __call__(self, wave):
        """(layer, time, feature)"""
        inputs = self.extractor(wave, sampling_rate=16_000, return_tensors="pt")
        output = self.model(**inputs, output_hidden_states=True)
        layers = torch.cat([*output.hidden_states[:-1], output.last_hidden_state]).numpy()
        if "input_values" in inputs:
            return layers
        frames = -(-len(wave) // 320) if self.is_whisper else inputs["attention_mask"].sum()
        return layers[:, :frames]

    @torch.no_grad()
    def convolution(self, wave, number):
        """(1, time, feature)"""
        caught = []
        layer = self.model.feature_extractor.conv_layers[number]
        hook = layer.register_forward_hook(lambda module, inputs, output: caught.append(output))
        self(wave)
        hook.remove()
        return caught[0].mT.numpy()


def worst_error(stored, plain):
    """The largest relative L2 error of a layer."""
    stored = np.asarray(stored, np.float32)
    assert stored.shape == plain.shape
    return (np.linalg.norm(stored - plain, axis=(1, 2)) / np.linalg.norm(plain, axis=(1, 2))).max()
