from __future__ import annotations

import io
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable
from functools import cached_property, partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
import polars.selectors as cs

from embstore.api._arguments import path_of
from embstore.api._keywords import Location, Out
from embstore.api._public import public
from embstore.probes.output.folder import drafting, results_folders
from embstore.probes.recipes.recipe import Recipe
from embstore.schemas.errors import InputError, counted, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CELL_DPI = 125


class Results(ABC):
    """Findings, figures and tables. Each table has the columns of its file in a results folder."""

    command: str
    """The command that writes such results, and so may replace them."""
    folder: Path | None = None
    """Where they were last saved, or loaded from."""
    record: dict[str, Any]
    """As in run.json: the recipe, the store's snapshot, the models and the versions."""

    @property
    def scores(self) -> pl.DataFrame:
        """A row for each experiment, model, window, layer and fold."""
        return self._table("scores")

    @property
    def predictions(self) -> pl.DataFrame:
        """What each probe and baseline predicted for each test token."""
        return self._table("predictions")

    @property
    def intervals(self) -> pl.DataFrame:
        """Scores over all folds, with their 95% intervals."""
        return self._table("intervals")

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """All of them, by their files' names without the suffix."""
        return {Path(file).stem: plain(table) for file, table in self._tables().items()}

    @property
    def findings(self) -> list[str]:
        """The main results in sentences, with what a reader must know of them."""
        return list(self.record.get("findings", ()))

    @property
    @abstractmethod
    def figures(self) -> list[str]:
        """The names that `plot` takes."""

    @public
    def plot(self, name: str | None = None) -> Figure:
        """The main figure, or the one of this name."""
        if (name := name or self.figures[0]) not in self.figures:
            raise InputError(f'There is no figure "{name}". There are {listing(self.figures, 40)}.')
        figure = self._draw(name)
        # A notebook shows a figure as a picture only once pyplot is in use, or if it has this.
        vars(figure)["_repr_png_"] = partial(_png, figure)
        return figure

    @public
    def save(self, out: Location) -> Path:
        """Write the folder that the command writes. It replaces only such results, unchanged."""
        with drafting(path_of(out), self.command) as draft:
            self._write(draft)
        self.folder = path_of(out)
        return self.folder

    def __repr__(self) -> str:
        return "\n".join([f"<Results of {self.record['recipe']['name']}>", *self._paragraphs()])

    def _repr_html_(self) -> str:
        findings = "".join(f"<p>{escape(each)}</p>" for each in self._paragraphs())
        png = b64encode(_png(self.plot())).decode()
        image = f'<img src="data:image/png;base64,{png}" alt="{escape(self.figures[0])}">'
        # The classes keep a notebook from reading what stands between dollar signs as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{findings}{image}</div>'

    def _paragraphs(self) -> list[str]:
        """A lone probe's findings come after its tokens, which the command prints at its start."""
        if len(samples := [*self.record.get("experiments", {}).values()]) != 1:
            return self.findings
        [sample] = samples
        size = f"{counted(sample['tokens'], 'token')} of {counted(sample['speakers'], 'speaker')}."
        dropped = "; ".join(f"{reason}: {count:,}" for reason, count in sample["dropped"].items())
        return [f"{size} Left out: {dropped}." if dropped else size, *self.findings]

    def _table(self, name: str) -> pl.DataFrame:
        if name not in self.tables:
            raise InputError(f"These results have no {name}. See tables: {listing(self.tables)}.")
        return self.tables[name]

    @abstractmethod
    def _tables(self) -> dict[str, pl.DataFrame]: ...

    @abstractmethod
    def _draw(self, name: str) -> Figure: ...

    @abstractmethod
    def _write(self, folder: Path) -> None: ...


def computed_into[Kind: Results](
    out: Out, command: str, recipe: Recipe, compute: Callable[[Path | None], Kind]
) -> Kind:
    """Check the folder before the work, and write it after. `compute` gets the fits' folder."""
    if not out:
        return compute(None)
    given = None if out is True else path_of(out)
    with results_folders(given, command, recipe) as (folder, draft, fits):
        results = compute(fits)
        results._write(draft)
    results.folder = folder
    return results


def plain(table: pl.DataFrame) -> pl.DataFrame:
    """With 64-bit counts, which can be subtracted, and with layers as numbers where all are."""
    table = table.with_columns(cs.by_dtype(pl.UInt32).cast(pl.Int64))
    if table.schema.get("layer") != pl.String:
        return table
    numbers = table["layer"].cast(pl.Int64, strict=False)
    return table.with_columns(numbers) if numbers.count() == table["layer"].count() else table


def _png(figure: Figure) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=_CELL_DPI)
    return picture.getvalue()
