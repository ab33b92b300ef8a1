from __future__ import annotations

from collections.abc import Mapping

from embstore.api._arguments import (
    Case,
    Location,
    Names,
    StoreLike,
    Table,
    names,
    optional_table,
    store_of,
    table_of,
)
from embstore.api._defaults import SEED
from embstore.api._errors import our_errors
from embstore.api._measuring import run_measures
from embstore.api._tabled import Tabled
from embstore.inputs.text import assumed_encoding
from embstore.probes.analysis.measures import measure_kind
from embstore.probes.recipes.loading import check_recipe
from embstore.schemas.layers import Layers
from embstore.store.read.distances import Metric


@our_errors()
def measure(
    store: StoreLike,
    kind: str,
    tokens: Table,
    *,
    on: str | None = None,
    label: str | None = None,
    by: Names | None = None,
    across: Names | None = None,
    metric: Metric = "cosine",
    cap: int | None = None,
    cap_across: int | None = None,
    window: str | None = None,
    models: Names = (),
    against: Names = (),
    layers: Layers | None = None,
    find: Mapping[str, object] | None = None,
    metadata: Table | None = None,
    corrections: Table | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    label_case: Case | None = None,
    speaker_case: Case | None = None,
    seed: int = SEED,
    encoding: str | None = None,
    out: Location | bool | None = None,
) -> Tabled:
    """Measure layers without training: "abx", "projection", "cka", "cca", "mutual_information".

    `on` is ABX's name for `label`. The results' main table is "measure_KIND".
    """
    measure_kind(kind)
    keys = {
        "name": kind,
        "kind": kind,
        "tokens": table_of(tokens, "tokens"),
        "on": on,
        "label": label,
        "by": None if by is None else names(by),
        "across": None if across is None else names(across),
        "metric": metric,
        "cap": cap,
        "cap_across": cap_across,
        "window": window,
        "against": names(against),
        "layers": layers,
        "find": find,
        "metadata": optional_table(metadata, "metadata"),
        "corrections": optional_table(corrections, "corrections"),
        "all_speakers": all_speakers,
        "where": where,
        "label_case": label_case,
        "speaker_case": speaker_case,
    }
    given = {key: value for key, value in keys.items() if value is not None}
    recipe = check_recipe({"name": kind, "seed": seed, "measure": [given]}, "The options")
    with assumed_encoding(encoding):
        return run_measures(store_of(store), recipe, names(models), "measure", out)
