from __future__ import annotations

from typing import TYPE_CHECKING

from embstore.api._arguments import StoreLike, names, store_of
from embstore.api._keywords import Location, Names, Out, Table
from embstore.api._progress import say
from embstore.api._public import public
from embstore.api._tables import table_of
from embstore.probes.recipes.loading import load_recipe, quickened, with_labels
from embstore.schemas.errors import counted
from embstore.schemas.layers import Layers, parse_layers

if TYPE_CHECKING:
    from embstore.api._measure_results import MeasureResults
    from embstore.api._probe_results import ProbeResults


@public
def study(
    store: StoreLike,
    name: Location,
    *,
    models: Names = (),
    layers: Layers | None = None,
    labels: Names = (),
    corrections: Table | None = None,
    quick: bool = False,
    encoding: str | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    out: Out = None,
) -> ProbeResults | MeasureResults:
    """Run every experiment of a built-in study, such as "ccr", or of the recipe at a path.

    Nothing is written without `out`: a folder, or True for a new one under ./results.
    """
    recipe = quickened(load_recipe(str(name))) if quick else load_recipe(str(name))
    if labels := names(labels):
        recipe = with_labels(recipe, labels)
    recipe = recipe.with_settings(
        layers=None if layers is None else parse_layers(layers),
        corrections=table_of(corrections, "corrections"),
    )

    if not recipe.experiment:
        from embstore.api.measure import run_measures

        return run_measures(store_of(store), recipe, names(models), "study", out)

    from embstore.api._probe_results import run_probes
    from embstore.probes.fit.study_plan import plan_study

    plan = plan_study(store_of(store), recipe, str(name), names(models))
    say(f"{recipe.name}: {counted(len(plan.designs), 'experiment')} to run")
    return run_probes(plan, "study", device, scheduler, out)
