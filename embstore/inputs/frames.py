"""Data frames that a program hands over."""

import sys
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa

from embstore.schemas.errors import InputError

if TYPE_CHECKING:
    import pandas

type Frame = pl.DataFrame | pandas.DataFrame


def as_polars(frame: Frame, place: str) -> pl.DataFrame:
    """A pandas index that has a name becomes a column."""
    if isinstance(frame, pl.DataFrame):
        return frame
    if "pandas" not in sys.modules or not isinstance(frame, sys.modules["pandas"].DataFrame):
        raise InputError(
            f"{place} must be a polars or pandas DataFrame, and not a {type(frame).__name__}."
        )
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    try:
        return pl.from_pandas(frame.reset_index(named) if named else frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{place} needs columns of one type and one name each: {error}") from error
