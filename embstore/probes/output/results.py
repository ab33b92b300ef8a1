"""What a run gives: its tables, its figures and its record. See docs/probes.md."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure
from pyarrow.parquet import ParquetWriter

from embstore.probes.analysis.cautions import cautions
from embstore.probes.analysis.estimates import Analysis
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.study_run import Run
from embstore.probes.output.figures import drawing, drawn_figures, make_figure, save_figures
from embstore.probes.output.figures.measured import draw_measured
from embstore.probes.output.folder import REPORT, provenance, write_tables
from embstore.probes.output.report import render_report
from embstore.probes.output.report.findings import control_notes, hearing_note, sentences
from embstore.probes.output.result_tables import attention_of, result_tables

PREDICTIONS = "predictions.parquet"


def write_results(folder: Path, analysis: Analysis, *, report: bool) -> None:
    _write_predictions(analysis.run, folder / PREDICTIONS)
    files = [PREDICTIONS, *save_figures(figures_of(analysis), folder)]
    if report:
        files.append(REPORT)
        (folder / REPORT).write_text(render_report(analysis, folder), encoding="utf-8")
    write_tables(folder, tables_of(analysis), record_of(analysis), files)


def tables_of(analysis: Analysis) -> dict[str, pl.DataFrame]:
    """By their files' names. All but the predictions."""
    run = analysis.run
    tables = {"tokens.parquet": _tokens(run)}
    if (attention := attention_of(run.curves)).height:
        tables["attention.parquet"] = attention
    return tables | {f"{name}.csv": table for name, table in result_tables(analysis).items()}


def figures_of(analysis: Analysis) -> dict[str, Callable[[], Figure]]:
    """What draws each, by its name. The main one comes first."""
    run = analysis.run
    figures: dict[str, Callable[[], Figure]] = {
        spec.name: partial(make_figure, spec, run.drawn, analysis.scores)
        for spec in drawn_figures(run.plan.recipe, run.drawn)
    }
    for each in analysis.measured:
        figures[each.spec.name] = partial(drawing, partial(draw_measured, measured=each))
    return figures


def _findings(analysis: Analysis) -> list[str]:
    run = analysis.run
    lines = [each.sample.caveat for each in run.designs]
    for each in analysis.headlines:
        own = [*sentences(analysis, each), *cautions(analysis, each)]
        own += [f"Scores generalise to {each.scope}."] * (each.unit != "speaker")
        lines += [f"{each.title}. {line}" if run.designs[1:] else line for line in own]
    lines += [*control_notes(analysis), hearing_note(run)]
    lines += [f"Not run: {each.experiment}. {each.reason}" for each in run.not_run]
    return list(dict.fromkeys(filter(None, lines)))


def predictions_of(run: Run) -> Iterator[pl.DataFrame]:
    """In parts with the same columns. Those of every frame can take gigabytes together."""
    heads = [next(curve.prediction_rows()).clear() for curve in _one_of_each_kind(run)]
    mixed = len({head.schema["label"] for head in heads}) > 1
    numbered = all(isinstance(layer, int) for curve in run.fitted for layer in curve.layers)
    casts = [pl.col("layer").cast(pl.Int64 if numbered else pl.String)]
    casts += [pl.col("label", "predicted").cast(pl.String)] * mixed
    empty = pl.concat((head.with_columns(casts) for head in heads), how="diagonal")
    for curve in run.families:
        for part in [curve.predictions()] if curve.frames is None else curve.prediction_rows():
            yield pl.concat([empty, part.with_columns(casts)], how="diagonal")


def _one_of_each_kind(run: Run) -> Iterable[Curve]:
    return {(curve.design, *curve.key): curve for curve in run.families}.values()


def _write_predictions(run: Run, path: Path) -> None:
    parts = (part.to_arrow() for part in predictions_of(run))
    with ParquetWriter(path, (first := next(parts)).schema, compression="zstd") as writer:
        for part in chain([first], parts):
            writer.write_table(part)


def _tokens(run: Run) -> pl.DataFrame:
    samples = (
        design.tokens.select(pl.lit(design.name).alias("experiment"), pl.exclude("experiment"))
        for design in run.designs
    )
    return pl.concat(samples, how="diagonal_relaxed")


def record_of(analysis: Analysis) -> dict[str, Any]:
    run = analysis.run
    return {
        "recipe": run.plan.recipe.model_dump(mode="json"),
        **provenance(run.plan.store, (curve.model for curve in run.fitted)),
        "experiments": {
            design.name: {
                "tokens": design.tokens.height,
                "speakers": design.tokens["speaker"].n_unique(),
                "folds_by": design.unit,
                "units": design.tokens[design.unit].n_unique(),
                "generalises_to": design.scope,
                "label_type": design.label_type,
                "dropped": design.sample.dropped,
            }
            for design in run.designs
        },
        "probes": [
            curve.key
            | {"layers": curve.layers, "unconverged_fits": curve.unconverged}
            | {"undefined_tokens": curve.undefined}
            for curve in run.fitted
        ],
        "findings": _findings(analysis),
        "not_run": [vars(each) for each in run.not_run],
        "new_fits": run.new_fits,
        "device": run.device,
    }
