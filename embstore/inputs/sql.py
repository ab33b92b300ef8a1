"""Users' SQL expressions on a table, as `--where` and recipes give them.

polars reads files and URLs while it parses a subquery, and some short expressions take it
exponential time. So it is shown an expression only after these checks.
"""

import pickle
import re
import subprocess
import sys
from itertools import pairwise
from textwrap import shorten

import polars as pl

from embstore.schemas.errors import InputError, listing

MAX_CHARACTERS = 1_000_000
MAX_TERMS = 2_000
"""Names, values, signs and brackets. A list of values counts as one."""
MAX_SECONDS = 4

_UNTRIED_TERMS = 24
_TERM = re.compile(
    r"""\s+ | --[^\r\n]* | /\*.*?\*/
    | (?P<value> '(?:[^']|'')*+' | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? )
    | (?P<other> "(?:[^"]|"")*+" | `[^`]*` | [^\W\d]\w* | [-+*(),.\[\]]
                 | (?!/\*)//? | [%<>=!~|&^:][<>=~|&:*@]{0,3} )
    | (?P<wrong> . )""",
    re.VERBOSE | re.DOTALL,
)
_STARTS_A_QUERY = {"FROM", "WITH", "VALUES", "TABLE", "INSERT", "UPDATE", "DELETE", "MERGE"}
_TRIAL = f"""
import pickle, resource, sys, polars as pl
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_CPU, ({MAX_SECONDS}, {MAX_SECONDS}))
sql, table = pickle.load(sys.stdin.buffer)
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
        f"{_quoted(expression)} is too long or too deeply nested. An expression may have "
        f"{MAX_TERMS:,} terms and {MAX_CHARACTERS:,} characters, and take {MAX_SECONDS} s to "
        "prepare. A list of values counts as one term, as in speaker IN ('103', '104')."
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
    for before, term in pairwise(map(str.upper, terms)):
        if term == "SELECT" or (before == "(" and term in _STARTS_A_QUERY):
            raise InputError(
                f"{_quoted(expression)} has a query, and only a plain expression on the table's "
                f"columns is allowed. If {term} is a column, put its name in double quotes."
            )
    sql, count = " ".join([*terms, ")"]), len(re.sub(r"\((?:-?v,)*+-?v\)", "v", kinds))
    if count > MAX_TERMS or (count > _UNTRIED_TERMS and not _is_prepared_in_time(sql, table)):
        raise too_much
    return sql


def _is_prepared_in_time(sql: str, table: pl.DataFrame) -> bool:
    """Tried without rows in another process, since nothing can stop polars in this one."""
    job = pickle.dumps((sql, table.clear()))
    trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL], input=job, capture_output=True)
    return trial.returncode >= 0


def _quoted(expression: str) -> str:
    return f'"{expression[:200]}{"…" if expression[200:] else ""}"'
