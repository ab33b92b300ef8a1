"""What a report says of probes that learn their pooling."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from embstore.probes.analysis.bootstrap import MIN_UNITS, Estimate
from embstore.probes.analysis.contrasts import LEVEL, Tested, TTest
from embstore.probes.analysis.estimates import BASELINES, Analysis
from embstore.probes.analysis.scores import (
    METRIC_NAMES,
    METRICS,
    by_fold,
    is_share,
    main_metric,
    shown,
)
from embstore.probes.design.experiments import Design
from embstore.probes.design.splits import COLUMN, is_given
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.selection import leaders
from embstore.probes.output.pooled import probe_title
from embstore.probes.output.report.table import Table
from embstore.probes.recipes.poolings import LONGEST_STEP, Pooling, middle_of
from embstore.probes.recipes.recipe import Metric
from embstore.schemas.errors import counted, listing

_SHORT_NAMES = {**METRIC_NAMES, "pcc": "PCC", "mse": "MSE"}


def sentences(analysis: Analysis, leader: Curve) -> Iterator[str]:
    main, plain = (analysis.scores[leader][m].mean for m in METRICS[leader.design.label_type])
    which = (
        f"pooling that did best on development speakers ({_chosen(leader)})"
        if len(leader.members) > 1
        else f"pooling {leader.pooling}"
    )
    margins = [
        f"{each.estimates.mean.text('+')} against {each.second.model}"
        for each in analysis.differences
        if each.comparison == BASELINES and each.first is leader and each.second.encoder
    ]
    yield (
        f"On {leader.window}, from {leader.model}, the {which} has {_named(main)} and "
        f"{_named(plain)}. In {_SHORT_NAMES[main.metric]} that is {listing(margins)}."
    )
    if len(leader.splits) == 1:
        yield "This is one split, and other speakers may rank the poolings differently."
    yield from (_verdict(each) for each in analysis.contrasts if each.leader is leader)


def _chosen(best: Curve) -> str:
    """The poolings that won a split, the most frequent first."""
    counts = Counter(best.choices.ravel().tolist())
    return listing(best.members[number].pooling for number, _ in counts.most_common())


def _named(estimate: Estimate) -> str:
    unit = " (%)" if is_share(estimate.metric) else ""
    return f"{_SHORT_NAMES[estimate.metric]}{unit} {estimate.text()}"


def _verdict(tested: Tested) -> str:
    units, test = tested.weakest
    error = "squared error" if tested.leader.design.label_type == "number" else "error rate"
    finding = (
        f"the first has the {'lower' if test.difference < 0 else 'higher'} {error}"
        if test.p < LEVEL
        else f"no clear difference in {error}"
    )
    here = f", here {' against '.join(map(_chosen, tested.sides))}" if tested.sides else ""
    return f"{tested.contrast.title}{here}: {finding}, {_test_text(test)} over {units}."


def _test_text(test: TTest) -> str:
    if np.isnan(test.p):
        return f"{test.difference:+.3g} (no test)"
    p = "p < 0.001" if test.p < 0.001 else f"p = {test.p:.3f}"
    return f"{test.difference:+.3g} (t({test.df}) = {test.t:.2f}, {p})"


def tables(analysis: Analysis) -> list[Table]:
    found = leaders(analysis.run.curves)
    details = [_details(analysis, leader, probe_title(leader, found)) for leader in found]
    return [*overviews(analysis), tests(analysis), *details]


def overviews(analysis: Analysis) -> list[Table]:
    """For each experiment, model and window, a row for each pooling and two columns a label."""

    def place(leader: Curve) -> tuple[str, ...]:
        return leader.design.experiment.name, leader.model, leader.window

    found = []
    for names, members in groupby(sorted(leaders(analysis.run.curves), key=place), place):
        shown_here = list(members)
        cells = (
            (
                _row_names(curve, leader),
                f"{probe_title(leader, shown_here)} {_SHORT_NAMES[metric]}",
                _precise(analysis.scores[curve][metric].mean.value, metric),
            )
            for leader in shown_here
            for curve in [*leader.family, *analysis.run.baselines(leader)]
            for metric in METRICS[leader.design.label_type]
        )
        header = ["no.", "pooling", "layers", "time"]
        note = "Over all test tokens, averaged over seeds. The number in a name is its channels."
        found.append(Table.crossed(f"Poolings: {', '.join(names)}", header, cells, note))
    return found


def _row_names(curve: Curve, leader: Curve) -> list[str]:
    if not curve.pooling:
        return ["", f"baseline: {curve.model}" if curve.is_baseline else curve.model, "", ""]
    if curve is leader and len(leader.members) > 1:
        return ["", curve.pooling, "", ""]
    kind = Pooling.parse(curve.pooling).kind
    layers = str(middle_of(curve.layers)) if kind.over_layers == "middle" else kind.over_layers
    return [str(leader.poolings.index(curve) + 1), curve.pooling, layers, kind.over_time]


def _precise(value: float, metric: Metric) -> str:
    """Poolings differ in the third decimal of a correlation."""
    if is_share(metric) or np.isnan(value):
        return shown(value, metric)
    return f"{value:.3f}" if metric == "pcc" or 0.1 <= value < 100 else shown(value, metric)


def tests(analysis: Analysis) -> Table:
    found = leaders(analysis.run.curves)
    rows = [
        [
            *(probe_title(each.leader, found), each.contrast.title),
            *(_test_text(each.groups["speakers"]), _test_text(each.tokens)),
        ]
        for each in analysis.contrasts
    ]
    note = (
        "The first side's error less the second's, with no correction for the number of tests. "
        "The findings use the test over speakers, in which each counts once. The test over tokens "
        "takes a speaker's tokens for independent, so its p is often too small. Like the "
        f"intervals, tests need {MIN_UNITS} speakers, and are widened under cross-validation."
    )
    header = ["label", "contrast", "over speakers", "over tokens"]
    return Table("Paired t-tests", header, rows, 2, note)


def _details(analysis: Analysis, leader: Curve, title: str) -> Table:
    metrics, main = METRICS[leader.design.label_type], main_metric(leader)
    rows = [
        [
            curve.pooling,
            *(analysis.scores[curve][metric].mean.text() for metric in metrics),
            *(_range(by_fold(curve, main).mean(axis=axis), main) for axis in (1, 0)),
            f"{curve.development_loss.mean():.3g}",
            f"{np.median(curve.best_epoch):.0f}",
            f"{(~curve.converged).sum()} of {curve.converged.size}",
        ]
        for curve in leader.poolings
    ]
    header = [
        *("pooling", *(_SHORT_NAMES[metric] for metric in metrics)),
        *("range over splits", "range over seeds", "development loss", "best epoch", "hit the cap"),
    ]
    note = (
        f"Ranges are of {_SHORT_NAMES[main]} within splits. The development loss is a mean over "
        "fits, and the best epoch a median. A fit that hit the cap on epochs had not converged."
    )
    return Table(f"Intervals and training: {title}", header, rows, 1, note)


def _range(scores: np.ndarray, metric: Metric) -> str:
    if len(scores) < 2:
        return "–"
    return f"{_precise(scores.min(), metric)} to {_precise(scores.max(), metric)}"


def shared_methods(found: list[Curve]) -> Iterator[str]:
    if not found:
        return
    kinds = {Pooling.parse(curve.pooling).name for leader in found for curve in leader.members}
    yield (
        "Learned poolings were trained with their heads on frozen, unscaled features. Attention "
        "was attentive statistics pooling with global context: a softmax over positions for each "
        "feature weighted a mean and a standard deviation."
    )
    if "joint" in kinds:
        yield f"Joint attention ran over every layer's means of 1 to {LONGEST_STEP} frames."
    yield (
        "The best pooling was chosen by development loss, in each split and seed. Their linear "
        "baseline, and the probe beside all baselines, saw the mean over layers and time of the "
        "same training tokens. t-tests compared "
        "errors averaged over seeds."
    )


def design_methods(design: Design) -> Iterator[str]:
    experiment, training = design.experiment, design.experiment.training
    numeric = design.label_type == "number"
    kind = (
        f"a number, {'standardised' if training.standardise else 'centred'} by the training tokens"
        if numeric
        else f"{len(design.classes)} classes"
    )
    hidden = " and ".join(map(str, training.hidden)) or "no"
    yield (
        f"A head with {hidden} rectified hidden units predicted {experiment.label} ({kind}) from "
        f"{', '.join(experiment.windows)}, after each of {', '.join(experiment.poolings)}. Adam "
        f"lowered the {'squared error' if numeric else 'cross-entropy'} at a rate of "
        f"{training.learning_rate:g} in batches of {training.batch_size}, until the development "
        f"loss had not fallen for {counted(training.patience, 'epoch')} or for at most "
        f"{training.max_epochs:,}, and the best weights were restored. It was run with "
        f"{counted(training.seeds, 'seed')}."
    )
    split = design.splits[0]
    sides = (split.train, split.development, split.test)
    sizes = [design.tokens["speaker"].filter(side).n_unique() for side in sides if side is not None]
    folds = len({each.fold for each in design.splits})
    source = (
        f'The sets came from the column "{COLUMN}", with development speakers taken from its '
        "training set if it named none, and had"
        if is_given(design.tokens, experiment.folds)
        else f"Speakers were dealt into {experiment.folds.count} folds, of which {folds} "
        f"{'was' if folds == 1 else 'were'} tested, with the next for development. "
        "The first split had"
    )
    yield f"{source} {sizes[0]} training, {sizes[1]} development and {sizes[2]} test speakers."
