"""Nothing grows faster than its job: a million utterances, and ten times the data to go through."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import torch

import embstore
from benchmarks.harness import command, timed
from embstore.schemas.grid import FrameGrid
from embstore.schemas.manifest import FeatureSet, Model
from embstore.store.format.layout import new_feature_set
from embstore.store.write.staging import StagedParcel, Stager
from embstore.store.write.writer import Writer, open_writer, private_folder

FRAMES = 180
"""Of each utterance, so that a million make 1,000 hours."""
PER_SPEAKER = 50
COMMITS = 40


def run(device: torch.device) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        for utterances in (1_000, 1_000_000):
            _tables_alone(Path(temporary, f"tables-{utterances}"), utterances)
        for utterances in (100, 1_000):
            _with_features(Path(temporary, f"features-{utterances}"), utterances)


def _tables_alone(root: Path, utterances: int) -> None:
    """The tables list shards that were never written, since they would fill 3.6 TB."""
    with open_writer(root) as writer:
        feature_set, index = _start(writer, utterances)
        position = pl.int_range(-(-utterances * FRAMES // feature_set.shard_frames), eager=True)
        shards = pl.DataFrame({"position": position}).with_columns(
            frames=pl.lit(feature_set.shard_frames, pl.Int64),
            bytes=pl.lit(feature_set.shard_frames * feature_set.frame_bytes, pl.Int64),
            sha256=_digest("position", 4),
            seal=_digest("position", 1),
        )
        writer.keep(feature_set.id, index, shards)
        full = writer.feature_set(feature_set.id).replace(next_position=shards.height)
        writer.manifest = writer.manifest.replace(sets=(full,))
        writer.commit()

        def commit(parcel: StagedParcel) -> None:
            writer.publish(feature_set.id, [parcel])
            writer.commit()

        # A part's rows of the index, with one frame between them: only the commit is timed.
        parts = (_stage(writer, full, index.head(PER_SPEAKER), 1) for _ in range(COMMITS))
        commits = [1000 * timed(commit, part).seconds for part in parts]
    print(
        f"Tables of {utterances:,} utterances and {embstore.open(root).manifest.rows('phones'):,} "
        f"phones\n  info: {_command('info', '--store', root):.2f} s; "
        f"open: {1000 * timed(embstore.open, root).seconds:.1f} ms; "
        f"its utterances: {timed(lambda: embstore.open(root).utterances).seconds:.2f} s; "
        f"a commit: {statistics.mean(commits):.1f} ms, at worst {max(commits):.1f} ms",
        flush=True,
    )


def _with_features(root: Path, utterances: int) -> None:
    with open_writer(root) as writer:
        feature_set, index = _start(writer, utterances)
        for rows in index.iter_slices(2 * PER_SPEAKER):
            writer.publish(
                feature_set.id, [_stage(writer, feature_set, rows, rows.height * FRAMES)]
            )
        writer.commit()
    size = embstore.open(root).manifest.bytes_of_shards / 1e9
    print(
        f"A store of {size:.2f} GB\n  verify: {_command('verify', '--store', root):.2f} s; "
        f"remove of a speaker: {_command('remove', '--speaker', 's0', '--store', root):.2f} s",
        flush=True,
    )
    assert embstore.open(root).manifest.sets[0].utterances == utterances - PER_SPEAKER


def _start(writer: Writer, count: int) -> tuple[FeatureSet, pl.DataFrame]:
    """Annotations, an empty set the size of wav2vec2-base's, and the index that it would have."""
    number = pl.col("number")
    rows = pl.DataFrame({"number": pl.int_range(count, eager=True)}).with_columns(
        utterance=pl.format("u{}", number), audio=_digest("number", 2)
    )

    def intervals(each: int) -> pl.DataFrame:
        steps = pl.DataFrame({"start": np.arange(each) * 3.6 / each})
        return (
            rows.select("utterance")
            .join(steps, how="cross")
            .with_columns(end=pl.col("start") + 3.6 / each, label=pl.lit("AH0"))
        )

    utterances = rows.select(
        "utterance",
        recording="utterance",
        speaker=pl.format("s{}", number // PER_SPEAKER),
        start=0.0,
        end=3.605,
    )
    sources = rows.select(
        "utterance",
        corpus=pl.lit("0" * 16),
        **dict.fromkeys(("file", "stamp", "content", "audio"), "audio"),
    )
    writer.put_tables({"utterances": utterances, "sources": sources, "words": intervals(10)})
    writer.put_tables({"phones": intervals(36)})
    model = Model(name="made-up", family="wav2vec2", identity="0", origin="0")
    grid = FrameGrid(hop=320, first_centre=200, min_samples=400)
    feature_set = new_feature_set(model, grid, tuple(range(13)), 768)
    writer.use_set(feature_set)
    frames = pl.lit(FRAMES, pl.Int64)
    return feature_set, rows.select(
        "utterance", offset=number * FRAMES, frames=frames, first_time=0.0125, audio="audio"
    )


def _stage(
    writer: Writer, feature_set: FeatureSet, index: pl.DataFrame, frames: int
) -> StagedParcel:
    stager = Stager(private_folder(writer.staging), feature_set)
    stager.append(np.broadcast_to(np.float16(1), (frames, 13, 768)))
    return stager.finish(index.with_columns(pl.col("offset") - pl.col("offset").min()))


def _digest(column: str, parts: int) -> pl.Expr:
    """Text that compresses as badly as a digest."""
    return pl.concat_str(pl.col(column).hash(seed) for seed in range(parts))


def _command(*arguments: object) -> float:
    return timed(command, *arguments).seconds
