"""Users' SQL, patterns and recipes can neither reach past their table nor run for ever."""

import re
from pathlib import Path

import polars as pl
import pytest

from embstore.inputs import patterns, sql
from embstore.probes.recipes.loading import load_recipe
from embstore.schemas.errors import InputError
from embstore.tokens.neighbours import matches

TABLE = pl.DataFrame({"n": [1, 2, 3], "word": ["select", "it's", "a--b"], "größe": [0.5, 1, None]})


@pytest.mark.parametrize(
    "expression",
    [
        "n>=2 AND n<>3 OR n!=-1",
        "word IN ('select', 'it''s') -- from a list\n OR word = 'a--b'",
        "\"word\" ~* '^S' /* a comment */ OR word NOT LIKE '%(from%'",
        "größe*1e1/2 IS DISTINCT FROM .5",
        "SUBSTRING(word FROM 2 FOR 2) || n::text",
        "LPAD(word, 8, '0') || REPEAT('*', n)",
        "CASE WHEN n BETWEEN 1 AND 2 THEN n % 2 ELSE -n END > AVG(n) OVER (PARTITION BY word)",
        "n IN (" + ", ".join(map(str, range(-9999, 3))) + ")",
        " OR ".join(f"n = {n}" for n in range(2, 30)),
    ],
    ids=lambda each: each[:20],
)
def test_plain_expressions_give_what_polars_gives(expression):
    expected = TABLE.select(pl.sql_expr(f"({expression})")).to_series()
    assert sql.evaluate(TABLE, expression).to_list() == expected.to_list()


@pytest.mark.parametrize(
    "expression",
    [
        "n IN (SELECT n FROM read_csv('other.csv'))",
        "n IN (/* */ from read_csv('other.csv'))",
        "n = ANY(-- '\nsElEcT n FROM read_csv('other.csv')) -- '",
        "EXISTS ((WITH t AS (FROM read_csv('other.csv')) TABLE t))",
        "word = 'a\\' OR n IN (SELECT n FROM read_csv('other.csv')) --'",
        "$$'$$ = word OR n IN (SELECT n FROM read_csv('other.csv')) --'",
    ],
)
def test_polars_never_sees_a_query(expression, monkeypatch):
    monkeypatch.delattr(pl, "sql_expr")
    with pytest.raises(InputError, match=r"only a plain expression|stray"):
        sql.holds(TABLE, expression)


@pytest.mark.parametrize(
    "expression",
    [
        " OR ".join(["n = 1"] * 30_000),
        "n IN (" + "1," * 30_000 + "n)",
        "n" + " BETWEEN 1 AND 2" * 40,
    ],
    ids=["chain", "list", "exponential"],
)
def test_an_expression_that_polars_cannot_manage_is_refused(expression, monkeypatch):
    monkeypatch.setattr(sql, "MAX_SECONDS", 1)
    with pytest.raises(InputError, match="too long or too deeply nested") as refusal:
        sql.holds(TABLE, expression)
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize(
    "expression",
    [
        "LPAD(word, 200000)",
        "repeat.abs(word, 50000)",
        "RANGE(0, n * 20000)",
        "word || '" + "x" * 200_000 + "'",
    ],
    ids=lambda each: each[:12],
)
def test_an_expression_cannot_fill_the_memory(expression, monkeypatch):
    monkeypatch.setattr(sql, "MAX_BYTES", 200 * 2**20)
    with pytest.raises(InputError, match="makes too much text"):
        sql.evaluate(pl.concat([TABLE] * 1000), expression)


@pytest.mark.parametrize("pattern", ["([^/_]+)_", "^([^/]+)/", r"(?<=/)\w{3}", r"(?i)(N)\1", "z"])
def test_a_pattern_finds_what_python_finds(pattern):
    paths = ["ann_01.wav", "ann/day1/1.wav", "x/Łucja_2.wav"]
    found = [re.search(pattern, path) for path in paths]
    expected = [match and match[min(1, match.re.groups)] for match in found]
    assert list(patterns.first_groups(pattern, paths, "--speaker")) == expected


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a|aa)+_", "takes too long"),
        ("((a{999}){999}){999}", "repeats too much"),
        ("(" * 4000 + ")" * 4000, "not a regular expression"),
        ("a" * 20_000, "at most 10,000"),
    ],
    ids=lambda each: each[:12],
)
def test_a_pattern_cannot_run_for_ever(pattern, message, monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS", 0.02)
    with pytest.raises(InputError, match=message):
        list(patterns.first_groups(pattern, ["a" * 200 + "._"], "--speaker"))


def test_a_finders_pattern_cannot_either():
    assert pl.DataFrame({"label": ["a" * 200]}).filter(matches("label", "(a+)+_")).is_empty()
    with pytest.raises(InputError):
        matches("label", "((a{999}){999}){999}")


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 5000 + "]" * 5000,
        "a = " + "{a = " * 5000 + "1" + "}" * 5000,
        "name = 'x'\n[[experiment]]\nname = 'x'\ntokens = 'ccr'\nlabel = 'x'\nsettings"
        + ".a" * 400
        + " = 1",
        "a" + ".a" * 40_000 + " = 1",
        "seed = " + "9" * 5000,
        "#" * 2_000_000,
    ],
    ids=["lists", "tables", "dots", "many dots", "digits", "bytes"],
)
def test_a_recipe_past_the_limits_gets_a_message(text):
    Path("mine.toml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.toml.*(nested|not valid|limit)"):
        load_recipe("mine.toml")
