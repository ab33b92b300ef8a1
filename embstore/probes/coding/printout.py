"""A coding in words and tables, for the terminal and the report alike."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from embstore.probes.analysis.bootstrap import Estimate
from embstore.probes.analysis.scores import METRIC_NAMES, metric_title, shown
from embstore.probes.coding.coding import Coding
from embstore.probes.coding.quality import Quality
from embstore.probes.coding.rates import group_name
from embstore.probes.coding.training import FOLDS
from embstore.probes.design.labels import class_counts
from embstore.probes.output.text_table import Table
from embstore.schemas.errors import counted, listing
from embstore.tokens.codes import IS_CODED, IS_RANDOM, UNSURE

_RARE = 10
_MOST_RATES = 40
_WORTH_MORE = 0.01
"""A gain from doubling the codes, in balanced accuracy or Pearson's r."""
_TITLES = {"auc": "AUC", "pcc": "r", "mse": "MSE", "kappa": "kappa"}


def summary(coding: Coding) -> str:
    job = coding.job
    codes = job.codes["code"].drop_nulls()
    random, unsure = job.codes.select((IS_CODED & IS_RANDOM).sum(), pl.col(UNSURE).sum()).row(0)
    left = job.codes.filter(~IS_CODED, ~pl.col("excluded")).height
    text = f"The model coded {counted(left, 'token')}."
    if len(codes):
        classes = "" if coding.guesses.classes is None else f" as {class_counts(codes)}"
        text = f"A person coded {len(codes):,}{classes}, of which {random:,} were random. {text}"
    if unsure:
        text += f" {unsure:,} that a person was unsure of count as uncoded."
    return f'"{job.label}" in {counted(job.tokens.height, "token")}. {text}'


def cautions(coding: Coding) -> Iterator[str]:
    yield from coding.cautions
    if not (quality := coding.quality):
        return
    training, codes = quality.training, coding.job.codes["code"].drop_nulls()
    if training.unit != "speaker":
        yield (
            f"The codes are of fewer than {FOLDS} speakers, so folds held out {training.unit}s. "
            "The scores hold for these speakers, and not for new ones."
        )
    if training.classes is not None and len(rare := _of_rare_classes(codes)):
        yield f"Too few codes to learn well, or slips of typing: {class_counts(rare)}."
    if training.classes is None and codes.dtype.is_integer() and codes.n_unique() < _RARE:
        yield "The codes were taken as numbers. If they name classes, give --label-type classes."
    own = quality.estimate(quality.curve)
    better = [name for name, each in quality.baselines.items() if each.value >= own.value]
    if better:
        yield f"The model does no better than {listing(better)}. Do not rely on its codes."


def quality_tables(quality: Quality) -> list[Table]:
    tables = [_score_table(quality), _baseline_table(quality), _agreement_table(quality)]
    return [table for table in tables if table.rows]


def _score_table(quality: Quality) -> Table:
    scores, metric, training = quality.scores, quality.metric, quality.training
    rest = scores.columns[6:]
    rows = [
        [
            group_name(by, group),
            f"{codes:,}",
            _text(quality, value, low, high),
            *map(_cell, rest, more, strict=True),
        ]
        for by, group, codes, value, low, high, *more in scores.rows()
    ]
    header = ["tokens", "codes", METRIC_NAMES[metric], *map(_title, rest)]
    note = f"Brackets hold 95% intervals over {training.unit}s."
    if training.classes is not None:
        note += " Confidence is the mean probability of the labels. Kappa and AUC aside, all are %."
    if not training.scored.all():
        note += " Suggested tokens are the hard ones, so they were learnt from but not scored."
    return Table(f"On {training.unit}s that the model had not heard", header, rows, 1, note)


def _baseline_table(quality: Quality) -> Table:
    scores = {"the model": quality.estimate(quality.curve)} | quality.baselines
    rows = [[name, each.text()] for name, each in scores.items()]
    return Table("Baselines, on the same codes and folds", ["", metric_title(quality.metric)], rows)


def _agreement_table(quality: Quality) -> Table:
    table = quality.agreement
    rows = [
        [a, b, f"{n:,}", *map(_cell, table.columns[3:], more, strict=True)]
        for a, b, n, *more in table.rows()
    ]
    note = "This is the ceiling: a model can hardly agree with a person better than people agree."
    return Table("Agreement between people", list(map(_title, table.columns)), rows, 2, note)


def rate_table(coding: Coding) -> Table:
    is_number = coding.guesses.classes is None

    def cell(value: float | None) -> str:
        return "–" if value is None else f"{value:,.4g}" if is_number else f"{100 * value:.1f}"

    rows = [
        [
            group_name(by, group),
            name or "mean",
            "none" if rate is None else f"{cell(rate)} [{cell(low)}, {cell(high)}]",
            cell(plain),
        ]
        for by, group, name, rate, low, high, plain in coding.rates.table.rows()
    ]
    note = (
        "Brackets hold 95% intervals over speakers, or over utterances for a single speaker. The "
        "uncorrected figure counts the model's labels as they are, errors and all, and is not fit "
        "to publish."
    )
    header = ["tokens", coding.job.label, "corrected", "uncorrected"]
    return Table("Means" if is_number else "Rates (%)", header, rows, 2, note)


def advice(quality: Quality) -> str:
    """Whether to code more, from a line through the learning curve's upper half."""
    curve = quality.learning_curve.drop_nans().tail(3)
    if curve.height < 2:
        return "There are too few codes for a learning curve. Code more."
    gain = np.polyfit(np.log2(curve["codes"]), curve["score"], 1)[0]
    text = (
        f"The last doubling of the codes changed {METRIC_NAMES[quality.metric]} by "
        f"{shown(gain, quality.metric, '+')}"
    )
    if gain >= _WORTH_MORE:
        return f"{text}, so more codes should make a better model."
    return f"{text}, so more codes may add little to the model. Random ones still narrow the rates."


def blocks(coding: Coding) -> Iterator[str | Table]:
    yield summary(coding)
    yield from cautions(coding)
    if quality := coding.quality:
        yield from quality_tables(quality)
        yield advice(quality)
        if doubted := quality.doubted.height:
            yield f"doubted.csv lists {counted(doubted, 'code')} to hear again."
    rates = rate_table(coding)
    if len(rates.rows) > _MOST_RATES:
        note = f"rates.csv has all {len(rates.rows):,} rows. {rates.note}"
        rates = replace(rates, rows=rates.rows[:_MOST_RATES], note=note)
    yield rates
    yield from coding.rates.notes


def _of_rare_classes(codes: pl.Series) -> pl.Series:
    return codes.to_frame("code").filter(pl.len().over("code") < _RARE).to_series()


def _text(quality: Quality, *values: float | None) -> str:
    return Estimate(quality.metric, *(np.nan if each is None else each for each in values)).text()


def _title(column: str) -> str:
    return _TITLES.get(column, column.replace("recall_", "recall of ", 1))


def _cell(column: str, value: float | None) -> str:
    return shown(value, "mse" if column == "mse" else "pcc" if column in _TITLES else "accuracy")
