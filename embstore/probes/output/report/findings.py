"""What a report says first. Every sentence is made from an estimate and its interval."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from embstore.probes.analysis.bootstrap import Estimate
from embstore.probes.analysis.cautions import cautions
from embstore.probes.analysis.estimates import Analysis, Difference
from embstore.probes.analysis.scores import is_share, main_metric, metric_title, shown
from embstore.probes.design.experiments import Design
from embstore.probes.fit.baselines import JOINT
from embstore.probes.fit.curve import Curve
from embstore.probes.output.figures.panels import variant
from embstore.probes.output.report import poolings
from embstore.probes.output.report.table import Table
from embstore.schemas.errors import counted
from embstore.schemas.layers import format_layers

_NOTABLE = 0.02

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
    """All that tells it from the other differences of its comparison."""
    first, second = (
        [*curve.design.variants, variant(curve), curve.window]
        for curve in (each.first, each.second)
    )
    others = ", ".join(name for name in second[:-1] if name and name not in first)
    return [*first, others and f"minus {others}"]


def _headline(analysis: Analysis, design: Design) -> Headline:
    curves = [curve for curve in analysis.run.curves if curve.design is design]
    tested = analysis.main(curves[-1])
    title = (
        f"{metric_title(main_metric(curves[0]))} on {counted(tested.tokens, 'test token')} from "
        f"{counted(tested.speakers, 'speaker')}"
    )
    rows = (each for curve in curves for each in (curve, curve.best, curve.beside) if each)
    cells = (([curve.model], curve.window, analysis.main(curve).mean.text()) for curve in rows)
    table = Table.crossed(title, ["from"], cells)
    return Headline(design.title, sentences(analysis, design), table, cautions(analysis, design))


def sentences(analysis: Analysis, design: Design) -> list[str]:
    """A finding for each model and window, since any one window would be an arbitrary pick."""
    return [
        " ".join([*_on_scores(analysis, curve), *_on_baselines(analysis, curve)])
        for curve in analysis.run.probes_of(design)
    ]


def _on_scores(analysis: Analysis, curve: Curve) -> Iterator[str]:
    if curve.pooling:
        yield from poolings.sentences(analysis, curve)
        return
    yield f"On {curve.window}, {curve.model} scores {_score(analysis, curve)}"
    if curve.best:
        yield (
            f"averaged over layers, and {_score(analysis, curve.best)} in the layer chosen on "
            f"training speakers ({_picks(curve.best)})."
        )
    else:
        yield f"in layer {curve.layers[0]}."


def _on_baselines(analysis: Analysis, curve: Curve) -> Iterator[str]:
    joint = analysis.run.joint(curve)
    yield f"{JOINT.capitalize()} score {_score(analysis, joint)}."
    named = [("The average", curve), ("The chosen layer", curve.best)]
    for name, own in named if curve.best else [("The model", curve)]:
        if own and (margin := analysis.margin(own)) and not np.isnan(margin.value):
            verdict = _verdict(margin, "better", "worse", "not clearly better")
            yield f"{name} is {verdict}: {margin.text('+')}."
    if (added := analysis.added(curve)) and not np.isnan(added.value):
        verdict = _verdict(added, "a clear gain", "no gain", "no clear gain")
        what = "the model" if curve.by_layer else "the model's mean over layers and time"
        yield f"Beside them, in a linear probe, {what} adds {added.text('+')}: {verdict}."
    # In a small sample, one baseline can do better than a regression on all of them.
    singles = (each for each in analysis.run.baselines(curve) if not each.encoder)
    top = max(singles, key=lambda each: np.nan_to_num(analysis.main(each).mean.value, nan=-1))
    if analysis.main(top).mean.value > analysis.main(joint).mean.value + _NOTABLE:
        yield f"But {top.model} scores {_score(analysis, top)}, above all of them together."


def _verdict(gap: Estimate, above: str, below: str, unclear: str) -> str:
    return above if gap.low > 0 else below if gap.high < 0 else unclear


def _score(analysis: Analysis, curve: Curve) -> str:
    mean = analysis.main(curve).mean
    return shown(mean.value, mean.metric) + ("%" if is_share(mean.metric) else "")


def _picks(curve: Curve) -> str:
    layers = set(curve.picks)
    if len(layers) == 1:
        return f"layer {curve.picks[0]}"
    return f"by fold, from layers {format_layers(layers)}"
