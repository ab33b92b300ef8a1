"""Options that several commands share."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

import click

from embstore.cli.scheduler import connected
from embstore.inputs.text import assumed_encoding, check_encoding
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


def encoding(*, passed_on: bool = False) -> Callable[[Any], Any]:
    """Adds --encoding, which holds for the text that is read while the command runs."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def decoding(*arguments: Any, **named: Any) -> None:
            with assumed_encoding(named["encoding"] if passed_on else named.pop("encoding")):
                command(*arguments, **named)

        return click.option(
            "--encoding",
            callback=parsed_with(check_encoding),
            metavar="NAME",
            help="Of text files without a byte-order mark, such as cp1252. Default: UTF-8.",
        )(decoding)

    return decorate


def scheduler(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --scheduler. While the command runs, that cluster's client is the current one."""

    @wraps(command)
    def on_the_cluster(*arguments: Any, scheduler: str | None = None, **named: Any) -> None:
        with nullcontext() if scheduler is None else connected(scheduler):
            command(*arguments, **named)

    return click.option(
        "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
    )(on_the_cluster)
