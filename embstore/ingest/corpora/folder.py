"""A folder of audio, in which each file may have annotation files of its own name."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from embstore.ingest.audio import AUDIO_SUFFIXES
from embstore.ingest.corpora import buckeye, coraal, elan, textgrid, timit, transcript
from embstore.ingest.corpora.alignment import Recording, Utterance
from embstore.ingest.corpora.corpus import Corpus, CorpusBuilder, open_recording
from embstore.ingest.corpora.naming import recording_names, stem
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tree import Tree
from embstore.schemas.errors import InputError, counted, listing


class FileFormat(Protocol):
    """A module that reads the annotation files of one recording, given by lower-case suffix."""

    @property
    def SUFFIXES(self) -> tuple[str, ...]: ...

    def claims(self, files: Mapping[str, Path]) -> bool: ...

    def read(
        self, recording: Recording, files: Mapping[str, Path], reading: Reading
    ) -> list[Utterance]: ...


FILE_FORMATS: dict[str, FileFormat] = {
    "coraal": coraal,
    "textgrid": textgrid,
    "elan": elan,
    "timit": timit,
    "buckeye": buckeye,
    "transcript": transcript,
}


def annotation_files(tree: Tree, format: str | None) -> list[Path]:
    """The files that may annotate a recording, in this format or in any."""
    suffixes = {
        suffix
        for name, each in FILE_FORMATS.items()
        if format in (None, name)
        for suffix in each.SUFFIXES
    }
    return [path for path in tree.files if path.suffix.lower() in suffixes]


def has_times(path: Path) -> bool:
    """Plain text is no sign of a corpus's format, and no loss if it has no audio."""
    return path.suffix.lower() not in transcript.SUFFIXES or coraal.claims({".txt": path})


def read_folder(tree: Tree, reading: Reading) -> Corpus:
    if not tree.sounds:
        raise InputError(
            f"{tree.root} has no audio ({listing(sorted(AUDIO_SUFFIXES), 20)}). "
            "If it lies elsewhere, give its folder with --audio."
        )
    builder = CorpusBuilder(tree.root)
    annotations = _by_audio(tree, reading, builder)
    if reading.format in FILE_FORMATS and not annotations:
        raise InputError(f"No audio in {tree.root} has files in the format {reading.format}.")
    copies = defaultdict(list)
    for path in tree.sounds:
        if tree.root.is_dir() or stem(path) == stem(tree.root):
            copies[path.parent, stem(path)].append(path)
    names = recording_names(paths[0] for paths in copies.values())
    for path, *others in copies.values():
        with builder.attempt(tree.item(path), path):
            if others:
                raise InputError(
                    f"{listing(each.name for each in (path, *others))} have one name, so they may "
                    "be one recording. Keep one of them."
                )
            recording = open_recording(names[path], path)
            files = _by_suffix(annotations.get(path, []), tree)
            builder.add(recording, _read_recording(recording, files, reading))
    if annotations and (bare := [path.name for path in names if path not in annotations]):
        builder.notes.append(
            f"No annotations, and so no words, for {counted(len(bare), 'file')}: {listing(bare)}."
        )
    return coraal.with_metadata(builder.build(), tree)


def _by_audio(tree: Tree, reading: Reading, builder: CorpusBuilder) -> dict[Path, list[Path]]:
    annotations = defaultdict(list)
    for path in annotation_files(tree, reading.format):
        with builder.attempt(tree.item(path)):
            if sound := tree.audio_of(path):
                annotations[sound].append(path)
            elif has_times(path) or path.suffix.lower() == ".lab":
                raise InputError(f"{path.name} has no audio file of the same name.")
    return dict(annotations)


def _by_suffix(paths: list[Path], tree: Tree) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in paths:
        if (other := files.setdefault(path.suffix.lower(), path)) != path:
            raise InputError(
                f"Both {tree.item(other)} and {tree.item(path)} annotate it. Name the folder of "
                "the ones to use as the corpus, and the audio's folder with --audio."
            )
    return files


def _read_recording(
    recording: Recording, files: dict[str, Path], reading: Reading
) -> list[Utterance]:
    if not files:
        return [Utterance(recording.name, None, 0.0, recording.seconds)]
    if reading.format:
        return FILE_FORMATS[reading.format].read(recording, files, reading)
    # CORAAL comes as TextGrids and ELAN files too, and most formats come with a plain transcript.
    first, *others = (name for name, each in FILE_FORMATS.items() if each.claims(files))
    if first != "coraal" and (rivals := [name for name in others if name != "transcript"]):
        raise InputError(
            f"It is annotated twice, in {listing(path.name for path in files.values())}. "
            f"Choose with --format {' or '.join([first, *rivals])}."
        )
    return FILE_FORMATS[first].read(recording, files, reading)
