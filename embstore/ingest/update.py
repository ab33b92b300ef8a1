"""The tables that a store will have once a corpus is in it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from embstore.ingest.consent import admit, still_withdrawn
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.metadata import without_paths
from embstore.ingest.corpora.speakers import speaker_notes
from embstore.ingest.fingerprints import fingerprint_files, source_table
from embstore.ingest.merge import earlier_versions, merge
from embstore.inputs.sheets import require_unique
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.grid import to_samples
from embstore.schemas.tables import FAILURES, WITHDRAWN_TABLE, among
from embstore.store.reader import Store


@dataclass(frozen=True)
class CorpusUpdate:
    corpus: Corpus
    """With its metadata."""
    tables: dict[str, pl.DataFrame]
    tasks: pl.DataFrame
    """For each of the corpus's utterances, what it takes to encode it."""
    failures: pl.DataFrame
    earlier_failures: pl.DataFrame
    notes: list[str]


def corpus_update(
    store: Store,
    corpus: Corpus,
    metadata: pl.DataFrame | None,
    *,
    prune: bool,
    readmit: Sequence[str] = (),
) -> CorpusUpdate:
    """Speakers who withdrew are left out, but for those in `readmit`."""
    require_unique(corpus.utterances, "utterance", corpus.root.name)
    stored = store.table("sources")
    files = fingerprint_files(corpus.audio["path"].unique().to_list(), stored)
    sources = source_table(corpus, files)
    versions = earlier_versions(store, corpus, sources)

    # The store keeps the sheet: a later run without it must not lose the speakers that it named.
    sheet_names = [f"metadata-{version}" for version in versions]
    kept_sheets = (store.table(name) for name in sheet_names if name in store.manifest.tables)
    sheet = next(kept_sheets, None) if metadata is None else without_paths(metadata)
    withdrawn = still_withdrawn(store, readmit)
    corpus, sources, sheet = admit(corpus, sources, sheet, withdrawn)

    merged = merge(store, corpus, sources, _spoilt_files(corpus, files, stored), prune=prune)
    tables = merged.tables | ({} if sheet is None else {sheet_names[0]: sheet})
    if WITHDRAWN_TABLE in store.manifest.tables:
        tables[WITHDRAWN_TABLE] = withdrawn
    notes = corpus.notes + speaker_notes(corpus)
    if count := len(merged.left_over):
        fate = "They are dropped." if prune else "They stay in the store; --prune drops them."
        notes.append(
            f"The corpus no longer gives {counted(count, 'stored utterance')}: "
            f"{listing(merged.left_over)}. {fate}"
        )

    if others := merged.tables["sources"].filter(~among("corpus", pl.Series(versions))).height:
        notes.append(
            f"The store also has {counted(others, 'utterance')} of other corpora, and probes draw "
            "on all of them. To keep this one apart, choose another --store."
        )
    tasks = pl.concat(
        [
            corpus.utterances.select("speaker", "recording", start=to_samples(pl.col("start"))),
            corpus.utterances.select(stop=to_samples(pl.col("end"))),
            corpus.audio,
            sources,
        ],
        how="horizontal",
    )
    rows = [(versions[0], each.item, None, each.cause) for each in corpus.failures]
    same_audio = stored.join(tables["sources"], on=["utterance", "audio"], how="semi")
    earlier = store.table("failures").filter(
        pl.when(pl.col("model").is_null())
        .then(~among("corpus", pl.Series(versions)))
        .otherwise(among("item", same_audio["utterance"]))
    )
    return CorpusUpdate(
        corpus, tables, tasks, pl.DataFrame(rows, FAILURES, orient="row"), earlier, notes
    )


def _spoilt_files(corpus: Corpus, files: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Fingerprints of the audio that failed, since features of its earlier content must go."""
    spoilt = [files.clear()]
    for path in {str(failure.audio) for failure in corpus.failures if failure.audio}:
        with suppress(InputError):  # A file that is only out of reach keeps its features.
            spoilt.append(fingerprint_files([path], stored.clear()))
    return pl.concat(spoilt)
