"""What happens to a store's utterances when a corpus is ingested into it."""

from dataclasses import dataclass

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.schemas.errors import InputError, listing
from embstore.schemas.tables import UTTERANCES, among
from embstore.store.reader import Store


@dataclass(frozen=True)
class Merged:
    tables: dict[str, pl.DataFrame]
    """`utterances`, `words`, `phones` and `sources`, of the store and the corpus together."""
    left_over: pl.Series
    """Stored utterances that this corpus once had, and that nothing in it now replaces."""


def earlier_versions(store: Store, corpus: Corpus, sources: pl.DataFrame) -> list[str]:
    """The corpora in the store that are this one: in the same place, or moved, or realigned.

    Another place counts if most recordings that share a name with ours are the same audio.
    """
    ours = corpus.utterances.select("recording", now=sources["content"]).unique()
    namesakes = _stored(store).unique(["corpus", "recording"]).join(ours, on="recording")
    alike = namesakes.filter((pl.col("content") == pl.col("now")).mean().over("corpus") >= 0.5)
    return list(dict.fromkeys([sources["corpus"][0], *alike["corpus"].unique().sort()]))


def merge(
    store: Store, corpus: Corpus, sources: pl.DataFrame, spoilt: pl.DataFrame, *, prune: bool
) -> Merged:
    """Add a corpus, in place of what it supersedes. Nothing else goes unless `prune` is set.

    `spoilt` has the fingerprints of files that exist but gave no utterances this time.
    """
    stored = _stored(store)
    ours = sources.hstack(corpus.utterances.select("recording", "start", "end"))
    related = among("corpus", pl.Series(earlier_versions(store, corpus, sources)))
    same_name = among("utterance", ours["utterance"]) | among("recording", ours["recording"])
    same_file = among("file", ours["file"])
    if len(clashes := stored.filter(~related & ~same_file & same_name)["utterance"]):
        raise InputError(
            f"The store has other audio, from another corpus, under names that this one uses: "
            f"{listing(clashes)}. Ingest it into a store of its own, or rename its files."
        )

    files = pl.concat([ours.select("file", "content"), spoilt.select("file", "content")])
    version = pl.concat_str("file", "content")
    changed = among("file", files["file"]) & ~version.is_in(
        files.select(version).to_series().implode()
    )
    same_audio = among("content", ours["content"])
    same_corpus = pl.col("corpus") == ours["corpus"][0]
    superseded = (
        changed
        | among("utterance", ours["utterance"])
        | (same_name & ~same_audio)
        | (same_corpus & (same_name | same_audio))
        # Two tables may take different stretches of one recording, and both then stay.
        | ((related | same_file) & among("utterance", _overlapped(stored, ours)))
    )
    kept = stored.filter(~superseded)
    left_over = kept.filter(related)["utterance"]
    if prune:
        kept = kept.filter(~related)

    new = {"utterances": corpus.utterances, "words": corpus.words, "phones": corpus.phones}
    tables = new | {"sources": sources}
    if kept.height:
        is_kept = among("utterance", kept["utterance"])
        tables = {name: _stack(store.table(name).filter(is_kept), tables[name]) for name in tables}
    return Merged(tables, left_over)


def _stored(store: Store) -> pl.DataFrame:
    return store.table("sources").join(store.utterances.select(UTTERANCES.names()), on="utterance")


def _overlapped(stored: pl.DataFrame, ours: pl.DataFrame) -> pl.Series:
    """The stored utterances that share a moment of the same audio with one of ours."""
    reach = ours.sort("start").select(
        "content", begun="start", reach=pl.col("end").cum_max().over("content")
    )
    before_its_end = stored.sort("end").join_asof(
        reach,
        left_on="end",
        right_on="begun",
        by="content",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return before_its_end.filter(pl.col("reach") > pl.col("start"))["utterance"]


def _stack(kept: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    # In a fixed order, so that ingesting either corpus again changes no file.
    both = pl.concat([kept, new], how="diagonal_relaxed")
    return both.sort("utterance", maintain_order=True)
