"""Options that several commands share. Each is the keyword of its name in the API."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from embstore.api._keywords import CHOICES, SEED
from embstore.inputs.text import check_encoding
from embstore.schemas.errors import InputError
from embstore.schemas.layers import parse_layers

Decorator = Callable[[Any], Any]

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def text(option: str, metavar: str, help: str, **settings: Any) -> Decorator:
    return click.option(option, metavar=metavar, help=help, **settings)


def count(option: str, help: str, **settings: Any) -> Decorator:
    return text(option, "N", help, type=click.IntRange(1), **settings)


def flag(option: str, help: str) -> Decorator:
    return click.option(option, is_flag=True, help=help)


def choice(option: str, help: str, **settings: Any) -> Decorator:
    choices = click.Choice(CHOICES[option[2:].replace("-", "_")], case_sensitive=False)
    return click.option(option, type=choices, help=help, **settings)


def repeated(option: str, keyword: str, metavar: str, help: str, **settings: Any) -> Decorator:
    help = f"{help} Repeat for several."
    return click.option(option, keyword, multiple=True, metavar=metavar, help=help, **settings)


def together(*options: Decorator) -> Decorator:
    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def parsed_with(parse: Callable[[Any], Any]) -> Callable[..., Any]:
    """A callback under which a value that does not parse is wrong usage, with exit status 2."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except InputError as error:
            raise click.BadParameter(str(error)) from error

    return callback


@parsed_with
def pairs(given: list[str]) -> dict[str, str]:
    if wrong := [each for each in given if "=" not in each]:
        raise InputError(f'"{wrong[0]}" is not KEY=VALUE, as in suffixed=true.')
    return dict(each.split("=", 1) for each in given)


@parsed_with
def _check_window(window: str) -> str:
    from embstore.schemas.window import Window

    return Window.parse(window).text


def layers(default: str) -> Decorator:
    help = f"Such as 9, 1-12 or 0,6,10-12. Default: {default}."
    return text("--layers", "LIST", help, callback=parsed_with(parse_layers))


def metric(default: str) -> Decorator:
    help = f"Between the windows' means, or with dtw their warped frames. Default: {default}."
    return choice("--metric", help, default=default)


store = text(
    "--store",
    "DIR|URL",
    "The store, which readers also take as a URL. Default: $EMBSTORE_STORE, else ./store.",
    envvar="EMBSTORE_STORE",
    default="store",
)
results_folder = click.option(
    "--out",
    type=FOLDER,
    callback=lambda context, parameter, folder: folder or True,
    help="Default: a new folder under ./results.",
)
encoding = text(
    "--encoding",
    "NAME",
    "Of text files without a byte-order mark, such as cp1252. Default: UTF-8.",
    callback=parsed_with(check_encoding),
)
tokens = text("--tokens", "FINDER|FILE", "Such as ccr or phones, or a sheet.", required=True)
token_filters = together(
    repeated("--find", "find", "KEY=VALUE", "A finder's option, as pattern=NG.", callback=pairs),
    flag("--all-speakers", "Take interviewers' tokens too, where a corpus marks them."),
    text("--where", "SQL", "Take only the tokens for which this is true."),
    encoding,
)
corrections = text("--corrections", "FILE", "A sheet from `embstore tokens`, filled in.")
metadata = text("--metadata", "FILE", "A table with more columns for speakers or utterances.")
label_type = choice("--label-type", "Default: number for a numeric column with over two values.")
_IN_CASE = "Whether {} that differ only in case are one. Default: stop and ask."
label_case = choice("--label-case", _IN_CASE.format("classes"))
speaker_case = choice("--speaker-case", _IN_CASE.format("speakers"))
window = text(
    "--window",
    "WINDOW",
    "Such as CC, C1:50%, C1:25-75% or C1:30ms. Default: the whole token.",
    callback=_check_window,
)
model = text("--model", "NAME", "Default: the store's first trained encoder.")
models = repeated("--model", "models", "NAME", "Default: every trained encoder.")
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=SEED, show_default=True)
device = text("--device", "NAME", "cpu, cuda or cuda:N. Default: a GPU if any.", default="auto")
scheduler = text("--scheduler", "ADDRESS", "Run on the Dask cluster with this scheduler.")
