"""Pooling for the service's clients, within its limits."""

from collections.abc import Mapping, Sequence
from typing import IO

import numpy as np
import polars as pl
from dask.local import get_sync
from pydantic import ValidationError

from embstore.inputs.grids import Limits, OverLimit
from embstore.inputs.sheets import NoRows, parse_sheet
from embstore.inputs.text import decode
from embstore.inputs.tokens import token_table
from embstore.schemas.errors import InputError, listing
from embstore.store import export
from embstore.store.backends import protocol
from embstore.store.read.array import runs
from embstore.store.read.pooling import Pooling
from embstore.store.read.reader import Store

_BATCH_BYTES = 8 * 2**20
_MAX_TEXT = 500
_MAX_CELLS = 5_000_000
_FORMATS = {
    "arrow": (export.write_arrow, "application/vnd.apache.arrow.stream"),
    "npy": (export.write_npy, "application/octet-stream"),
}
_CURL = "With curl, send it as --data-binary @FILE, which keeps its line breaks."
_PLACING = "^(token|utterance|recording|speaker|mp3_clock|(.+_)?(start|end))$"
_PARAMETERS = ("model", "window", "layers", "statistic", "format")


class TooLarge(InputError):
    """A request is past one of the service's limits."""


def pool_tokens(store: Store, query: Mapping[str, str], body: bytes, out: IO[bytes]) -> str:
    """Answer for a CSV table of tokens, and return the media type."""
    if set(query) - set(_PARAMETERS) or "model" not in query or len(str(query)) > _MAX_TEXT:
        raise InputError(f"The parameters are {listing(_PARAMETERS)}. Give the model at least.")
    if (format_ := query.get("format", "arrow")) not in _FORMATS:
        raise InputError(f"The formats are {listing(_FORMATS)}.")
    selection = store.select(
        query["model"],
        _read_tokens(body),
        query.get("window", "token"),
        layers=query.get("layers"),
        statistic=query.get("statistic", "mean"),
    )
    _require_within_limits(selection.poolings)
    write, media_type = _FORMATS[format_]
    write(export.Export(selection, _BATCH_BYTES, scheduler=get_sync), out)
    return media_type


def pool_spans(store: Store, query: Mapping[str, str], body: bytes, out: IO[bytes]) -> str:
    """Answer for rows of a feature set, as `store.pool` asks, and return the media type."""
    try:
        request = protocol.SpanRequest.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"The request is malformed at {first['loc']}: {first['msg']}.") from error
    feature_set = next((each for each in store.manifest.sets if each.id == request.set), None)
    if feature_set is None:
        raise InputError(
            "The store has no such feature set. If its model was removed after the store was "
            "opened, open it again."
        )
    if max(request.columns) >= len(feature_set.layers):
        raise InputError(f"The feature set has only {len(feature_set.layers)} columns.")
    starts, counts = np.array(request.starts), np.array(request.counts)
    pooling = Pooling(
        store.array(feature_set).with_columns(request.columns),
        starts,
        counts,
        request.statistic,
        request.longest,
    )
    _require_within_limits([pooling])
    if not pooling.array.holds(starts, counts):
        raise InputError(
            "The feature set has no such rows. If something was removed after the store was "
            "opened, open it again."
        )
    batches = runs(np.full(len(starts), pooling.vector_bytes), _BATCH_BYTES)
    export.write_blocks(pooling.shape, (pooling.take(spans).compute() for spans in batches), out)
    return _FORMATS["npy"][1]


def _read_tokens(body: bytes) -> pl.DataFrame:
    """Only the columns that place a token: the client has the rest, and each layer repeats them."""
    try:
        text = decode(body, "The body", "utf-8")
        sheet = parse_sheet(text, "The body", Limits(_MAX_TEXT, _MAX_CELLS))
    except OverLimit as error:
        raise TooLarge(
            f"The table may have {_MAX_TEXT} columns and {_MAX_CELLS:,} cells. {_CURL}"
        ) from error
    except NoRows as error:
        raise InputError(
            f"The body must be a table with a header, and a line for each token. {_CURL}"
        ) from error
    if sheet.cells.height > protocol.MAX_TOKENS:
        raise TooLarge(f"A request may have {protocol.MAX_TOKENS:,} tokens. Send fewer at a time.")
    table = token_table(sheet)
    table = table.select(pl.col(_PLACING))
    if any((column.cast(pl.String).str.len_bytes() > _MAX_TEXT).any() for column in table):
        raise TooLarge(f"A name or a time may take {_MAX_TEXT} bytes at most.")
    return table


def _require_within_limits(poolings: Sequence[Pooling]) -> None:
    tokens = len(poolings[0].starts)
    vector_bytes = sum(each.vector_bytes for each in poolings)
    read_bytes = sum(int(each.read_bytes.sum()) for each in poolings)
    for what, size, limit in (
        ("tokens", tokens, protocol.MAX_TOKENS),
        ("bytes of result for one token", vector_bytes, protocol.MAX_VECTOR_BYTES),
        ("bytes of result", tokens * vector_bytes, protocol.MAX_RESULT_BYTES),
        ("bytes of frames", read_bytes, protocol.MAX_READ_BYTES),
    ):
        if size > limit:
            raise TooLarge(
                f"A request may have {limit:,} {what}, and this one has more. "
                "Send fewer tokens at a time, or ask for fewer layers."
            )
