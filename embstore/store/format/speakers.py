"""Where speakers' names came from, and how those of several corpora are told apart."""

from collections.abc import Collection, Mapping

import polars as pl

from embstore.schemas.errors import counted
from embstore.schemas.manifest import CorpusEntry, Manifest

_ORIGINS = {
    "files": "the corpus's own files",
    "pattern": "a --speaker pattern",
    "metadata": "the --metadata sheet",
    "folders": "folder names",
}


def count_origins(utterances: pl.DataFrame, sources: pl.DataFrame | None) -> dict[str, int]:
    if sources is None or "speaker_origin" not in sources:
        return {}
    origins = utterances.select("utterance", "speaker").join(sources, on="utterance")
    # A speaker with several counts once.
    each = origins.group_by("speaker").agg(pl.col("speaker_origin").max()).drop_nulls()
    return dict(sorted(each["speaker_origin"].value_counts().rows()))


def speaker_origins(manifest: Manifest) -> dict[str, int]:
    """The number of speakers by the origin of their names, which may be "unknown"."""
    unknown = manifest.speakers - sum(manifest.speaker_origins.values())
    return manifest.speaker_origins | ({"unknown": unknown} if unknown else {})


def describe_origins(origins: Mapping[str, int]) -> str:
    clauses = [
        f"{_ORIGINS.get(origin, origin)} for {counted(count, 'speaker')}"
        for origin, count in origins.items()
        if origin != "unknown"
    ]
    sentences = [f"The speakers' names come from {', and from '.join(clauses)}."] if clauses else []
    if unknown := origins.get("unknown"):
        sentences.append(f"For {counted(unknown, 'speaker')}, the name's source is not recorded.")
    return " ".join(sentences)


def own_name() -> pl.Expr:
    """A stored speaker's name in their own corpus."""
    speaker = pl.col("speaker")
    return pl.when("qualified").then(speaker.str.replace("^[^/]*/", "")).otherwise(speaker)


def qualify(rows: pl.DataFrame, corpora: Collection[CorpusEntry]) -> pl.DataFrame:
    """Call namesakes CORPUS/NAME, unless they share a recording or the user said they are one.

    `rows` has `corpus`, `content`, and each `speaker`'s own name.
    """
    corpus = pl.col("corpus")
    said_same = corpus.is_in([each.id for each in corpora if each.same_speakers])
    if rows["corpus"].n_unique() < 2:
        return rows.with_columns(qualified=False)
    heard_in = corpus.n_unique().over("speaker", "content")
    rows = rows.with_columns(_is_other=~said_same, _heard_in=heard_in)
    is_namesake = (
        corpus.filter("_is_other").n_unique().over("speaker")
        > pl.col("_heard_in").max().over("speaker")
    ).fill_null(False)
    prefix = corpus.replace({each.id: each.name for each in corpora})
    return (
        rows.with_columns(qualified=is_namesake)
        .with_columns(
            speaker=pl.when("qualified")
            .then(pl.format("{}/{}", prefix, "speaker"))
            .otherwise("speaker")
        )
        .drop("_is_other", "_heard_in")
    )
