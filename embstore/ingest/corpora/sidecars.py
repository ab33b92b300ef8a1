"""A folder of audio, in which each file may have annotation files of its own name."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Protocol

from embstore.ingest.corpora.alignment import Annotation, Recording, Utterance
from embstore.ingest.corpora.corpus import Corpus, CorpusBuilder, Failure, open_recording
from embstore.ingest.corpora.formats import (
    buckeye,
    chat,
    coraal,
    elan,
    subtitles,
    tabbed,
    textgrid,
    timit,
    transcript,
    whisperx,
)
from embstore.ingest.corpora.naming import recording_names
from embstore.ingest.corpora.overlap import mark_overlaps_of_faulty
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile, Files
from embstore.ingest.corpora.speaker_codes import with_codes_apart, without_shared_affix
from embstore.ingest.corpora.tiers.speech import TierReport
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.names import AUDIO_SUFFIXES
from embstore.schemas.errors import InputError, counted, listing


class FileFormat(Protocol):
    """A module that reads the annotation files of one recording."""

    @property
    def SUFFIXES(self) -> tuple[str, ...]: ...

    def claims(self, files: Files) -> Files:
        """Those of the files that it would read."""

    def read(self, recording: Recording, files: Files, reading: Reading) -> Annotation: ...


FILE_FORMATS: dict[str, FileFormat] = {
    "coraal": coraal,
    "textgrid": textgrid,
    "elan": elan,
    "timit": timit,
    "buckeye": buckeye,
    "chat": chat,
    "tabbed": tabbed,
    "whisperx": whisperx,
    "subtitles": subtitles,
    "transcript": transcript,
}
"""In order of precedence: an alignment often lies beside the transcript that it was made from."""

_RIVALS = ("textgrid", "elan", "timit", "buckeye")
"""These may all hold alignments, so none of them takes precedence."""

_ALIGNMENTS = {suffix for name in _RIVALS for suffix in FILE_FORMATS[name].SUFFIXES} - {".txt"}
_NEEDS_AUDIO = {*_ALIGNMENTS, ".cha", ".lab"}
_FOREIGN = frozenset(
    """.trs .exb .exs .flextext .par .ctm .stm .rttm .mlf .seg .lbl .ass .ssa .sbv .ttml .lrc
    .antx .collection .cex .slt .syl .pho""".split()
)
"""Annotations wherever they lie."""
_GENERAL = frozenset(
    ".xml .csv .tsv .jsonl .docx .doc .rtf .odt .pdf .xlsx .trn .txt .json".split()
)
"""Annotations if they have a recording's name."""

_FEW_FAULTS, _FAULTY_SHARE = 5, 0.2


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
    """Transcripts and subtitles are no sign of a corpus's format: they lie beside any."""
    suffix = path.suffix.lower()
    return suffix in _ALIGNMENTS or bool(coraal.claims({suffix: AnnotationFile(path)}))


def unread_notes(tree: Tree, read: Collection[Path]) -> Iterator[str]:
    """Name the files that look like annotations, and are not among those that were read."""
    known = {suffix for each in FILE_FORMATS.values() for suffix in each.SUFFIXES}
    by_suffix = defaultdict(list)
    for path in tree.files:
        if path not in read and (suffix := path.suffix.lower()) not in AUDIO_SUFFIXES:
            general = suffix in _GENERAL
            if tree.names_a_sound(path) if general else suffix in known or suffix in _FOREIGN:
                by_suffix[suffix].append(path)
    if count := sum(map(len, by_suffix.values())):
        kinds = (listing(map(tree.item, paths), 2) for paths in by_suffix.values())
        yield f"Not read: {counted(count, 'annotation file')} ({'; '.join(kinds)})."


