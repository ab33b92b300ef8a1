"""The errors that a user can act on. Anything else is a bug and keeps its traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class EmbstoreError(Exception):
    """A failure whose message gives its place, cause and remedy."""


class InputError(EmbstoreError):
    """A corpus, table, model or request cannot be used as given."""


class StoreError(EmbstoreError):
    """A store is missing, damaged, locked or too new."""


@contextmanager
def as_invalid_value() -> Iterator[None]:
    """In a pydantic validator, so that the message comes to name the key at fault."""
    try:
        yield
    except InputError as error:
        raise ValueError(str(error)) from error


def listing(items: Iterable[object], most: int = 5) -> str:
    """Name the first few items and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(names[:most]) or "none") + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
