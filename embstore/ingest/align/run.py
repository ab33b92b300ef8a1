"""Aligns a corpus on all cores, and writes each TextGrid as soon as its utterances are done."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import polars as pl

from embstore.ingest import audio
from embstore.ingest.align import sphinx
from embstore.ingest.align.prepare import Prepared, prepare
from embstore.ingest.align.sphinx import Span, Task, Word
from embstore.ingest.corpora.alignment import Interval, Tier
from embstore.ingest.corpora.corpus import Corpus, Failure
from embstore.ingest.corpora.textgrid import format_textgrid
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.phones import SILENCES

ALIGNER = "PocketSphinx"

_BATCH_SAMPLES = 20 * SAMPLE_RATE
_BATCHES_PER_PROCESS = 3  # Fewer would be done before a new process had started.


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
        lines = prepared.lines.with_columns(key=_keys(prepared))
        todo = lines.filter(pl.Series([not output.has(key) for key in lines["key"]]))
        total = int((todo["stop"] - todo["first"]).sum()) / SAMPLE_RATE
        waiting = deque(lines.partition_by("textgrid"))
        failures: list[Failure] = []

        def write_finished() -> None:
            while waiting and all(map(output.has, reversed(waiting[0]["key"].to_list()))):
                failures.extend(_write_textgrid(waiting.popleft(), prepared))

        advance(0, total)
        for batch, results in _align(todo, prepared):
            output.save(zip(batch["key"], results, strict=True))
            advance(int((batch["stop"] - batch["first"]).sum()) / SAMPLE_RATE, total)
            write_finished()
        write_finished()
    aligned, reused = lines.height - len(failures), lines.height - todo.height
    return Report(aligned, reused, failures, prepared.unknown, output.kept)


def _tasks(lines: pl.DataFrame, prepared: Prepared) -> Iterator[Task]:
    for *span, words in lines.select("path", "channel", "first", "stop", "words").iter_rows():
        path, channel, first, stop = span
        yield Task(path, channel, first, stop, [Word(w, prepared.dictionary[w]) for w in words])


def _keys(prepared: Prepared) -> pl.Series:
    """A digest of all that an utterance's result depends on."""
    method = (version("pocketsphinx"), sphinx.SETTINGS, sphinx.WORST_SCORE)
    keys = []
    for task in _tasks(prepared.lines, prepared):
        status = Path(task.path).stat()
        inputs = (method, task, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        keys.append(hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32])
    return pl.Series(keys)


def _align(
    lines: pl.DataFrame, prepared: Prepared
) -> Iterator[tuple[pl.DataFrame, list[sphinx.Result]]]:
    """In processes, since PocketSphinx holds the interpreter's lock."""
    batch = (pl.col("stop") - pl.col("first")).cum_sum() // _BATCH_SAMPLES
    batches = lines.with_columns(batch=batch).partition_by("batch")
    processes = max(1, min(joblib.cpu_count(), len(batches) // _BATCHES_PER_PROCESS))
    calls = (joblib.delayed(sphinx.align_batch)(list(_tasks(each, prepared))) for each in batches)
    results = joblib.Parallel(processes, return_as="generator", batch_size=1)(calls)
    return zip(batches, results, strict=True)


def _write_textgrid(lines: pl.DataFrame, prepared: Prepared) -> list[Failure]:
    tiers: list[Tier] = []
    failures = []
    speakers = lines.partition_by("tier")
    for own in speakers:
        utterances: list[Interval] = []
        words: list[Interval] = []
        phones: list[Interval] = []
        for line in own.iter_rows(named=True):
            result = prepared.output.result(line["key"])
            if result.failure:
                failures.append(Failure(line["utterance"], result.failure))
            text = " ".join(line["words"])
            if line["end"] > line["start"]:
                label = "(no words)" if text in SILENCES else text
                utterances.append(Interval(line["start"], line["end"], label))
            words += _in_seconds(result.words, line)
            phones += _in_seconds(result.phones, line)
        prefix = f"{own['tier'][0]} - " if len(speakers) > 1 else ""
        named = {"words": words, "phones": phones, "utterances": utterances}
        tiers += [Tier(prefix + kind, intervals) for kind, intervals in named.items()]
    seconds = audio.duration(Path(lines["path"][0]))
    prepared.output.write(lines["textgrid"][0], format_textgrid(tiers, seconds))
    return failures


def _in_seconds(spans: Sequence[Span], line: dict[str, Any]) -> list[Interval]:
    """A bound that is the utterance's gets exactly its time, so that Praat moves them together."""
    edges = {line["first"]: line["start"], line["stop"]: line["end"]}
    return [
        Interval(edges.get(first, first / SAMPLE_RATE), edges.get(stop, stop / SAMPLE_RATE), label)
        for first, stop, label in spans
    ]
