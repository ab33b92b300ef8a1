"""Encoders. Each family is one file with one `Encoder`, listed here."""

from embstore.ingest.encoders.checkpoint import find_checkpoint
from embstore.ingest.encoders.data2vec import Data2Vec
from embstore.ingest.encoders.encoder import Encoder, Pretrained
from embstore.ingest.encoders.formants import FirstTwoFormants, Formants
from embstore.ingest.encoders.spec import ModelSpec
from embstore.ingest.encoders.spectral import Acoustic, LogMel, Mfcc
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
    "wav2vec2-bert": Wav2Vec2Bert,
    "whisper": Whisper,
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
    checkpoint = find_checkpoint(spec, list(FAMILIES))
    try:
        return FAMILIES[checkpoint.model.family](checkpoint)
    except KeyError as error:
        raise InputError(f"The configuration of {model} lacks {error}.") from error
