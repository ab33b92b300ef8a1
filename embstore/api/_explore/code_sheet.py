"""The sheet of codes, which a spreadsheet and other servers may also be writing.

Each answer gets the next number, in the sheet and in a journal beside it. A spreadsheet that
saves an old copy shows its age by its highest number, and the later answers are put back.
"""

import codecs
import csv
import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from threading import Lock

import polars as pl

from embstore.inputs import cells
from embstore.inputs.grids import glance
from embstore.inputs.headers import key
from embstore.inputs.sheets import NoRows, Sheet, parse_sheet
from embstore.inputs.text import composed, decode
from embstore.schemas.errors import InputError
from embstore.store.outputs import require_outside_stores
from embstore.store.write.durable import sync, write_atomically
from embstore.tokens.codes import DRAWN, DRAWN_FROM, RANDOM, answer_column, code_header
from embstore.tokens.corrections import CODED_BY, CODER
from embstore.tokens.moved import moved_ids, own_times

Cells = dict[str, str]
"""Of one row, by column. Empty where there is no row."""


@dataclass(frozen=True)
class _Change:
    number: int
    label: str
    token: str
    before: Cells
    after: Cells


class _Grid:
    """The file's cells as they were written, so that saving it changes no others."""

    def __init__(self, text: str, place: str, label: str, new: list[str]) -> None:
        text = text if text.strip() else ",".join(new)
        self._separator, header, _ = glance(text)
        self._rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=self._separator))
        named = ([cell.strip('" ') or None for cell in row] for row in self._rows)
        self._top = next((n for n, row in enumerate(named) if tuple(row) == header), 0)
        self._header = self._rows[self._top]
        self.code = label
        with suppress(InputError):  # A new variable.
            self.code = code_header(Sheet(place, pl.DataFrame(schema=self.names)), label)
        self.drawn = next((each for each in self.names if key(each) == DRAWN), DRAWN)
        self.number = answer_column(label)
        self.token = next((each for each in self.names if key(each) == "token"), "")
        if not self.token:
            raise InputError(f"{place} has no column token. Give a sheet that has, or a new name.")
        added = (self.code, self.drawn, DRAWN_FROM, self.number)
        self._header += [name for name in added if name not in self.names]
        self.answer_columns = (*added, CODED_BY)
        self.moved: dict[str, str] = {}
        """The present ids of tokens that the sheet has under older ones."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(each.strip() for each in self._header))

    def column(self, name: str) -> list[str]:
        place = self._place(name)
        return ["".join(row[place : place + 1]).strip() for row in self._rows[self._top + 1 :]]

    def get(self, token: str) -> Cells:
        row = self._row(token)
        return dict(zip(map(str.strip, self._header), row, strict=False)) if row else {}

    def put(self, token: str, values: Cells) -> None:
        row = self._row(token)
        if not values:
            self._rows = [each for each in self._rows if each is not row]
            return
        if row is None:
            self._rows.append(row := [""] * len(self._header))
        for name in set(values) & set(self.names):
            row[self._place(name)] = values[name]

    def text(self) -> str:
        for row in self._rows[self._top :]:
            row += [""] * (len(self._header) - len(row))
        csv.writer(out := io.StringIO(), delimiter=self._separator).writerows(self._rows)
        return out.getvalue()

    def _place(self, name: str) -> int:
        return [each.strip() for each in self._header].index(name)

    def _row(self, token: str) -> list[str] | None:
        """Of several, the one that has a code."""
        names = [token, *(old for old, new in self.moved.items() if new == token)]
        spellings, ids = {*names, *map(_escaped, names)}, self.column(self.token)
        rows = [self._rows[self._top + 1 + n] for n, each in enumerate(ids) if each in spellings]
        for row in rows:
            row += [""] * (len(self._header) - len(row))
        return max(rows, key=lambda row: bool(row[self._place(self.code)]), default=None)


@dataclass(frozen=True)
class State:
    codes: pl.DataFrame
    """As `read_codes` gives them."""
    waiting: list[str]
    """Tokens that were drawn for the sheet, and have been neither coded nor skipped."""


class CodeSheet:
    def __init__(
        self,
        path: Path,
        label: str,
        encoding: str | None,
        read: Callable[[Sheet | None], pl.DataFrame],
        tokens: pl.DataFrame,
        population: int,
    ) -> None:
        """The sheet may code any of `tokens`. Random ones are drawn from `population` of them."""
        if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise InputError(
                f"Codes are written as CSV. Save {path.name} as that, and name it .csv."
            )
        require_outside_stores(path.parent)
        self.path, self._label, self._encoding, self._read = path, label, encoding, read
        self._tokens, self._population = tokens, population
        self._journal = path.with_name(f".{path.name}.journal")
        self._lock = Lock()
        self._seen: tuple[bytes, State] | None = None
        self.restored = 0
        """How many answers an old copy had overwritten."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():  # A new sheet must not inherit the codes of one that was moved.
            with suppress(FileNotFoundError):
                self._journal.replace(self._journal.with_suffix(".earlier"))
        self.state()

    def state(self) -> State:
        with self._turn():
            if self._seen and self._seen[0] == self._bytes():
                return self._seen[1]
            return self._open()[1]

    def record(
        self, token: pl.DataFrame, code: str, drawn: str, check: Callable[[State], None]
    ) -> int:
        """The answer's number, once it is on disk. An empty code is a skip."""
        name = token["token"][0]
        with self._turn():
            grid, state, number = self._open()
            check(state)
            before = grid.get(name)
            known = {n: v for n, v in token.row(0, named=True).items() if v is not None}
            after = before or {n: _escaped(str(known[n])) for n in grid.names if n in known}
            after = after | {grid.token: _escaped(name), grid.code: _escaped(code)}
            after |= {grid.number: str(number)}
            if not before.get(grid.drawn):
                count = str(self._population) if drawn == RANDOM else ""
                after |= {grid.drawn: drawn, DRAWN_FROM: count}
            after |= {CODED_BY: CODER} if CODED_BY in grid.names else {}
            self._commit(grid, _Change(number, self._label, name, before, after))
        return number

    def undo(self, answer: int) -> str:
        """Returns the answer's token."""
        with self._turn():
            grid, _, number = self._open()
            done = next((each for each in self._changes() if each.number == answer), None)
            now = grid.get(done.token) if done else {}
            if not (done and now and _same(now, done.after, grid.code)):
                raise InputError("That answer has been changed elsewhere, so it was not undone.")
            ours = grid.answer_columns
            earlier = done.before and now | {n: done.before[n] for n in ours if n in done.before}
            self._commit(grid, _Change(number, self._label, done.token, now, earlier))
        return done.token

    def _open(self) -> tuple[_Grid, State, int]:
        """The sheet with any lost answers put back, and the next answer's number."""
        content = self._bytes()
        text = decode(content, self.path.name, self._encoding)
        new = ["token", "recording", "speaker", "word", self._label, *own_times(self._tokens)]
        grid = _Grid(text, self.path.name, self._label, list(dict.fromkeys(new)))
        with suppress(NoRows):
            grid.moved = moved_ids(parse_sheet(grid.text(), self.path.name), self._tokens)
        wholes = (each.removesuffix(".0") for each in grid.column(grid.number))
        age = max((int(each) for each in wholes if each.isdecimal()), default=0)
        changes, lost = self._changes(), dict[str, list[_Change]]()
        for change in (each for each in changes if each.number > age):
            lost.setdefault(change.token, []).append(change)
        restored = 0
        for token, (first, *_, last) in ((token, own[:1] + own) for token, own in lost.items()):
            now = grid.get(token)
            # Otherwise the person has changed the cell, and that counts.
            is_untouched = _same(now, first.before, grid.code)
            is_lost = not all(_same(now, last.after, n) for n in (grid.code, grid.number))
            if is_untouched and is_lost:
                ours = grid.answer_columns
                grid.put(token, {n: v for n, v in last.after.items() if n in ours or not now})
                restored += 1
        if restored or not self._seen or self._seen[0] != content:
            self._seen = (content, self._state_of(grid))
        if restored:
            self._save(grid, self._seen[1])
            self.restored += restored
        return grid, self._seen[1], 1 + max([age, *(each.number for each in changes)])

    def _state_of(self, grid: _Grid) -> State:
        try:
            sheet = parse_sheet(grid.text(), self.path.name)
        except NoRows:
            return State(self._read(None), [])
        columns = map(grid.column, (grid.token, grid.drawn, grid.code, grid.number))
        waiting = [
            token
            for token, drawn, code, number in zip(*columns, strict=True)
            if drawn and {code, number} <= {"", *cells.MISSING}
        ]
        tokens = cells.unescaped(pl.Series(waiting, dtype=pl.String))
        return State(self._read(sheet), tokens.replace(grid.moved).to_list())

    def _commit(self, grid: _Grid, change: _Change) -> None:
        grid.put(change.token, change.after)
        self._save(grid, self._state_of(grid))  # What embstore code would refuse is not written.
        with open(self._journal, "ab", opener=partial(os.open, mode=0o600)) as journal:
            journal.write(f"\n{json.dumps(asdict(change))}".encode())
        sync(self._journal)

    def _save(self, grid: _Grid, state: State) -> None:
        assert self._seen
        text, old = grid.text(), self._seen[0]
        is_marked = old.startswith(codecs.BOM_UTF8) or not text.isascii()  # Excel needs the mark.
        content = text.encode("utf-8-sig" if is_marked else "utf-8")
        if self._bytes() != old:
            raise InputError(f"{self.path.name} was being saved by another program. Answer again.")
        mode = self.path.stat().st_mode if old else None
        write_atomically(self.path, content)
        if mode:
            self.path.chmod(mode)
        self._seen = (content, state)

    def _bytes(self) -> bytes:
        if self.path.exists():
            return self.path.read_bytes()
        if self._seen and self._seen[0]:
            raise InputError(f"{self.path.name} is gone. Put it back, or start again with --codes.")
        return b""

    def _changes(self) -> list[_Change]:
        found = []
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError, TypeError):  # Cut off by a crash, and so never confirmed.
                found.append(_Change(**json.loads(line)))
        return [each for each in found if each.label == self._label]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Among threads, and where folders can be locked, among servers."""
        with self._lock, ExitStack() as stack:
            with suppress(ImportError, OSError):
                import fcntl

                stack.callback(os.close, folder := os.open(self.path.parent, os.O_RDONLY))
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield


def _same(one: Cells, other: Cells, name: str) -> bool:
    """A spreadsheet makes true TRUE."""
    first, second = (composed(each.get(name, "")).strip().casefold() for each in (one, other))
    return first == second


def _escaped(text: str) -> str:
    return str(cells.escaped(pl.Series([text]))[0])
