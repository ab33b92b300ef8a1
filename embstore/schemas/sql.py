"""Users' SQL expressions on a table, as `--where` and recipes give them."""

import polars as pl

from embstore.schemas.errors import InputError, listing


def evaluate(table: pl.DataFrame, expression: str) -> pl.Series:
    """A value for each row."""
    try:
        # Without the brackets, polars reads a leading "cluster" as a keyword.
        return table.with_columns(_value=pl.sql_expr(f"({expression})"))["_value"]
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f'"{expression}" does not work: {str(error).splitlines()[0]}\n'
            f"The columns are {listing(table.columns, 40)}. "
            "Text goes in single quotes, as in speaker = '103'."
        ) from error


def holds(table: pl.DataFrame, condition: str | None) -> pl.Series:
    """Whether each row meets a condition. Without one, all do."""
    values = evaluate(table, condition or "TRUE")
    if values.dtype != pl.Boolean:
        raise InputError(f'"{condition}" is not true or false. Compare it with a value.')
    return values.fill_null(False)
