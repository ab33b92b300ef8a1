"""The methods, in words, from what ran and not from what the recipe hoped for."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import groupby
from pathlib import PurePath

from embstore.probes.analysis.bootstrap import MIN_UNITS, RESAMPLES, widening
from embstore.probes.design.experiments import Design
from embstore.probes.design.sampling import describe_step
from embstore.probes.design.splits import COLUMN
from embstore.probes.design.studied_models import members
from embstore.probes.fit.baselines import DURATION, column_title, columns, joint_baselines
from embstore.probes.fit.curve import JOINT
from embstore.probes.fit.study_run import Run
from embstore.probes.output.figures.panels import classifier_name
from embstore.probes.output.wording import units_of
from embstore.probes.recipes.learned_pooling import LONGEST_STEP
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
        capped = [f"taking at most {experiment.cap} tokens of a class"] if experiment.cap else []
        how = ", then ".join([*steps, *map(describe_step, experiment.sample), *capped])
        earlier = sampled.setdefault(how, title)
        how = how and (f", after {how}" if earlier == title else f', sampled as for "{earlier}"')
        sizes = "; ".join(sample_size(d) + f" for {d.group}" * bool(d.group) for d in designs)
        paragraphs.append((title, " ".join([f"{sizes}{how}.", *_experiment(run, designs[0])])))
    return paragraphs


def sample_size(design: Design) -> str:
    units = dict.fromkeys(("speaker", design.unit))
    sizes = " and ".join(counted(design.tokens[unit].n_unique(), unit) for unit in units)
    return f"{counted(design.tokens.height, 'token')} from {sizes}"


def label_kind(design: Design) -> str:
    return "a number" if design.label_type == "number" else f"{len(design.classes)} classes"


def tested_on(design: Design) -> str:
    folds = design.experiment.folds
    if design.follows_column:
        return f'the test set of the column "{COLUMN}"'
    count = f"{folds.only} of {folds.count}" if folds.only else folds.count
    return f"{count} stratified folds that share no {' or '.join(folds.held_out)}"


def _shared(run: Run) -> Iterator[str]:
    store, recipe, units = run.plan.store, run.plan.recipe, units_of(run.designs)
    hours = (store.utterances["end"] - store.utterances["start"]).to_numpy().sum() / 3600
    yield (
        f"The corpus had {counted(store.utterances.height, 'utterance')} from "
        f"{counted(store.utterances['speaker'].n_unique(), 'speaker')} ({hours:.2f} hours)."
    )
    yield from filter(None, [describe_origins(speaker_origins(store.manifest))])
    samples = [design.sample for design in run.designs]
    yield from dict.fromkeys(text for s in samples for text in (s.description, s.caveat) if text)
    yield f"Features came from {'; '.join(_models(run))}."
    if any(curve.by_layer for curve in run.fitted):
        yield "A token's vector was the mean of the frames in its window, unless said below."
        yield "One probe was trained for each layer and fold."
    if poolings := {name for design in run.designs for name in design.experiment.poolings}:
        yield (
            "Learned poolings were trained with their heads on frozen, unscaled features. "
            "Attention was attentive statistics pooling with global context: a softmax over "
            "positions for each feature weighted a mean and a standard deviation. The best pooling "
            "was chosen by development loss, in each split and seed. Their linear baseline, and "
            "the probe beside all baselines, saw the mean over layers and time of the same "
            "training tokens. t-tests compared errors averaged over seeds."
        )
    if any(name.startswith("joint") for name in poolings):
        yield f"Joint attention ran over every layer's means of 1 to {LONGEST_STEP} frames."
    if any(design.experiment.sample or design.experiment.cap for design in run.designs):
        yield "In sampling, every speaker gave one token of a group before any gave a second."
    for probe in {repr(probe.classifier): probe for probe in run.plan.probes}.values():
        classifier = probe.classifier
        values = "".join(f", {key} = {value}" for key, value in classifier.settings.items())
        description = classifier.DESCRIPTION.replace("speaker", probe.design.unit)
        yield f'"{classifier.NAME}" was {description}{values}.'
    yield (
        f"Baselines used the probes' folds: the best constant guess; {DURATION}, a "
        "regression on the log duration of the window's part and its square; for a column, "
        f"the label typical of the training tokens with the same value; and {JOINT}, a penalised "
        "regression on all of these, with classes weighted alike, whose penalty and use of "
        f"interactions were chosen on held-out training {units}."
    )
    if any(curve.beside for curve in run.probed):
        yield (
            "What a model adds is the gain over that baseline when its prediction and a layer's "
            "vectors were given together to a linear probe: discriminant analysis for classes, "
            "ridge regression for numbers. That probe's layer and penalty were chosen in each fold "
            f"on held-out training {units}. Without the baseline, it picked the chosen layer in "
            "the same way."
        )
    if any(each.label_type == "number" and len(each.splits) > 1 for each in run.designs):
        yield (
            "For Pearson's r, labels and predictions were measured from the mean of each fit's "
            "training labels, and predictions were divided by their root mean square in that fit."
        )
    yield (
        "Scores in the text, tables and figures pool the test tokens of all folds. Their 95% "
        f"intervals are expanded percentile intervals from {RESAMPLES:,} resamples of {units} "
        f"(none under {MIN_UNITS}), with the fitted probes held fixed."
    )
    if factors := sorted({widening(curve) for curve in run.curves} - {1}):
        times = " (classes) or ".join(map(str, factors)) + " (numbers)" * (len(factors) > 1)
        yield (
            f"Under cross-validation they were widened to {times} times the variance, "
            "since folds share training tokens."
        )
    unconverged = sum(curve.unconverged for curve in run.fitted)
    yield (
        f"Of {sum(curve.fits for curve in run.fitted):,} fits, {unconverged:,} "
        f"stopped before converging. The seed was {recipe.seed}, the device {run.device}, and the "
        f"software embstore {version('embstore')}."
    )


def _models(run: Run) -> Iterator[str]:
    store = run.plan.store
    used = [(name, curve) for curve in run.fitted for name in members(store, curve.model)]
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
    if experiment.metadata is not None:
        yield f"Further columns came from {PurePath(str(experiment.metadata)).name}."
    classifier = classifier_name(next(each for each in run.curves if each.design is design))
    windows = experiment.time or ", ".join(experiment.windows)
    yield (
        f"The classifier, {classifier}, predicted "
        f"{experiment.label} ({label_kind(design)}) from {windows}. It was "
        f"tested on {tested_on(design)}, so its score generalises to {design.scope}."
    )
    if experiment.time:
        yield "Each step of one frame had its own probes, on the same tokens and folds."
    if experiment.generalise:
        yield "Each was also tested at every other step."
    if experiment.each_frame:
        yield "Every frame was an example with its token's label, and scores count frames."
        yield "The baselines predicted tokens, and were scored on their frames."
    if experiment.poolings:
        yield from _training(design)
    yield f"Its baselines were {', '.join(['duration', *map(column_title, columns(design))])}."
    pairs = (each.pair for each in run.plan.probes if each.design is design)
    joints = ([" and ".join(own) for own in joint_baselines(design, p).values()] for p in pairs)
    for timed, *others in dict.fromkeys(map(tuple, joints)):
        if timed:
            yield f"Where a window lay on another part than the whole token, {JOINT} knew the"
            yield f"duration of {timed}."
        for other in others:
            yield f"A second such baseline knew that of {other} instead, since the two durations"
            yield "together would give away the label. Findings quote the less clear difference."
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
            f"Folds by {design.unit} and by {unseen} were crossed, in {len(design.splits)} fits. "
            f"Intervals span those from resampling each."
        )
    if experiment.scramble:
        yield f"Labels were dealt out at random, one to each {experiment.scramble}."
    if any(experiment.shifts_ms):
        shifts = ", ".join(f"{shift:+}" for shift in experiment.shifts_ms)
        yield f"Both boundaries were moved by {shifts} ms, in training and in testing."


def _training(design: Design) -> Iterator[str]:
    training, numeric = design.experiment.training, design.label_type == "number"
    if numeric:
        scaled = "standardised" if training.standardise else "centred"
        yield f"The label was {scaled} by the training tokens."
    yield (
        f"The poolings were {', '.join(design.experiment.poolings)}, and the head had "
        f"{' and '.join(map(str, training.hidden)) or 'no'} rectified hidden units. Adam "
        f"lowered the {'squared error' if numeric else 'cross-entropy'} at a rate of "
        f"{training.learning_rate:g} in batches of {training.batch_size}, until the development "
        f"loss had not fallen for {counted(training.patience, 'epoch')} or for at most "
        f"{training.max_epochs:,}, and the best weights were restored. It was run with "
        f"{counted(training.seeds, 'seed')}."
    )
    split, units = design.splits[0], design.tokens[design.unit]
    sizes = (units.filter(rows).n_unique() for rows in (split.train, split.development, split.test))
    source = "the column's, or else a training fold" if design.follows_column else "the next fold"
    sets = "{} training, {} development and {} test".format(*sizes)
    yield f"The development set was {source}. The first split had {sets} {design.unit}s."


def _tokens_where(condition: str | None) -> str:
    return f'tokens with "{condition}"' if condition else "all tokens"
