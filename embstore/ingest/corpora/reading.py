"""What a user says about a corpus where its files leave room for doubt."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Reading:
    """Each field is an option of the command line. See docs/corpora.md."""

    format: str | None = None
    audio: Path | None = None
    encoding: str | None = None
    speaker: str | None = None
    speaker_case: str | None = None
    word_tier: str | None = None
    phone_tier: str | None = None
    transcript_tier: str | None = None
    speaker_tiers: tuple[str, ...] = ()
    channel_per_speaker: bool = False
    channel: int | None = None
    """Counted from 1."""
    mp3_clock: str | None = None
