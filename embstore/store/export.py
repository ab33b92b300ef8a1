"""Tokens with their vectors, written a batch at a time. See docs/export.md."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr
from numpy.typing import NDArray

from embstore.inputs.sheets import flattened, write_csv
from embstore.schemas.errors import InputError, listing
from embstore.store.format.statistics import Floats
from embstore.store.outputs import output_file
from embstore.store.read.views import Selection

_COORDINATES = ("first_frame", "frames", "rule")
_OUR_COLUMNS = (
    rf"model|window|statistic|layer|frame|vectors|features|feature_\d+|{'|'.join(_COORDINATES)}"
)


@dataclass(frozen=True)
class Export:
    selection: Selection
    batch_bytes: int = 64 * 2**20
    scheduler: Any = None
    """As `dask.compute` takes it."""
    advance: Callable[[int], None] = lambda tokens: None

    @cached_property
    def tokens(self) -> pl.DataFrame:
        """The tokens' columns, clear of our names, and as numbers, booleans or text."""
        tokens = self.selection.tokens
        named = self.selection.placements[0].array.feature_set.feature_names
        for name in (n for n in tokens.columns if n in named or re.fullmatch(_OUR_COLUMNS, n)):
            renamed = name
            while renamed in tokens.columns:
                renamed = f"own_{renamed}"
            tokens = tokens.rename({name: renamed})
        tokens = flattened(tokens)
        return tokens.with_columns((~(cs.integer() | cs.float() | cs.boolean())).cast(pl.String))

    @property
    def settings(self) -> dict[str, str]:
        chosen = self.selection
        return {"model": chosen.model, "window": chosen.window.text, "statistic": chosen.statistic}

    def batches(self) -> Iterator[tuple[slice, xr.DataArray]]:
        """At least one, so that a file without tokens still has its columns."""
        # A row also repeats its token's columns, which can outweigh a narrow vector.
        described = self.selection.tokens.estimated_size() / max(1, self.selection.tokens.height)
        token_bytes = sum(
            each.vector_bytes * (1 + described / (4 * each.shape[-1]))
            for each in self.selection.poolings
        )
        size = max(1, int(self.batch_bytes / max(1, token_bytes)))
        for first in range(0, max(1, self.selection.tokens.height), size):
            rows = slice(first, first + size)
            vectors = self.selection.view(rows).compute(scheduler=self.scheduler)
            yield rows, vectors
            self.advance(vectors.sizes["token"])

    def tables(self) -> Iterator[pl.DataFrame]:
        """A row for each token and layer, and for each frame under the statistic "frames"."""
        for rows, vectors in self.batches():
            shape = vectors.shape[:-1]
            placed = {
                name: np.broadcast_to(vectors[name].values.T, shape[1::-1]).T
                for name in _COORDINATES
            }
            is_real = np.ones(shape, bool)
            if "frame" in vectors.dims:
                is_real &= np.arange(shape[2]) < placed["frames"][..., None]
            token, layer, *frame = is_real.nonzero()
            table = self.tokens[rows][token].with_columns(
                **{name: pl.lit(value) for name, value in self.settings.items()},
                layer=_plain(vectors["layer"].values)[layer],
                **{name: _plain(values)[token, layer] for name, values in placed.items()},
                **({"frame": frame[0]} if frame else {}),
            )
            features = pl.DataFrame(
                vectors.values[is_real], self.selection.feature_names, orient="row"
            )
            yield table.hstack(features)


def write_parquet(export: Export, out: IO[bytes]) -> None:
    schema, tables = _arrow_tables(export)
    # For the floats, compression would cost time and save next to nothing.
    repetitive = schema.names[: -len(export.selection.feature_names)]
    settings = {"use_dictionary": repetitive, "compression": dict.fromkeys(repetitive, "snappy")}
    with pq.ParquetWriter(out, schema, write_statistics=False, **settings) as writer:
        for table in tables:
            writer.write_table(table)


def write_arrow(export: Export, out: IO[bytes]) -> None:
    schema, tables = _arrow_tables(export)
    with pa.ipc.new_stream(out, schema) as writer:
        for table in tables:
            writer.write_table(table)


def write_delimited(export: Export, out: IO[bytes]) -> None:
    for number, table in enumerate(export.tables()):
        write_csv(table, out, header=not number)


def write_npy(export: Export, out: IO[bytes]) -> None:
    blocks = (vectors.values for _, vectors in export.batches())
    write_blocks(export.selection.view().shape, blocks, out)


def write_npz(export: Export, out: IO[bytes]) -> None:
    view = export.selection.view()
    arrays = {
        **{each.name: _column(each) for each in export.tokens},
        **{name: np.array(value) for name, value in export.settings.items()},
        **{name: _plain(view[name].values) for name in ("layer", *_COORDINATES)},
        **({"features": view["feature"].values} if "feature" in view.coords else {}),
    }
    with zipfile.ZipFile(out, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        with archive.open("vectors.npy", "w", force_zip64=True) as member:
            write_npy(export, member)


def write_blocks(shape: tuple[int, ...], blocks: Iterable[Floats], out: IO[bytes]) -> None:
    """A `.npy` file, from consecutive slices of its first dimension."""
    header = {"descr": "<f4", "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(out, header)
    for block in blocks:
        out.write(np.ascontiguousarray(block, "<f4").reshape(-1).view(np.uint8).data)


_WRITERS = {".parquet": write_parquet, ".npz": write_npz, ".csv": write_delimited}


def writer_for(path: Path) -> Callable[[Export, IO[bytes]], None]:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path.name} must end in one of {listing(_WRITERS)}.")
    return _WRITERS[path.suffix.lower()]


def export_to(path: Path, export: Export, inputs: Iterable[str | Path] = ()) -> None:
    """The file appears whole or not at all, and never in place of one of the `inputs`."""
    write = writer_for(path)
    with output_file(path, "export", inputs) as draft, draft.open("wb") as out:
        write(export, out)


def _arrow_tables(export: Export) -> tuple[Any, Iterator[Any]]:
    # The oldest string type is the one that every version of R's arrow and pandas reads.
    tables = (each.to_arrow(compat_level=pl.CompatLevel.oldest()) for each in export.tables())
    first = next(tables)
    return first.schema, chain([first], tables)


def _plain(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(str) if values.dtype == object else values


def _column(column: pl.Series) -> NDArray[Any]:
    """numpy has no null without pickles, so that becomes "" in text and NaN elsewhere."""
    if column.dtype == pl.String:
        return _plain(column.fill_null("").to_numpy())
    return (column.cast(pl.Float64) if column.has_nulls() else column).to_numpy()
