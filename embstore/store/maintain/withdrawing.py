"""Taking speakers who withdrew out of a store's tables, and keeping them out."""

from collections.abc import Sequence

import polars as pl

from embstore.schemas.errors import InputError, listing
from embstore.schemas.tables import DEPARTED_TABLE, WITHDRAWN, WITHDRAWN_TABLE, among
from embstore.store.format import layout
from embstore.store.format.speakers import qualify
from embstore.store.format.withdrawn import (
    audio_rows,
    barred_in,
    in_order,
    is_withdrawn,
    others_failures,
    speaker_digest,
    without_names,
)
from embstore.store.maintain.holdings import (
    current_sheets,
    holdings,
    known_corpora,
    named_tables,
    whole_table,
)
from embstore.store.write.writer import Writer


def withdraw(writer: Writer, speakers: Sequence[str]) -> None:
    store = writer.store
    if "utterances" not in store.manifest.tables:
        raise InputError("The store has no table of utterances. Ingest each corpus again first.")
    held, departed = holdings(store), whole_table(store, DEPARTED_TABLE)
    people = [_whom(writer, held, name) for name in speakers]

    def theirs(digested: bool) -> pl.Expr:
        return pl.any_horizontal(
            (pl.col("speaker") == (speaker_digest(name) if digested else name))
            & (True if corpus is None else pl.col("corpus") == corpus)
            for name, corpus in people
        )

    is_theirs = held.select(theirs(digested=False)).to_series()
    gone, kept = held.filter(is_theirs), held.filter(~is_theirs)
    names = [(speaker_digest(name), None, corpus) for name, corpus in people]
    withdrawn = in_order(
        whole_table(store, WITHDRAWN_TABLE),
        pl.DataFrame(names, WITHDRAWN, orient="row"),
        audio_rows(gone, kept),
        departed.filter(theirs(digested=True)),
    )
    corpora = [without_names(each, withdrawn) for each in known_corpora(store)]

    stays = ~among("utterance", gone["utterance"])
    tables = named_tables(store.utterances.filter(stays), kept, corpora)
    tables |= {name: store.table(name).filter(stays) for name in ("words", "phones", "excerpts")}
    failures = store.table("failures").filter(~among("item", gone["utterance"]))
    tables["failures"] = others_failures(failures, withdrawn)
    tables[DEPARTED_TABLE] = departed.filter(~theirs(digested=True))
    tables = {name: table for name, table in tables.items() if name in store.manifest.tables}
    sheets = current_sheets(store, kept, corpora)
    for entry in corpora:
        if (sheet := sheets.get(entry.metadata)) is not None and "speaker" in sheet:
            barred = is_withdrawn(sheet["speaker"], barred_in(entry.id, withdrawn))
            sheets[entry.metadata] = sheet.filter(~barred)
    for feature_set in store.manifest.sets:
        # Features that lost their annotations in a repair go too, since they might be theirs.
        index = store.index(feature_set).filter(among("utterance", kept["utterance"]))
        writer.keep(feature_set.id, index, store.shards(feature_set))
    writer.put_tables(tables | {WITHDRAWN_TABLE: withdrawn})
    writer.put_catalog(corpora, sheets)


def _whom(writer: Writer, held: pl.DataFrame, name: str) -> tuple[str, str | None]:
    """Whom NAME or CORPUS/NAME means: their name, and their corpus's id or None for any."""
    store = writer.store
    corpora = known_corpora(store)
    departed, withdrawn = (whole_table(store, each) for each in (DEPARTED_TABLE, WITHDRAWN_TABLE))

    def corpora_with(own: str, *lists: pl.DataFrame) -> set[str | None]:
        listed = pl.concat(lists).filter(speaker=speaker_digest(own))
        return {*held.filter(speaker=own)["corpus"], *listed["corpus"]}

    prefix, _, own = name.partition("/")
    for entry in corpora:
        if entry.name == prefix and entry.id in corpora_with(own, departed, withdrawn):
            return own, entry.id

    theirs = held.filter(speaker=name)
    having = [each for each in corpora if each.id in corpora_with(name, departed)]
    apart = [each for each in having if not each.same_speakers]
    has_left_one = any(each.id not in theirs["corpus"] for each in apart)
    if qualify(theirs, corpora)["qualified"].any() or (has_left_one and len(apart) > 1):
        raise InputError(
            f'{len(having)} corpora have a speaker "{name}". Say which to remove: '
            f"{' or '.join(f'--speaker {each.name}/{name}' for each in having)}."
        )
    if not corpora_with(name, departed, withdrawn) and not _has_traces(writer, name):
        present = qualify(held, corpora)["speaker"].unique().sort()
        raise InputError(f'The store has no speaker "{name}". It has {listing(present, 20)}.')
    return name, None


def _has_traces(writer: Writer, name: str) -> bool:
    """Whether the name is that of a folder of failed files, or stands in any table on the disk."""
    items = writer.store.table("failures")["item"]
    if any(name in item.split("/")[:-1] for item in items):
        return True
    folder = writer.root / layout.TABLES
    for path in (*folder.glob("utterances-*.parquet"), *folder.glob("metadata-*.parquet")):
        try:
            if name in pl.read_parquet(path, columns=["speaker"], glob=False)["speaker"]:
                return True
        except pl.exceptions.PolarsError:  # It is damaged, or has no speakers.
            continue
    return False
