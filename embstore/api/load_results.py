from __future__ import annotations

import io
import json
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from embstore.api._arguments import path_of
from embstore.api._keywords import Location
from embstore.api._public import public
from embstore.api.results import Results
from embstore.probes.output.folder import RECORD, REPORT, read_table
from embstore.schemas.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@public
def load_results(folder: Location) -> Results:
    """Read what `probe`, `study` or `Results.save` wrote. This needs no store."""
    path = path_of(folder)
    if not (path / RECORD).is_file():
        raise InputError(f"{path} holds no finished results: it has no {RECORD}.")
    try:
        return _Loaded(path)
    except (ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The results in {path} are damaged: {error}. Make them again.") from error


class _Loaded(Results):
    """It keeps the files' bytes, so a later run into the same folder does not change it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._files = folder, {RECORD: (folder / RECORD).read_bytes()}
        self.record = json.loads(self._files[RECORD])
        for file in self.record["files"]:
            # A folder from someone else must not be able to name files outside it.
            inside = (folder / file).resolve().is_relative_to(folder.resolve())
            if not inside or Path(file).is_absolute() or ".." in Path(file).parts:
                raise ValueError(f"{file} lies outside them")
            self._files[file] = (folder / file).read_bytes()
        self.command = self.record.get("command", "study" if REPORT in self._files else "probe")
        self.tables  # noqa: B018  Damage shows here, and not at some later use.

    @property
    def figures(self) -> list[str]:
        return [file.removesuffix(".png") for file in self._files if file.endswith(".png")]

    def _tables(self) -> dict[str, pl.DataFrame]:
        types = self.record.get("columns", {})
        return {
            file: read_table(file, content, types.get(file, ()))
            for file, content in self._files.items()
            if file.endswith((".csv", ".parquet"))
        }

    def _draw(self, name: str) -> Figure:
        from matplotlib.figure import Figure
        from PIL import Image

        with Image.open(io.BytesIO(self._files[f"{name}.png"]), formats=["PNG"]) as picture:
            dpi = round(picture.info["dpi"][0])
            figure = Figure(figsize=(picture.width / dpi, picture.height / dpi), dpi=dpi)
            axes = figure.add_axes((0, 0, 1, 1))
            axes.imshow(picture, aspect="auto")
        axes.set_axis_off()
        return figure

    def _write(self, folder: Path) -> None:
        for file, content in self._files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)
