from __future__ import annotations

from collections.abc import Callable

import polars as pl

from embstore.api._arguments import StoreLike, model_of, path_of, store_of
from embstore.api._cluster import connected
from embstore.api._keywords import Location, Options, Table
from embstore.api._progress import progress
from embstore.api._public import public
from embstore.api._tables import files_among, table_of, tokens_where, whole_token
from embstore.probes.design.studied_models import select_vectors
from embstore.schemas.layers import Layers, parse_layers
from embstore.store.export import Export, export_to
from embstore.store.read.views import Selection
from embstore.tokens.found import Found


@public
def export(
    store: StoreLike,
    tokens: Table,
    *,
    window: str | None = None,
    model: str | None = None,
    layers: Layers | None = None,
    statistic: str = "mean",
    find: Options | None = None,
    corrections: Table | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    encoding: str | None = None,
    scheduler: str | None = None,
    out: Location | None = None,
    on_plan: Callable[[Found, Selection], None] | None = None,
) -> pl.DataFrame:
    """Return tokens with the vectors of their windows, in a row for each token and layer.

    With `out`, a .parquet, .npz or .csv file, the vectors go there a batch at a time, and only
    the tokens are returned.
    """
    store = store_of(store)
    model = model_of(store, model)
    source, sheet = table_of(tokens, "tokens"), table_of(corrections, "corrections")
    found = tokens_where(store, source, find, all_speakers, where, sheet)
    window = window or whole_token(source, found.tokens)
    found.require_tokens("export")
    total = found.tokens.height
    chosen = None if layers is None else parse_layers(layers)
    selection = select_vectors(store, model, found.tokens, window, chosen, statistic)
    if on_plan:
        on_plan(found, selection)
    with connected(scheduler), progress(" tokens/s") as advance:
        advance("export", 0, total)
        vectors = Export(selection, advance=lambda done: advance("export", done, total))
        if out is None:
            return pl.concat(vectors.tables())
        export_to(path_of(out), vectors, inputs=files_among(source, sheet))
    return selection.tokens
