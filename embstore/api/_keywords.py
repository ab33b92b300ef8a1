"""What the functions' keywords take. `--help` shows some of it, so this imports no library."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, TypedDict, get_args

if TYPE_CHECKING:
    from embstore.inputs.frames import Frame

MODELS = ("facebook/wav2vec2-base", "openai/whisper-small")
DEMO_MODEL = "facebook/wav2vec2-base-960h"
TASK = "ccr-detection"
SEED = 42

type Location = str | os.PathLike[str]
type Out = Location | bool | None
"""A folder for the results, True for a new one under ./results, or None to write nothing."""
type Table = Location | Frame
"""A sheet's path, or a polars or pandas table. For tokens, also a finder's name."""
type Names = str | Iterable[str]
type Options = Mapping[str, object]
type Case = Literal["merge", "keep"]

CHOICES: dict[str, tuple[str, ...]] = {
    "label_case": get_args(Case.__value__),
    "speaker_case": get_args(Case.__value__),
    "label_type": ("classes", "number"),
    "normalise": ("speaker", "none"),
    "metric": ("cosine", "euclidean", "dtw"),
    "precision": ("float16", "int8"),
    "mp3_clock": ("praat", "libsndfile"),
}


class CorpusKeywords(TypedDict, total=False):
    """They say how to read a corpus. See docs/corpora.md."""

    format: str | None
    audio: Location | None
    encoding: str | None
    speaker: str | None
    speaker_case: Case | None
    word_tier: str | int | None
    phone_tier: str | int | None
    transcript_tier: str | int | None
    speaker_tiers: Names
    channel_per_speaker: bool
    channel: int | None
    mp3_clock: Literal["praat", "libsndfile"] | None
