"""The report's tables. The CSV files beside it have the same estimates for every layer."""

from collections import Counter

from embstore.probes.analysis.estimates import MODELS, WINDOWS, Analysis
from embstore.probes.analysis.scores import METRICS
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.loop import Run
from embstore.probes.output.report import poolings
from embstore.probes.output.report.findings import PAIRED, marked
from embstore.probes.output.report.table import Table
from embstore.probes.output.result_tables import count_table, fold_table, frame_table
from embstore.schemas.errors import listing


def report_tables(analysis: Analysis) -> list[Table]:
    run = analysis.run
    tables = [
        *(
            Table.of(spec.title or spec.name, count_table(spec, run.designs))
            for spec in run.plan.recipe.counts
        ),
        *poolings.tables(analysis),
        _folds(run),
        summary_table(analysis),
        _plain_scores(analysis),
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


def _folds(run: Run) -> Table:
    cells = (
        ([name], f"fold {fold}", f"{train:,} / {test:,}")
        for name, fold, train, test in fold_table(run).rows()
    )
    note = "Training / test tokens. Where a fold has several fits, the first is their mean."
    return Table.crossed("Fold sizes", ["experiment"], cells, note)


def summary_table(analysis: Analysis) -> Table:
    rows = [
        [
            *curve.key.values(),
            analysis.main(curve).mean.text(),
            chosen_layers(curve),
            analysis.main(curve.best or curve).mean.text(),
            analysis.main(analysis.run.joint(curve)).mean.text(),
            marked(added) if (added := analysis.added(curve)) else "",
        ]
        for curve in analysis.run.curves
        if curve.by_layer
    ]
    header = [
        *("experiment", "model", "window", "mean of layers", "chosen layer", "its score"),
        *("all baselines", "the model adds"),
    ]
    note = (
        "A score is balanced accuracy in % for classes and Pearson's r for numbers, with its 95% "
        "interval over speakers. Each fold chose its layer on its training speakers. The model "
        "adds what the baselines gain when it is given beside them; * marks an interval without 0."
    )
    return Table("Scores", header, rows, 3, note)


def chosen_layers(curve: Curve) -> str:
    """Those that any fold chose, the most frequent first."""
    picks = Counter(curve.best.picks if curve.best else curve.layers)
    return listing((str(layer) for layer, _ in picks.most_common()), 4)


def _plain_scores(analysis: Analysis) -> Table:
    def plain(curve: Curve) -> str:
        return analysis.scores[curve][METRICS[curve.design.label_type][1]].mean.text()

    curves = [curve for curve in analysis.run.curves if curve.by_layer]
    rows = [[*curve.key.values(), plain(curve), plain(curve.best or curve)] for curve in curves]
    header = ["experiment", "model", "window", "mean of layers", "chosen layer"]
    note = "Accuracy in % for classes, which a common class flatters, or mean squared error."
    return Table("Plain scores", header, rows, 3, note)


def _settings(analysis: Analysis) -> Table:
    rows = []
    for curve in (each for each in analysis.run.probed if each.chosen):
        scores = analysis.main(curve).layers
        for layer, score in zip(curve.rows, scores, strict=True):
            own = [row for row in curve.chosen if row["layer"] == layer]
            [(settings, times)] = Counter(map(_setting, own)).most_common(1)
            rows.append(
                [*curve.key.values(), layer, settings, f"{times} of {len(own)}", score.text()]
            )
    header = ["experiment", "model", "window", "layer", "commonest setting", "in fits", "score"]
    note = (
        "Each fit chose its setting among its training speakers, and the score is that of every "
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
