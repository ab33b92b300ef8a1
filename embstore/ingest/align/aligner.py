"""Aligns a corpus on all cores, and writes each TextGrid as soon as its utterances are done."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from embstore.english.phones import SILENCES
from embstore.ingest import audio
from embstore.ingest.align import sphinx
from embstore.ingest.align.output import Output
from embstore.ingest.align.prepare import Line, Prepared, by_tier, prepare
from embstore.ingest.align.sphinx import Passage, Result, Span, Word
from embstore.ingest.align.workers import align_passages
from embstore.ingest.corpora.alignment import Interval, Tier
from embstore.ingest.corpora.corpus import Corpus, Failure
from embstore.ingest.corpora.formats.textgrid import format_textgrid
from embstore.schemas.grid import SAMPLE_RATE

ALIGNER = "PocketSphinx"


@dataclass(frozen=True)
class Report:
    aligned: int
    reused: int
    """Utterances whose result an earlier run had."""
    failures: list[Failure]
    unknown: list[str]
    kept: list[str]


def align_corpus(
    corpus: Corpus,
    out: Path,
    *,
    dictionary: Path | None = None,
    advance: Callable[[float, float], None] = lambda seconds, total: None,
) -> Report:
    """`advance` is told of seconds of audio as they are done, and of how many there are to do."""
    with prepare(corpus, out, ALIGNER, dictionary) as prepared:
        output = prepared.output
        keys: dict[str, str] = {}
        todo: dict[str, Passage] = {}
        done = output.aligned()
        for utterance, key, passage in _passages(prepared):
            keys[utterance] = key
            if key not in done:
                todo[key] = passage
        reused = sum(key in done for key in keys.values())
        failures = []
        with closing(_saved(todo, output, advance)) as saved:
            for name, lines in prepared.files.items():
                results = {}
                for line in lines:
                    while keys[line.utterance] not in done:
                        done.update(next(saved))
                    results[line.utterance] = output.result(keys[line.utterance])
                output.write(name, _textgrid(lines, results))
                failures += [Failure(item, r.failure) for item, r in results.items() if r.failure]
    return Report(len(keys) - len(failures), reused, failures, prepared.unknown, output.kept)


def _passages(prepared: Prepared) -> Iterator[tuple[str, str, Passage]]:
    """Each utterance, a digest of all that its result depends on, and its passage."""
    method = (version("pocketsphinx"), sphinx.SETTINGS, sphinx.WORST_SCORE)
    words = {label: Word(label, variants) for label, variants in prepared.dictionary.items()}
    for lines in prepared.files.values():
        path = Path(lines[0].path)
        status, clocks = path.stat(), audio.header(path).mp3 or ()
        for line in lines:
            said = [words[label] for label in line.words]
            passage = Passage(line.path, line.channel, line.first, line.stop, said)
            inputs = (
                method,
                passage,
                status.st_size,
                status.st_mtime_ns,
                status.st_ctime_ns,
                *clocks,
            )
            yield line.utterance, hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32], passage


def _saved(
    todo: Mapping[str, Passage], output: Output, advance: Callable[[float, float], None]
) -> Generator[list[str], None, None]:
    """Align the passages in order, and yield their keys as their results reach the journal."""

    def seconds(keys: Iterable[str]) -> float:
        return sum(todo[key].stop - todo[key].start for key in keys) / SAMPLE_RATE

    total, waiting = seconds(todo), iter(todo)
    advance(0, total)
    with closing(align_passages(list(todo.values()))) as batches:
        for results in batches:
            keys = list(islice(waiting, len(results)))
            output.save(zip(keys, results, strict=True))
            advance(seconds(keys), total)
            yield keys


def _textgrid(lines: list[Line], results: Mapping[str, Result]) -> bytes:
    tiers = []
    speakers = by_tier(lines)
    for speaker, own in speakers.items():
        named: dict[str, list[Interval]] = {"words": [], "phones": [], "utterances": []}
        for line in own:
            text = " ".join(line.words)
            label = "(no words)" if text in SILENCES else text
            named["words"] += _in_seconds(results[line.utterance].words, line)
            named["phones"] += _in_seconds(results[line.utterance].phones, line)
            named["utterances"].append(Interval(line.start, line.end, label))
        prefix = f"{speaker} - " if len(speakers) > 1 else ""
        tiers += [Tier(prefix + kind, intervals) for kind, intervals in named.items()]
    return format_textgrid(tiers, audio.duration(Path(lines[0].path)))


def _in_seconds(spans: Sequence[Span], line: Line) -> list[Interval]:
    """A bound that is the utterance's gets exactly its time, so that Praat moves them together."""
    edges = {line.first: line.start, line.stop: line.end}
    return [
        Interval(edges.get(first, first / SAMPLE_RATE), edges.get(stop, stop / SAMPLE_RATE), label)
        for first, stop, label in spans
    ]
