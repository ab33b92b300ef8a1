"""Jobs whose encoder is set to suit each speaker, as the ceiling of formants is."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from embstore.ingest.audio import Wave, header, read_span
from embstore.ingest.planning.jobs import Job
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE

_HEARD_SAMPLES = 5 * SAMPLE_RATE


def adapted_jobs(job: Job) -> list[Job]:
    """The job, split by the encoder's settings."""
    if job.samples is None or job.todo.is_empty():
        return [job]
    encoder = job.encoder
    settings = {
        voice: encoder.speaker_setting(_waves(sample))
        for (voice,), sample in job.samples.group_by("voice")
    }
    rates = {path: _rate(Path(path)) for path in job.todo["path"].unique()}
    groups = job.todo.group_by(
        setting=pl.col("voice").replace_strict(settings),
        rate=pl.col("path").replace_strict(rates),
        maintain_order=True,
    )
    return [
        replace(job, encoder=encoder.adapted(setting, rate), todo=todo)
        for (setting, rate), todo in groups
    ]


def _waves(sample: pl.DataFrame) -> Iterator[Wave]:
    """The middle of each utterance."""
    for path, channel, start, stop in sample.select("path", "channel", "start", "stop").rows():
        first = max(start, (start + stop - _HEARD_SAMPLES) // 2)
        with suppress(InputError):  # It is reported when its turn comes.
            yield read_span(Path(path), first, min(stop, first + _HEARD_SAMPLES), channel)


def _rate(path: Path) -> int:
    with suppress(InputError):
        return min(header(path).rate, SAMPLE_RATE)
    return SAMPLE_RATE
