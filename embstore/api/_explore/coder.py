"""A person's coding: which token comes next, and what becomes of each answer."""

from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import polars as pl
import polars.selectors as cs

from embstore.api._explore.code_sheet import CodeSheet, State
from embstore.api._explore.live_model import LiveModel
from embstore.api._keywords import SEED
from embstore.inputs.sheets import Sheet
from embstore.inputs.text import composed
from embstore.probes.coding.suggesting import next_tokens
from embstore.schemas.errors import InputError
from embstore.store.read.reader import Store
from embstore.tokens.codes import DRAWN, IS_CODED, UNSURE, no_codes, read_codes, require_label

_AHEAD = 3
"""Tokens that the page is told of, to load them in time."""
_BATCH = 12
"""Tokens that are chosen together, by the latest fit."""
_KEYS = 9
_PLACES = ("token", "utterance", "recording", "speaker", "word")
_LONGEST_CODE = 100


class Coder:
    def __init__(
        self,
        store: Store,
        tokens: pl.DataFrame,
        candidates: pl.DataFrame,
        model: LiveModel,
        path: Path,
        label: str,
        classes: tuple[str, ...],
        encoding: str | None,
    ) -> None:
        """The sheet may code any of the `candidates`, of which `tokens` are those in --where."""
        require_label(label)
        self.label, self._classes, self._model = label, classes, model
        self._store, self._latest = store, store
        self._tokens, self._candidates = tokens, candidates
        self._sheet = CodeSheet(path, label, encoding, self._read, candidates, tokens.height)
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
            had_guesses = bool(self._model.fit.guesses)
            is_fitting, fit = self._model.update(codes), self._model.fit
            if fit.guesses and not had_guesses:  # The queue has no suggested tokens yet.
                self._queue = self._queue[:_AHEAD]
            upcoming = self._upcoming(state)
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

        own = self._tokens.slice(row, 1)
        guess = self._model.guess(own)  # By a model from before the answer.
        # No other column goes into a new row: the aligner's labels would pass for a person's.
        place = own.select(cs.by_name(_PLACES, require_all=False), cs.ends_with("_start", "_end"))
        drawn = "" if picked else self._drawn.get(token, "")
        number = self._sheet.record(place, code, drawn, require_uncoded)
        told: dict[str, Any] = {"answer": number}
        if code:  # A skipped token may still be coded.
            aligners = own.get_column(self.label, default=pl.Series([None]))
            told["aligner"] = aligners.cast(pl.String)[0]
            told["guess"], told["probability"] = guess
        return told | {"drawn": self._sheet.state().codes[DRAWN][row]} | self.progress()

    def undo(self, answer: int) -> dict[str, Any]:
        token = self._sheet.undo(answer)
        with self._lock:
            self._queue.insert(0, token)
        return self.progress()

    def close(self) -> None:
        self._model.close()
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
            fit = self._model.fit
            tokens = self._tokens if fit.tokens is None else fit.tokens
            rest = tokens.select("token").join(
                codes.with_columns(queued), "token", "left", maintain_order="left"
            )
            rest = rest.with_columns(pl.col("excluded").fill_null(True))
            more = next_tokens(tokens, rest, fit.guesses, _BATCH, SEED)
            self._drawn |= dict(more.select("token", DRAWN).rows())
            self._queue += more["token"].to_list()
        return [*waiting, *self._queue][:_AHEAD]