def read_folder(tree: Tree, reading: Reading) -> Corpus:
    if not tree.sounds:
        raise InputError(
            f"{tree.root} has no audio ({listing(sorted(AUDIO_SUFFIXES), 20)}). "
            "If it lies elsewhere, give its folder with --audio."
        )
    builder, tiers = CorpusBuilder(tree.root), TierReport()
    annotations, used = _by_audio(tree, reading, builder)
    if reading.format in FILE_FORMATS and not annotations:
        raise InputError(f"No audio in {tree.root} has files in the format {reading.format}.")
    copies = tree.recordings()
    names = recording_names(paths[0] for paths in copies)
    bare, affixes, chats = [], {}, {}
    for path, *others in copies:
        with builder.attempt(tree.item(path), path):
            if others:
                raise InputError(
                    f"{listing(each.name for each in (path, *others))} have one name, so they may "
                    "be one recording. Keep one of them."
                )
            format, files = _choose(annotations.get(path, []), tree, reading)
            used.update(file.path for file in files.values())
            recording = open_recording(names[path], path)
            if format is None:
                bare.append(path.name)
                builder.add(recording, [Utterance(recording.name, None, 0.0, recording.seconds)])
                continue
            annotation = _read(format, recording, files, reading)
            if recording.mp3 and (grid := textgrid.claims(files)):
                recording = recording._replace(annotated_to=textgrid.end_time(*grid.values()))
            builder.add(recording, mark_overlaps_of_faulty(annotation.utterances))
            tiers.add(annotation.tiers)
            if format is chat:
                chats[str(path)] = chat.owner(*files.values())
            if annotation.affix:
                affixes[path] = annotation.affix
    builder.notes += tiers.notes()
    if reading.format != "audio":
        builder.notes += unread_notes(tree, used)
    if used and bare:
        builder.notes.append(
            f"No annotations, and so no words, for {counted(len(bare), 'file')}: {listing(bare)}."
        )
    corpus = without_shared_affix(builder.build(), affixes, reading)
    return coraal.with_metadata(with_codes_apart(corpus, chats, reading), tree)


def _by_audio(
    tree: Tree, reading: Reading, builder: CorpusBuilder
) -> tuple[dict[Path, list[Path]], set[Path]]:
    """Each sound's annotation files, and the files that fail for having no one sound."""
    annotations, failed = defaultdict(list), set()
    for path in annotation_files(tree, reading.format):
        try:
            if sound := tree.audio_of(path):
                annotations[sound].append(path)
            elif path.suffix.lower() in _NEEDS_AUDIO or has_times(path):
                raise InputError(f"{path.name} has no audio file of the same name.")
        except InputError as error:
            builder.failures.append(Failure(tree.item(path), str(error)))
            failed.add(path)
    return dict(annotations), failed


def _choose(paths: list[Path], tree: Tree, reading: Reading) -> tuple[FileFormat | None, Files]:
    """The format in which to read a recording, and the files that it takes."""
    if len(paths) > 1:  # L2-ARCTIC's `annotation` marks errors in some of what `textgrid` aligns.
        folders = [path.parent for path in paths]
        partial = [each.with_name("annotation") for each in folders if each.name == "textgrid"]
        paths = [path for path in paths if path.parent not in partial]
    files = {path.suffix.lower(): AnnotationFile(path) for path in paths}
    for name in [reading.format] if reading.format else FILE_FORMATS:
        if files and (claimed := FILE_FORMATS[name].claims(files)):
            break
    else:
        if files and reading.format == "coraal":  # Its files have lost their usual names.
            return coraal, coraal.preferred(files)
        return None, {}
    for path in paths:
        if (other := claimed.get(path.suffix.lower())) and other.path != path:
            raise InputError(
                f"Both {tree.item(path)} and {tree.item(other.path)} annotate it. Name the folder "
                "of the ones to use as the corpus, and the audio's folder with --audio."
            )
    if name in _RIVALS and len(files) > len(claimed) and not reading.format:
        rivals = [each for each in _RIVALS if FILE_FORMATS[each].claims(files)]
        if len(rivals) > 1:
            raise InputError(
                f"It is annotated twice, in {listing(path.name for path in paths)}. "
                f"Choose with --format {' or '.join(rivals)}."
            )
    return FILE_FORMATS[name], claimed


def _read(format: FileFormat, recording: Recording, files: Files, reading: Reading) -> Annotation:
    try:
        annotation = format.read(recording, files, reading)
    except InputError as error:  # For want of a line, perhaps.
        causes = [cause for file in files.values() for cause in file.unparsed.values()]
        raise InputError(" ".join([*causes[:1], str(error)])) from error
    utterances = annotation.utterances
    for file in files.values():
        utterances += (Utterance(at, None, 0, 0, fault=why) for at, why in file.unparsed.items())
    faults = [each.fault for each in utterances if each.fault]
    if len(faults) > max(_FEW_FAULTS, _FAULTY_SHARE * len(utterances)):
        raise InputError(
            f"{len(faults):,} of its {len(utterances):,} utterances have faults, so the "
            f"annotations may be those of other audio. The first: {faults[0]}"
        )
    return annotation
