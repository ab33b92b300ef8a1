"""Aligns a corpus on all cores, and writes each TextGrid as soon as its utterances are done."""

import signal
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import joblib

from embstore.english.phones import SILENCES
from embstore.ingest import audio
from embstore.ingest.align import sphinx
from embstore.ingest.align.prepare import Line, Prepared, by_tier, prepare
from embstore.ingest.align.sphinx import Passage, Result, Span, Word
from embstore.ingest.corpora.corpus import Corpus, Failure
from embstore.ingest.fingerprints import digest, stamp
from embstore.ingest.runs import packed
from embstore.inputs.textgrids import Interval, format_textgrid
from embstore.schemas.errors import EmbstoreError
from embstore.schemas.grid import SAMPLE_RATE

ALIGNER = "PocketSphinx"

_BATCH_SECONDS = 10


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
        done = output.aligned()
        passages = list(_passages(prepared))
        keys = {utterance: key for utterance, key, _ in passages}
        todo = {key: passage for _, key, passage in passages if key not in done}
        reused = sum(key in done for key in keys.values())
        advance(0, total := sum(each.seconds for each in todo.values()))
        failures = []
        with warnings.catch_warnings(), closing(align_passages([*todo.values()])) as fresh:
            warnings.filterwarnings("ignore", r"\d+ tasks")  # joblib's, on being stopped.
            for name, lines in prepared.files.items():
                results = {}
                for line in lines:
                    if (key := keys[line.utterance]) in todo:
                        output.save(key, next(fresh))
                        advance(todo.pop(key).seconds, total)
                    results[line.utterance] = output.result(key)
                output.write(name, _textgrid(lines, results))
                failures += [Failure(item, r.failure) for item, r in results.items() if r.failure]
    return Report(len(keys) - len(failures), reused, failures, prepared.unknown, output.kept)


def _passages(prepared: Prepared) -> Iterator[tuple[str, str, Passage]]:
    """Each utterance, a digest of all that its result depends on, and its passage."""
    method = (version("pocketsphinx"), sphinx.SETTINGS, sphinx.WORST_SCORE, sphinx.NOISE_FLOOR)
    words = {label: Word(label, variants) for label, variants in prepared.dictionary.items()}
    for lines in prepared.files.values():
        version_of_audio = stamp(Path(lines[0].path))
        for line in lines:
            said = [words[label] for label in line.words]
            passage = Passage(line.path, line.channel, line.first, line.stop, said)
            yield line.utterance, digest(method, passage, version_of_audio), passage


def align_passages(passages: Sequence[Passage]) -> Generator[Result]:
    """The results in order, from processes, since PocketSphinx holds the interpreter's lock."""
    batches = list(packed(passages, lambda each: each.seconds / _BATCH_SECONDS))
    processes = joblib.Parallel(
        min(joblib.cpu_count(), len(batches) or 1),
        return_as="generator",
        idle_worker_timeout=10,
        initializer=signal.signal,  # Ctrl-C is for this process to handle.
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    try:
        for results in processes(map(joblib.delayed(sphinx.align_batch), batches)):
            yield from results
    except BrokenExecutor as error:
        raise EmbstoreError(
            "A process that was aligning was killed, perhaps for lack of memory. "
            "Run the same command again to resume."
        ) from error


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
            named["utterances"].append((line.start, line.end, label))
        prefix = f"{speaker} - " if len(speakers) > 1 else ""
        tiers += [(prefix + kind, intervals) for kind, intervals in named.items()]
    return format_textgrid(tiers, audio.duration(Path(lines[0].path)))


def _in_seconds(spans: Sequence[Span], line: Line) -> list[Interval]:
    """A bound that is the utterance's gets exactly its time, so that Praat moves them together."""
    edges = {line.first: line.start, line.stop: line.end}
    return [
        (edges.get(first, first / SAMPLE_RATE), edges.get(stop, stop / SAMPLE_RATE), label)
        for first, stop, label in spans
    ]
