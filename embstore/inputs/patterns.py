"""Users' regular expressions in Python's dialect, which cannot be made to run for ever.

A pattern for a table's column goes to polars instead, whose engine takes linear time.
"""

import re
import time
from collections.abc import Iterable, Iterator
from math import prod

import regex

from embstore.schemas.errors import InputError

MAX_CHARACTERS = 10_000
MAX_UNROLLED = 3_000_000
"""The length times every count in braces: the engine unrolls those."""
_SECONDS = 2.0
_SECONDS_PER_TEXT = 0.001


def first_groups(pattern: str, texts: Iterable[str], option: str) -> Iterator[str | None]:
    """For each text, the first group of its first match, or the whole match if there is none."""
    expression, seconds = _compile(pattern, option), _SECONDS
    for text in texts:
        started = time.thread_time()
        try:
            match = expression.search(text, timeout=max(seconds, _SECONDS_PER_TEXT))
        except TimeoutError as error:
            raise InputError(
                f"{option} {pattern} takes too long on {text}. "
                "Avoid a repeat inside a repeat, as in (a+)+."
            ) from error
        seconds += _SECONDS_PER_TEXT - (time.thread_time() - started)
        yield match[min(1, expression.groups)] if match else None


def _compile(pattern: str, option: str) -> regex.Pattern[str]:
    if len(pattern) > MAX_CHARACTERS:
        raise InputError(f"{option} may have at most {MAX_CHARACTERS:,} characters.")
    try:
        re.compile(pattern)  # Its dialect is the documented one. `regex` adds the time limit.
        counts = (max(1, int(count)) for count in re.findall(r"\{(\d+)", pattern))
        if len(pattern) * prod(counts) > MAX_UNROLLED:
            raise InputError(f"{option} {pattern} repeats too much. Use + in place of a count.")
        return regex.compile(pattern)
    except (re.error, regex.error, OverflowError, RecursionError, ValueError) as error:
        raise InputError(f"{option} {pattern} is not a regular expression: {error}.") from error
