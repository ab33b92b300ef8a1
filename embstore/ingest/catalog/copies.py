"""One recording under two speakers would put a voice on both sides of a fold."""

from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Failure
from embstore.ingest.paths import below
from embstore.schemas.errors import listing


def find_copies(ours: pl.DataFrame, others: pl.DataFrame, top: Path) -> list[Failure]:
    """The files whose audio is also another speaker's, here or in `others`, the other corpora.

    Two copies of a conversation may each be annotated for one of its speakers.
    """
    elsewhere = others.join(ours, on="content", how="semi").join(ours, on="file", how="anti")
    columns = ["path", "speaker", "speaker_origin", "content", "audio", "recording"]
    rows = pl.concat(
        [
            ours.select(columns),
            elsewhere.with_columns(path=pl.lit("stored:") + pl.col("file")).select(columns),
        ]
    ).filter(pl.col("path").n_unique().over("content") > 1)
    channel = pl.col("audio").str.extract(r"^[^:]+:\d+:\d+:(\d+)")
    by_stretch = (pl.col("speaker_origin") == "files").all().over("content")
    rows = rows.with_columns(
        claim=pl.when(by_stretch)
        .then("audio")
        .otherwise(pl.concat_str("content", channel, ignore_nulls=True))
    )
    files = rows.group_by("claim", "path", maintain_order=True).agg(
        pl.col("recording").first(), speakers=pl.col("speaker").unique().sort().str.join("\0")
    )
    disputed = files.filter(pl.col("speakers").n_unique().over("claim") > 1)
    failures: dict[str, Failure] = {}
    for group in disputed.partition_by("claim"):
        paths = [path for path in group["path"] if not path.startswith("stored:")]
        # Others' names stay out of the store's copy of a cause, since they may withdraw.
        cause = (
            "Another file has the same audio under another speaker. Delete one, or name both alike."
        )
        if len(paths) < group.height:
            cause = (
                "Another corpus in the store has the same audio under another speaker. Delete "
                "this file, or delete that one and ingest its corpus with --prune."
            )
        failures |= {path: Failure(below(path, top), cause, Path(path)) for path in paths}
    return list(failures.values())


def copy_notes(ours: pl.DataFrame) -> list[str]:
    twice = ours.filter(pl.col("path").n_unique().over("audio") > 1).sort("audio", "utterance")
    if twice.is_empty():
        return []
    return [
        f"Some utterances have the same audio as another: {listing(twice['utterance'], 6)}. "
        "It is encoded once, and its tokens count twice."
    ]
