"""Corpus readers. Each turns one layout on disk into a `Corpus`."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

from embstore.ingest.corpora.clocks import with_sound
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.formats import aligned, audiofolder, common_voice, kaldi, lhotse, table
from embstore.ingest.corpora.overlap import mark_overlaps
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.sidecars import (
    FILE_FORMATS,
    annotation_files,
    has_times,
    read_folder,
    unread_notes,
)
from embstore.ingest.corpora.speaker_codes import with_codes
from embstore.ingest.corpora.speaker_names import speakers_from_paths
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.names import AUDIO_SUFFIXES, settle_case
from embstore.inputs.sheets import SHEET_SUFFIXES, require_unique
from embstore.inputs.text import assumed_encoding
from embstore.schemas.errors import InputError, listing


class ManifestFormat(Protocol):
    """A module that reads a corpus whose utterances are listed in a few files."""

    def manifests(self, tree: Tree) -> list[Path]: ...

    def read(self, tree: Tree, found: list[Path], reading: Reading, /) -> Corpus: ...


MANIFEST_FORMATS: dict[str, ManifestFormat] = {
    "aligned": aligned,
    "kaldi": kaldi,
    "lhotse": lhotse,
    "common-voice": common_voice,
    "audiofolder": audiofolder,
    "table": table,
}
FORMATS = (*FILE_FORMATS, *MANIFEST_FORMATS, "audio")


def read_corpus(path: Path, reading: Reading | None = None) -> Corpus:
    reading = reading or Reading()
    tree = Tree(path, reading.audio)
    with assumed_encoding(reading.encoding):
        corpus = _read(tree, reading)
    corpus = replace(corpus, failures=tree.failures + corpus.failures)
    if corpus.utterances.is_empty():
        causes = "".join(f"\n{each.item}: {each.cause}" for each in corpus.failures[:5])
        raise InputError(f"Nothing in {path} can be read.{causes}")
    require_unique(corpus.utterances, "utterance", tree.root.name)
    corpus = with_sound(corpus, reading)
    if reading.speaker:
        corpus = speakers_from_paths(corpus, reading.speaker, tree.audio_root or tree.folder)
    return mark_overlaps(with_settled_case(with_codes(corpus), reading))


def with_settled_case(corpus: Corpus, reading: Reading) -> Corpus:
    """One voice under two spellings would be on both sides of a fold."""
    speakers = settle_case(corpus.utterances["speaker"], reading.speaker_case, "--speaker-case")
    return corpus.with_columns(speakers)


def _read(tree: Tree, reading: Reading) -> Corpus:
    if reading.format not in (None, *FORMATS):
        raise InputError(f'There is no format "{reading.format}". Choose {listing(FORMATS, 20)}.')
    if found := _find_manifests(tree, reading.format):
        name, files = found
        corpus = MANIFEST_FORMATS[name].read(tree, files, reading)
        if name != "aligned":
            ours = {*files, *(kaldi.ctm_files(files[0].parent) if name == "kaldi" else ())}
            corpus.notes.extend(unread_notes(tree, ours))
        return corpus
    if reading.format in MANIFEST_FORMATS:
        raise InputError(f"{tree.root} has no files in the format {reading.format}.")
    if tree.root.is_file() and not (
        tree.root.suffix.lower() in AUDIO_SUFFIXES or tree.root in annotation_files(tree, None)
    ):
        raise InputError(
            f"{tree.root} is not a corpus. Give a folder, a recording, or a table with an audio "
            f"column ({listing(SHEET_SUFFIXES)}). Kaldi's files and CTM files are read from the "
            "folder that has their wav.scp."
        )
    return read_folder(tree, reading)


def _find_manifests(tree: Tree, format: str | None) -> tuple[str, list[Path]] | None:
    """The format whose manifests are nearest the top, unless recordings have their own files."""
    found = {
        name: files
        for name, each in MANIFEST_FORMATS.items()
        if format in (None, name) and (files := each.manifests(tree))
    }
    if not found:
        return None
    if format or "aligned" in found or any(tree.root in files for files in found.values()):
        return next(iter(found.items()))
    if "common-voice" in found or {*found.get("table", ())} <= {*found.get("audiofolder", ())}:
        found.pop("table", None)  # Their tables list audio too.
    depth = min(len(files[0].parts) for files in found.values())
    rivals = [name for name, files in found.items() if len(files[0].parts) == depth]
    if any(map(has_times, annotation_files(tree, None))):
        # Beside annotation files, a table is their metadata.
        if rivals in (["table"], ["audiofolder"]):
            return None
        rivals.append("that of the annotation files")
    if len(rivals) > 1:
        raise InputError(
            f"{tree.root} can be read in several formats: {listing(rivals)}. "
            f"Choose with --format ({listing(FORMATS, 20)})."
        )
    return rivals[0], found[rivals[0]]
