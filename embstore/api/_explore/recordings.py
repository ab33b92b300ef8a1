"""An utterance's sound, from the file in --audio that has the content that was encoded."""

from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple, Self

import polars as pl

from embstore.ingest.audio import Wave, header, read_span
from embstore.ingest.corpora.tree import Tree
from embstore.ingest.fingerprints import content_digest, stamp
from embstore.inputs.names import AUDIO_SUFFIXES
from embstore.schemas.errors import InputError
from embstore.schemas.manifest import place_digest
from embstore.schemas.tables import WITHDRAWN_TABLE
from embstore.store.read.reader import Store
from embstore.tokens.finders import flagged


class Unheard(InputError):
    """Why a token has no sound."""


class _Stretch(NamedTuple):
    """An utterance's audio key. See docs/format.md."""

    content: str
    start: int
    stop: int
    channel: int | None
    on_praats_clock: bool

    @classmethod
    def parse(cls, key: str) -> Self:
        content, *fields = key.split(":")
        start, stop, *channel = [int(each) for each in fields if each != "praat"] or (0, 2**62)
        return cls(content, start, stop, channel[0] if channel else None, "praat" in fields)


class Recordings:
    def __init__(self, corpus: Path, store: Store) -> None:
        is_whole = corpus.is_dir() or corpus.suffix.lower() in AUDIO_SUFFIXES
        self._corpus = corpus
        self._paths = Tree(corpus if is_whole else corpus.parent).sounds
        if not self._paths:
            raise InputError(f"{corpus} has no audio files. Give --audio the corpus's folder.")
        seen = store.table("sources").select("file", "stamp", "content").unique()
        self._contents: dict[tuple[str, str], str] = {
            (file, then): content for file, then, content in seen.iter_rows()
        }
        self._encoded = store.table("sources").select("utterance", "audio")
        self._found: dict[str, Path] = {}
        self._searching = Lock()

    def read(self, store: Store, utterance: str, start: int, stop: int) -> Wave:
        """Samples of an utterance on its recording's clock. Today's `store` says what is barred."""
        own = store.utterances.filter(utterance=utterance)
        if own.filter(flagged(own, "redacted")).height:
            raise Unheard("This utterance has a redacted stretch, so it is not played.")
        if not len(keys := self._encoded.filter(utterance=utterance)["audio"].drop_nulls()):
            raise Unheard("The store does not know this utterance's audio. Ingest it again.")
        heard = _Stretch.parse(keys[0])
        path = self._file(heard.content, own["recording"][0])
        if not heard.on_praats_clock and header(path).mp3:
            raise Unheard("This MP3 was encoded on another clock than Praat's. Ingest it again.")
        wave = read_span(path, start, stop, heard.channel)
        redacted = store.table("sources").filter(flagged(store.utterances, "redacted"))
        barred = pl.concat([redacted["audio"], store.table(WITHDRAWN_TABLE)["audio"]])
        # Speech overlaps, and an excerpt may take in another's turn.
        for other in map(_Stretch.parse, barred.filter(barred.str.starts_with(heard.content))):
            if other.channel == heard.channel or None in (other.channel, heard.channel):
                wave[max(0, other.start - start) : max(0, other.stop - start)] = 0
        return wave

    def _file(self, content: str, recording: str) -> Path:
        """The file with this content. One that has the recording's name is tried first."""
        if (known := self._found.get(content)) and self._content(known) == content:
            return known
        with self._searching:
            name = recording.rpartition("/")[2]
            for path in sorted(self._paths, key=lambda path: path.stem != name):
                if self._content(path) == content:
                    return path
        raise Unheard(
            f"No file in {self._corpus.name} has the sound that was encoded as {recording}. An "
            "edited or converted copy does not count. Give --audio the corpus as it was ingested."
        )

    def _content(self, path: Path) -> str | None:
        """A file is read only if neither we nor the store have seen it as it is."""
        with suppress(InputError):
            key = (place_digest(path), stamp(path))
            if key not in self._contents:
                self._contents[key] = content_digest(path)
            self._found[self._contents[key]] = path
            return self._contents[key]
        return None
