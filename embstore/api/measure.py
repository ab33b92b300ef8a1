from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from embstore.api._arguments import StoreLike, names, store_of
from embstore.api._keywords import SEED, Case, Names, Options, Out, Table
from embstore.api._measure_results import MeasureResults
from embstore.api._public import public
from embstore.api._tables import table_of
from embstore.api.results import computed_into
from embstore.probes.analysis.measures import measure_kind
from embstore.probes.analysis.measuring import Measured, on_own_tokens
from embstore.probes.design.studied_models import studied_encoders
from embstore.probes.output.folder import provenance
from embstore.probes.output.measure_summary import measure_table
from embstore.probes.recipes.loading import check_recipe
from embstore.probes.recipes.recipe import Recipe
from embstore.schemas.layers import Layers
from embstore.store.read.distances import Metric
from embstore.store.read.reader import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@public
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
    find: Options | None = None,
    metadata: Table | None = None,
    corrections: Table | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    label_case: Case | None = None,
    speaker_case: Case | None = None,
    seed: int = SEED,
    encoding: str | None = None,
    out: Out = None,
) -> MeasureResults:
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
        "metadata": table_of(metadata, "metadata"),
        "corrections": table_of(corrections, "corrections"),
        "all_speakers": all_speakers,
        "where": where,
        "label_case": label_case,
        "speaker_case": speaker_case,
    }
    given = {key: value for key, value in keys.items() if value is not None}
    recipe = check_recipe({"name": kind, "seed": seed, "measure": [given]}, "The options")
    return run_measures(store_of(store), recipe, names(models), "measure", out)


def run_measures(
    store: Store, recipe: Recipe, models: Sequence[str], command: str, out: Out
) -> MeasureResults:
    """For a recipe that has measures and no experiment."""
    encoders = studied_encoders(store, recipe, models) or store.models
    prepared = [on_own_tokens(store, spec, encoders, recipe.seed) for spec in recipe.measure]

    def compute(fits: Path | None) -> MeasureResults:
        measured = [each.take(recipe.seed) for each in prepared]
        names = (model for each in measured for model, _ in (*each.rows, *each.against))
        record = {
            "recipe": recipe.model_dump(mode="json"),
            **provenance(store, names),
            "dropped": {each.spec.name: each.sample.found.dropped for each in measured},
            "findings": [f"{each.spec.name}: {each.basis}" for each in measured],
        }
        tables = {f"{name}.csv": own for each in measured for name, own in each.tables().items()}
        drawings = {each.spec.name: partial(_draw, each) for each in measured}

        def report(folder: Path) -> str:
            from embstore.probes.output.report import render_measures

            return render_measures(recipe, measured, folder)

        page = report if command == "study" else None
        return MeasureResults(
            command, record, [*map(measure_table, measured)], tables, {**drawings}, page
        )

    return computed_into(out, command, recipe, compute)


def _draw(measured: Measured, figure: Figure) -> None:
    from embstore.probes.output.figures.measured import draw_measured

    draw_measured(figure, measured)
