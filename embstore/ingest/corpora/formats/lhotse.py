"""Lhotse's manifests of recordings and supervisions, or of cuts that hold both."""

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from embstore.ingest.corpora.alignment import (
    Interval,
    Recording,
    Utterance,
    checked,
    distribute,
    spoken,
)
from embstore.ingest.corpora.corpus import Corpus, CorpusBuilder, open_recording
from embstore.ingest.corpora.formats.kaldi import audio_for_command
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import Entry, lines_of, parse_json
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.text import MAX_TEXT_BYTES, decode
from embstore.schemas.errors import InputError, listing

_MANIFEST = re.compile(r".*(recordings|supervisions|cuts).*\.jsonl?(\.gz)?")


def _first_three(item: Any) -> Any:
    """An alignment item is a list, or in older manifests a mapping."""
    if isinstance(item, dict):
        return [item.get(key) for key in ("symbol", "start", "duration")]
    return item[:3] if isinstance(item, list) else item


Item = Annotated[tuple[str, float, float], BeforeValidator(_first_three)]


class _Source(Entry):
    type: str
    channels: list[int]
    source: str


class _Recording(Entry):
    id: str
    sources: list[_Source] = Field(min_length=1)
    transforms: list[dict[str, Any]] | None = None


class _Supervision(Entry):
    id: str
    recording_id: str
    start: float
    duration: float
    channel: int | list[int] = 0
    speaker: str | None = None
    text: str | None = None
    gender: str | None = None
    language: str | None = None
    custom: dict[str, Any] | None = None
    alignment: dict[str, list[Item]] | None = None


class _Cut(Entry):
    start: float
    recording: _Recording
    supervisions: list[_Supervision] = Field(default_factory=list)


def manifests(tree: Tree) -> list[Path]:
    return tree.outermost([path for path in tree.files if _MANIFEST.fullmatch(path.name)])


def read(tree: Tree, found: list[Path], reading: Reading) -> Corpus:
    folder = found[0].parent
    if tree.root.is_file():
        swapped = (("recordings", "supervisions"), ("supervisions", "recordings"))
        partners = {folder / tree.root.name.replace(*pair) for pair in swapped}
        found = sorted(path for path in {tree.root, *partners} if path.exists())
    builder = CorpusBuilder(tree.root)
    recordings, supervisions = _load(found, builder)
    opened = cache(open_recording)  # An MP3's length takes a scan of the whole file.
    for each in supervisions:
        with builder.attempt(each.id):
            if each.recording_id not in recordings:
                raise InputError(f"No manifest of recordings has {each.recording_id}.")
            name, path, channel = _audio(recordings[each.recording_id], each, tree, folder)
            with builder.attempt(each.id, path):
                recording = opened(name, path)
                builder.add(recording, [_utterance(each, recording, channel, reading)])
    return builder.build()


def _load(
    paths: list[Path], builder: CorpusBuilder
) -> tuple[dict[str, _Recording], list[_Supervision]]:
    def entries[Kind: Entry](name: str, kind: type[Kind]) -> Iterator[Kind]:
        """An entry that does not fit is a failure, under its id if it has one."""
        for path in (path for path in paths if _MANIFEST.sub(r"\1", path.name) == name):
            for place, value in _values(path, builder):
                with builder.attempt(str((isinstance(value, dict) and value.get("id")) or place)):
                    yield kind.checked(value, place)

    recordings = {each.id: each for each in entries("recordings", _Recording)}
    supervisions = list(entries("supervisions", _Supervision))
    if not supervisions:
        for cut in entries("cuts", _Cut):
            recordings[cut.recording.id] = cut.recording
            for each in cut.supervisions:
                each.start = round(cut.start + each.start, 9)
                each.recording_id = cut.recording.id
            supervisions += cut.supervisions
    if not supervisions and not builder.failures:
        raise InputError(f"There are no supervisions in {listing(path.name for path in paths)}.")
    # A supervision that crosses from one cut into the next is in both.
    return recordings, list({(each.id, each.start): each for each in supervisions}.values())


def _values(path: Path, builder: CorpusBuilder) -> Iterator[tuple[str, object]]:
    """The place and the value of each line, or of each item of a list."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path.name} cannot be read: {cause}.") from error
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path.name} is over the limit of 1 GiB for a text file. Split it.")
    text = decode(data, path.name, "utf-8")
    if ".jsonl" in path.suffixes:
        for line in lines_of(text, path.name):
            with builder.attempt(line.place):
                yield line.place, parse_json(line.text, line.place)
    else:
        whole = parse_json(text, path.name)
        for number, value in enumerate(whole if isinstance(whole, list) else [whole], 1):
            yield f"{path.name}, entry {number}", value


def _audio(
    recording: _Recording, supervision: _Supervision, tree: Tree, folder: Path
) -> tuple[str, Path, int | None]:
    """The recording's name, file and channel in that file, for this supervision."""
    if changes := {str(each.get("name")) for each in recording.transforms or []} - {"Resample"}:
        raise InputError(
            f"Lhotse changes {recording.id} as it loads it ({listing(sorted(changes))}), so its "
            "times are not the file's. Use the manifests from before that step."
        )
    wanted = supervision.channel if isinstance(supervision.channel, list) else [supervision.channel]
    for source in recording.sources:
        if sorted(wanted) == sorted(source.channels) or (
            len(wanted) == 1 and wanted[0] in source.channels
        ):
            break
    else:
        raise InputError(f"{recording.id} has no one file or channel for channels {wanted}.")
    name = recording.id
    if len(recording.sources) > 1:
        name += "_" + "-".join(map(str, source.channels))
    if source.type == "command":
        path = audio_for_command(name, "The manifest", tree)
    elif source.type == "file" or tree.audio_root:
        path = tree.locate(source.source, folder)
    else:
        raise InputError(
            f'The audio of {name} is of type "{source.type}". Save it as a file, and give the '
            "folder with --audio."
        )
    return name, path, source.channels.index(wanted[0]) if len(wanted) == 1 else None


def _utterance(
    entry: _Supervision, recording: Recording, channel: int | None, reading: Reading
) -> Utterance:
    place = f"Supervision {entry.id}"
    span = Interval(entry.start, round(entry.start + entry.duration, 9), entry.id)
    start, end, _ = checked([span], recording.seconds, place)[0]
    cells = entry.model_dump(include={"text", "gender", "language"}) | (entry.custom or {})
    columns: dict[str, object] = {
        name: cell for name, cell in cells.items() if isinstance(cell, str | int | float)
    }
    utterance = Utterance(entry.id, entry.speaker, start, end, channel=channel, columns=columns)
    alignment = entry.alignment or {}
    for kind, chosen in (("words", reading.word_tier), ("phones", reading.phone_tier)):
        items = alignment.get(chosen or kind[:-1]) or alignment.get(chosen or kind, [])
        timed = (Interval(time, round(time + length, 9), label) for label, time, length in items)
        intervals = checked(spoken(timed, kind), recording.seconds, f"{place}, {kind}")
        if faults := distribute(intervals, kind, [utterance], place):
            raise InputError(faults[0].cause)
    return utterance
