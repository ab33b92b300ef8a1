"""Users' SQL expressions on a table, as `--where` and recipes give them.

polars reads files and URLs while it parses a subquery, and some short expressions take it
exponential time or any amount of memory. So it is shown one only after these checks.
"""

import pickle
import re
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise
from tempfile import TemporaryDirectory
from textwrap import shorten

import polars as pl
import psutil

from embstore.schemas.errors import InputError, listing

MAX_CHARACTERS = 1_000_000
MAX_TERMS = 2_000
"""Names, values, signs and brackets. A list of values counts as one."""
MAX_SECONDS = 4
"""Of processor time, with one more for each 100,000 rows."""
MAX_BYTES = 2**30
"""Beside four times the table's own."""

_UNTRIED_TERMS = 24
_UNTRIED_LENGTH = 200
_TERM = re.compile(
    r"""\s+ | --[^\r\n]* | /\*.*?\*/
    | (?P<value> '(?:[^']|'')*+' | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? )
    | (?P<other> "(?:[^"]|"")*+" | `[^`]*` | [^\W\d]\w* | [-+*(),.\[\]]
                 | (?!/\*)//? | [%<>=!~|&^:][<>=~|&:*@]{0,3} )
    | (?P<wrong> . )""",
    re.VERBOSE | re.DOTALL,
)
_STARTS_A_QUERY = {"FROM", "WITH", "VALUES", "TABLE", "INSERT", "UPDATE", "DELETE", "MERGE"}
_CANNOT_GROW = frozenset(
    """AND OR NOT IN WHEN THEN ELSE OVER CAST COALESCE ABS ROUND FLOOR CEIL LN LOG SQRT AVG MIN MAX
    SUM COUNT LOWER UPPER LENGTH LEFT RIGHT SUBSTR SUBSTRING STARTS_WITH ENDS_WITH""".split()
)
"""Words before a bracket. Any other may be a function like REPEAT, whose result has no bound."""
_TRIAL = """
import faulthandler, os, pickle, sys, polars as pl
faulthandler.dump_traceback_later(600, exit=True)  # In case its parent is killed.
sql, table = pickle.load(sys.stdin.buffer)
print(os.getpid(), flush=True)
table.with_columns(_value=pl.sql_expr(sql))
"""


def evaluate(table: pl.DataFrame, expression: str) -> pl.Series:
    """A value for each row."""
    sql = _checked(expression, table)
    try:
        return table.with_columns(_value=pl.sql_expr(sql))["_value"]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0].replace(sql, expression)
        raise InputError(
            f"{_quoted(expression)} does not work: {shorten(cause, 300)}\n"
            f"The columns are {listing(table.columns, 40)}. "
            "Text goes in single quotes, as in speaker = '103'."
        ) from error


def holds(table: pl.DataFrame, condition: str | None) -> pl.Series:
    """Whether each row meets a condition. Without one, all do."""
    values = evaluate(table, condition := condition or "TRUE")
    if values.dtype != pl.Boolean:
        raise InputError(f"{_quoted(condition)} is not true or false. Compare it with a value.")
    return values.fill_null(False)


def _checked(expression: str, table: pl.DataFrame) -> str:
    """Its terms with spaces between, so that polars cannot divide them in another way."""
    too_much = InputError(
        f"{_quoted(expression)} is too long or too deeply nested, or makes too much text. An "
        f"expression may have {MAX_TERMS:,} terms and {MAX_CHARACTERS:,} characters, and take "
        f"{MAX_SECONDS} s and {MAX_BYTES // 2**20:,} MiB. "
        "A list of values counts as one term, as in speaker IN ('103', '104')."
    )
    if len(expression) > MAX_CHARACTERS:
        raise too_much
    # Without the brackets, polars reads a leading "cluster" as a keyword.
    terms, kinds = ["("], ""
    for match in filter(lambda match: match.lastgroup, _TERM.finditer(expression)):
        if match["wrong"]:
            raise InputError(
                f"{_quoted(expression)} does not work: it has a stray {match[0]}. Text goes in "
                "single quotes, and a column's name may go in double ones."
            )
        terms.append(match[0])
        kinds += "v" if match["value"] else match[0] if match[0] in "-,()" else "o"
    can_grow = max(map(len, terms)) > _UNTRIED_LENGTH
    for before, term in pairwise(map(str.upper, terms)):
        is_call = term == "(" and re.search(r'[]\w"`\']$', before)
        can_grow |= term == "." or (bool(is_call) and before not in _CANNOT_GROW)
        if term == "SELECT" or (before == "(" and term in _STARTS_A_QUERY):
            raise InputError(
                f"{_quoted(expression)} has a query, and only a plain expression on the table's "
                f"columns is allowed. If {term} is a column, put its name in double quotes."
            )
    sql, count = " ".join([*terms, ")"]), len(re.sub(r"\((?:-?v,)*+-?v\)", "v", kinds))
    if count > MAX_TERMS or ((can_grow or count > _UNTRIED_TERMS) and not _fits(sql, table)):
        raise too_much
    return sql


def _fits(sql: str, table: pl.DataFrame) -> bool:
    """Tried in another process, since nothing can stop polars in this one."""
    seconds, size = MAX_SECONDS + table.height / 100_000, MAX_BYTES + 4 * table.estimated_size()
    command, pipe = [sys.executable, "-P", "-c", _TRIAL], subprocess.PIPE
    with (
        TemporaryDirectory() as folder,  # For the core file of a crash.
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=folder
        ) as trial,
    ):
        assert trial.stdin and trial.stdout
        try:
            with trial.stdin:
                pickle.dump((sql, table), trial.stdin)
            with suppress(psutil.NoSuchProcess):
                python = psutil.Process(int(trial.stdout.readline()))  # Not Windows' launcher.
                while trial.poll() is None:
                    if sum(python.cpu_times()[:2]) > seconds or python.memory_info().rss > size:
                        return False
                    time.sleep(0.005)
            return trial.wait() in (0, 1)  # An error is for the caller to meet and explain.
        finally:
            trial.kill()


def _quoted(expression: str) -> str:
    return f'"{expression[:200]}{"…" if expression[200:] else ""}"'
