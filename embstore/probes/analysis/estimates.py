"""Everything that is estimated from a run's predictions: scores, differences and subgroups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import polars as pl

from embstore.compute.lanes import one_blas_thread
from embstore.probes.analysis.bootstrap import Estimate, Estimates, difference, estimate
from embstore.probes.analysis.contrasts import Tested, contrasts_of
from embstore.probes.analysis.measuring import Measured, take_measures
from embstore.probes.analysis.scores import METRICS, main_metric
from embstore.probes.design.experiments import Design
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.study_run import Run
from embstore.probes.recipes.recipe import Metric
from embstore.schemas.tables import UTTERANCES
from embstore.tokens.finders import finders

MODELS, WINDOWS, BASELINES = "Between models", "Between windows", "Against baselines"
"""The comparisons that are made within every experiment."""
ADDED = "Added beside the baselines"

_MAX_GROUPS = 12
_NO_GROUPS = (*UTTERANCES, "token", "interviewee", "overlapped", "redacted", "aligner", "split")


@dataclass(frozen=True)
class Difference:
    comparison: str
    first: Curve
    second: Curve
    estimates: Estimates


@dataclass(frozen=True)
class Subgroup:
    curve: Curve
    column: str
    value: str
    estimates: Estimates


@dataclass(frozen=True)
class Analysis:
    run: Run
    scores: dict[Curve, dict[Metric, Estimates]]
    differences: list[Difference]
    subgroups: list[Subgroup]
    contrasts: list[Tested]
    measured: list[Measured]

    def main(self, curve: Curve) -> Estimates:
        return self.scores[curve][main_metric(curve)]

    @property
    def headlines(self) -> list[Design]:
        """Those that the findings are about."""
        return [each for each in self.run.designs if each.experiment.headline] or self.run.designs

    def margin(self, curve: Curve, baseline: Curve | None = None) -> Estimate | None:
        """Its score less a baseline's, by default the joint one's that it beats least clearly."""
        return self._weakest([curve], [baseline] if baseline else self.run.joints(curve))

    def added(self, curve: Curve) -> Estimate | None:
        """What a joint baseline gains from the model's vectors: of two, the less clear gain."""
        return self._weakest([*curve.besides.values()], self.run.joints(curve))

    def _weakest(self, firsts: list[Curve], seconds: list[Curve]) -> Estimate | None:
        own = (each for each in self.differences if each.first in firsts and each.second in seconds)
        gaps = (each.estimates.mean for each in own)
        return min(gaps, key=lambda gap: gap.low if gap.low < gap.high else gap.value, default=None)


@one_blas_thread()
def analyse(run: Run) -> Analysis:
    recipe = run.plan.recipe
    scores = {
        curve: {m: estimate(curve, m, recipe.seed) for m in METRICS[curve.design.label_type]}
        for curve in run.families
    }
    differences = [
        Difference(title, first, second, estimates)
        for title, first, second in _pairs(run)
        if main_metric(first) == main_metric(second)
        and (estimates := difference(first, second, main_metric(first), recipe.seed))
    ]
    columns = {design: group_columns(design, recipe.by) for design in run.designs}
    subgroups = [
        each
        for curve in run.fitted
        for column in columns[curve.design]
        for each in _subgroups(curve, column, recipe.seed)
    ]
    contrasts = [each for curve in run.probed for each in contrasts_of(curve)]
    measured, not_measured = take_measures(run.plan)
    run = replace(run, not_run=run.not_run + not_measured)
    return Analysis(run, scores, differences, subgroups, contrasts, measured)


def group_columns(design: Design, given: Sequence[str] | None = None) -> Sequence[str]:
    """The recipe's, else the user's own columns that sort speakers into a few groups."""
    if given is not None:
        return given
    experiment = design.experiment
    table = design.corpus.utterances if experiment.tokens in finders() else design.tokens
    own = table.drop(*_NO_GROUPS, *experiment.all_labels, strict=False)
    speakers = table["speaker"].n_unique()
    return [
        column.name
        for column in own
        if not column.dtype.is_nested()
        and 2 <= column.drop_nulls().n_unique() <= min(_MAX_GROUPS, speakers - 1)
        and table.n_unique(["speaker", column.name]) == speakers
    ]


def _pairs(run: Run) -> Iterator[tuple[str, Curve, Curve]]:
    for comparison in run.plan.recipe.comparison:
        firsts, seconds = (
            [curve for curve in run.probed if curve.design.experiment.name == name]
            for name in (comparison.experiment, comparison.minus)
        )
        one_window = len({curve.window for curve in seconds}) == 1
        labels = [{curve.design.experiment.label for curve in own} for own in (firsts, seconds)]
        for first, second in product(firsts, seconds):
            # Experiments with no label in common are being compared for their labels.
            other_label = first.design.experiment.label != second.design.experiment.label
            if other_label and labels[0] & labels[1]:
                continue
            encoders = {first.encoder, second.encoder} - {None}
            if len(encoders) < 2 and (one_window or first.window == second.window):
                yield comparison.title, first, second
    for earlier, later in combinations(run.probed, 2):
        if earlier.design is later.design and earlier.window == later.window:
            yield MODELS, later, earlier
        elif earlier.design is later.design and earlier.model == later.model:
            yield WINDOWS, later, earlier
    yield from ((BASELINES, step, joint) for step in run.steps for joint in run.joints(step))
    for curve in run.probed:
        yield from ((BASELINES, curve, baseline) for baseline in run.baselines(curve))
        for joint in run.joints(curve):
            if curve.best:
                yield BASELINES, curve.best, joint
            if curve.besides:
                yield ADDED, curve.besides[joint.model], joint


def _subgroups(curve: Curve, column: str, seed: int) -> Iterator[Subgroup]:
    """The same fits, scored on each group's test tokens."""
    values = curve.design.tokens[column].cast(pl.String)
    for value in values.filter(curve.folds > 0).drop_nulls().unique().sort():
        members = values.eq_missing(value).to_numpy()
        yield Subgroup(curve, column, value, estimate(curve, main_metric(curve), seed, members))
