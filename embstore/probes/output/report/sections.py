"""The report's tables. The CSV files beside it have the same estimates for every layer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from embstore.probes.analysis.bootstrap import MIN_UNITS, Estimate
from embstore.probes.analysis.estimates import MODELS, WINDOWS, Analysis, Difference
from embstore.probes.analysis.scores import METRIC_NAMES, METRICS, by_fold, main_metric, shown
from embstore.probes.design.experiments import Design
from embstore.probes.fit.best import leaders
from embstore.probes.fit.curve import Course, Curve
from embstore.probes.fit.study_run import Run
from embstore.probes.output.result_tables import count_table, fold_table, frame_table
from embstore.probes.output.text_table import Table
from embstore.probes.output.wording import (
    anchor,
    chosen,
    curve_name,
    probe_title,
    units_of,
    variant,
)
from embstore.probes.recipes.learned_pooling import Pooling, middle_of
from embstore.probes.recipes.recipe import Metric

_PLACE = ["experiment", "model", "window"]
_PAIRED = (
    "Paired differences on the tokens that both test, averaged over layers, in points of "
    "balanced accuracy for classes and in r for numbers. An asterisk marks an interval that "
    "excludes zero, with no correction for the number of comparisons."
)


def report_tables(analysis: Analysis) -> list[Table]:
    run = analysis.run
    tables = [
        *(
            Table.of(spec.title or spec.name, count_table(spec, run.designs))
            for spec in run.plan.recipe.counts
        ),
        *overview_tables(analysis),
        _folds(run),
        score_table(analysis, run.designs),
        *(time_table(analysis, course) for course in run.courses),
        _training(run),
        _settings(analysis),
        *(difference_table(analysis, [title], title) for title in (MODELS, WINDOWS)),
        *_subgroups(analysis),
        Table.of(
            "Frames of each window",
            frame_table(run.plan),
            "A window takes the frames whose centres lie inside it. Failing that, it takes the "
            "nearest frame of its part, and failing that, of its utterance.",
        ),
        _dropped(run),
    ]
    return [table for table in tables if table.rows]


def overview_tables(analysis: Analysis) -> list[Table]:
    tables = [_summary(analysis), *_pooling_tables(analysis), _tests(analysis)]
    return [table for table in tables if table.rows]


def _summary(analysis: Analysis) -> Table:
    rows = [
        [
            *(curve.key[name] for name in _PLACE),
            analysis.main(curve).mean.text() if curve.by_layer else "",
            chosen(curve),
            analysis.main(curve.best or curve).mean.text(),
            analysis.main(analysis.run.joint(curve)).mean.text(),
            _marked(added) if (added := analysis.added(curve)) else "",
        ]
        for curve in analysis.run.probed
    ]
    header = [*_PLACE, "mean of layers", "chosen", "its score", "all baselines", "the model adds"]
    note = (
        "A score is balanced accuracy in % for classes and Pearson's r for numbers, with its 95% "
        f"interval over {units_of(analysis.run.designs)}. Each fold chose its layer or pooling "
        "without its test tokens. The model adds what the baselines gain when it is given beside "
        "them; * marks an interval without 0."
    )
    return Table("Scores", header, rows, 3, note)


def score_table(analysis: Analysis, designs: list[Design]) -> Table:
    """Both metrics of every probe and baseline. With classes of one size they are the same."""
    places = list(dict.fromkeys((curve.design, curve.window) for curve in analysis.run.curves))
    curves = [c for c in analysis.run.families if c.design in designs and c.time_ms is None]
    is_uneven = any(
        not np.isclose(own["accuracy"].mean.value, own["balanced_accuracy"].mean.value)
        for own in (analysis.scores[curve] for curve in curves)
        if "accuracy" in own
    )
    cells = (
        ((c.design.name, c.window, curve_name(c)), METRIC_NAMES[metric], estimates.mean.text())
        for c in sorted(curves, key=lambda curve: places.index((curve.design, curve.window)))
        for metric, estimates in analysis.scores[c].items()
        if metric != "accuracy" or is_uneven
    )
    note = "Plain accuracy is flattered by a common class." * is_uneven
    return Table.crossed("All scores", ["experiment", "window", "from"], cells, note)


def time_table(analysis: Analysis, course: Course) -> Table:
    first = course.steps[0]
    rows = [
        [
            f"{step.time_ms:+g}",
            *(shown(each.value, each.metric) for each in own.layers if step.layers[1:]),
            own.mean.text(),
            _marked(margin) if (margin := analysis.margin(step)) else "",
        ]
        for step, own in ((step, analysis.main(step)) for step in course.steps)
    ]
    names = [*map(str, first.layers), "mean"] if first.layers[1:] else [f"layer {first.layers[0]}"]
    title = f"{first.model}: layers by time from {anchor(first)}"
    title = f"{first.design.name}, {title}" if analysis.run.designs[1:] else title
    note = "* marks an interval without 0. intervals.csv has an interval for every layer and step."
    return Table(title, ["ms", *names, "minus all baselines"], rows, 1, note)


def difference_table(analysis: Analysis, comparisons: list[str], title: str = "") -> Table:
    cells = (
        (
            (each.first.design.name if title else each.comparison, _details(each)),
            "difference"
            if title == MODELS
            else each.first.encoder or each.second.encoder or each.second.model,
            _marked(each.estimates.mean),
        )
        for each in analysis.differences
        if each.comparison in comparisons
    )
    return Table.crossed(title, ["experiment" if title else "comparison", "on"], cells, _PAIRED)


def _details(each: Difference) -> str:
    """All that tells it from the other differences of its comparison."""
    first, second = (
        [*curve.design.variants, variant(curve), curve.window]
        for curve in (each.first, each.second)
    )
    if each.comparison == MODELS:
        return f"{each.first.window}, {each.first.model} minus {each.second.model}"
    other = second if each.comparison == WINDOWS else second[:-1]
    others = ", ".join(name for name in other if name and name not in first)
    return ", ".join(filter(None, [*first, others and f"minus {others}"]))


def _marked(difference: Estimate) -> str:
    return difference.text("+") + (" *" if difference.low > 0 or difference.high < 0 else "")


def _pooling_tables(analysis: Analysis) -> Iterator[Table]:
    """For each experiment, model and window, a row for each pooling and two columns a label."""

    def place(probe: Curve) -> str:
        return f"{probe.design.experiment.name}, {probe.model}, {probe.window}"

    for title, group in groupby(sorted(leaders(analysis.run.curves), key=place), place):
        probes = list(group)
        cells = (
            (
                _pooling_names(curve, probe),
                f"{probe_title(probe, probes)} {metric.upper().replace('_', ' ')}",
                _precise(analysis.scores[curve][metric].mean.value, metric),
            )
            for probe in probes
            for curve in [*probe.family, *analysis.run.baselines(probe)]
            for metric in METRICS[probe.design.label_type]
        )
        note = "Over all test tokens, averaged over seeds. The number in a name is its channels."
        yield Table.crossed(f"Poolings: {title}", ["no.", "pooling", "layers", "time"], cells, note)


def _pooling_names(curve: Curve, probe: Curve) -> list[str]:
    if not curve.pooling or curve.members[1:]:
        return ["", curve.pooling or "baseline: " * curve.is_baseline + curve.model, "", ""]
    kind = Pooling.parse(curve.pooling).kind
    layers = str(middle_of(curve.layers)) if kind.over_layers == "middle" else kind.over_layers
    return [str(probe.poolings.index(curve) + 1), curve.pooling, layers, kind.over_time]


def _precise(value: float, metric: Metric) -> str:
    """Poolings differ in the third decimal of a correlation."""
    is_small = (metric == "pcc" and not np.isnan(value)) or (metric == "mse" and 0.1 <= value < 100)
    return f"{value:.3f}" if is_small else shown(value, metric)


def _tests(analysis: Analysis) -> Table:
    probes = leaders(analysis.run.curves)
    cells = (
        ((probe_title(each.probe, probes), each.title), f"over {units}", test.text())
        for each in analysis.contrasts
        for units, test in each.tests.items()
    )
    note = (
        "The first error less the second, with no correction for the number of tests. The "
        f"findings use the test over {units_of(analysis.run.designs)}, in which each counts once. "
        "The test over tokens takes them for independent, so its p is often too small. Like the "
        f"intervals, tests need {MIN_UNITS} values, and are widened under cross-validation."
    )
    return Table.crossed("Paired t-tests", ["label", "contrast"], cells, note)


def _training(run: Run) -> Table:
    def spanned(curve: Curve, axis: int) -> str:
        scores = np.sort(by_fold(curve, metric := main_metric(curve)).mean(axis=axis))
        ends = (_precise(each, metric) for each in scores[[0, -1]])
        return " to ".join(ends) if len(scores) > 1 else "–"

    probes = leaders(run.curves)
    rows = [
        [
            *(probe_title(probe, probes), curve.pooling, spanned(curve, 1), spanned(curve, 0)),
            *(f"{curve.development_loss.mean():.3g}", f"{np.median(curve.best_epoch):.0f}"),
            f"{(~curve.converged).sum()} of {curve.converged.size}",
        ]
        for probe in probes
        for curve in probe.poolings
    ]
    header = ["label", "pooling", "range over splits", "range over seeds", "development loss"]
    note = (
        "Ranges are of the score within splits. The development loss is a mean over fits, and the "
        "best epoch a median. A fit that hit the cap on epochs had not converged."
    )
    return Table("Training", [*header, "best epoch", "hit the cap"], rows, 2, note)


def _folds(run: Run) -> Table:
    cells = (
        ([name], f"fold {fold}", f"{train:,} / {test:,}")
        for name, fold, train, test in fold_table(run).rows()
    )
    note = "Training / test tokens. Where a fold has several fits, the first is their mean."
    return Table.crossed("Fold sizes", ["experiment"], cells, note)


def _settings(analysis: Analysis) -> Table:
    rows = []
    for curve in (each for each in analysis.run.probed if each.chosen):
        for layer, score in zip(curve.rows, analysis.main(curve).layers, strict=True):
            own = [_setting(row.items()) for row in curve.chosen if row["layer"] == layer]
            [(usual, times)] = Counter(own).most_common(1)
            rows.append([*curve.key.values(), layer, usual, f"{times} of {len(own)}", score.text()])
    header = [*_PLACE, "layer", "commonest setting", "in fits", "score"]
    note = (
        "Each fit chose its setting without its test tokens, and the score is that of every "
        "fit's own choice. settings.csv has each choice."
    )
    return Table("Best settings", header, rows, 5, note)


def _setting(items: Iterable[tuple[str, object]]) -> str:
    return ", ".join(f"{key} {value}" for key, value in items if key not in ("layer", "fold"))


def _subgroups(analysis: Analysis) -> Iterator[Table]:
    headlines = analysis.headlines
    kept = [each for each in analysis.subgroups if each.curve.design in headlines]
    kept = [each for each in kept if each.curve.time_ms is None]
    note = (
        "The same fits, scored on each group's test tokens. A group that lacks a class has no "
        "score, and a very small one no interval."
    )
    for column in dict.fromkeys(each.column for each in kept):
        cells = (
            (
                (c.design.name, c.window, each.value, f"{e.tokens:,} / {e.speakers:,}"),
                c.model,
                e.mean.text(),
            )
            for each, c, e in ((each, each.curve, each.estimates) for each in kept)
            if each.column == column
        )
        names = ["experiment", "window", column, "tokens / speakers"]
        yield Table.crossed(f"Scores by {column}", names, cells, note)


def _dropped(run: Run) -> Table:
    users: dict[tuple[tuple[str, int], ...], list[str]] = {}
    for design in run.designs:
        users.setdefault(tuple(design.sample.dropped.items()), []).append(design.name)
    rows = [
        [", ".join(names), reason, f"{count:,}"]
        for dropped, names in users.items()
        for reason, count in dropped
    ]
    return Table("Tokens left out", ["experiments", "because", "tokens"], rows, 2)
