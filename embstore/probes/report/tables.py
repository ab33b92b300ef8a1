"""The report's tables. The CSV files beside it have the same estimates for every layer."""

from collections import Counter

import numpy as np
import polars as pl

from embstore.probes.analysis import MODELS, WINDOWS, Analysis
from embstore.probes.curve import Curve
from embstore.probes.fitting import Run
from embstore.probes.report import poolings
from embstore.probes.report.findings import PAIRED, marked
from embstore.probes.report.table import Table
from embstore.probes.scores import METRICS, shown
from embstore.probes.tables import SAME_FRAMES, count_table, fold_table, frame_table
from embstore.schemas.recipe import Figure


def report_tables(analysis: Analysis) -> list[Table]:
    run = analysis.run
    tables = [
        *(
            Table.of(spec.title or spec.name, count_table(spec, run.designs))
            for spec in run.plan.recipe.counts
        ),
        *poolings.tables(analysis),
        _folds(run),
        _scores(analysis),
        _settings(analysis),
        _baselines(analysis),
        *_differences(analysis),
        *_subgroups(analysis),
        Table.of(
            "Frames of each window",
            frame_table(run.plan),
            "A window takes the frames whose centres lie inside it. Failing that, it takes the "
            "nearest frame of its part, and failing that, of its utterance.",
        ),
        _dropped(run),
    ]
    return [table for table in tables if table.rows]


def figure_notes(spec: Figure, run: Run) -> list[str]:
    """Windows that hold the same frames cannot differ, whatever their names suggest."""
    names = [each.name for each in run.designs if each.experiment.name in spec.names]
    frames = frame_table(run.plan).with_columns(before=pl.col("window").shift(1))
    repeats = frames.filter(pl.col("experiment").is_in(names), pl.col(SAME_FRAMES) > 0)
    return [
        f"Of {rows['tokens'][0]:,} tokens, these have the same {rows['model'][0]} frames: "
        + "; ".join(
            f"{same:,} in {before} and {window}"
            for before, window, same in rows.select("before", "window", SAME_FRAMES).rows()
        )
        + "."
        for rows in repeats.partition_by("experiment", "model")
    ]


def _folds(run: Run) -> Table:
    cells = (
        ([name], f"fold {fold}", f"{train:,} / {test:,}")
        for name, fold, train, test in fold_table(run).rows()
    )
    note = "Training / test tokens. Where a fold has several fits, the first is their mean."
    return Table.crossed("Fold sizes", ["experiment"], cells, note)


def _scores(analysis: Analysis) -> Table:
    header = ["experiment", "model", "window", "score", "best layer", "its score", "plain score"]
    curves = [curve for curve in analysis.run.curves if curve.by_layer]
    rows = [[*curve.key.values(), *score_cells(analysis, curve)] for curve in curves]
    note = (
        "A score is balanced accuracy in % for classes and Pearson's r for numbers, averaged over "
        "layers. The plain score is accuracy, or mean squared error. The best layer was picked by "
        "its test score, which flatters it."
    )
    return Table("Scores", header, rows, 3, note)


def score_cells(analysis: Analysis, curve: Curve) -> list[object]:
    main, plain = (analysis.scores[curve][each] for each in METRICS[curve.design.label_type])
    best = int(np.nan_to_num([each.value for each in main.layers], nan=-np.inf).argmax())
    peak = main.layers[best]
    return [main.mean.text(), curve.layers[best], shown(peak.value, peak.metric), plain.mean.text()]


def _settings(analysis: Analysis) -> Table:
    rows = []
    for curve in (each for each in analysis.run.probed if each.chosen):
        scores = analysis.scores[curve]["accuracy"].layers
        for layer, score in zip(curve.rows, scores, strict=True):
            own = [row for row in curve.chosen if row["layer"] == layer]
            [(settings, times)] = Counter(map(_setting, own)).most_common(1)
            rows.append(
                [*curve.key.values(), layer, settings, f"{times} of {len(own)}", score.text()]
            )
    header = ["experiment", "model", "window", "layer", "commonest setting", "in fits", "accuracy"]
    note = (
        "Each fit chose its setting among its training speakers, and the accuracy is that of every "
        "fit's own choice on its test speakers. settings.csv has each choice."
    )
    return Table("Best settings", header, rows, 5, note)


def _setting(row: dict[str, object]) -> str:
    return ", ".join(f"{key} {value}" for key, value in row.items() if key not in ("layer", "fold"))


def _baselines(analysis: Analysis) -> Table:
    cells = (
        ((curve.design.name, curve.window), curve.model, analysis.main(curve).mean.text())
        for curve in analysis.run.curves
        if curve.is_baseline and not curve.encoder
    )
    note = "Scores without any speech model, on the same tokens and folds."
    return Table.crossed("Baselines", ["experiment", "window"], cells, note)


def _differences(analysis: Analysis) -> list[Table]:
    models = (
        (
            (
                each.first.design.name,
                each.first.window,
                f"{each.first.model} − {each.second.model}",
            ),
            "difference",
            marked(each.estimates.mean),
        )
        for each in analysis.differences
        if each.comparison == MODELS
    )
    windows = (
        (
            (each.first.design.name, f"{each.first.window} − {each.second.window}"),
            each.first.model,
            marked(each.estimates.mean),
        )
        for each in analysis.differences
        if each.comparison == WINDOWS
    )
    return [
        Table.crossed(MODELS, ["experiment", "window", "models"], models, PAIRED),
        Table.crossed(WINDOWS, ["experiment", "windows"], windows, PAIRED),
    ]


def _subgroups(analysis: Analysis) -> list[Table]:
    headlines = {design for design in analysis.run.designs if design.experiment.headline}
    kept = [each for each in analysis.subgroups if not headlines or each.curve.design in headlines]
    return [
        Table.crossed(
            f"Scores by {column}",
            ["experiment", "window", column, "tokens / speakers"],
            (
                (
                    (
                        *(each.curve.design.name, each.curve.window, each.value),
                        f"{each.estimates.tokens:,} / {each.estimates.speakers:,}",
                    ),
                    each.curve.model,
                    each.estimates.mean.text(),
                )
                for each in kept
                if each.column == column
            ),
            "The same fits, scored on each group's test tokens. A group that lacks a class has no "
            "score, and one with very few speakers no interval.",
        )
        for column in dict.fromkeys(each.column for each in kept)
    ]


def _dropped(run: Run) -> Table:
    users: dict[tuple[tuple[str, int], ...], list[str]] = {}
    for design in run.designs:
        users.setdefault(tuple(design.sample.dropped.items()), []).append(design.name)
    rows = [
        [", ".join(names), reason, f"{count:,}"]
        for dropped, names in users.items()
        for reason, count in dropped
    ]
    return Table("Tokens left out", ["experiments", "reason", "tokens"], rows, 2)
