"""A Kaldi data folder, with words and phones from CTM files."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

from embstore.ingest.corpora.alignment import (
    Fault,
    Interval,
    Recording,
    Utterance,
    checked,
    distribute,
    spoil,
    spoken,
)
from embstore.ingest.corpora.corpus import (
    Corpus,
    CorpusBuilder,
    Failure,
    open_recording,
    own_channel,
)
from embstore.ingest.corpora.overlap import mark_overlaps_of_faulty
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import Line, read_lines
from embstore.ingest.corpora.tree import Tree
from embstore.schemas.errors import InputError, counted, listing

_OVERSHOOT_SECONDS = 0.5  # What Kaldi's extract-segments trims.
_CHANNELS = {"A": 0, "B": 1, "1": 0, "2": 1}


def manifests(tree: Tree) -> list[Path]:
    return tree.outermost([path for path in tree.files if path.name == "wav.scp"])


def read(tree: Tree, found: list[Path], reading: Reading) -> Corpus:
    folder = _Folder(found[0].parent, reading)
    builder = CorpusBuilder(tree.root)
    for name, utterances in folder.utterances.items():
        with builder.attempt(name):
            if name not in folder.audio:
                raise InputError(f"segments has the recording {name}, and wav.scp lacks it.")
            if folder.audio[name].endswith("|"):
                path = audio_for_command(name, "wav.scp", tree)
            else:
                path = tree.locate(folder.audio[name], found[0].parent)
            with builder.attempt(name, path):
                recording = open_recording(name, path)
                completed = folder.complete(recording, utterances)
                builder.add(recording, mark_overlaps_of_faulty(completed))
    builder.failures += (Failure(name, cause) for name, cause in folder.faults.items())
    builder.notes += folder.notes()
    return builder.build()


def ctm_files(folder: Path) -> list[Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    return [path for path in visible if "ctm" in path.name.lower().split(".")]


def audio_for_command(name: str, place: str, tree: Tree) -> Path:
    """Stands in for a command in a manifest, which is a stranger's code."""
    if tree.audio_root is None:
        raise InputError(
            f"{place} gives a command for {name}, and embstore never runs one. Save its output as "
            f"{name}.wav, and give the folder of such files with --audio."
        )
    return tree.locate(f"{name}.wav", tree.folder)


@contextmanager
def _costing(utterance: Utterance) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        utterance.fault = utterance.fault or str(error)


