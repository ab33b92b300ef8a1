"""What every public function does around its own work."""

import errno
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from embstore.api._keywords import CHOICES, CorpusKeywords
from embstore.inputs.text import assumed_encoding
from embstore.schemas.errors import EmbstoreError, InputError, listing

_COMMAND_LINE = re.compile(r"embstore \w+ .*?(\. |$)", re.MULTILINE)


class UsageError(InputError):
    """Arguments that are wrong whatever the data. A command gives exit status 2."""


def public[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Check the keywords that have `CHOICES`, read sheets in `encoding`, and raise our errors."""

    @wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        given: dict[str, Any] = keywords
        for name, choices in CHOICES.items():
            if given.get(name) not in (None, *choices):
                raise UsageError(f'{name} is one of {listing(choices)}, and not "{given[name]}".')
        try:
            with our_errors(), assumed_encoding(given.get("encoding")):
                return function(*arguments, **keywords)
        except EmbstoreError as error:
            _note_keywords(error, function)
            raise

    return call


@contextmanager
def our_errors() -> Iterator[None]:
    """Explain a missing package or a refused file. Any other exception is a bug, and stays."""
    try:
        yield
    except ModuleNotFoundError as error:  # As where only the reader was installed.
        package = str(error.name).partition(".")[0]
        raise EmbstoreError(
            f"This needs the package {package}. Install embstore with its dependencies."
        ) from error
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = " Free some space, and run the same command again." if is_full else ""
        raise EmbstoreError(f"{place}{error.strerror or error}.{remedy}") from error


def _note_keywords(error: EmbstoreError, function: Callable[..., object]) -> None:
    """Messages name options. A traceback shows this note under one, and a command does not."""
    keywords = {*inspect.signature(function).parameters}
    keywords |= {*CorpusKeywords.__annotations__} if "reading" in keywords else set()
    pairs = {}
    for option in re.findall(r"--[a-z][\w-]*", _COMMAND_LINE.sub("", str(error))):
        name = "study" if option == "--for" else option[2:].replace("-", "_")
        if found := keywords & {name, f"{name}s", f"{name}es", f"{name}_"}:
            pairs[option] = f"{option} is {min(found)}="
    if pairs:  # In place of the note of a function that this one called.
        error.__notes__ = [f"In Python, {', '.join(pairs.values())}"]
