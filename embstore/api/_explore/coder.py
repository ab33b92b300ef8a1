"""A person's coding: the queue of tokens, and a model that learns from the answers meanwhile."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from embstore.api._explore.code_sheet import CodeSheet, State
from embstore.inputs.sheets import Sheet
from embstore.inputs.text import composed
from embstore.probes.coding.guesses import Guesses
from embstore.probes.coding.rates import estimate_rates
from embstore.probes.coding.suggesting import next_tokens
from embstore.probes.coding.training import Training, require_enough, train
from embstore.probes.coding.views import Views
from embstore.schemas.errors import EmbstoreError, InputError
from embstore.schemas.grid import Integers
from embstore.store.format.statistics import Floats
from embstore.store.read.reader import Store
from embstore.tokens.codes import DRAWN, IS_CODED, UNSURE, no_codes, read_codes

_POOL_TOKENS = 1500
"""A random draw that stands for the uncoded tokens, whose vectors would not fit in memory."""
_AHEAD = 3
"""Tokens that the page is told of, to load them in time."""
_BATCH = 12
"""Tokens that are chosen together, by the latest fit."""
_KEYS = 9
_PLACES = ("token", "utterance", "recording", "speaker", "word")
_LONGEST_CODE = 100


@dataclass(frozen=True)
class _Fit:
    codes: pl.DataFrame
    report: dict[str, Any] = field(default_factory=dict)
    training: Training | None = None
    guesses: Guesses | None = None


class Coder:
    def __init__(
        self,
        store: Store,
        tokens: pl.DataFrame,
        candidates: pl.DataFrame,
        window: str,
        path: Path,
        label: str,
        classes: tuple[str, ...],
        encoding: str | None,
    ) -> None:
        """The sheet may code any of the `candidates`, of which `tokens` are those in question."""
        if label in ("token", "utterance", "recording", "speaker", DRAWN):
            raise InputError(f"A label cannot be called {label}. Choose another --label.")
        self.label, self._classes, self._candidates = label, classes, candidates
        self._store, self._latest, self._tokens = store, store, tokens
        self._views = Views.of(store, None, [window])
        self._sheet = CodeSheet(path, label, encoding, self._read)
        self._fit = _Fit(no_codes(tokens).clear())
        self._fitter = ThreadPoolExecutor(1)
        self._fitting: Future[None] | None = None
        self._vectors: dict[int, Floats] = {}
        self._queue: list[str] = []
        self._drawn: dict[str, str] = {}
        """How each token that was ever queued came to be. The page has no say in it."""
        self._lock = Lock()

    def column(self) -> pl.Series:
        """Each token's code, for the map."""
        shown = pl.when(UNSURE).then(pl.lit(UNSURE)).otherwise(pl.col("code").cast(pl.String))
        return self._sheet.state().codes.select(shown.alias(f"coded {self.label}")).to_series()

    def progress(self) -> dict[str, Any]:
        """The next tokens, and what has been learnt. It starts a refit if one is due."""
        state = self._sheet.state()
        codes = state.codes
        with self._lock:
            if self._fitting and self._fitting.done():
                done, self._fitting = self._fitting, None
                done.result()  # A bug in it must show.
            if not (self._fitting or self._fit.codes.equals(codes)):
                self._fitting = self._fitter.submit(self._refit, codes)
            fit, upcoming, is_fitting = self._fit, self._upcoming(state), bool(self._fitting)
        counts = dict(codes["code"].drop_nulls().cast(pl.String).value_counts().rows())
        return fit.report | {
            "sheet": self._sheet.path.name,
            "next": upcoming,
            "classes": list(dict.fromkeys([*self._usual_classes, *sorted(counts)])),
            "counts": counts,
            "coded": codes["code"].count(),
            "unsure": codes[UNSURE].sum(),
            "restored": self._sheet.restored,
            "fitting": is_fitting,
        }

    def answer(self, token: str, code: str, picked: bool = False) -> dict[str, Any]:
        """Save a class, "unsure", or "" for a skip. Only then are the guesses told.

        A token that the person `picked` is no draw, and may have been coded before.
        """
        code = composed(code).strip()
        if (row := self._tokens["token"].index_of(token)) is None:
            raise InputError(f'There is no token "{token[:80]}" to code.')
        if len(code) > _LONGEST_CODE or not code.isprintable():
            raise InputError(f"A code is one line of at most {_LONGEST_CODE} characters.")

        def require_uncoded(state: State) -> None:
            earlier = state.codes.row(row, named=True)
            heard = UNSURE if earlier[UNSURE] else earlier["code"]
            if heard is not None and not (picked and code):
                raise InputError(
                    f'{token} is already coded as "{heard}", and that was kept. To change it, '
                    "choose it on the map."
                )

        own, training = self._tokens.slice(row, 1), self._fit.training
        # No other column goes into a new row: the aligner's labels would pass for a person's.
        place = own.select(cs.by_name(_PLACES, require_all=False), cs.ends_with("_start", "_end"))
        drawn = "" if picked else self._drawn.get(token, "")
        number = self._sheet.record(place, code, drawn, require_uncoded)
        told: dict[str, Any] = {"answer": number}
        if code:  # A skipped token may still be coded.
            aligners = own.get_column(self.label, default=pl.Series([None]))
            told["aligner"] = aligners.cast(pl.String)[0]
            told["guess"], told["probability"] = self._guess(training, row)
        return told | {"drawn": self._sheet.state().codes[DRAWN][row]} | self.progress()

    def undo(self, answer: int) -> dict[str, Any]:
        token = self._sheet.undo(answer)
        with self._lock:
            self._queue.insert(0, token)
        return self.progress()

    def close(self) -> None:
        self._fitter.shutdown(wait=False, cancel_futures=True)
        self._sheet.state()  # A spreadsheet may have saved since the page last asked.

    @cached_property
    def _usual_classes(self) -> list[str]:
        found = self._tokens.get_column(self.label, default=pl.Series([])).drop_nulls().unique()
        return [*self._classes] or (
            list(found.sort().cast(pl.String)) if len(found) <= _KEYS else []
        )

    def _read(self, sheet: Sheet | None) -> pl.DataFrame:
        if sheet is None:
            return no_codes(self._tokens)
        codes = read_codes(
            sheet, self._candidates, self.label, self._store.utterances, self._tokens.height
        )
        return codes.filter(self._candidates["token"].is_in(self._tokens["token"].implode()))

    def _upcoming(self, state: State) -> list[str]:
        """First the rows that wait in the sheet, since a rate needs all that were drawn."""
        self._latest = self._latest.latest()  # A speaker may have withdrawn.
        is_gone = ~self._tokens["utterance"].is_in(self._latest.utterances["utterance"].implode())
        codes = state.codes.with_columns(pl.col("excluded") | is_gone, self._tokens["token"])
        uncoded = codes.filter(~(IS_CODED | UNSURE | pl.col("excluded")))

        def among(names: list[str], table: pl.DataFrame) -> list[str]:
            kept = set(table.filter(pl.col("token").is_in(names))["token"])
            return [each for each in dict.fromkeys(names) if each in kept]

        if len(waiting := among(state.waiting, uncoded)) >= _AHEAD:
            return waiting[:_AHEAD]
        self._queue = among(self._queue, uncoded.filter(pl.col(DRAWN).is_null()))
        if len(self._queue) < _AHEAD:
            queued = pl.col("excluded") | pl.col("token").is_in(self._queue)
            rest = codes.with_columns(queued).drop("token")
            more = next_tokens(self._tokens, rest, self._fit.guesses, _BATCH)
            self._drawn |= dict(more.select("token", DRAWN).rows())
            self._queue += more["token"].to_list()
        return [*waiting, *self._queue][:_AHEAD]

    def _refit(self, codes: pl.DataFrame) -> None:
        try:
            fit = self._fitted(codes)
        except EmbstoreError as error:  # As with too few codes. The person can go on coding.
            fit = _Fit(codes, {"notes": [str(error)]})
        with self._lock:
            if fit.guesses and not self._fit.guesses:  # Until now all were random.
                self._queue = self._queue[:_AHEAD]
            self._fit = fit

    def _fitted(self, codes: pl.DataFrame) -> _Fit:
        require_enough(codes["code"].drop_nulls(), None)
        coded = np.flatnonzero(codes["code"].is_not_null())
        training = train(
            self._tokens, codes, self._vectors_of(coded), features=self._views.features
        )
        guesses = training.guess(*self._pool)
        training = training.deciding_as(guesses)
        rates = estimate_rates(self._tokens, codes, guesses)
        report = {
            "scores": {name: value for name, value in training.scores.items() if isfinite(value)},
            "unit": training.unit,
            "curve": training.learning_curve().drop_nans().rows(),
            "rates": rates.table.select("class", "rate", "low", "high", "uncorrected").to_dicts(),
            "notes": rates.notes,
        }
        return _Fit(codes, report, training, guesses)

    @cached_property
    def _pool(self) -> tuple[Floats, Integers]:
        rows = np.sort(np.random.default_rng(0).permutation(self._tokens.height)[:_POOL_TOKENS])
        return self._views.vectors(self._store, self._tokens[rows]), rows

    def _vectors_of(self, rows: Integers) -> Floats:
        if new := [row for row in rows.tolist() if row not in self._vectors]:
            vectors = self._views.vectors(self._store, self._tokens[new])
            self._vectors |= dict(zip(new, vectors, strict=True))
        return np.stack([self._vectors[row] for row in rows.tolist()])

    def _guess(self, training: Training | None, row: int) -> tuple[str | None, float | None]:
        """By a model from before the answer."""
        rows = np.array([row])
        try:
            if training is None or row in training.rows:
                return None, None
            guesses = replace(training.guess(self._vectors_of(rows), rows), shares=training.shares)
        except EmbstoreError:  # The answer is saved all the same.
            return None, None
        label, probability = guesses.labels[row], float(guesses.probability[row])
        text = f"{label:.3g}" if guesses.classes is None else guesses.labels.cast(pl.String)[row]
        return text, probability if isfinite(probability) else None
