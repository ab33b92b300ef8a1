"""What a report says first. Every sentence is made from an estimate and its interval."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from embstore.probes.analysis import BASELINES, Analysis, Difference
from embstore.probes.attentive.curve import PooledCurve
from embstore.probes.bootstrap import Estimate
from embstore.probes.cautions import cautions
from embstore.probes.curve import Curve
from embstore.probes.design import Design
from embstore.probes.figures.panels import variant
from embstore.probes.report import poolings
from embstore.probes.report.table import Table
from embstore.probes.scores import is_share, main_metric, metric_title, shown
from embstore.schemas.errors import counted

PAIRED = (
    "Paired differences on the tokens that both sides test, averaged over layers, in points of "
    "balanced accuracy for classes and in r for numbers. An asterisk marks an interval that "
    "excludes zero, with no correction for the number of comparisons."
)


@dataclass(frozen=True)
class Headline:
    title: str
    sentences: list[str]
    table: Table
    cautions: list[str]


def headlines(analysis: Analysis) -> list[Headline]:
    designs = analysis.run.designs
    chosen = [each for each in designs if each.experiment.headline] or designs
    return [_headline(analysis, design) for design in chosen]


def control_notes(analysis: Analysis) -> list[str]:
    """Whether probes learnt nothing from shuffled labels, as they should."""
    notes = []
    for design in (each for each in analysis.run.designs if each.experiment.scramble == "token"):
        curves = analysis.run.probes_of(design)
        means = [analysis.main(curve).mean for curve in curves]
        chance = 1 / len(design.classes) if design.label_type == "classes" else 0
        scores = "; ".join(f"{c.model} {m.text()}" for c, m in zip(curves, means, strict=True))
        verdict = (
            " An interval lies above it. That happens by luck about once in 40: try another seed, "
            "and if it stays, look for tokens that occur twice."
            if any(mean.low > chance for mean in means)
            else ""
        )
        notes.append(
            f"{design.title}: {scores}. Chance is {shown(chance, means[0].metric)}.{verdict}"
        )
    return notes


def comparisons(analysis: Analysis) -> Table:
    titles = [each.title for each in analysis.run.plan.recipe.comparison]
    cells = (
        (
            (each.comparison, ", ".join(filter(None, _details(each)))),
            each.first.encoder or each.second.encoder or each.second.model,
            marked(each.estimates.mean),
        )
        for each in analysis.differences
        if each.comparison in titles
    )
    return Table.crossed("", ["comparison", "on"], cells, PAIRED)


def marked(difference: Estimate) -> str:
    return difference.text("+") + (" *" if difference.low > 0 or difference.high < 0 else "")


def _details(each: Difference) -> list[str | None]:
    return [each.first.design.group, variant(each.first), each.first.window]


def _headline(analysis: Analysis, design: Design) -> Headline:
    curves = [curve for curve in analysis.run.curves if curve.design is design]
    probed = analysis.run.probes_of(design)
    tested = analysis.main(curves[-1])
    title = (
        f"{metric_title(main_metric(curves[0]))} on {counted(tested.tokens, 'test token')} from "
        f"{counted(tested.speakers, 'speaker')}"
    )
    cells = (([curve.model], curve.window, analysis.main(curve).mean.text()) for curve in curves)
    # Of several windows the last speaks for a model, since the best would be picked by its score.
    last = {curve.model: curve for curve in probed}.values()
    sentences = [" ".join(_on_a_model(analysis, curve)) for curve in last]
    table = Table.crossed(title, ["from"], cells)
    return Headline(design.title, sentences, table, cautions(analysis, design))


def _on_a_model(analysis: Analysis, curve: Curve) -> Iterator[str]:
    if isinstance(curve, PooledCurve):
        yield from poolings.sentences(analysis, curve)
        return
    scores, metric = analysis.main(curve), main_metric(curve)
    unit = "%" if is_share(metric) else ""
    yield f"On {curve.window}, {curve.model} scores {shown(scores.mean.value, metric)}{unit}"
    values = [each.value for each in scores.layers]
    if len(values) > 1 and not np.isnan(values).all():
        best = int(np.nanargmax(values))
        peak = f"{shown(values[best], metric)}{unit} in layer {curve.layers[best]}"
        yield f"averaged over layers, with a peak of {peak}."
    else:
        yield f"in layer {curve.layers[0]}."
    margins = [
        each
        for each in analysis.differences
        if each.comparison == BASELINES and each.first is curve
        if not np.isnan(each.estimates.mean.value)
    ]
    if margins:
        closest = min(margins, key=lambda each: each.estimates.mean.value)
        margin = closest.estimates.mean
        verdict = (
            "better" if margin.low > 0 else "worse" if margin.high < 0 else "not clearly better"
        )
        yield (
            f"That {'average ' if len(values) > 1 else ''}is "
            f"{verdict} than the strongest baseline, "
            f"{closest.second.model}: {margin.text('+')}."
        )
