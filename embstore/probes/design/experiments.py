"""From a recipe and a corpus's tables to each experiment's tokens, labels and folds.

Nothing here looks at features, so `ingest --for` and `study` arrive at the same designs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, product

import numpy as np
import polars as pl

from embstore.inputs.sheets import require_columns
from embstore.inputs.sql import evaluate, holds
from embstore.inputs.tokens import require_part
from embstore.probes.design import sampling
from embstore.probes.design.folds import (
    Mask,
    Split,
    Targets,
    TooLittleData,
    describe_sizes,
    inner_splits,
    rare_classes,
    usable_splits,
)
from embstore.probes.design.labels import as_classes, is_missing, settled, type_of, without_circles
from embstore.probes.design.splits import experiment_splits, is_given
from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.probes.recipes.recipe import Experiment, LabelType, Recipe
from embstore.schemas.errors import InputError, listing
from embstore.schemas.grid import Integers
from embstore.schemas.window import Window
from embstore.store.read.spans import locate
from embstore.tokens.annotations import Annotations
from embstore.tokens.finders import finders
from embstore.tokens.found import Found


@dataclass(frozen=True, eq=False)
class Design:
    """An experiment's tokens, labels and splits, for one label and one group."""

    corpus: StudiedCorpus
    experiment: Experiment
    group: str | None
    """Its value of the experiment's `each` column."""
    sample: Found
    label_type: LabelType
    labels: pl.Series
    """What the probe learns: the label column, or a control's scrambled copy of it."""
    splits: list[Split]
    eligible: pl.DataFrame
    """The tokens that the sample was drawn from."""
    heard_whole: bool = True
    """False where every model's audio was cut at the window, to hide the rest of the token."""

    @property
    def name(self) -> str:
        return _name(self.experiment, self.group)

    @property
    def variants(self) -> tuple[str, ...]:
        """What tells it from the other designs of its experiment: its label or its group."""
        return _variants(self.experiment, self.group)

    @property
    def title(self) -> str:
        title = self.experiment.title or self.experiment.name
        return f"{title}: {', '.join(self.variants)}" if self.variants else title

    @property
    def tokens(self) -> pl.DataFrame:
        return self.sample.tokens

    @cached_property
    def classes(self) -> pl.Series:
        return self.labels.unique().sort()

    @cached_property
    def targets(self) -> Targets:
        """Indexes into `classes`, or the numbers themselves."""
        if self.label_type == "number":
            return self.labels.cast(pl.Float64).to_numpy()
        return (self.labels.rank("dense") - 1).cast(pl.Int64).to_numpy()

    @cached_property
    def speakers(self) -> Integers:
        return self.codes("speaker")

    @cached_property
    def units(self) -> Integers:
        """A number for what each token is held out with: its speaker, unless `folds.by` differs."""
        return _codes(self.corpus.units(self.tokens, self.unit))

    @property
    def unit(self) -> str:
        return self.experiment.folds.by

    @property
    def follows_column(self) -> bool:
        """Whether its sets are the corpus's own, and not folds."""
        return len(self.splits) == 1 and is_given(self.tokens, self.experiment.folds)

    @property
    def scope(self) -> str:
        """What a score generalises to."""
        units = " and ".join(f"new {name}s" for name in self.experiment.folds.held_out)
        if self.shares_speakers:
            return f"{units} from the same speakers, and not to new speakers"
        return units if self.unit == "speaker" else f"{units}, whose speakers are new too"

    @property
    def shares_speakers(self) -> bool:
        """Whether a fit is tested on a speaker whom it has heard."""
        return any(np.isin(self.speakers[s.test], self.speakers[s.seen]).any() for s in self.splits)

    def codes(self, column: str) -> Integers:
        """A number for each token's value in a column."""
        return _codes(self.tokens[column])

    def times(self, part: str) -> pl.DataFrame:
        """Each token's `recording`, and the `start` and `end` there of this part of it."""
        tokens, utterances = self.tokens, self.corpus.utterances
        times = tokens.select("utterance").join(
            utterances, "utterance", "left", maintain_order="left"
        )
        if part != "utterance":
            times = times.with_columns(start=tokens[f"{part}_start"], end=tokens[f"{part}_end"])
        return times.select("recording", pl.col("start", "end").cast(pl.Float64))

    def origin(self, split: Split) -> float:
        """What a fit that has learnt nothing predicts of a number: its training tokens' mean."""
        return float(self.targets[split.train].mean())

    def inner_splits(self, split: Split) -> list[Split]:
        """Of its training tokens, with the same things held out as for its test tokens."""
        unseen = self.experiment.folds.unseen
        others = self.codes(unseen)[split.train] if unseen else None
        return inner_splits(self.units[split.train], self.targets[split.train], unseen=others)

    def shared_inner_splits(self, split: Split, splits: list[Split]) -> list[Split]:
        """Inner splits that hold out the other folds, so that closed forms share each fold's sums.

        With too few folds, or with `unseen`, they are the usual ones.
        """
        held = [~other.seen[split.train] for other in splits if other is not split]
        held = [each for each in held if each.any()]
        if self.experiment.folds.unseen or len(held) < 3:
            return self.inner_splits(split)
        tests = (np.any(held[first::3], axis=0) for first in range(3))
        return [Split(fold, ~test, test) for fold, test in enumerate(tests, 1)]

    def splits_within(self, train: Mask, test: Mask) -> list[Split]:
        """The splits, with only these tokens to train and to test on. None changes its fold."""
        return usable_splits(
            [split.within(train, test) for split in self.splits],
            as_classes(self.labels, self.label_type),
            self.corpus.units(self.tokens, self.unit),
            self.experiment.folds.count,
            developed=bool(self.experiment.poolings),
        )

    def without(self, unwanted: Mask, reason: str) -> Design:
        kept = ~unwanted
        return replace(
            self,
            sample=self.sample.narrowed(self.tokens.filter(kept), reason),
            labels=self.labels.filter(kept),
            splits=[split.of(kept) for split in self.splits_within(kept, kept)],
        )


