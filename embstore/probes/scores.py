"""Scores, computed from predictions alone."""

import polars as pl

CURVE = ["experiment", "model", "window"]
FIT = [*CURVE, "layer", "fold"]


def score_folds(predictions: pl.DataFrame) -> pl.DataFrame:
    """A row for each fit. It was trained on the tokens that the other folds test."""
    correct = pl.col("label") == pl.col("predicted")
    by_class = predictions.group_by(*FIT, "label", maintain_order=True).agg(
        tokens=pl.len(), correct=correct.sum()
    )
    scores = by_class.group_by(FIT, maintain_order=True).agg(
        n_test=pl.col("tokens").sum(),
        accuracy=pl.col("correct").sum() / pl.col("tokens").sum(),
        balanced_accuracy=(pl.col("correct") / pl.col("tokens")).mean(),
    )
    n_train = pl.col("n_test").sum().over(*CURVE, "layer") - pl.col("n_test")
    return scores.select(*FIT, n_train.alias("n_train"), "n_test", "accuracy", "balanced_accuracy")


def over_folds(scores: pl.DataFrame, metric: str) -> pl.DataFrame:
    """The `mean` and standard deviation `sd` of a metric for each layer."""
    return scores.group_by(*CURVE, "layer", maintain_order=True).agg(
        mean=pl.col(metric).mean(), sd=pl.col(metric).std()
    )


def chance_level(labels: pl.Series) -> float:
    """The accuracy of always guessing the commonest class."""
    return float(labels.value_counts(sort=True, name="_count")["_count"][0] / len(labels))
