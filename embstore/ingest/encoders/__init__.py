"""Encoder families. Each is one file with one `Encoder`, listed here."""

from embstore.ingest.encoders.checkpoint import find_checkpoint
from embstore.ingest.encoders.encoder import Encoder
from embstore.ingest.encoders.wav2vec2 import Wav2Vec2
from embstore.ingest.encoders.whisper import Whisper
from embstore.schemas.errors import InputError

FAMILIES: dict[str, type[Encoder]] = {"wav2vec2": Wav2Vec2, "whisper": Whisper}


def find_encoder(model: str) -> Encoder:
    """The encoder for a hub id or a folder, with or without `NAME=` before it. It loads nothing."""
    checkpoint = find_checkpoint(model, list(FAMILIES))
    try:
        return FAMILIES[checkpoint.model.family](checkpoint)
    except KeyError as error:
        raise InputError(f"The configuration of {model} lacks {error}.") from error
