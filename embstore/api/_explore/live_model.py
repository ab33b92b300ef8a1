"""The model of `embstore code`, fitted again in the background as the answers come in."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np
import polars as pl

from embstore.api._keywords import SEED
from embstore.probes.coding.coding import trained, with_settled_codes
from embstore.probes.coding.guesses import Guesses
from embstore.probes.coding.rates import estimate_rates
from embstore.probes.coding.training import Training, require_enough
from embstore.probes.coding.views import Views
from embstore.probes.design.sampling import lottery
from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.schemas.errors import EmbstoreError
from embstore.store.format.statistics import Floats
from embstore.store.read.reader import Store
from embstore.tokens.coding_job import Job

_SAMPLE_TOKENS = 1500
"""A random draw that stands for the uncoded tokens, whose vectors would not fit in memory."""


@dataclass(frozen=True)
class Fit:
    report: dict[str, Any]
    """The scores, rates and notes that the page shows."""
    tokens: pl.DataFrame | None = None
    training: Training | None = None
    guesses: Guesses | None = None


class LiveModel:
    def __init__(self, store: Store, views: Views, read_job: Callable[[StudiedCorpus], Job]):
        """`read_job` reads the tokens and their codes as they are on disk, as `code` would."""
        self._store, self._views, self._read_job = store, views, read_job
        self._fitter = ThreadPoolExecutor(1)
        self._fitting: Future[Fit] | None = None
        self._codes = pl.DataFrame()
        self._vectors: dict[str, Floats] = {}
        self._sample: tuple[pl.Series, Floats] | None = None
        self.fit = Fit({})

    def update(self, codes: pl.DataFrame) -> bool:
        """Take a finished fit, start one if the codes are new, and say whether one is running."""
        if self._fitting and self._fitting.done():
            done, self._fitting = self._fitting, None
            self.fit = done.result()
        if not (self._fitting or self._codes.equals(codes)):
            self._codes, self._fitting = codes, self._fitter.submit(self._fit, codes)
        return bool(self._fitting)

    def guess(self, token: pl.DataFrame) -> tuple[str | None, float | None]:
        """A label and its probability, unless the model has learnt from this token."""
        fit = self.fit
        row = None if fit.tokens is None else fit.tokens["token"].index_of(token["token"][0])
        if fit.training is None or row is None or row in fit.training.rows:
            return None, None
        try:
            guesses = fit.training.guess(self._vectors_of(token), np.array([row]))
        except EmbstoreError:  # The answer is saved all the same.
            return None, None
        guesses = replace(guesses, shares=fit.training.shares)
        if guesses.classes is None:
            return f"{guesses.labels[row]:.3g}", None
        return guesses.labels.cast(pl.String)[row], float(guesses.probability[row])

    def close(self) -> None:
        self._fitter.shutdown(wait=False, cancel_futures=True)

    def _fit(self, codes: pl.DataFrame) -> Fit:
        try:
            require_enough(codes["code"].drop_nulls(), None)
            corpus = StudiedCorpus(self._store)
            job = with_settled_codes(self._read_job(corpus), corpus)
            training = trained(corpus, job, self._views, self._vectors_of, None, SEED)
            rows = lottery(job.tokens["token"], SEED + 2).arg_sort()[:_SAMPLE_TOKENS].sort()
            guesses = training.guess(self._sample_of(job.tokens[rows]), rows.to_numpy())
            training = training.deciding_as(guesses)
            rates = estimate_rates(job.tokens, job.codes, guesses, drawn_apart=job.drawn_apart)
        except EmbstoreError as error:  # As with too few codes. The person can go on coding.
            return Fit({"notes": [str(error)]})
        report = {
            "scores": {name: value for name, value in training.scores.items() if isfinite(value)},
            "unit": training.unit,
            "curve": training.learning_curve().drop_nans().rows(),
            "rates": rates.table.select("class", "rate", "low", "high", "uncorrected").to_dicts(),
            "notes": rates.notes,
        }
        return Fit(report, job.tokens, training, guesses)

    def _sample_of(self, tokens: pl.DataFrame) -> Floats:
        if not (self._sample and self._sample[0].equals(tokens["token"])):
            self._sample = tokens["token"], self._views.vectors(self._store, tokens)
        return self._sample[1]

    def _vectors_of(self, tokens: pl.DataFrame) -> Floats:
        """Each coded token is read once."""
        if (new := tokens.filter([name not in self._vectors for name in tokens["token"]])).height:
            vectors = self._views.vectors(self._store, new)
            self._vectors |= dict(zip(new["token"], vectors, strict=True))
        return np.stack([self._vectors[name] for name in tokens["token"]])
