"""The keywords that say how to read a corpus. See docs/corpora.md."""

from typing import Any, Literal, TypedDict

from embstore.api._arguments import Case, Location, Names, existing, names, require_choice
from embstore.api._errors import UsageError
from embstore.ingest.corpora.reading import Reading
from embstore.schemas.errors import listing

Clock = Literal["praat", "libsndfile"]


class ReadingOptions(TypedDict, total=False):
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
    mp3_clock: Clock | None


def reading_of(options: ReadingOptions) -> Reading:
    if unknown := [name for name in options if name not in ReadingOptions.__annotations__]:
        raise TypeError(f"There is no keyword {listing(unknown)}.")
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    require_choice("speaker_case", given.get("speaker_case"), Case)
    require_choice("mp3_clock", given.get("mp3_clock"), Clock)
    if given.get("channel", 1) < 1:
        raise UsageError("Channels are counted from 1.")
    given |= {key: str(value) for key, value in given.items() if key.endswith("_tier")}
    given["speaker_tiers"] = names(given.get("speaker_tiers"))
    if "audio" in given:
        given["audio"] = existing(given["audio"])
    return Reading(**given)
