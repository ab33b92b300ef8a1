from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

import polars as pl

from embstore.api._arguments import StoreLike, model_of, names, path_of, store_of
from embstore.api._keywords import Location, Names, Options, Table
from embstore.api._public import UsageError, public
from embstore.api._tables import files_among, table_of, tokens_where, whole_token
from embstore.inputs.sheets import beside, write_csv
from embstore.probes.design.studied_models import probed_layers, stored_name
from embstore.probes.distances.reading import defined
from embstore.probes.distances.similar import find_similar
from embstore.schemas.errors import InputError, listing
from embstore.schemas.layers import Layers, parse_layers
from embstore.store.outputs import output_file
from embstore.store.read.distances import Metric


@public
def similar(
    store: StoreLike,
    tokens: Table,
    to: Names,
    *,
    window: str | None = None,
    model: str | None = None,
    layers: Layers | None = None,
    metric: Metric = "cosine",
    top: int = 20,
    other_speakers: bool = False,
    find: Options | None = None,
    corrections: Table | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    encoding: str | None = None,
    out: Location | None = None,
    on_plan: Callable[[str, str, int], None] | None = None,
) -> pl.DataFrame:
    """Return the `top` tokens nearest to each of the tokens `to`, with their columns.

    `where` narrows the search, and need not hold of `to`. The default layer is the middle one.
    `out` is a .csv or .parquet file. `on_plan` is told the model, window and number of tokens.
    """
    path, wanted = None if out is None else path_of(out), list(dict.fromkeys(names(to)))
    if top < 1 or not wanted:
        raise UsageError("Give at least one token with --to, and a --top of 1 or more.")
    if path and path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"--out takes a .csv or .parquet file, and not {path.name}.")
    store = store_of(store)
    model = stored_name(store, model_of(store, model))
    source, sheet = table_of(tokens, "tokens"), table_of(corrections, "corrections")
    found = tokens_where(store, source, find, all_speakers, None, sheet, keep_order=False)
    inside = found.meeting(where, "outside --where")
    inside.require_tokens("search")
    window = window or whole_token(source, found.tokens)
    given, searched = _named(found.tokens, wanted), inside.tokens
    if len(lacking := given["token"].filter(~defined(store, model, given, window, metric))):
        raise InputError(f"{model} has no value for {listing(lacking)}. Choose another token.")
    chosen = probed_layers(store, model, None if layers is None else parse_layers(layers))
    if layers is None:
        chosen = [chosen[(len(chosen) - 1) // 2]]
    if on_plan:
        on_plan(model, window, searched.height)
    with (
        output_file(path, "similar", files_among(source, sheet)) if path else nullcontext() as draft
    ):
        apart = "speaker" if other_speakers else "token"
        nearest = find_similar(
            store, model, given, searched, window, chosen, metric, top=top, apart=apart
        )
        table = beside(nearest.drop("row"), searched[nearest["row"]])
        if draft and draft.suffix.lower() == ".csv":
            write_csv(table, draft)
        elif draft:
            table.write_parquet(draft)
    return table


def _named(tokens: pl.DataFrame, wanted: list[str]) -> pl.DataFrame:
    given = pl.DataFrame({"token": wanted}).join(tokens, "token", maintain_order="left")
    if unknown := sorted({*wanted} - {*given["token"]}):
        such = f" They are named like {listing(tokens['token'].head(2))}." if tokens.height else ""
        raise InputError(
            f"The {tokens.height:,} tokens include none named {listing(unknown)}.{such} "
            "embstore tokens lists them."
        )
    return given
