"""From a store and a person's codes, or a saved model, to a code for every token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from embstore.probes.coding.guesses import Guesses, from_outputs, stored_outputs
from embstore.probes.coding.quality import Quality
from embstore.probes.coding.rates import Rates, estimate_rates
from embstore.probes.coding.saved import SavedCoder
from embstore.probes.coding.suggesting import next_tokens
from embstore.probes.coding.training import Training, require_enough, train
from embstore.probes.coding.views import Views
from embstore.probes.design.labels import settled, type_of
from embstore.probes.design.sampling import lottery
from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.probes.estimators.contract import Advance, Matrix
from embstore.probes.recipes.recipe import Experiment, LabelType
from embstore.store.read.reader import Store
from embstore.tokens.codes import DRAWN, IS_CODED, UNSURE, coding_sheet, drawn_from, spelt_like
from embstore.tokens.coding_job import Job
from embstore.tokens.corrections import CODER, MODEL
from embstore.tokens.found import Found

_MOST_CODES = 3000
_VECTOR_BYTES = 2**29
"""With `_MOST_CODES`, this bounds what is learnt from. Further codes still correct the rates."""
_COMPARED = 300


@dataclass(frozen=True, eq=False)
class Coding:
    store: Store
    job: Job
    by: Sequence[str]
    seed: int
    coder: SavedCoder
    guesses: Guesses
    quality: Quality | None
    """None for a saved model."""
    cautions: list[str]

    @cached_property
    def rates(self) -> Rates:
        tokens, codes = self.job.tokens, self.job.codes
        if self.quality is None and len(rows := codes["code"].is_not_null().arg_true()):
            # Its errors on the tokens that it learnt from say nothing of its errors on others.
            learnt = rows.filter(self.coder.has_learnt(tokens["token"].gather(rows)))
            codes = codes.with_columns(codes[DRAWN].clone().scatter(learnt, None))
        return estimate_rates(
            tokens, codes, self.guesses, self.by, drawn_apart=self.job.drawn_apart
        )

    @cached_property
    def coded(self) -> pl.DataFrame:
        """A person's tokens have the probabilities of a fit that did not hear them."""
        codes, guesses, label = self.job.codes, self.guesses, self.job.label
        is_coded = codes["code"].is_not_null()
        values = np.where(is_coded.to_numpy()[:, None], guesses.held_out, guesses.probabilities)
        predicted = replace(guesses, probabilities=values).labels
        labels = pl.coalesce(codes["code"], predicted) if is_coded.any() else predicted
        ours = pl.select(
            labels.alias(label),
            coded_by=pl.when(is_coded).then(pl.lit(CODER)).otherwise(pl.lit(MODEL)),
            probability=pl.lit(None, pl.Float64),
        )
        if guesses.classes is not None:
            names, text = guesses.classes.cast(pl.String), ours[label].cast(pl.String)
            chances = pl.DataFrame(values.round(4), [f"p_{name}" for name in names], orient="row")
            own = (pl.when(text == name).then(p) for name, p in zip(names, chances, strict=True))
            ours = ours.hstack(chances).with_columns(probability=pl.coalesce(own))
        ours = ours.with_columns(predicted=predicted)
        ours = ours.hstack(codes.select(DRAWN, drawn_from(self.job.population), UNSURE))
        tokens = _with_times(self.job.tokens, self.store.utterances)
        tokens = tokens.rename(
            {name: f"original_{name}" for name in ours.columns if name in tokens}
        )
        return tokens.hstack(ours).filter(~codes["excluded"])

    @cached_property
    def next(self) -> pl.DataFrame:
        job, guesses = self.job, self.guesses if self.quality else None
        chosen = next_tokens(job.tokens, job.codes, guesses, seed=self.seed)
        return coding_sheet(job.tokens[chosen["row"]], [job.label], chosen[DRAWN], job.population)