@dataclass(frozen=True)
class NotRun:
    experiment: str
    reason: str
    command: str = ""
    """What would add the features that it lacks."""


def design_study(annotations: Annotations, recipe: Recipe) -> tuple[list[Design], list[NotRun]]:
    """Draw from all tokens, encoded or not, so that a partial ingest biases nothing."""
    corpora = cache(partial(StudiedCorpus, annotations))
    designs, not_run = [], []
    for experiment in recipe.experiment:
        with blaming(experiment, recipe):
            corpus = corpora(experiment.metadata)
            found = settled(corpus.candidates(experiment), experiment, corpus)
            found, experiment = without_circles(found, experiment)
            eligible = _inside_utterances(_eligible(found, experiment), experiment, corpus)
            sample = eligible
            for step in experiment.sample:
                sample = sampling.take_step(sample, step, recipe.seed)
            sample = sampling.capped(sample, experiment, recipe.seed)
            for label, group in product(
                experiment.all_labels, _groups(eligible.tokens, experiment.each)
            ):
                own = experiment.model_copy(update={"label": label})
                try:
                    designs.append(_design(corpus, own, group, eligible, sample, recipe.seed))
                except TooLittleData as error:
                    not_run.append(NotRun(_name(own, group), str(error)))
    return designs, not_run


@contextmanager
def blaming(experiment: Experiment, recipe: Recipe) -> Iterator[None]:
    """Say in which of several experiments a mistake lies."""
    try:
        yield
    except InputError as error:
        if len(recipe.experiment) == 1:
            raise
        raise InputError(f'Experiment "{experiment.name}": {error}') from error


def selected(found: Found, experiment: Experiment) -> Found:
    """With the experiment's own columns and condition, whatever their labels."""
    tokens = found.tokens
    for name, expression in experiment.columns.items():
        tokens = tokens.with_columns(evaluate(tokens, expression).alias(name))
    return replace(found, tokens=tokens).meeting(
        experiment.where, f"does not meet {experiment.where}"
    )


def _eligible(found: Found, experiment: Experiment) -> Found:
    """The selected tokens that have a label and a unit to be held out by."""
    if check := getattr(finders().get(str(experiment.tokens)), "check_labels", None):
        check(found.tokens)
    found = selected(found, experiment)
    try:
        require_columns(found.tokens, experiment.labels, "The token table")
    except InputError as error:
        raise InputError(f"{error} Name the columns to predict with --label.") from error
    named = (experiment.label, experiment.each, experiment.scramble, *experiment.folds.held_out)
    require_columns(
        found.tokens, [*filter(None, named), *(experiment.baselines or ())], "The token table"
    )
    unlabelled = pl.all_horizontal(is_missing(found.tokens[c]) for c in experiment.all_labels)
    unit = found.tokens[experiment.folds.by]
    return found.without(unlabelled, "no label").without(is_missing(unit), f"no {unit.name}")


