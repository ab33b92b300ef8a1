"""Encoders. Each family is one `Encoder`, listed here."""

from embstore.ingest.encoders import described
from embstore.ingest.encoders.checkpoint import find_checkpoint
from embstore.ingest.encoders.data2vec import Data2Vec
from embstore.ingest.encoders.encoder import Encoder, Pretrained
from embstore.ingest.encoders.formants import FirstTwoFormants, Formants
from embstore.ingest.encoders.spec import ModelSpec
from embstore.ingest.encoders.spectral import Acoustic, LogMel, Mfcc
from embstore.ingest.encoders.undescribed import Undescribed
from embstore.ingest.encoders.wav2vec2 import Hubert, Wav2Vec2
from embstore.ingest.encoders.wav2vec2_bert import Wav2Vec2Bert
from embstore.ingest.encoders.wavlm import WavLM
from embstore.ingest.encoders.whisper import Whisper
from embstore.schemas.errors import InputError

FAMILIES: dict[str, type[Pretrained]] = {
    "wav2vec2": Wav2Vec2,
    "hubert": Hubert,
    "wavlm": WavLM,
    "data2vec-audio": Data2Vec,
    "unispeech-sat": described.UniSpeechSat,
    "wav2vec2-conformer": described.Wav2Vec2Conformer,
    "wav2vec2-bert": Wav2Vec2Bert,
    "whisper": Whisper,
    "moonshine": described.Moonshine,
    **dict.fromkeys(
        ("parakeet_ctc", "parakeet_rnnt", "parakeet_tdt", "parakeet_encoder"), described.Parakeet
    ),
    **dict.fromkeys(("qwen2_audio", "qwen2_audio_encoder"), described.Qwen2Audio),
    **dict.fromkeys(("qwen2_5_omni", "qwen2_5_omni_thinker"), described.Qwen25Omni),
    **dict.fromkeys(("voxtral", "voxtral_encoder"), described.Voxtral),
    "mimi": described.Mimi,
}
"""By the `model_type` of a checkpoint's configuration."""

ACOUSTIC: dict[str, type[Acoustic]] = {
    "logmel": LogMel,
    "mfcc": Mfcc,
    "formants": Formants,
    "f1f2": FirstTwoFormants,
}


def find_encoder(model: str) -> Encoder:
    """The encoder for anything that `--model` takes. It loads no weights yet."""
    spec = ModelSpec.parse(model)
    if spec.base in ACOUSTIC:
        return ACOUSTIC[spec.base](spec)
    checkpoint = find_checkpoint(spec)
    try:
        family = FAMILIES.get(checkpoint.config["model_type"], Undescribed)
        encoder = family(checkpoint)
        sizes = (encoder.depth, encoder.features, encoder.max_samples, encoder.grid.hop)
        if odd := [size for size in sizes if type(size) is not int or size < 1]:
            raise ValueError(f"{odd[0]!r:.20} stands where a positive whole number should")
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"The configuration of {model} lacks {error}.") from error
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"The configuration of {model} is not valid: {cause}.") from error
    return encoder
