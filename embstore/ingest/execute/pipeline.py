"""One parcel, from audio to staged shards. Decoding, encoding and writing overlap."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import polars as pl
import torch

from embstore.compute.lanes import lane_count, lanes
from embstore.compute.onednn import keep_few_kernels
from embstore.compute.threads import map_ahead, thread_pool
from embstore.ingest.audio import Wave
from embstore.ingest.encoders.encoder import Encoder
from embstore.ingest.execute.calibration import calibrate
from embstore.ingest.execute.parcels import Batch, Parcel, Stretch
from embstore.ingest.execute.runner import Runner, arithmetics
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.manifest import AccuracyCheck, FeatureSet
from embstore.schemas.tables import INDEX
from embstore.store.format.precision import States
from embstore.store.write.staging import StagedParcel, Stager
from embstore.store.write.writer import private_folder


@dataclass(frozen=True)
class EncodedParcel:
    staged: StagedParcel
    failures: dict[str, str]
    """The cause for each utterance that was left out."""
    check: AccuracyCheck
    """Of the device that encoded it."""


@dataclass(frozen=True)
class Setup:
    """All that a device needs to encode a feature set. It can be sent to a Dask worker."""

    encoder: Encoder
    feature_set: FeatureSet
    waves: Sequence[Wave]
    """The sample on which each device checks its arithmetic."""
    staging: Path


@contextmanager
def open_pipeline(
    setup: Setup, device: torch.device, cores: int, advance: Callable[[int], None]
) -> Iterator[Pipeline]:
    """Load the model onto a device, and keep it there with the threads that feed it."""
    encoder, feature_set = setup.encoder, setup.feature_set
    keep_few_kernels()
    candidates = arithmetics(device, encoder.depth)
    with lanes(device, cores) as pool, thread_pool(cores) as decoders:
        runner, check = calibrate(
            encoder, feature_set.layers, setup.waves, device, candidates, pool
        )
        yield Pipeline(runner, check, feature_set, setup.staging, decoders, pool, advance)


@dataclass(frozen=True)
class Pipeline:
    """Parcels run through it side by side, each on its own thread, which does its writing."""

    runner: Runner
    check: AccuracyCheck
    feature_set: FeatureSet
    staging: Path
    decoders: Executor
    lanes: Executor
    advance: Callable[[int], None]
    """Told of frames as they are finished."""
    stop: Event = field(default_factory=Event)

    def run(self, parcel: Parcel) -> EncodedParcel:
        stager = Stager(private_folder(self.staging), self.feature_set)
        offsets: dict[Stretch, int] = {}
        failures: dict[str, str] = {}
        ahead = lane_count(self.runner.device)
        decoded = map_ahead(self.decoders, _decode, parcel, 2 * ahead)
        with closing(decoded), closing(map_ahead(self.lanes, self._encode, decoded, ahead)) as done:
            for batch, results in zip(parcel, done, strict=True):
                if self.stop.is_set():
                    raise CancelledError
                for piece, result in zip(batch, results, strict=True):
                    offsets.setdefault(piece.stretch, stager.frames)
                    try:
                        if isinstance(result, InputError):
                            raise result
                        stager.append(result[piece.kept])
                    except InputError as error:
                        failures[piece.stretch.utterance] = str(error)
                    self.advance(piece.frames)

        grid = self.feature_set.grid
        rows = [
            (
                stretch.utterance,
                offset,
                stretch.count,
                (stretch.start + grid.first_centre + stretch.first * grid.hop) / SAMPLE_RATE,
                stretch.audio,
            )
            for stretch, offset in offsets.items()
            if stretch.utterance not in failures
        ]
        return EncodedParcel(
            stager.finish(pl.DataFrame(rows, INDEX, orient="row")), failures, self.check
        )

    def _encode(self, decoded: list[Wave | InputError]) -> list[States | InputError]:
        waves = [each for each in decoded if not isinstance(each, InputError)]
        states = iter(self.runner.encode(waves) if waves else [])
        return [each if isinstance(each, InputError) else next(states) for each in decoded]


def _decode(batch: Batch) -> list[Wave | InputError]:
    return [piece.decode() for piece in batch]