def _inside_utterances(found: Found, experiment: Experiment, corpus: StudiedCorpus) -> Found:
    """Without tokens whose anchored window passes an edge, where its length would be a cue."""
    for text in dict.fromkeys(chain(*experiment.named_windows.values())):
        if (window := Window.parse(text)).reach:
            require_part(found.tokens, window.part)
            timed = found.tokens
            if window.part != "utterance":  # An absent part is refused if it is sampled.
                timed = timed.drop_nulls([f"{window.part}_start", f"{window.part}_end"])
            spans = locate(timed, corpus.utterances, window)
            low, high = window.bounds(spans["start"].to_numpy(), spans["end"].to_numpy())
            cut = spans["token"].filter((low < 0) | (high > spans["length"].to_numpy()))
            reason = f"{text} passes the utterance's edge"
            found = found.without(pl.col("token").is_in(cut.implode()), reason)
    return found


def _codes(values: pl.Series) -> Integers:
    return values.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()


def _groups(tokens: pl.DataFrame, each: str | None) -> list[str | None]:
    if each is None:
        return [None]
    values = tokens[each].cast(pl.String).drop_nulls().value_counts(name="_count")
    return values.sort("_count", each, descending=[True, False])[each].to_list() or [None]


def _design(
    corpus: StudiedCorpus,
    experiment: Experiment,
    group: str | None,
    eligible: Found,
    sample: Found,
    seed: int,
) -> Design:
    """Of one label and group. `sample` has the tokens of all the experiment's."""
    unlabelled = is_missing(eligible.tokens[experiment.label])
    eligible = eligible.without(unlabelled, "")
    label_type = type_of(eligible.tokens[experiment.label], experiment.label_type)
    if experiment.each is not None:
        outside = pl.col(experiment.each).cast(pl.String).ne_missing(group)
        eligible = eligible.without(outside, "")
        sample = sample.without(outside, f"other {experiment.each}")
    if sample.tokens.is_empty():
        classes = as_classes(eligible.tokens[experiment.label], label_type)
        steps = ", then ".join(map(sampling.describe_step, experiment.sample))
        where = f" where {experiment.where}" if experiment.where else ""
        reasons = list(filter(None, eligible.dropped))  # The last is why none is left.
        raise TooLittleData(
            f"The corpus has {describe_sizes(classes, eligible.tokens['speaker'])}{where}."
            + (f" None is left after {steps}." if steps and len(classes) else "")
            + (f" Left out: {reasons[-1]}." if reasons and not len(classes) else "")
        )
    used = holds(sample.tokens, experiment.train) | holds(sample.tokens, experiment.test)
    sample = sample.narrowed(sample.tokens.filter(used), "neither trained nor tested on")
    units = corpus.units(sample.tokens, experiment.folds.by)
    splits = experiment_splits(sample.tokens, units, experiment, label_type, seed)
    sample = sample.without(unlabelled, "no label")
    if label_type == "classes":
        sample, splits = _without_rare_classes(corpus, sample, splits, experiment)
    tokens, labels = sample.tokens, sample.tokens[experiment.label]
    if experiment.scramble is not None:
        labels = sampling.scrambled(tokens, experiment.label, experiment.scramble, seed)
    if labels.n_unique() < 2:
        raise TooLittleData(f"All {len(labels):,} tokens have one value of {experiment.label}.")
    design = Design(corpus, experiment, group, sample, label_type, labels, splits, eligible.tokens)
    every = np.ones(tokens.height, bool)
    return replace(design, splits=design.splits_within(every, every))


def _without_rare_classes(
    corpus: StudiedCorpus, sample: Found, splits: list[Split], experiment: Experiment
) -> tuple[Found, list[Split]]:
    """Of many classes, such as all phones, a few rare ones do not stop the rest."""
    tokens, labels = sample.tokens, sample.tokens[experiment.label]
    units = corpus.units(tokens, experiment.folds.by)
    rare = rare_classes(splits, labels, units, experiment.folds.count)
    if not rare or labels.n_unique() - len(rare) < 2:
        return sample, splits
    kept = ~labels.is_in(rare).to_numpy()
    reason = f"{experiment.label} {listing(rare, 12)}: too rare for every fold"
    return sample.narrowed(tokens.filter(kept), reason), [split.of(kept) for split in splits]


def _name(experiment: Experiment, group: str | None) -> str:
    return "/".join([experiment.name, *_variants(experiment, group)])


def _variants(experiment: Experiment, group: str | None) -> tuple[str, ...]:
    label = experiment.label if experiment.labels else None
    return tuple(each for each in (label, group) if each is not None)
