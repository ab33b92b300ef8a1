"""The tables that a store will have once a corpus is in it."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import polars as pl

from embstore.ingest.catalog import leftovers
from embstore.ingest.catalog.admission import Admitted, Past, admit, rows_of
from embstore.ingest.catalog.around_tokens import refuse_token_sheet
from embstore.ingest.catalog.audio_files import Fingerprints, content_in_key
from embstore.ingest.catalog.identity import Found, find_corpus
from embstore.ingest.catalog.kept_metadata import stored_sheets
from embstore.ingest.catalog.merge import merge
from embstore.ingest.catalog.request import Request
from embstore.ingest.corpora.speaker_names import speaker_notes
from embstore.ingest.fingerprints import digest
from embstore.ingest.paths import below
from embstore.schemas.errors import counted, listing
from embstore.schemas.grid import to_samples
from embstore.schemas.manifest import CorpusEntry, place_digest
from embstore.schemas.tables import DEPARTED_TABLE, FAILURES, UTTERANCES, WITHDRAWN_TABLE, among
from embstore.store.format.withdrawn import audio_rows, in_order, without_names
from embstore.store.maintain.holdings import (
    current_rows,
    current_sheets,
    holdings,
    known_corpora,
    named_tables,
    whole_table,
)
from embstore.store.read.reader import Store


@dataclass(frozen=True)
class CorpusUpdate:
    utterances: pl.DataFrame
    """Those of the corpus, or of the subset that was named, as the store will have them."""
    stretches: pl.DataFrame
    """For each of them, what it takes to encode it."""
    readable: pl.DataFrame
    """The same for all of the corpus."""
    tables: dict[str, pl.DataFrame]
    corpora: list[CorpusEntry]
    sheets: dict[str, pl.DataFrame]
    failures: pl.DataFrame
    earlier_failures: pl.DataFrame
    notes: list[str]


def corpus_update(store: Store, path: Path, request: Request) -> CorpusUpdate:
    files = Fingerprints(store.table("sources"))
    found = find_corpus(store, path, request, files)
    refuse_token_sheet(found.corpus)
    others = [each for each in known_corpora(store) if each not in found.earlier]
    entry = _entry(found, request, others)
    as_ours = pl.col("corpus").replace({each.id: entry.id for each in found.earlier})
    past = Past(
        store,
        entry.id,
        holdings(store).with_columns(as_ours),
        whole_table(store, WITHDRAWN_TABLE).with_columns(as_ours),
        stored_sheets(store, found, entry.id),
    )
    in_subset = pl.Series(list(found.audio_of_subset()), dtype=pl.String) if found.subset else None
    admitted = admit(found, request, past, files, in_subset)
    corpus, ours = admitted.corpus, rows_of(admitted.corpus)
    kept, on_the_rest = merge(found, ours, corpus.failures, past.held, files, prune=request.prune)

    foreign = kept.filter(pl.col("corpus") != entry.id)
    left = leftovers.renamed(kept.filter(corpus=entry.id), past.mine, ours, admitted.sheet)
    rows = pl.concat(each.select(left.columns) for each in (foreign, left, ours))
    # A recording that passes from one corpus to another shows that they name speakers alike.
    passed = past.held.filter(pl.col("corpus") != entry.id).join(
        ours, on=["content", "speaker"], how="semi"
    )
    entry = entry.replace(same_speakers=entry.same_speakers or not passed.is_empty())
    corpora = sorted([*others, without_names(entry, admitted.withdrawn)], key=lambda each: each.id)
    tables = _annotations(past, admitted, foreign, left)
    if kept.height:  # In a fixed order, so that ingesting either corpus changes no file.
        rows = rows.sort("utterance")
        tables = {
            name: each.sort("utterance", maintain_order=True) for name, each in tables.items()
        }
    tables |= named_tables(tables["utterances"], rows, corpora)
    tables |= _records(past, admitted, rows, as_ours)
    sheets = current_sheets(store, rows, others)
    if admitted.sheet is not None:
        sheets[entry.metadata] = current_rows(admitted.sheet, rows.filter(corpus=entry.id))

    utterances = ours.select("utterance").join(
        tables["utterances"], on="utterance", maintain_order="left"
    )
    readable = ours.with_columns(
        utterances["speaker"], to_samples(pl.col("start")), stop=to_samples(pl.col("end"))
    ).drop("end", "trail")
    is_named = ours["path"].is_in((ours["path"] if in_subset is None else in_subset).implode())
    failures, earlier = _failures(found, past, admitted, in_subset, tables["sources"], as_ours)
    notes = corpus.notes + speaker_notes(corpus) + on_the_rest
    notes += _notes_on_others(found, tables, entry, foreign.height)
    return CorpusUpdate(
        utterances.filter(is_named),
        readable.filter(is_named),
        readable,
        tables,
        corpora,
        sheets,
        failures,
        earlier,
        notes,
    )


def _entry(found: Found, request: Request, others: list[CorpusEntry]) -> CorpusEntry:
    place = place_digest(found.root)
    ids = (digest(place, number) if number else place for number in count())
    stem = found.root.stem if found.root.is_file() else found.root.name
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    was_same = any(each.same_speakers for each in found.earlier)
    return CorpusEntry(
        id=found.earlier[0].id
        if found.earlier
        else next(id for id in ids if all(id != each.id for each in others)),
        name=next(name for name in names if all(name != each.name for each in others)),
        place=place,
        options=found.options,
        same_speakers=request.same_speakers or (was_same and not request.forgets("same-speakers")),
    )


def _annotations(
    past: Past, admitted: Admitted, foreign: pl.DataFrame, left: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    """Utterances, words and phones: of other corpora, left over from this one, and just read."""
    store, corpus = past.store, admitted.corpus
    tables = {"utterances": corpus.utterances, "words": corpus.words, "phones": corpus.phones}
    if foreign.is_empty() and left.is_empty():
        return tables
    is_kept = among("utterance", pl.concat([foreign["utterance"], left["utterance"]]))
    for name in ("words", "phones"):
        tables[name] = pl.concat(
            [store.table(name).filter(is_kept), tables[name]], how="diagonal_relaxed"
        )
    old = [name for sheet in past.sheets for name in sheet.columns]
    kept = [
        store.utterances.filter(among("utterance", foreign["utterance"])),
        leftovers.described(store.utterances, left, old, admitted.sheet),
    ]
    filled = [
        each.select(name for name in each.columns if each[name].count())
        for each in kept
        if each.height
    ]
    both = pl.concat([*filled, corpus.utterances], how="diagonal_relaxed")
    order = dict.fromkeys([*UTTERANCES, *store.utterances.columns, *both.columns])
    return tables | {"utterances": both.select(name for name in order if name in both)}


def _records(
    past: Past, admitted: Admitted, rows: pl.DataFrame, as_ours: pl.Expr
) -> dict[str, pl.DataFrame]:
    """The tables that only later writers read. One that would be new and empty is left out."""
    store = past.store
    is_live = among("utterance", rows["utterance"])
    excerpts = store.table("excerpts").with_columns(as_ours)
    new = rows_of(admitted.corpus)["utterance"]
    kept = excerpts.filter((pl.col("corpus") != past.id) | (is_live & ~among("utterance", new)))
    departed = in_order(
        whole_table(store, DEPARTED_TABLE).with_columns(as_ours),
        audio_rows(past.held.filter(~among("content", rows["content"])), rows),
    )
    tables = {
        "excerpts": pl.concat([kept, admitted.excerpts.filter(is_live)]).sort("utterance"),
        WITHDRAWN_TABLE: admitted.withdrawn,
        DEPARTED_TABLE: departed.filter(~among(content_in_key(), rows["content"])),
    }
    return {
        name: each for name, each in tables.items() if each.height or name in store.manifest.tables
    }


def _failures(
    found: Found,
    past: Past,
    admitted: Admitted,
    in_subset: pl.Series | None,
    sources: pl.DataFrame,
    as_ours: pl.Expr,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The failures in the folder that the user named, and the others that still hold."""
    failures = admitted.corpus.failures
    ours = pl.DataFrame(
        [(past.id, each.item, None, each.cause) for each in failures], FAILURES, orient="row"
    )
    is_named = pl.repeat(True, ours.height, eager=True)
    if found.subset and in_subset is not None:
        paths, subset = set(in_subset), below(found.subset, found.root)
        inside = [
            str(each.audio) in paths or Path(each.item).is_relative_to(subset) for each in failures
        ]
        is_named = pl.Series(inside, dtype=pl.Boolean)
    same_audio = past.held.join(sources, on=["utterance", "audio"], how="semi")
    earlier = past.store.table("failures").filter(
        pl.when(pl.col("model").is_null())
        .then(as_ours != past.id)
        .otherwise(among("item", same_audio["utterance"]))
    )
    return ours.filter(is_named), pl.concat([earlier, ours.filter(~is_named)])


def _notes_on_others(
    found: Found, tables: dict[str, pl.DataFrame], entry: CorpusEntry, foreign: int
) -> list[str]:
    """What the user should know about the rest of the corpus and of the store."""
    notes = []
    if found.subset:
        notes.append(f"{found.subset.name} is a part of the corpus {found.root}.")
    elif found.earlier and all(each.place != entry.place for each in found.earlier):
        names = listing(each.name for each in found.earlier)
        notes.append(f"{found.root.name} has the recordings of {names}, and takes its place.")
    if foreign:
        notes.append(
            f"The store also has {counted(foreign, 'utterance')} of other corpora, and probes draw "
            "on all of them. To keep this one apart, choose another --store."
        )
    namesakes = tables["utterances"].filter(tables["sources"]["qualified"])["speaker"].unique()
    if len(namesakes):
        notes.append(
            f"Speakers of one name in different corpora count as different people: "
            f"{listing(namesakes.sort(), 6)}. Folds keep them together. If they are the same "
            "people, add --same-speakers."
        )
    return notes
