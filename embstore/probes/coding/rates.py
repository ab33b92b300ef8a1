"""Rates that are corrected for the model's errors, by cross-fitted prediction-powered inference.

See Angelopoulos, Duchi and Zrnic, PPI++ (arXiv:2311.01453), and docs/coding.md.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from embstore.inputs.sheets import require_columns
from embstore.inputs.tokens import parts
from embstore.probes.coding.guesses import Guesses
from embstore.probes.design.folds import Mask
from embstore.probes.estimators.contract import Floats
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.grid import Integers
from embstore.tokens.codes import DRAWN, DRAWN_FROM, IS_CODED, IS_RANDOM

MIN_RANDOM = 20
"""Random codes that a group needs for a corrected rate."""
MAX_SKIPPED = 0.2
"""The share of a group's random tokens that may lack a code."""
MAX_GROUPS = 5000
OVERALL = "all"

_SCHEMA = dict.fromkeys(("by", "group", "class"), pl.String) | dict.fromkeys(
    ("rate", "low", "high", "uncorrected"), pl.Float64
)
_DRAWN_BY = ("speaker", "word", "cluster", "phone")
_MOST_VALUES, _BANDS = 100, 10
_UNLIKELY = 6
"""Standard deviations by which a draw must be more uneven than chance, not to count as random."""
_HOW = "Draw more with embstore tokens --sample N, or code next.csv, and add them to the codes."


@dataclass(frozen=True)
class Rates:
    table: pl.DataFrame
    """For a number, `class` is empty and `rate` is its mean."""
    notes: list[str]


@dataclass(frozen=True)
class Sample:
    """One group's tokens. `truth` and `guess` are (token, class), with NaN where unknown."""

    truth: Floats
    guess: Floats
    drawn: Mask
    """At random, whether or not it was then coded."""
    units: Integers


def estimate_rates(
    tokens: pl.DataFrame,
    codes: pl.DataFrame,
    guesses: Guesses,
    by: Sequence[str] = (),
    *,
    drawn_apart: bool = False,
) -> Rates:
    """With `drawn_apart`, every column is checked for signs that the draw was not random."""
    names, truth = _indicators(codes["code"], guesses)
    held_out, labelled = np.zeros((2, *truth.shape))  # A person may know classes that it does not.
    held_out[:, : len(guesses.shares)] = guesses.held_out
    labelled[:, : len(guesses.shares)] = _indicators(guesses.labels, guesses)[1]
    is_coded, drawn = ~np.isnan(truth[:, 0]), codes.select(IS_RANDOM).to_series().to_numpy()
    speakers, utterances = (_numbered(tokens[name]) for name in ("speaker", "utterance"))
    require_groups(tokens, by)
    kinds = [tokens[name] for name in dict.fromkeys((*by, *_DRAWN_BY)) if name in tokens]
    uneven = _uneven([*kinds, *(_traits(tokens) if drawn_apart else ())], drawn, is_coded & ~drawn)
    rows: list[tuple[object, ...]] = []
    cases: dict[str, list[str]] = {}
    for column, group, members in _groups(tokens, by):
        coded, random = is_coded[members], drawn[members]
        skipped, alone = (random & ~coded).sum(), np.ptp(speakers[members]) == 0
        units = (utterances if alone else speakers)[members]
        units = units if np.ptp(units) else np.arange(len(units))
        estimate = np.full((3, len(names)), np.nan)
        if uneven and not coded.all():
            case = "uneven"
        elif (random & coded).sum() < MIN_RANDOM:
            case = "few"
        elif skipped > MAX_SKIPPED * random.sum():
            case = "skipped"
        else:
            sample = Sample(truth[members], held_out[members], random | coded.all(), units)
            estimate = corrected(sample, are_shares=guesses.classes is not None)
            case = "widened" if skipped else ""
            if alone:
                cases.setdefault("alone", []).append(group_name(column, group))
        cases.setdefault(case, []).append(group_name(column, group))
        plain = _uncorrected(truth[members], labelled[members], coded)
        rows += [(column, group, *each) for each in zip(names, *estimate, plain, strict=True)]
    table = pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)
    return Rates(table, list(_notes(cases, uneven, codes)))


def require_groups(tokens: pl.DataFrame, by: Sequence[str]) -> None:
    require_columns(tokens, by, "The token table")
    if many := [name for name in by if tokens[name].n_unique() > MAX_GROUPS]:
        raise InputError(f"--by {many[0]} makes over {MAX_GROUPS:,} groups. Choose another column.")


