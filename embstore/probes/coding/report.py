"""A coding's report: one HTML file with no scripts, which loads nothing else."""

from base64 import b64encode
from collections.abc import Iterator
from functools import partial
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from embstore.probes.analysis.scores import is_share, metric_title
from embstore.probes.coding import printout, rates
from embstore.probes.coding.coder import Coder
from embstore.probes.coding.coding import Coding
from embstore.probes.coding.quality import Quality
from embstore.probes.coding.views import STRETCHES, SURROUNDINGS_MS
from embstore.probes.output.figures import DPI, drawing
from embstore.probes.output.report import template
from embstore.probes.output.text_table import Table
from embstore.schemas.errors import listing
from embstore.schemas.layers import format_layers

_DOUBTS_SHOWN = 25
_COLOUR, _GREY = "#0072b2", "#777777"


def render_report(coding: Coding) -> str:
    shown: dict[str, object] = {}
    if quality := coding.quality:
        figure(quality).savefig(png := BytesIO(), dpi=DPI)
        doubted = quality.doubted[:_DOUBTS_SHOWN, : 4 if coding.guesses.classes is None else 5]
        doubted = doubted.cast(dict.fromkeys(doubted.columns[:4], str))
        note = "The probability is that of the person's code. doubted.csv has them all."
        shown = {
            "tables": printout.quality_tables(quality),
            "png": b64encode(png.getvalue()).decode(),
            "advice": printout.advice(quality),
            "doubted": Table.of("", doubted, note),
        }
    return template("coding.html").render(
        label=coding.job.label,
        summary=printout.summary(coding),
        cautions=list(printout.cautions(coding)),
        rates=printout.rate_table(coding),
        rate_notes=coding.rates.notes,
        quality=shown,
        methods=list(_methods(coding)),
    )


def figure(quality: Quality) -> Figure:
    return drawing(partial(_draw, quality))


def _draw(quality: Quality, figure: Figure) -> None:
    figure.set_size_inches(9, 2.7)
    learning, fit, weights = figure.subplots(1, 3, width_ratios=[1, 1, 1.3])
    training, views, curve = quality.training, quality.views, quality.learning_curve
    scale = 100 if is_share(quality.metric) else 1
    learning.plot(curve["codes"], scale * curve["score"], "o-", color=_COLOUR)
    learning.set(title="Learning curve", xlabel="Codes learnt from", xlim=(0, None))
    floor = 1 / len(training.shares) if scale > 1 else 0
    lowest = min(floor, np.nanmin([floor, *curve["score"]]))
    learning.set(ylabel=metric_title(quality.metric), ylim=(scale * lowest, scale * 1.02))
    if training.classes is None:
        fit.scatter(training.predicted, training.examples.labels, 8, _COLOUR, alpha=0.5, lw=0)
        fit.axline((training.predicted.mean(),) * 2, slope=1, color=_GREY, lw=0.8, ls="--")
        fit.set(title="Calibration", xlabel="The model's number", ylabel="The person's")
    else:
        bins = quality.calibration
        fit.plot([0, 100], [0, 100], color=_GREY, lw=0.8, ls="--")
        fit.plot(100 * bins["probability"], 100 * bins["right"], "o-", color=_COLOUR)
        fit.set(title="Calibration", xlabel="Probability of the label (%)", ylabel="Right (%)")
    blocks = training.models[-1].blocks.reshape(views.shape[:2])
    weights.imshow(blocks, cmap="Blues", aspect="auto", vmin=0)
    names = [
        f"{w}, {each}" if views.windows[1:] else each for w in views.windows for each in STRETCHES
    ]
    ticks = MaxNLocator(12, integer=True).tick_values(0, len(views.layers) - 1)
    places = np.unique(np.array(ticks, int).clip(0, len(views.layers) - 1))
    weights.set_xticks(places, [str(views.layers[each]) for each in places])
    weights.set_yticks(range(len(names)), names)
    weights.set(title="What the model listens to", xlabel="Layer")


def _methods(coding: Coding) -> Iterator[tuple[str, str]]:
    views, quality = coding.coder.views, coding.quality
    yield (
        "The model",
        f"It saw layers {format_layers(views.layers)} of {views.model}, averaged over each third "
        f"of the window ({listing(views.windows)}) and over the {SURROUNDINGS_MS} ms on either "
        f"side. It was {Coder.DESCRIPTION}. "
        f"It learnt from {len(coding.coder.learnt):,} of a person's codes"
        f"{'' if quality else ', and was loaded from an earlier coding'}.",
    )
    if coding.guesses.classes is not None:
        yield (
            "Labels",
            "The model gave each token the class that was likeliest for its share of all tokens, "
            "so that a rare class is recalled as well as a common one. Its labels therefore "
            "overcount rare classes, and a label's probability can be under a half.",
        )
    if quality:
        training = quality.training
        yield (
            "Scores",
            f"They are from {len(training.splits)} folds that share no {training.unit}. Each fold "
            "made all of the model's choices anew, without its test tokens.",
        )
    yield (
        "Rates",
        "They are prediction-powered estimates (Angelopoulos, Duchi and Zrnic, PPI++): the mean "
        "guess, plus the mean error on the randomly drawn codes, with guesses weighted by how "
        "well they follow those codes. Each guess came from a fit that had not learnt from its "
        "token. Other codes counted for their own tokens only. Intervals are from a jackknife "
        f"over speakers. A group needed {rates.MIN_RANDOM} random codes.",
    )
