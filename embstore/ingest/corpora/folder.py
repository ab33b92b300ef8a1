"""A folder of audio, with or without a TextGrid beside each file."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from embstore.ingest import audio
from embstore.ingest.corpora.alignment import Utterance, aligned_utterances
from embstore.ingest.corpora.corpus import AUDIO, Corpus, Failure
from embstore.ingest.corpora.naming import absolute, folder_speaker, recording_names
from embstore.ingest.corpora.textgrid import read_textgrid
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import INTERVALS, UTTERANCES


def read_folder(root: Path) -> Corpus:
    root = absolute(root)
    sounds: dict[Path, list[Path]] = defaultdict(list)
    grids: dict[Path, Path] = {}
    failures: list[Failure] = []

    def fail(path: Path, cause: object) -> None:
        failures.append(Failure(path.relative_to(root).as_posix(), str(cause), path))

    for path in _walk(root, fail):
        if path.suffix.lower() in audio.AUDIO_SUFFIXES:
            sounds[path.with_suffix("")].append(path)
        elif path.suffix.lower() == ".textgrid":
            grids[path.with_suffix("")] = path
    if not sounds:
        raise InputError(f"{root} has no audio ({listing(sorted(audio.AUDIO_SUFFIXES), 20)}).")
    for stem in sorted(grids.keys() - sounds.keys()):
        fail(grids[stem], f"{grids[stem].name} has no audio file of the same name beside it.")

    utterances, sources = _Rows(UTTERANCES), _Rows(AUDIO)
    words, phones = _Rows(INTERVALS), _Rows(INTERVALS)
    names = recording_names(paths[0] for paths in sounds.values())
    for stem, paths in sounds.items():
        path = paths[0]
        try:
            found = _read_recording(names[path], paths, grids.get(stem))
        except InputError as error:
            fail(path, error)
            continue
        for each in found:
            speaker = each.speaker or folder_speaker(path)
            utterances.extend([(each.name, names[path], speaker, each.start, each.end)])
            sources.extend([(str(path), None, each.speaker is None)])
            words.extend([(each.name, *word) for word in each.words])
            phones.extend([(each.name, *phone) for phone in each.phones])

    notes = []
    if grids and (bare := [sounds[stem][0].name for stem in sounds if stem not in grids]):
        notes.append(
            f"No TextGrid, and so no words, for {counted(len(bare), 'file')}: {listing(bare)}."
        )
    return Corpus(
        root,
        utterances.to_frame(),
        sources.to_frame(),
        words.to_frame(),
        phones.to_frame(),
        failures,
        notes,
    )


def _read_recording(name: str, paths: list[Path], grid: Path | None) -> list[Utterance]:
    if len(paths) > 1:
        both = listing(path.name for path in paths)
        raise InputError(f"{both} have one name, so they may be one recording. Keep one of them.")
    duration = audio.duration(paths[0])
    if grid is None:
        return [Utterance(name, None, 0.0, duration)]
    return aligned_utterances(name, duration, read_textgrid(grid), grid.name)


def _walk(root: Path, fail: Callable[[Path, str], None]) -> Iterator[Path]:
    """Every file that is not hidden, in order. Linked folders are followed, each once."""

    def refuse(error: OSError) -> None:
        fail(Path(error.filename), f"The folder cannot be read: {error.strerror}.")

    seen = set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))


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
