"""What `measure` and `distance` return. Only their figures need torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from embstore.api.results import Results
from embstore.probes.output.folder import REPORT, write_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from embstore.probes.output.text_table import Table


@dataclass(repr=False, eq=False)
class MeasureResults(Results):
    command: str
    record: dict[str, Any]
    blocks: list[str | Table]
    """What the command prints."""
    files: dict[str, pl.DataFrame]
    drawings: dict[str, Callable[[Figure], None]]
    report: Callable[[Path], str] | None = None
    """The page, given the folder that has the figures."""

    @property
    def figures(self) -> list[str]:
        return list(self.drawings)

    def _tables(self) -> dict[str, pl.DataFrame]:
        return self.files

    def _draw(self, name: str) -> Figure:
        from embstore.probes.output.figures import drawing

        return drawing(self.drawings[name])

    def _write(self, folder: Path) -> None:
        from embstore.probes.output.figures import save_figures

        files = save_figures({name: partial(self._draw, name) for name in self.figures}, folder)
        if self.report:
            files.append(REPORT)
            (folder / REPORT).write_text(self.report(folder), encoding="utf-8")
        write_tables(folder, self.files, self.record | {"command": self.command}, files)
