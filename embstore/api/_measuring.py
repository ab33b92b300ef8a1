"""From a recipe that has only measures to its results."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from embstore.api._arguments import Location
from embstore.api._tabled import Tabled, kept, provenance
from embstore.probes.analysis.measuring import Measured, on_own_tokens
from embstore.probes.design.studied_models import studied_encoders
from embstore.probes.output.text_table import Table
from embstore.probes.recipes.recipe import Recipe
from embstore.store.read.reader import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def run_measures(
    store: Store, recipe: Recipe, models: Sequence[str], command: str, out: Location | bool | None
) -> Tabled:
    encoders = studied_encoders(store, recipe, models) or store.models
    prepared = [on_own_tokens(store, spec, encoders, recipe.seed) for spec in recipe.measure]

    def compute() -> Tabled:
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
        return Tabled(command, record, list(map(_block, measured)), tables, {**drawings})

    return kept(compute, command, recipe, out)


def _draw(measured: Measured, figure: "Figure") -> None:
    from embstore.probes.output.figures.measured import draw_measured

    draw_measured(figure, measured)


def _block(measured: Measured) -> Table:
    several = len({model for model, _ in measured.against}) > 1
    against = [f"{model} " * several + str(layer) for model, layer in measured.against]
    rows = [
        [*place, *("" if value != value else f"{value:.3f}" for value in values)]
        for place, values in zip(measured.rows, measured.values, strict=True)
    ]
    dropped = (f" Left out: {why} ({n:,})." for why, n in measured.sample.found.dropped.items())
    title = f"{measured.spec.title or measured.spec.name}: {measured.kind.NAME}"
    header = ["model", "layer", *against, *measured.conditions]
    return Table(title, header, rows, 2, measured.basis + "".join(dropped))
