"""The tables of a results folder. See docs/probes.md."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from embstore.probes.analysis.bootstrap import Estimates
from embstore.probes.analysis.confusions import confusion_table, recall_table
from embstore.probes.analysis.estimates import Analysis
from embstore.probes.analysis.scores import fold_sizes, score_table
from embstore.probes.design.experiments import Design
from embstore.probes.design.studied_models import hears_utterance, members
from embstore.probes.fit.best import leaders
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.study_plan import Plan
from embstore.probes.fit.study_run import Run
from embstore.probes.recipes.recipe import Counts
from embstore.schemas.window import RULES

SAME_FRAMES = "same frames as the window before"
MEAN = "mean"
"""In a `layer` column, the mean over layers."""
_OF_A_FIT = ("development_loss", "best_epoch", "converged")


def result_tables(analysis: Analysis) -> dict[str, pl.DataFrame]:
    """Those that have rows, by file name."""
    run = analysis.run
    confusions = confusion_table(each for each in run.families if not each.is_baseline)
    tables = {
        "scores": pl.concat(map(score_table, _scored(run)), how="diagonal"),
        "intervals": _table(
            curve.key | row
            for curve, metrics in analysis.scores.items()
            for estimates in metrics.values()
            for row in _estimates(estimates, curve, "score")
        ),
        "differences": _table(
            {"comparison": each.comparison}
            | each.first.key
            | {f"minus_{name}": value for name, value in each.second.key.items()}
            | row
            for each in analysis.differences
            for row in _estimates(each.estimates, each.first, "difference")
        ),
        "groups": _table(
            each.curve.key | {"column": each.column, "value": each.value} | row
            for each in analysis.subgroups
            for row in _estimates(each.estimates, each.curve, "score")
        ),
        "confusion": confusions,
        "recall": recall_table(confusions),
        "folds": fold_table(run),
        "frames": frame_table(run.plan),
        "settings": _table(curve.key | row for curve in run.fitted for row in curve.chosen),
        "chosen_layers": _table(
            curve.key | {"fold": split.fold, "layer": str(layer)}
            for curve in run.families
            if curve.picks
            for split, layer in zip(curve.splits, curve.picks, strict=True)
        ),
        "training": _table(row for probe in leaders(run.curves) for row in _fits(probe)),
        "contrasts": _table(
            _place(each.probe) | {"contrast": each.title, "over": units} | asdict(test)
            for each in analysis.contrasts
            for units, test in each.tests.items()
        ),
    }
    for spec in run.plan.recipe.counts:
        tables[f"counts_{spec.name}"] = count_table(spec, run.designs)
    for measured in analysis.measured:
        tables |= measured.tables()
    return {name: table for name, table in tables.items() if table.height}


def _scored(run: Run) -> list[Curve]:
    """A step that was tested at all steps has its own among them."""
    once = (c for c in run.families if c.is_baseline or not c.design.experiment.generalise)
    return [*run.generalised, *once]


def fold_table(run: Run) -> pl.DataFrame:
    """Of each design whole, as a baseline has it."""
    wholes = {curve.design: curve for curve in run.curves if curve.is_baseline}
    return pl.concat(
        fold_sizes(curve).select(pl.lit(design.name).alias("experiment"), pl.all())
        for design, curve in wholes.items()
    )


def attention_of(curves: Sequence[Curve]) -> pl.DataFrame:
    """The weights behind the figures of attention."""
    tables = [pl.DataFrame(_place(c)).join(c.attention, how="cross") for c in leaders(curves)]
    return pl.concat(tables) if tables else pl.DataFrame()


def frame_table(plan: Plan) -> pl.DataFrame:
    """How tokens came by their frames, and how many have those of the window before."""
    rows = []
    for before, probe in zip([None, *plan.probes], plan.probes, strict=False):
        for windowed, frames in zip(probe.pair.windows, probe.frames, strict=True):
            same = None
            follows = before and (before.design, before.model) == (probe.design, probe.model)
            # Clips are encoded apart, so frames at the same place need not be the same.
            whole = hears_utterance(plan.store, members(plan.store, probe.model)[0])
            if before and follows and whole and len(before.frames) == len(probe.frames) == 1:
                spans = [
                    each.select("first_frame", "frames") for each in (before.frames[0], frames)
                ]
                same = int((spans[0].to_struct() == spans[1].to_struct()).sum())
            window = probe.pair.name if len(probe.frames) == 1 else windowed.window
            rows.append(
                {"experiment": probe.design.name, "model": probe.model, "window": window}
                | {"tokens": frames.height}
                | {rule: int((frames["rule"] == rule).sum()) for rule in RULES}
                | {SAME_FRAMES: same}
            )
    return pl.DataFrame(rows, schema_overrides={SAME_FRAMES: pl.Int64})


def count_table(spec: Counts, designs: Sequence[Design]) -> pl.DataFrame:
    """Every group that the corpus has, also one of which the sample took nothing."""
    own = [design for design in designs if design.experiment.name == spec.experiment]
    if not own:
        return pl.DataFrame()
    sampled = pl.concat(design.tokens["token"] for design in own)
    eligible = pl.concat(design.eligible for design in own).unique("token")
    taken = pl.col("token").is_in(sampled.implode())
    sizes = [
        pl.len().alias("before sampling"),
        *(pl.col(c).mean().alias(f"their mean {c}") for c in spec.means),
        taken.sum().alias("tokens"),
        *(pl.col(c).filter(taken).mean().alias(f"mean {c}") for c in spec.means),
        *(
            pl.col(c).filter(taken).n_unique().alias(f"{c}s")
            for c in ("word", "speaker")
            if c in eligible
        ),
    ]
    groups = eligible.group_by(spec.by).agg(sizes).sort(spec.by)
    total = eligible.select(*(pl.lit("all").alias(name) for name in spec.by), *sizes)
    return pl.concat([groups.with_columns(pl.col(spec.by).cast(pl.String)), total])


def _place(curve: Curve) -> dict[str, str]:
    return {name: value for name, value in curve.key.items() if name != "pooling"}


def _fits(probe: Curve) -> Iterator[dict[str, Any]]:
    for number, curve in enumerate(probe.members):
        for cell in np.ndindex(curve.converged.shape):
            yield (
                curve.key
                | {"seed": curve.seeds[cell[0]], "fold": curve.splits[cell[1]].fold}
                | {name: getattr(curve, name)[cell].item() for name in _OF_A_FIT}
                | {"chosen": bool(probe.choices[cell] == number)}
            )


def _estimates(estimates: Estimates, curve: Curve, name: str) -> Iterator[dict[str, Any]]:
    layers = zip(curve.rows, estimates.layers, strict=False) if curve.by_layer else []
    for layer, each in [(MEAN if curve.by_layer else None, estimates.mean), *layers]:
        yield {
            **{"layer": layer, "metric": each.metric, name: each.value},
            **{"low": each.low, "high": each.high},
            **{"tokens": estimates.tokens, "speakers": estimates.speakers},
        }


def _table(rows: Iterator[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), infer_schema_length=None).fill_nan(None)
