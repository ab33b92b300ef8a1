"""What goes wrong outside embstore, as its own errors."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from embstore.schemas.errors import EmbstoreError, InputError


class UsageError(InputError):
    """Arguments that are wrong whatever the data. A command gives exit status 2."""


@contextmanager
def our_errors() -> Iterator[None]:
    """Any other exception is a bug, and keeps its traceback."""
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
