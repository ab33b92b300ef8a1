"""Refusing, before any fit, a table, figure or measure that could not be made after them."""

from embstore.inputs.sheets import require_columns
from embstore.probes.analysis.measures import measure_kind
from embstore.probes.analysis.scores import METRICS
from embstore.probes.design.experiments import Design
from embstore.probes.design.studied_models import stored_name
from embstore.probes.fit.probes import Plan
from embstore.probes.output.figures import figure_kind
from embstore.probes.recipes.recipe import Measure
from embstore.schemas.errors import InputError
from embstore.store.read.reader import Store


def check_outputs(plan: Plan) -> None:
    for figure in plan.recipe.figure:
        types = {each.label_type for each in plan.designs if each.experiment.name in figure.names}
        if getattr(figure_kind(figure.kind), "ONE_METRIC", False) and len(types) > 1:
            raise InputError(
                f'figure "{figure.name}": Classes and numbers share no colour scale. Draw two.'
            )
    for design in plan.designs:
        name = design.experiment.name
        require_columns(design.tokens, plan.recipe.by or (), "by: The token table")
        for counts in (each for each in plan.recipe.counts if each.experiment == name):
            place = f'counts "{counts.name}"'
            require_columns(design.tokens, counts.by + counts.means, f"{place}: The token table")
            if text := [c for c in counts.means if not design.tokens[c].dtype.is_numeric()]:
                raise InputError(f'{place}, means: "{text[0]}" is not a number.')
        for measure in (each for each in plan.recipe.measure if each.experiment == name):
            _check_measure(plan.store, measure, design)
        for figure in (each for each in plan.recipe.figure if name in each.names):
            if design.label_type not in getattr(figure_kind(figure.kind), "LABEL_TYPES", METRICS):
                raise InputError(f'figure "{figure.name}": The label of "{name}" is a number.')
            if figure.metric and figure.metric not in METRICS[design.label_type]:
                raise InputError(
                    f'figure "{figure.name}", metric: "{name}" has no {figure.metric}. '
                    f"Choose {' or '.join(METRICS[design.label_type])}."
                )


def _check_measure(store: Store, measure: Measure, design: Design) -> None:
    place, is_pairwise = f'measure "{measure.name}"', measure_kind(measure.kind).PAIRWISE
    if design.variants:
        raise InputError(f"{place} needs an experiment without the keys each and labels.")
    if not is_pairwise and (measure.against or design.label_type != "classes"):
        raise InputError(f"{place} needs a label with classes, and takes no key against.")
    for model in measure.against:
        stored_name(store, model)
