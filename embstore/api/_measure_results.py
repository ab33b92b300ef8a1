"""What `measure` and `distance` return. Only their figures need torch."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from embstore.api.results import Results
from embstore.probes.design.studied_models import members
from embstore.probes.output.folder import RECORD, column_types, write_table
from embstore.store.read.reader import Store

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

    @property
    def figures(self) -> list[str]:
        return list(self.drawings)

    def _tables(self) -> dict[str, pl.DataFrame]:
        return self.files

    def _draw(self, name: str) -> Figure:
        from embstore.probes.output.figures import drawing

        return drawing(self.drawings[name])

    def _write(self, folder: Path) -> None:
        from embstore.probes.output.figures import FORMATS, save_figure

        for file, table in self.files.items():
            write_table(table, folder / file)
        for name in self.figures:
            save_figure(self._draw(name), folder, name)
        files = [*self.files, *(f"{name}.{each}" for name in self.figures for each in FORMATS)]
        record = self.record | {"columns": column_types(self.files), "files": files}
        text = json.dumps(record | {"command": self.command}, indent=2, default=str)
        (folder / RECORD).write_text(text + "\n", encoding="utf-8")


def provenance(store: Store, models: Iterable[str]) -> dict[str, Any]:
    """What run.json says of the store, the models and the libraries."""
    names = dict.fromkeys(name for model in models for name in members(store, model))
    return {
        "store": {"location": store.files.describe(), "snapshot": store.manifest.checksum},
        "models": [store.sets(name)[0].model.model_dump(exclude={"origin"}) for name in names],
        "versions": {name: version(name) for name in ("embstore", "numpy", "polars")},
    }
