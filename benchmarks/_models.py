"""Models of real shapes, with no download."""

from pathlib import Path

import torch
import transformers

_LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
_STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "intermediate_size": 4096}


def _whisper(blocks: int, width: int) -> tuple[str, str, dict]:
    heads = {f"{side}_attention_heads": width // 64 for side in ("encoder", "decoder")}
    sizes = {"d_model": width, "encoder_layers": blocks, "encoder_ffn_dim": 4 * width}
    return "Whisper", "Whisper", sizes | heads | {"decoder_layers": 0}


MODELS = {
    "wav2vec2-base": ("Wav2Vec2", "Wav2Vec2", {}),
    "wavlm-large": ("WavLM", "Wav2Vec2", _LARGE | _STABLE),
    "w2v-bert": ("Wav2Vec2Bert", "SeamlessM4T", {}),
    "whisper-tiny": _whisper(4, 384),
    "whisper-base": _whisper(6, 512),
    "whisper-small": _whisper(12, 768),
}
"""The family, that of the feature extractor, and the settings."""


def save_model(folder: Path, weights: bool = True) -> Path:
    """The one that has the folder's name, with random weights."""
    family, extractor, settings = MODELS[folder.name]
    torch.manual_seed(0)
    transformers.utils.logging.disable_progress_bar()
    config = getattr(transformers, f"{family}Config")(**settings)
    (transformers.AutoModel.from_config(config) if weights else config).save_pretrained(folder)
    getattr(transformers, f"{extractor}FeatureExtractor")().save_pretrained(folder)
    return folder
