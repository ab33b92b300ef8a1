"""What a report says first. Every sentence is made from an estimate and its interval."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

import numpy as np
import polars as pl

from embstore.probes.analysis.bootstrap import Estimate
from embstore.probes.analysis.contrasts import LEVEL, Tested
from embstore.probes.analysis.estimates import Analysis
from embstore.probes.analysis.scores import METRIC_NAMES, METRICS, is_share, metric_title, shown
from embstore.probes.design.experiments import Design
from embstore.probes.design.studied_models import hears_utterance, is_acoustic, members
from embstore.probes.fit.curve import JOINT, Course, Curve
from embstore.probes.fit.study_run import Run
from embstore.probes.output.result_tables import SAME_FRAMES, frame_table
from embstore.probes.output.text_table import Table
from embstore.probes.output.wording import anchor, chosen
from embstore.probes.recipes.recipe import Figure
from embstore.schemas.errors import counted, listing
from embstore.schemas.layers import format_layers

_NOTABLE = 0.02
_GAIN = ("a clear gain", "no gain", "no clear gain")
_BETTER = ("better", "worse", "not clearly better")


def sentences(analysis: Analysis, design: Design) -> list[str]:
    """A finding for each model and window, since any one window would be an arbitrary pick."""
    findings = [_finding(analysis, curve) for curve in analysis.run.probes_of(design)]
    findings += [_over_time(analysis, course) for course in analysis.run.courses_of(design)]
    return [" ".join(each) for each in findings]


def headline_table(analysis: Analysis, design: Design) -> Table:
    curves = [curve for curve in analysis.run.curves if curve.design is design]
    tested = analysis.main(curves[-1])
    title = (
        f"{metric_title(tested.mean.metric)} on {counted(tested.tokens, 'test token')} from "
        f"{counted(tested.speakers, 'speaker')}"
    )
    rows = (each for curve in curves for each in (curve, curve.best, curve.beside) if each)
    cells = (([curve.model], curve.window, analysis.main(curve).mean.text()) for curve in rows)
    return Table.crossed(title, ["from"], cells)


def control_notes(analysis: Analysis) -> Iterator[str]:
    """Whether probes learnt nothing from shuffled labels, as they should."""
    for design in (each for each in analysis.run.designs if each.experiment.scramble == "token"):
        if not (curves := analysis.run.probes_of(design)):
            continue
        means = [analysis.main(curve).mean for curve in curves]
        chance = 1 / len(design.classes) if design.label_type == "classes" else 0
        scores = "; ".join(f"{c.model} {m.text()}" for c, m in zip(curves, means, strict=True))
        verdict = (
            " An interval lies above it. That happens by luck about once in 40: try another seed, "
            "and if it stays, look for tokens that occur twice."
        ) * any(mean.low > chance for mean in means)
        yield f"{design.title}: {scores}. Chance is {shown(chance, means[0].metric)}.{verdict}"


def hearing_note(run: Run) -> str:
    """That frames have heard their whole utterance. Clips and acoustic features have not."""
    store = run.plan.store
    models = dict.fromkeys(
        name
        for curve in run.fitted
        if any(isinstance(layer, int) for layer in curve.layers)
        for name in members(store, curve.model)
        if not is_acoustic(store, name) and hears_utterance(store, name)
    )
    return bool(models) * (
        f"Every frame of {listing(models)} has heard its whole utterance. A window's score shows "
        "what can be read from its frames, and not that the cue lies in that stretch of audio."
    )


def figure_notes(spec: Figure, run: Run) -> Iterator[str]:
    if spec.metric and spec.metric in (plain for _, plain in METRICS.values()):
        yield f"It shows {METRIC_NAMES[spec.metric]}, which is not the metric of the findings."
    # Windows that hold the same frames cannot differ, whatever their names suggest.
    names = [each.name for each in run.designs if each.experiment.name in spec.names]
    frames = frame_table(run.plan).with_columns(before=pl.col("window").shift(1))
    repeats = frames.filter(pl.col("experiment").is_in(names), pl.col(SAME_FRAMES) > 0)
    for rows in repeats.partition_by("experiment", "model"):
        pairs = rows.select(SAME_FRAMES, "before", "window").rows()
        same = "; ".join(f"{count:,} in {before} and {window}" for count, before, window in pairs)
        tokens, model = rows["tokens"][0], rows["model"][0]
        yield f"Of {tokens:,} tokens, these have the same {model} frames: {same}."


def _score(analysis: Analysis, curve: Curve) -> str:
    mean = analysis.main(curve).mean
    return shown(mean.value, mean.metric) + "%" * is_share(mean.metric)


def _baseline_scores(analysis: Analysis, curve: Curve) -> str:
    first, *second = (_score(analysis, each) for each in analysis.run.joints(curve))
    if not second:
        return f"{JOINT.capitalize()} score {first}."
    return (
        f"{JOINT.capitalize()} score {first} with the whole token's duration, and {second[0]} "
        "with that of the window's part. A claim must hold against both, so the less clear "
        "difference is given."
    )


def _verdict_on(analysis: Analysis, curve: Curve) -> str:
    """Whether the model knows anything that the baselines do not."""
    lead = f"On {'each frame of ' * (curve.frames is not None)}{curve.window}, {curve.model}"
    if (added := analysis.added(curve)) and not np.isnan(added.value):
        what = "the model" if curve.by_layer else "the model's mean over layers and time"
        return (
            f"{lead} gives {_verdict(added, *_GAIN)} beside the baselines: in a linear probe, "
            f"{what} adds {added.text('+')}."
        )
    if (margin := analysis.margin(curve.best or curve)) and not np.isnan(margin.value):
        return f"{lead} is {_verdict(margin, *_BETTER)} than the baselines."
    return f"{lead} cannot be compared with the baselines."


def _how(analysis: Analysis, curve: Curve) -> str:
    """The layers or the pooling that the curve's score is from."""
    units = f"{curve.design.unit}s"
    if curve.best:
        layers = set(curve.best.picks)
        picks = f"{'by fold, from layers' if len(layers) > 1 else 'layer'} {format_layers(layers)}"
        return (
            f"averaged over layers, and {_score(analysis, curve.best)} in the layer chosen on "
            f"training {units} ({picks})"
        )
    if curve.by_layer and curve.layers[1:]:
        return "averaged over layers"
    if curve.members[1:]:
        return f"with the pooling that did best on development {units} ({chosen(curve)})"
    return f"with the pooling {curve.pooling}" if curve.pooling else f"in layer {chosen(curve)}"