class _Folder:
    def __init__(self, folder: Path, reading: Reading) -> None:
        self._folder = folder
        self.faults: dict[str, str] = {}
        """What is wrong with a line, by the utterance or recording that it names."""
        self._gaps: dict[str, list[Fault]] = defaultdict(list)
        self.audio = self._mapping("wav.scp", "recording audio")
        self._speakers = self._mapping("utt2spk", "utterance speaker")
        self._texts = self._mapping("text", "utterance [words]")
        self._sides = {
            name: (file, side)
            for name, (_, (file, side)) in self._keyed(
                "reco2file_and_channel", "recording file channel"
            ).items()
        }
        self.utterances: dict[str, list[Utterance]] = defaultdict(list)
        for recording, utterance in self._segments():
            self.utterances[recording].append(utterance)
        self._names = {each.name for found in self.utterances.values() for each in found}
        chosen = {"words": reading.word_tier, "phones": reading.phone_tier}
        self._ctms = {
            kind: (path.name, self._read_ctm(path, kind))
            for kind in chosen
            if (path := self._find_ctm(kind, chosen))
        }

    def complete(self, recording: Recording, utterances: list[Utterance]) -> list[Utterance]:
        """Settle the utterances' bounds against the audio, and give them their intervals."""
        of_recording = self.faults.pop(recording.name, None)
        for each in utterances:
            each.fault = self.faults.pop(each.name, None) or of_recording or each.fault
            with _costing(each):
                self._settle(each, recording)
        for kind, (place, by_name) in self._ctms.items():
            for each in utterances:  # A line that names an utterance counts from its start.
                shifted = (
                    Interval(round(each.start + start, 9), round(each.start + end, 9), label)
                    for start, end, label in by_name.get(each.name, [])
                )
                for fault in distribute(shifted, kind, [each], place):
                    each.fault = each.fault or fault.cause
            if recording.name not in self._names:
                faults = distribute(by_name.get(recording.name, []), kind, utterances, place)
                for stray in spoil(utterances, faults + self._gaps.pop(recording.name, [])):
                    stray.name = f"{recording.name} at {stray.start:.3f} s"
                    utterances = [*utterances, stray]
            for each in utterances:
                with _costing(each):
                    intervals = checked(sorted(getattr(each, kind)), recording.seconds, place)
                    setattr(each, kind, intervals)
        return utterances

    def _settle(self, each: Utterance, recording: Recording) -> None:
        if each.end == -1 or each.start < recording.seconds < each.end <= (
            recording.seconds + _OVERSHOOT_SECONDS
        ):
            each.end = recording.seconds
        span = Interval(each.start, each.end, each.name)
        each.start, each.end, _ = checked([span], recording.seconds, "segments")[0]
        if recording.channels > 1 and each.channel is None and recording.name in self._sides:
            each.channel = _CHANNELS.get(self._sides[recording.name][1])
        own_channel(recording, each.channel)
        if self._speakers and each.speaker is None:
            raise InputError(f"utt2spk has no line for {each.name}. Add one.")

    def notes(self) -> Iterator[str]:
        if self._speakers and all(name == speaker for name, speaker in self._speakers.items()):
            yield "utt2spk makes each utterance its own speaker, so folds may share real speakers."
        for place, by_name in self._ctms.values():
            if strays := sorted(by_name.keys() - self._names - self.utterances.keys()):
                yield (
                    f"{place} has {counted(len(strays), 'name')} that the folder lacks: "
                    f"{listing(strays)}."
                )

    def _segments(self) -> Iterator[tuple[str, Utterance]]:
        segments = self._keyed("segments", "utterance recording start end [channel]")
        for name, (line, (recording, start, end, channel)) in segments.items():
            utterance = self._utterance(name, 0.0, 0.0)
            with _costing(utterance):
                utterance.start, utterance.end = line.number(start), line.number(end)
                utterance.channel = int(line.number(channel)) if channel else None
            yield recording, utterance
        if not (self._folder / "segments").is_file() or not (segments or self.faults):
            yield from ((name, self._utterance(name, 0.0, -1)) for name in self.audio)

    def _utterance(self, name: str, start: float, end: float) -> Utterance:
        columns: dict[str, object] = {"text": self._texts[name]} if name in self._texts else {}
        return Utterance(name, self._speakers.get(name), start, end, columns=columns)

    def _find_ctm(self, kind: str, chosen: dict[str, str | None]) -> Path | None:
        if name := chosen[kind]:
            return self._folder / name
        found = [
            path
            for path in ctm_files(self._folder)
            if path.name not in chosen.values()
            and ("phon" in path.name.lower()) == (kind == "phones")
        ]
        if len(found) > 1:
            raise InputError(
                f"{listing(path.name for path in found)} could each hold the {kind}. "
                "Name the files to use with --word-tier and --phone-tier."
            )
        return found[0] if found else None

    def _read_ctm(self, path: Path, kind: str) -> dict[str, list[Interval]]:
        recordings = {side: name for name, side in self._sides.items()}
        symbols = {
            number: symbol
            for symbol, number in self._mapping(f"{kind}.txt", "symbol number").items()
        }
        by_name: dict[str, list[Interval]] = defaultdict(list)
        unparsed = []
        for line in read_lines(path):
            if line.text.startswith(";;"):
                continue
            name, side, *_ = *line.text.split(None, 2), ""
            name = recordings.get((name, side), name)
            try:
                _, _, time, length, label, _ = line.fields(
                    "name channel start duration label [score]"
                )
                start = line.number(time)
                end = round(start + line.number(length), 9)
                by_name[name].append(Interval(start, end, symbols.get(label, label)))
            except InputError as error:
                unparsed.append((name, len(by_name[name]), str(error)))
        for name, at, cause in unparsed:
            if name in self._names or name not in self.utterances:
                self.faults.setdefault(name, cause)
            else:  # It lies somewhere between its neighbours.
                own = by_name[name]
                start, end = own[at - 1].start if at else 0.0, own[at].end if own[at:] else inf
                self._gaps[name].append(Fault(start, end, cause))
        return {name: spoken(intervals, kind) for name, intervals in by_name.items()}

    def _mapping(self, name: str, form: str) -> dict[str, str]:
        return {key: value for key, (_, (value,)) in self._keyed(name, form).items()}

    def _keyed(self, name: str, form: str) -> dict[str, tuple[Line, list[str]]]:
        """A file's lines and their further fields, by their first. A missing file has none."""
        rows: dict[str, tuple[Line, list[str]]] = {}
        for line in read_lines(self._folder / name) if (self._folder / name).is_file() else ():
            try:
                key, *fields = line.fields(form)
                if rows.setdefault(key, (line, fields))[1] != fields:
                    raise InputError(f"{line.place}: {key} has another line already. Keep one.")
            except InputError as error:
                if name.endswith(".txt"):  # A table of symbols concerns every utterance.
                    raise
                self.faults.setdefault(line.text.split()[0], str(error))
        return rows
