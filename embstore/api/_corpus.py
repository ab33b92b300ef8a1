"""How `align` and `ingest_corpus` are told to read a corpus."""

from typing import Any

from embstore.api._arguments import existing, names
from embstore.api._keywords import CorpusKeywords
from embstore.api._public import UsageError
from embstore.ingest.corpora.reading import Reading
from embstore.schemas.errors import listing


def reading_of(keywords: CorpusKeywords) -> Reading:
    if unknown := [name for name in keywords if name not in CorpusKeywords.__annotations__]:
        raise TypeError(f"There is no keyword {listing(unknown)}.")
    given: dict[str, Any] = {key: value for key, value in keywords.items() if value is not None}
    if given.get("channel", 1) < 1:
        raise UsageError("Channels are counted from 1.")
    given |= {key: str(value) for key, value in given.items() if key.endswith("_tier")}
    given["speaker_tiers"] = names(given.get("speaker_tiers"))
    if "audio" in given:
        given["audio"] = existing(given["audio"])
    return Reading(**given)
