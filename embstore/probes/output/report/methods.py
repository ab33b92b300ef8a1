"""The methods, in words, from what ran and not from what the recipe hoped for."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import groupby

from embstore.probes.analysis.bootstrap import MIN_UNITS, RESAMPLES, widening
from embstore.probes.design.experiments import Design
from embstore.probes.design.models import members
from embstore.probes.design.sampling import describe_step
from embstore.probes.design.sides import whole_durations
from embstore.probes.fit.baselines import DURATION, JOINT, column_title, columns
from embstore.probes.fit.loop import Run
from embstore.probes.fit.selection import leaders
from embstore.probes.output.report import poolings
from embstore.probes.recipes.recipe import Folds
from embstore.schemas.errors import counted
from embstore.schemas.layers import format_layers
from embstore.store.format.speakers import describe_origins, speaker_origins

Paragraph = tuple[str, str]
"""A lead-in and its text."""

_STATISTICS = {
    "std": "the standard deviation of its frames",
    "max": "the maximum of its frames",
    "centre": "its centre frame",
    "frames": "all its frames in a row, except that any formants were averaged where defined",
}


def methods(run: Run) -> list[Paragraph]:
    paragraphs = [("", " ".join(_shared(run)))]
    sampled: dict[str, str] = {}
    for _, group in groupby(
        run.designs, lambda each: (each.experiment.name, each.experiment.label)
    ):
        designs = list(group)
        experiment = designs[0].experiment
        title = designs[0].title if len(designs) == 1 else experiment.title or experiment.name
        steps = [f"keeping tokens where {experiment.where}"] if experiment.where else []
        how = ", then ".join([*steps, *map(describe_step, experiment.sample)])
        earlier = sampled.setdefault(how, title)
        how = how and (f", after {how}" if earlier == title else f', sampled as for "{earlier}"')
        sizes = "; ".join(map(_size, designs))
        paragraphs.append((title, " ".join([f"{sizes}{how}.", *_experiment(run, designs[0])])))
    return paragraphs


def _size(design: Design) -> str:
    tokens = design.tokens
    size = (
        f"{counted(tokens.height, 'token')} from {counted(tokens['speaker'].n_unique(), 'speaker')}"
    )
    return size if design.group is None else f"{size} for {design.group}"


def _shared(run: Run) -> Iterator[str]:
    store, recipe = run.plan.store, run.plan.recipe
    hours = (store.utterances["end"] - store.utterances["start"]).to_numpy().sum() / 3600
    yield (
        f"The corpus had {counted(store.utterances.height, 'utterance')} from "
        f"{counted(store.utterances['speaker'].n_unique(), 'speaker')} ({hours:.2f} hours)."
    )
    yield from filter(None, [describe_origins(speaker_origins(store.manifest))])
    samples = [design.sample for design in run.designs]
    yield from dict.fromkeys(text for s in samples for text in (s.description, s.caveat) if text)
    yield f"Features came from {'; '.join(_models(run))}."
    if any(curve.by_layer for curve in run.curves):
        yield "A token's vector was the mean of the frames in its window, unless said below."
        yield "One probe was trained for each layer and fold."
    yield from poolings.shared_methods(leaders(run.curves))
    if any(design.experiment.sample for design in run.designs):
        yield "In sampling, every speaker gave one token of a group before any gave a second."
    for probe in {repr(probe.classifier): probe for probe in run.plan.probes}.values():
        module, settings = probe.classifier.module, probe.classifier.settings
        values = "".join(f", {key} = {value}" for key, value in settings.items())
        yield f'"{module.NAME}" was {module.DESCRIPTION}{values}.'
    yield (
        "Folds were stratified and shared no "
        f"speaker. Baselines used the same folds: the best constant guess; {DURATION}, a "
        "regression on the log duration of the window's part and its square; for a column, "
        f"the label typical of the training tokens with the same value; and {JOINT}, a penalised "
        "regression on all of these, with classes weighted alike, whose penalty and use of "
        "interactions were chosen on held-out training speakers."
    )
    if any(curve.beside for curve in run.probed):
        yield (
            "What a model adds is the gain over that baseline when its prediction and a layer's "
            "vectors were given together to a linear probe: discriminant analysis for classes, "
            "ridge regression for numbers. That probe's layer and penalty were chosen in each fold "
            "on held-out training speakers. Without the baseline, it picked the chosen layer in "
            "the same way."
        )
    if any(each.label_type == "number" and len(each.splits) > 1 for each in run.designs):
        yield (
            "For Pearson's r, labels and predictions were measured from the mean of each fit's "
            "training labels, and predictions were divided by their root mean square in that fit."
        )
    yield (
        "Scores in the text, tables and figures pool the test tokens of all folds. Their 95% "
        f"intervals are expanded percentile intervals from {RESAMPLES:,} resamples of speakers "
        f"(none under {MIN_UNITS} speakers), with the fitted probes held fixed."
    )
    if factors := sorted({widening(curve) for curve in run.curves} - {1}):
        times = " (classes) or ".join(map(str, factors)) + " (numbers)" * (len(factors) > 1)
        yield (
            f"Under cross-validation they were widened to {times} times the variance, "
            "since folds share training tokens."
        )
    unconverged = sum(curve.unconverged for curve in run.probed)
    yield (
        f"Of {sum(curve.fits for curve in run.probed):,} fits, {unconverged:,} "
        f"stopped before converging. The seed was {recipe.seed}, the device {run.device}, and the "
        f"software embstore {version('embstore')}."
    )


def _models(run: Run) -> Iterator[str]:
    store = run.plan.store
    used = [(name, curve) for curve in run.probed for name in members(store, curve.model)]
    for name in dict.fromkeys(name for name, _ in used):
        model = store.sets(name)[0].model
        layers = {layer for each, curve in used if each == name for layer in curve.layers}
        if model.kind == "acoustic":
            yield name
            continue
        facts = [model.hub_id, model.revision and f"revision {model.revision[:10]}"]
        facts.append(f"layer{'s' if len(layers) > 1 else ''} {format_layers(layers)}")
        yield f"{name} ({', '.join(filter(None, facts))})"


def _experiment(run: Run, design: Design) -> Iterator[str]:
    experiment = design.experiment
    yield from (f"The column {name} was {sql}." for name, sql in experiment.columns.items())
    if experiment.poolings:
        yield from poolings.design_methods(design)
    else:
        probe = next(probe for probe in run.plan.probes if probe.design is design)
        kind = "a number" if design.label_type == "number" else f"{len(design.classes)} classes"
        yield (
            f"The {probe.classifier.module.NAME} predicted {experiment.label} ({kind}) from "
            f"{', '.join(experiment.windows)}, in {_folds(experiment.folds)}."
        )
    yield f"Its baselines were {', '.join(['duration', *map(column_title, columns(design))])}."
    views = (each.view for each in run.plan.probes if each.design is design)
    if any(whole_durations(design, view) is not None for view in views):
        yield f"The whole token's duration was added to {JOINT} where a window had another part."
    if experiment.statistic != "mean":
        yield f"A token's vector was {_STATISTICS[experiment.statistic]}."
    if experiment.normalise == "speaker":
        yield "Each feature was made a z-score among its speaker's tokens, without their labels."
    own = (each for each in run.plan.probes if each.design is design and not each.poolings)
    if scaled := ", ".join(dict.fromkeys(each.model for each in own if each.min_max)):
        yield f"Each feature of {scaled} was scaled from 0 to 1 on each fold's training tokens."
    if experiment.train or experiment.test or experiment.test_window:
        yield (
            f"It was trained on {_tokens_where(experiment.train)} and tested on "
            f"{experiment.test_window or 'the same window'} of {_tokens_where(experiment.test)}."
        )
    if unseen := experiment.folds.unseen:
        yield (
            f"Speaker folds were crossed with as many folds by {unseen}, so each of "
            f"{len(design.splits)} fits was tested on no speaker or {unseen} that it had seen. "
            f"Intervals span those from resampling speakers and from resampling {unseen} values."
        )
    if experiment.scramble:
        yield f"Labels were dealt out at random, one to each {experiment.scramble}."
    if any(experiment.shifts_ms):
        shifts = ", ".join(f"{shift:+}" for shift in experiment.shifts_ms)
        yield f"Both boundaries were moved by {shifts} ms, in training and in testing."


def _folds(folds: Folds) -> str:
    return f"{folds.only} of {folds.count} folds" if folds.only else f"{folds.count} folds"


def _tokens_where(condition: str | None) -> str:
    return f'tokens with "{condition}"' if condition else "all tokens"
