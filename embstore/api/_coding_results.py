"""What `code` returns."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from embstore.api._arguments import path_of
from embstore.api._keywords import Location
from embstore.api._public import public
from embstore.probes.coding import printout, report
from embstore.probes.coding.coding import Coding
from embstore.probes.coding.folder import ALWAYS, write_coding
from embstore.probes.coding.quality import Quality
from embstore.probes.output.folder import REPORT
from embstore.schemas.errors import InputError
from embstore.store.outputs import output_folder


class CodingResults:
    """A code for every token. Its tables have the columns of the files of the same names."""

    def __init__(self, coding: Coding, sheets: Sequence[str]) -> None:
        self.coding, self._sheets = coding, sheets
        self.folder: Path | None = None

    def __repr__(self) -> str:
        return f"<Coding of {printout.summary(self.coding)}>"

    @property
    def coded(self) -> pl.DataFrame:
        return self.coding.coded

    @property
    def rates(self) -> pl.DataFrame:
        return self.coding.rates.table

    @property
    def next(self) -> pl.DataFrame:
        return self.coding.next

    @property
    def scores(self) -> pl.DataFrame:
        return self._quality.scores

    @property
    def doubted(self) -> pl.DataFrame:
        return self._quality.doubted

    @property
    def agreement(self) -> pl.DataFrame:
        return self._quality.agreement

    @property
    def learning_curve(self) -> pl.DataFrame:
        return self._quality.learning_curve

    @property
    def notes(self) -> list[str]:
        """What a reader must know, such as why a rate is missing."""
        return [*printout.cautions(self.coding), *self.coding.rates.notes]

    def plot(self) -> Figure:
        """The learning curve, the calibration, and the weights of layers and stretches."""
        return report.figure(self._quality)

    @public
    def save(self, folder: Location) -> Path:
        path = path_of(folder)
        with output_folder(path, "code", self._sheets, expected=ALWAYS, last=REPORT) as draft:
            write_coding(self.coding, draft)
        self.folder = path
        return path

    @property
    def _quality(self) -> Quality:
        if self.coding.quality is None:
            raise InputError("A saved model is not scored again. See the report that came with it.")
        return self.coding.quality
