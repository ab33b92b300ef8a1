"""A corpus in memory: the tables that a store will hold, and where the audio is."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from embstore.ingest import audio
from embstore.ingest.corpora.alignment import Recording, Utterance
from embstore.ingest.corpora.naming import folder_speaker
from embstore.schemas.errors import InputError, counted
from embstore.schemas.tables import INTERVALS, UTTERANCES

AUDIO = pl.Schema({"path": pl.String, "channel": pl.Int64, "speaker_from_folder": pl.Boolean})


class Failure(NamedTuple):
    """A file or a row that could not be read."""

    item: str
    cause: str
    audio: Path | None = None


@dataclass(frozen=True)
class Corpus:
    root: Path
    """The folder or table that the user named."""
    utterances: pl.DataFrame
    audio: pl.DataFrame
    """A row for each row of `utterances`. No channel means all of them, mixed down."""
    words: pl.DataFrame = field(default_factory=INTERVALS.to_frame)
    phones: pl.DataFrame = field(default_factory=INTERVALS.to_frame)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the user should know before trusting the tables."""
    recordings: dict[str, Recording] = field(default_factory=dict)
    """By the paths in `audio`."""

    @property
    def unnamed(self) -> pl.Series:
        """Whether each utterance's speaker is no more than a folder's name."""
        return self.audio["speaker_from_folder"]

    def by_path(self, values: Mapping[str, object], dtype: type[pl.DataType]) -> pl.Series:
        """Each utterance's value, or null if its audio's path has none."""
        return self.audio["path"].replace_strict(values, default=None, return_dtype=dtype)

    def with_speakers(self, names: pl.Series, rows: pl.Series) -> Self:
        return self.with_columns(speaker=names.zip_with(rows, self.utterances["speaker"]))

    def with_columns(self, *columns: pl.Expr | pl.Series, **named: pl.Expr | pl.Series) -> Self:
        return replace(self, utterances=self.utterances.with_columns(*columns, **named))

    def with_audio(self, **columns: pl.Expr | pl.Series | bool) -> Self:
        return replace(self, audio=self.audio.with_columns(**columns))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])


def open_recording(name: str, path: Path) -> Recording:
    seconds, rate, channels, mp3 = audio.header(path)
    # An annotation may be on either clock until `with_sound` has moved it.
    return Recording(
        name, path, max(seconds, mp3.libsndfile_end if mp3 else 0), rate, channels, mp3
    )


class CorpusBuilder:
    """Takes a reader's utterances recording by recording, so that a bad file costs only itself."""

    def __init__(self, root: Path) -> None:
        self.failures: list[Failure] = []
        self.notes: list[str] = []
        self._root = root
        self._opened: dict[str, Recording] = {}
        self._utterances, self._audio = _Rows(UTTERANCES), _Rows(AUDIO)
        self._words, self._phones = _Rows(INTERVALS), _Rows(INTERVALS)
        self._columns: list[dict[str, object]] = []

    @contextmanager
    def attempt(self, item: str, path: Path | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.failures.append(Failure(item, str(error), path))

    def add(self, recording: Recording, utterances: Iterable[Utterance]) -> None:
        self._opened[str(recording.path)] = recording
        for each in list(utterances):  # All of them, or none if making one fails.
            if each.fault:
                self.failures.append(Failure(each.name, each.fault))
                continue
            speaker = each.speaker or folder_speaker(recording.path)
            channel = own_channel(recording, each.channel)
            self._utterances.extend([(each.name, recording.name, speaker, each.start, each.end)])
            self._audio.extend([(str(recording.path), channel, not each.speaker)])
            self._words.extend([(each.name, *word) for word in each.words])
            self._phones.extend([(each.name, *phone) for phone in each.phones])
            self._columns.append(each.columns)

    def build(self) -> Corpus:
        names = dict.fromkeys(name for row in self._columns for name in row)
        columns = [
            pl.Series(name, [row.get(name) for row in self._columns], strict=False)
            for name in names
            if name not in UTTERANCES
        ]
        tables = (
            self._utterances.to_frame().hstack(columns),
            self._words.to_frame(),
            self._phones.to_frame(),
        )
        # JSON and XML can spell out letters that are not composed, as read text is.
        utterances, words, phones = (
            each.with_columns(pl.col(pl.String).str.normalize()) for each in tables
        )
        corpus = Corpus(self._root, utterances, self._audio.to_frame(), words, phones)
        return replace(corpus, failures=self.failures, notes=self.notes, recordings=self._opened)


def own_channel(recording: Recording, channel: int | None) -> int | None:
    """None for mono audio, so that its features have one key however the corpus describes it."""
    if channel is not None and not 0 <= channel < recording.channels:
        raise InputError(
            f"{recording.path.name} has {counted(recording.channels, 'channel')}, and the corpus "
            f"asks for channel {channel + 1}, counting from 1."
        )
    return channel if recording.channels > 1 else None


class _Rows:
    """Collects rows, and packs them as it goes: as tuples they take ten times the memory."""

    def __init__(self, schema: pl.Schema) -> None:
        self._packed = [schema.to_frame()]
        self._loose: list[tuple[object, ...]] = []

    def extend(self, rows: list[tuple[object, ...]]) -> None:
        self._loose += rows
        if len(self._loose) > 50_000:
            self._pack()

    def to_frame(self) -> pl.DataFrame:
        self._pack()
        return pl.concat(self._packed, rechunk=True)

    def _pack(self) -> None:
        self._packed.append(pl.DataFrame(self._loose, schema=self._packed[0].schema, orient="row"))
        self._loose = []