def with_settled_codes(
    job: Job,
    corpus: StudiedCorpus,
    label_type: LabelType | None = None,
    label_case: str | None = None,
) -> Job:
    """With one spelling for each class, as a probe's labels have."""
    keys = {"label": job.label, "label_type": label_type, "label_case": label_case}
    experiment = Experiment.model_validate(keys | {"name": "x", "tokens": "", "windows": ["x"]})
    heard = Found(job.tokens.select("speaker", job.codes["code"].alias(job.label)))
    codes = settled(heard, experiment, corpus).tokens[job.label]
    return replace(job, codes=job.codes.with_columns(code=codes))


def trained(
    corpus: StudiedCorpus,
    job: Job,
    views: Views,
    vectors_of: Callable[[pl.DataFrame], Matrix],
    label_type: LabelType | None,
    seed: int,
) -> Training:
    """On the job's codes, or on as many of them as fit in memory."""
    tokens, codes = job.tokens, job.codes
    label_type = require_enough(codes["code"].drop_nulls(), label_type)
    most = min(_MOST_CODES, max(500, _VECTOR_BYTES // (4 * int(np.prod(views.shape)))))
    if len(rows := codes["code"].is_not_null().arg_true()) > most:
        spare = rows.gather(lottery(tokens["token"].gather(rows), seed + 1).arg_sort()[most:])
        codes = codes.with_columns(codes["code"].clone().scatter(spare, None))
    return train(
        tokens,
        codes,
        vectors_of(tokens.filter(codes.select(IS_CODED).to_series())),
        seed,
        features=views.features,
        label_type=label_type,
        namesakes=corpus.namesakes,
    )


def learn(
    store: Store,
    corpus: StudiedCorpus,
    job: Job,
    views: Views,
    by: Sequence[str],
    label_type: LabelType | None,
    seed: int,
    advance: Advance,
) -> Coding:
    tokens, cautions = job.tokens, []
    training = trained(corpus, job, views, partial(views.vectors, store), label_type, seed)
    if (most := len(training.rows)) < job.codes["code"].count():
        cautions.append(
            f"The model learnt from, and was scored on, a random {most:,} of the codes."
        )
    outputs = stored_outputs(store, views, tokens, training.models, advance)
    guesses = training.guesses(outputs, lambda rows: views.vectors(store, tokens[rows]))
    training = training.deciding_as(guesses)
    coder = SavedCoder.of(job.label, views, training, tokens["token"])
    quality = Quality(corpus, job, views, training, by)
    return Coding(store, job, by, seed, coder, guesses, quality, cautions)


def apply(
    store: Store, job: Job, coder: SavedCoder, by: Sequence[str], seed: int, advance: Advance
) -> Coding:
    views, tokens = coder.views.within(store), job.tokens
    values = from_outputs(stored_outputs(store, views, tokens, [coder.model], advance))[:, 0]
    classes = None if coder.classes is None else pl.Series(coder.classes)
    codes = job.codes["code"]
    if classes is None:
        type_of(codes.drop_nulls().alias(job.label), "number")
    else:
        job = replace(job, codes=job.codes.with_columns(spelt_like(codes, classes)))
    guesses = Guesses(classes, values, values, coder.shares)
    some = tokens[lottery(tokens["token"], seed).arg_sort()[:_COMPARED]]
    cautions = list(filter(None, [coder.strangeness(views.vectors(store, some))]))
    if learnt := coder.has_learnt(tokens["token"].filter(codes.is_not_null())).sum():
        cautions.append(
            f"The model learnt from {learnt:,} of these codes, so they correct no rate."
        )
    return Coding(store, job, by, seed, coder, guesses, None, cautions)


def _with_times(tokens: pl.DataFrame, utterances: pl.DataFrame) -> pl.DataFrame:
    """Under the names that a sheet has for them. A whole utterance gets its own."""
    if "token_start" in tokens and "start" not in tokens:
        return tokens.rename({"token_start": "start", "token_end": "end"})
    if "start" in tokens or any(name.endswith("_start") for name in tokens.columns):
        return tokens
    times = utterances.select("utterance", "start", "end")
    return tokens.join(times, on="utterance", how="left", maintain_order="left")
