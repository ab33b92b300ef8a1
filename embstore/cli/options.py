"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from embstore.inputs.text import check_encoding
from embstore.schemas.errors import InputError
from embstore.schemas.layers import parse_layers

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def parsed_with(parse: Callable[[Any], Any]) -> Callable[..., Any]:
    """A callback under which a value that does not parse is wrong usage, with exit status 2."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except InputError as error:
            raise click.BadParameter(str(error)) from error

    return callback


store = click.option(
    "--store",
    "location",
    envvar="EMBSTORE_STORE",
    default="store",
    metavar="DIR|URL",
    help="The store, which readers also take as a URL. Default: $EMBSTORE_STORE, else ./store.",
)
device = click.option(
    "--device", default="auto", metavar="NAME", help="cpu, cuda or cuda:N. Default: a GPU if any."
)


def layers(default: str) -> Callable[[Any], Any]:
    return click.option(
        "--layers",
        callback=parsed_with(parse_layers),
        metavar="LIST",
        help=f"Such as 9, 1-12 or 0,6,10-12. Default: {default}.",
    )


def case(option: str, names: str) -> Callable[[Any], Any]:
    return click.option(
        option,
        type=click.Choice(["merge", "keep"]),
        help=f"Whether {names} that differ only in case are one. Default: stop and ask.",
    )


encoding = click.option(
    "--encoding",
    callback=parsed_with(check_encoding),
    metavar="NAME",
    help="Of text files without a byte-order mark, such as cp1252. Default: UTF-8.",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
)