def corrected(sample: Sample, *, are_shares: bool = True) -> Floats:
    """(rate, low, high) for each class.

    Codes that were not drawn at random count for their own tokens only. For the rest, the rate is
    the mean guess plus the mean error on the random codes, with guesses trusted as they deserve.
    """
    truth, guess = sample.truth, sample.guess
    coded, known = ~np.isnan(truth[:, 0]), ~np.isnan(guess[:, 0])
    random, picked, others = coded & sample.drawn, coded & ~sample.drawn, ~coded & known
    count, units = int(random.sum()), np.unique(sample.units, return_inverse=True)[1]
    trust = 0.0
    if len(set(units[others])) > 1 and known[random].all():
        trust = _trust(truth[random], guess[random], guess[others])
    trusted = np.nan_to_num(guess) * trust
    errors, rest = truth - trusted, float((~picked).mean())

    def means(values: Floats, among: Mask, over: Mask) -> Floats:
        """With every unit in the first row, and then without each in turn: the jackknife."""
        columns = (*np.where(among[:, None], values, 0).T, over)
        sums = np.array([np.bincount(units, each) for each in columns]).T
        sums = sums.sum(axis=0) - np.vstack([0 * sums[:1], sums])
        means = sums[:, :-1] / sums[:, -1:].clip(1)
        return np.asarray(np.where(sums[:, -1:] > 0, means, means[0]))

    every = np.ones(len(truth), bool)
    inferred = means(trusted, others, others) + means(errors, random, random)
    rates = means(truth, picked, every) + means(np.ones_like(truth), ~picked, every) * inferred
    rate, left_out = rates[0], rates[1:]
    # Few speakers can agree by chance, and few codes can show no error.
    independent = errors[random].var(axis=0, ddof=1) / count
    independent += trusted[others].var(axis=0) / others.sum() if trust else 0
    variance = np.maximum((len(left_out) - 1) * left_out.var(axis=0), rest**2 * independent)
    variance += 2 * (rest / count) ** 2 * are_shares
    sizes = np.bincount(units[random])
    freedom = max(1, count**2 / np.square(sizes).sum() - 1)
    margin = special.stdtrit(freedom, 0.975) * np.sqrt(variance)
    # A token that was skipped may be anything, since it is the hard ones that are skipped.
    skipped = sample.drawn & ~coded
    share = rest * skipped.sum() / sample.drawn.sum()
    expected = inferred[0]
    if (skipped & known).any():
        expected = trusted[skipped & known].mean(axis=0) + errors[random].mean(axis=0)
    least, most = (0, 1) if are_shares else (truth[coded].min(), truth[coded].max())
    # The random codes may stand for the picked tokens too, whose errors then count twice.
    twice = means(errors[random].mean(axis=0) - errors, picked, every)[0]
    low = rate - margin - share * (expected - least).clip(0) + twice.clip(max=0)
    high = rate + margin + share * (most - expected).clip(0) + twice.clip(0)
    if are_shares:
        return np.array([rate.clip(0) / rate.clip(0).sum(), low, high]).clip(0, 1)
    return np.array([rate, low, high])


def _trust(truth: Floats, guess: Floats, others: Floats) -> float:
    """The weight on guesses that makes the variance least. One for all, so rates sum to 1."""
    covariance = ((truth - truth.mean(axis=0)) * (guess - guess.mean(axis=0))).mean(axis=0).sum()
    variance = np.vstack([guess, others]).var(axis=0, ddof=1).sum() * (1 + len(guess) / len(others))
    return float(np.clip(covariance / variance, 0, 1)) if variance > 1e-20 else 0


def _indicators(labels: pl.Series, guesses: Guesses) -> tuple[list[str | None], Floats]:
    """The classes' names, and (token, class), which is NaN without a label."""
    if guesses.classes is None:
        return [None], labels.cast(pl.Float64).to_numpy()[:, None]
    text = labels.cast(pl.String)
    names = list(
        dict.fromkeys([*guesses.classes.cast(pl.String), *text.drop_nulls().unique().sort()])
    )
    return names, np.array([(text == name).cast(pl.Float64).to_numpy() for name in names]).T


