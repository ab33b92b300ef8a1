"""Labels: their spelling, their type and their gaps."""

import re
from dataclasses import replace

import polars as pl

from embstore.inputs.names import settle_case
from embstore.probes.recipes.recipe import Experiment, LabelType
from embstore.schemas.errors import InputError, listing
from embstore.tokens.annotations import Annotations
from embstore.tokens.corrections import CODED_BY, CODER
from embstore.tokens.finders import finders
from embstore.tokens.found import Found

_FEWEST_NUMBERS = 10
"""Fewer different numbers among text may well be the names of classes."""


def settled(found: Found, experiment: Experiment, annotations: Annotations) -> Found:
    """With one spelling for each class and speaker. Two that differ only in case may be refused."""
    tokens = found.tokens
    is_finders_own = experiment.tokens in finders() and experiment.corrections is None
    for name in experiment.all_labels:
        labels = tokens.get_column(name, default=None)
        if labels is None or labels.dtype != pl.String or name == "speaker":
            continue
        numbers = labels.cast(pl.Float64, strict=False)
        if experiment.label_type == "number" and numbers.count() == labels.count():
            tokens = tokens.with_columns(numbers)  # 1.5 beside 1.50 was read as a code.
        elif not is_finders_own or name in annotations.utterances:
            if experiment.label_type is None:
                _refuse_spoilt_numbers(labels, numbers)
            # SAMPA's s and S are two phones.
            phones = set(annotations.phones["label"].unique())
            tokens = tokens.with_columns(
                settle_case(labels, experiment.label_case, "--label-case", phones)
            )
    # Ingest has asked about the corpus's own.
    known = set(annotations.utterances["speaker"].unique())
    speakers = settle_case(tokens["speaker"], experiment.speaker_case, "--speaker-case", known)
    return replace(found, tokens=tokens.with_columns(speakers))


def without_circles(found: Found, experiment: Experiment) -> tuple[Found, Experiment]:
    """Labels that a model made from the features cannot test those features.

    If they are what is predicted, only tokens that a person coded are kept. If they only choose
    the tokens, the others may still be trained on.
    """
    if found.coded is None:
        return found, experiment
    derived = [name for name, sql in experiment.columns.items() if _mentions(sql, [found.coded])]
    if {found.coded, *derived} & {*experiment.all_labels}:
        return found.without(pl.col(CODED_BY).ne_missing(CODER), "model-labelled"), experiment
    choices = experiment.where, experiment.train, experiment.test, experiment.each
    steps = (each.model_dump_json() for each in experiment.sample)
    if not _mentions(" ".join([*filter(None, choices), *steps]), [found.coded, *derived]):
        return found, experiment
    test = f"({experiment.test}) AND " * bool(experiment.test) + f"{CODED_BY} = '{CODER}'"
    return found, experiment.model_copy(update={"test": test})


def _mentions(text: str, columns: list[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(each)}(?!\w)", text) for each in columns)


def type_of(labels: pl.Series, declared: LabelType | None) -> LabelType:
    if declared == "number" and len(labels) and not labels.dtype.is_numeric():
        texts = labels.filter(labels.cast(pl.Float64, strict=False).is_null()).unique().sort()
        such = f": it has {listing(texts)}" if len(texts) else ""
        raise InputError(
            f'The label "{labels.name}" is not a number in every row{such}. '
            "Leave a cell empty where there is no value."
        )
    return declared or (
        "number" if labels.dtype.is_numeric() and labels.n_unique() > 2 else "classes"
    )


def as_classes(labels: pl.Series, label_type: LabelType) -> pl.Series:
    """The labels as classes to count tokens by, for which all numbers are one class."""
    return labels if label_type == "classes" else pl.repeat(labels.name, len(labels), eager=True)


def is_missing(labels: pl.Series) -> pl.Expr:
    label = pl.col(labels.name)
    return (~label.is_finite() if labels.dtype.is_float() else label.is_null()).fill_null(True)


def class_counts(labels: pl.Series) -> str:
    """Such as "tap (16), trill (8)"."""
    counts = labels.cast(pl.String).alias("name").value_counts()
    ordered = counts.sort("count", "name", descending=[True, False])
    return listing((f"{name} ({count:,})" for name, count in ordered.rows()), 100)


def _refuse_spoilt_numbers(labels: pl.Series, numbers: pl.Series) -> None:
    """One cell such as #DIV/0! must not turn every measurement into a class."""
    texts = labels.filter(numbers.is_null()).drop_nulls().unique().sort()
    if 0 < len(texts) < numbers.drop_nulls().n_unique() >= _FEWEST_NUMBERS:
        raise InputError(
            f'"{labels.name}" holds numbers, and also {listing(texts)}. Leave a cell empty where '
            "there is no value, or give --label-type classes."
        )