def _finding(analysis: Analysis, curve: Curve) -> Iterator[str]:
    score, units = partial(_score, analysis), f"{curve.design.unit}s"
    yield _verdict_on(analysis, curve)
    yield f"By itself it scores {score(curve)} {_how(analysis, curve)}."
    yield _baseline_scores(analysis, curve)
    named = [("The average", curve), ("The chosen layer", curve.best)]
    for name, own in named if curve.best else [("The model", curve)]:
        if own and (margin := analysis.margin(own)) and not np.isnan(margin.value):
            yield f"{name} is {_verdict(margin, *_BETTER)}: {margin.text('+')}."
    # In a small sample, one baseline can do better than a regression on all of them.
    singles = (each for each in analysis.run.baselines(curve) if not each.encoder)
    top = max(singles, key=lambda each: np.nan_to_num(analysis.main(each).mean.value, nan=-1))
    together = max(analysis.main(each).mean.value for each in analysis.run.joints(curve))
    if analysis.main(top).mean.value > together + _NOTABLE:
        yield f"But {top.model} scores {score(top)}, above all of them together."
    for linear in (each for each in analysis.run.baselines(curve) if each.encoder):
        if margin := analysis.margin(curve, linear):
            yield f"Against {linear.model}, the difference is {margin.text('+')}."
    if len(curve.splits) == 1:
        yield f"This is one split, and other {units} may give other scores."
    yield from (_contrast(each) for each in analysis.contrasts if each.probe is curve)


def _over_time(analysis: Analysis, course: Course) -> Iterator[str]:
    steps = course.steps
    peak = max(steps, key=lambda each: np.nan_to_num(analysis.main(each).mean.value, nan=-1))
    runs = groupby(steps, lambda step: bool((gap := analysis.margin(step)) and gap.low > 0))
    better = [[step.time_ms for step in own] for is_better, own in runs if is_better]
    spans = ", ".join(f"{own[0]:+g}" + f" to {own[-1]:+g}" * (len(own) > 1) for own in better)
    layers = "Averaged over layers" if peak.layers[1:] else f"In layer {peak.layers[0]}"
    yield (
        f"{layers}, {peak.model} is better than the baselines at {spans} ms from {anchor(peak)}, "
        f"with no correction for the {len(steps)} steps."
        if better
        else f"{layers}, {peak.model} is not clearly better than the baselines at any step."
    )
    yield (
        f"It peaks at {_score(analysis, peak)}, {peak.time_ms:+g} ms from {anchor(peak)}; a peak "
        "is picked on the test tokens."
    )
    yield _baseline_scores(analysis, peak)


def _verdict(gap: Estimate, above: str, below: str, unclear: str) -> str:
    return above if gap.low > 0 else below if gap.high < 0 else unclear


def _contrast(tested: Tested) -> str:
    units, test = tested.weakest
    error = "squared error" if tested.probe.design.label_type == "number" else "error rate"
    clear = f"the first has the {'lower' if test.difference < 0 else 'higher'} {error}"
    finding = clear if test.p < LEVEL else f"no clear difference in {error}"
    here = f", here {' against '.join(map(chosen, tested.chosen))}" if tested.chosen else ""
    return f"{tested.title}{here}: {finding}, {test.text()} over {units}."