def _uncorrected(truth: Floats, labelled: Floats, coded: Mask) -> Floats:
    """The mean of the labels, where those that the model gave stand for any that it has not."""
    given = labelled[~coded & ~np.isnan(labelled[:, 0])]
    if not len(given):
        return np.asarray(truth.mean(axis=0))
    return np.asarray((truth[coded].sum(axis=0) + (~coded).sum() * given.mean(axis=0)) / len(truth))


def _numbered(column: pl.Series) -> Integers:
    return column.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()


def _groups(tokens: pl.DataFrame, by: Sequence[str]) -> Iterator[tuple[str, str | None, Integers]]:
    yield OVERALL, OVERALL, np.arange(tokens.height)
    for column in dict.fromkeys(by):
        rows = tokens.select(group=column).with_row_index().group_by("group").agg("index")
        for group, members in rows.sort("group", nulls_last=True).cast({"group": pl.String}).rows():
            yield column, group, np.array(members)


def group_name(column: str, group: str | None) -> str:
    return "all tokens" if column == group == OVERALL else f"{column} = {group or 'empty'}"


def _traits(tokens: pl.DataFrame) -> Iterator[pl.Series]:
    """Whatever --where may have narrowed a draw by. Numbers come in bands."""
    durations = (
        (tokens[f"{part}_end"] - tokens[f"{part}_start"]).round(4).alias(f"{part} duration")
        for part in parts(tokens)[:-1]
    )
    for column in (*tokens.drop(_DRAWN_BY, strict=False), *durations):
        if column.dtype.is_numeric():
            yield column.rank("min").cast(pl.Int64) * _BANDS // (len(column) + 1)
        elif column.dtype in (pl.String, pl.Boolean) and column.n_unique() <= _MOST_VALUES:
            yield column


def _uneven(columns: Sequence[pl.Series], drawn: Mask, picked: Mask) -> str | None:
    """A column over which the tokens marked random are spread too unevenly for a random draw.

    They may have been drawn from all tokens, or from those that nobody had picked to code.
    """
    random, count = np.random.default_rng(0), int(drawn.sum())

    def is_unlike(numbers: Integers, among: Mask) -> bool:
        sizes = np.bincount(numbers[among], minlength=numbers.max() + 1)
        expected = count * sizes / sizes.sum()
        draws = random.multinomial(count, expected / count, 200)
        counts = np.vstack([np.bincount(numbers[drawn], minlength=len(sizes)), draws])
        found, *chance = special.rel_entr(counts, expected).sum(axis=1)
        return bool(found > np.mean(chance) + _UNLIKELY * max(np.std(chance), 2))

    for column in columns if count else ():
        numbers = _numbered(column)
        if is_unlike(numbers, ~picked) and is_unlike(numbers, picked | True):
            return column.name
    return None


def _notes(cases: dict[str, list[str]], uneven: str | None, codes: pl.DataFrame) -> Iterator[str]:
    from_part = IS_CODED & pl.col("from_part") & ~IS_RANDOM
    if apart := codes.filter(from_part).height:
        yield (
            f"No rate is corrected by {counted(apart, 'code')} marked random: {DRAWN_FROM} shows a "
            "draw from only some of these tokens. For a rate among those, give the --where and "
            "--find that they were drawn with."
        )
    random, skipped = (codes.filter(IS_RANDOM, each).height for each in (IS_CODED, ~IS_CODED))
    lack = f"Of those drawn at random, {counted(skipped, 'token')} came back without a sure code"
    texts = {
        "uneven": f"There is no corrected rate for {{}}. The tokens marked random are spread over "
        f'"{uneven}" as no random draw from these tokens would be. Give the --where and --find '
        "that they were drawn with, or draw a new sheet with embstore tokens --sample N.",
        "few": f"There is no corrected rate for {{}}. A rate needs {MIN_RANDOM} coded tokens of "
        f"its own with {DRAWN} = random, and there {'is' if random == 1 else 'are'} "
        f"{counted(random, 'such code')} in all. {_HOW}",
        "skipped": f"There is no corrected rate for {{}}. {lack}, which there is over "
        f"{MAX_SKIPPED:.0%}. Code them. If you stopped part of the way down a sheet in the order "
        "in which it was drawn, delete the rows that you did not reach.",
        "widened": f"{lack}. They may be of any kind, so the interval is widened for {{}}.",
        "alone": "With one speaker, the interval is over utterances and holds for that speaker "
        "alone: {}.",
    }
    for case, text in texts.items():
        if case in cases:
            yield text.replace("{}", listing(cases[case]))
