"""Refusing, before any fit, a table, figure or measure that could not be made after them."""

from embstore.inputs.sheets import require_columns
from embstore.probes.analysis.measuring import prepare_measures
from embstore.probes.analysis.scores import METRICS
from embstore.probes.fit.study_plan import Plan
from embstore.probes.output.figures import figure_kind
from embstore.schemas.errors import InputError


def check_outputs(plan: Plan) -> None:
    for figure in plan.recipe.figure:
        types = {each.label_type for each in plan.designs if each.experiment.name in figure.names}
        if getattr(figure_kind(figure.kind), "ONE_METRIC", False) and len(types) > 1:
            raise InputError(
                f'figure "{figure.name}": Classes and numbers share no colour scale. Draw two.'
            )
    list(prepare_measures(plan))
    for design in plan.designs:
        name = design.experiment.name
        require_columns(design.tokens, plan.recipe.by or (), "by: The token table")
        for counts in (each for each in plan.recipe.counts if each.experiment == name):
            place = f'counts "{counts.name}"'
            require_columns(design.tokens, counts.by + counts.means, f"{place}: The token table")
            if text := [c for c in counts.means if not design.tokens[c].dtype.is_numeric()]:
                raise InputError(f'{place}, means: "{text[0]}" is not a number.')
        for figure in (each for each in plan.recipe.figure if name in each.names):
            if design.label_type not in getattr(figure_kind(figure.kind), "LABEL_TYPES", METRICS):
                raise InputError(f'figure "{figure.name}": The label of "{name}" is a number.')
            if figure.metric and figure.metric not in METRICS[design.label_type]:
                raise InputError(
                    f'figure "{figure.name}", metric: "{name}" has no {figure.metric}. '
                    f"Choose {' or '.join(METRICS[design.label_type])}."
                )
