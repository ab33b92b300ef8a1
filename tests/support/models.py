"""Tiny random models, and what plain transformers computes with any model."""

import re
from contextlib import ExitStack

import numpy as np
import torch
import transformers

_SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
_TEXT = _SIZES | {"num_hidden_layers": 1, "num_key_value_heads": 2, "vocab_size": 8}
_TOWER = {"d_model": 32, "encoder_layers": 3, "encoder_attention_heads": 2, "encoder_ffn_dim": 48}
_WAV2VEC2 = _SIZES | {
    "num_attention_heads": 4,
    "conv_dim": (16,) * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
}
_WHISPER = _TOWER | {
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


def _parakeet():
    encoder = _SIZES | {"subsampling_conv_channels": 8}
    config = transformers.ParakeetCTCConfig(encoder_config=encoder, vocab_size=8, pad_token_id=7)
    return transformers.ParakeetForCTC(config), transformers.ParakeetFeatureExtractor()


def _moonshine():
    config = transformers.MoonshineConfig(
        hidden_size=32,
        intermediate_size=48,
        vocab_size=8,
        encoder_num_hidden_layers=3,
        decoder_num_hidden_layers=1,
        encoder_num_attention_heads=2,
        decoder_num_attention_heads=2,
    )
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=False)
    return transformers.MoonshineForConditionalGeneration(config), extractor


def _language_model(family, text, **audio):
    config = getattr(transformers, f"{family}Config")(
        audio_config=audio, text_config=_TEXT | {"model_type": text}
    )
    config.audio_token_id = 7
    model = getattr(transformers, f"{family}ForConditionalGeneration")(config)
    return model, transformers.WhisperFeatureExtractor(128)


def _omni():
    sizes = {"hidden_size": 16, "intermediate_size": 8, "out_hidden_size": 32}
    thinker = {
        "audio_config": _TOWER | {"output_dim": 32},
        "text_config": _TEXT,
        "vision_config": sizes | {"depth": 1, "num_heads": 2},
    }
    config = transformers.Qwen2_5OmniConfig(thinker_config=thinker, enable_audio_output=False)
    model = transformers.Qwen2_5OmniForConditionalGeneration(config)
    return model, transformers.WhisperFeatureExtractor(128, chunk_length=40)


def _mimi():
    quantiser = {"codebook_size": 4, "codebook_dim": 8, "vector_quantization_hidden_dimension": 8}
    config = transformers.MimiConfig(
        **_SIZES | quantiser,
        num_key_value_heads=2,
        num_filters=2,
        upsample_groups=32,
        num_quantizers=2,
    )
    return transformers.MimiModel(config), transformers.EncodecFeatureExtractor()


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
    "unispeech-sat": lambda: _wav2vec2("UniSpeechSat"),
    "conformer": _conformer,
    "conformer-rotary": lambda: _conformer(position_embeddings_type="rotary"),
    "whisper": _whisper,
    "whisper-128": lambda: _whisper(128, "WhisperModel"),
}
"""Those that have a fast path."""

PLAIN_MODELS = {
    "wav2vec2-conformer": lambda: _wav2vec2("Wav2Vec2Conformer", vocab_size=8),
    "wav2vec2-conformer-rotary": lambda: _wav2vec2(
        "Wav2Vec2Conformer", **_STABLE, vocab_size=8, position_embeddings_type="rotary"
    ),
    "parakeet": _parakeet,
    "moonshine": _moonshine,
    "qwen2-audio": lambda: _language_model("Qwen2Audio", "qwen2", **_TOWER),
    "qwen2.5-omni": _omni,
    "voxtral": lambda: _language_model("Voxtral", "llama", **_SIZES),
    "mimi": _mimi,
    "undescribed": lambda: _wav2vec2("UniSpeech", **_STABLE),
}
ALL_MODELS = TINY_MODELS | PLAIN_MODELS


def save_tiny_model(kind, folder, seed=0):
    torch.manual_seed(seed)
    model, extractor = ALL_MODELS[kind]()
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


class WholeModel:
    """What reaches and leaves an audio encoder's blocks as its whole model hears one utterance."""

    def __init__(self, folder):
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
        config = transformers.AutoConfig.from_pretrained(folder)
        self.family = config.model_type
        architecture = getattr(transformers, config.architectures[0])
        if self.family == "qwen2_5_omni":
            architecture = transformers.Qwen2_5OmniThinkerForConditionalGeneration
        self.model = architecture.from_pretrained(folder, dtype=torch.float32).eval()

    @torch.no_grad()
    def __call__(self, wave):
        """(layer, time, feature), for a wave at the model's own rate."""
        stacks = dict(self.model.named_modules())
        name = next(
            name
            for name in stacks
            if re.search(r"(encoder|_tower|r_transformer)\.layers$", name)
            and len(stacks[name]) == 3
        )
        owner, blocks, caught = stacks[name.removesuffix(".layers")], stacks[name], []
        has_norm = hasattr(owner, "layer_norm") and self.family != "qwen2_audio"

        def keep(module, inputs, output=None):
            value = inputs if output is None else output
            caught.append((value[0] if isinstance(value, tuple) else value).reshape(-1, 32))

        with ExitStack() as hooks:
            hooks.enter_context(blocks[0].register_forward_pre_hook(keep))
            for part in (*blocks[:-1], owner.layer_norm if has_norm else blocks[-1]):
                hooks.enter_context(part.register_forward_hook(keep))
            frames = self._hear(wave)
        return torch.stack(caught).numpy()[:, :frames]

    def _hear(self, wave):
        """Returns the number of frames that are not padding, if any are."""
        model, rate = self.model, self.extractor.sampling_rate
        inputs = self.extractor(wave, sampling_rate=rate, return_tensors="pt", **self._options)
        spectra, mask = inputs.get("input_features"), inputs.get("attention_mask")
        match self.family:
            case "mimi":
                model.encode(inputs["input_values"])
            case "moonshine":
                model(inputs["input_values"], decoder_input_ids=torch.tensor([[1]]))
            case "qwen2_5_omni":
                model.model.get_audio_features(spectra, mask)
            case "voxtral":
                model.model.get_audio_features(spectra)
                return -(-len(wave) // 320)
            case "qwen2_audio":
                frames, tokens = model.model.audio_tower._get_feat_extract_output_lengths(
                    mask.sum()
                )
                ids = torch.tensor([[1, 1] + [7] * tokens])
                model(ids, spectra, torch.ones_like(ids), mask)
                return frames
            case "parakeet_ctc":
                return model.encoder(**inputs).attention_mask.sum()
            case _:
                model(**inputs)
        return None

    @property
    def _options(self):
        return {"return_attention_mask": True} if self.family.startswith("qwen") else {}


def worst_error(stored, plain):
    """The largest relative L2 error of a layer."""
    stored = np.asarray(stored, np.float32)
    assert stored.shape == plain.shape
    return (np.linalg.norm(stored - plain, axis=(1, 2)) / np.linalg.norm(plain, axis=(1, 2))).max()
