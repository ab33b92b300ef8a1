"""The scores that `probe` and `study` print. They are those of the figures and the report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from embstore.cli.terminal import print_table

if TYPE_CHECKING:
    from embstore.probes.analysis.estimates import Analysis
    from embstore.probes.design.experiments import Design
    from embstore.probes.fit.curve import Curve

_MOST_CLASSES = 60


def print_results(analysis: Analysis) -> None:
    from embstore.probes.output.report.notes import hearing_note

    _print_overviews(analysis)
    for design in analysis.run.designs:
        if not design.experiment.poolings:
            _print_layers(analysis, design)
            _print_summary(analysis, design)
        if design.label_type == "classes":
            _print_recall(analysis, design)
        _print_findings(analysis, design)
    if note := hearing_note(analysis.run):
        click.echo(note)


def print_poolings(analysis: Analysis) -> None:
    _print_overviews(analysis)
    for design in (each for each in analysis.run.designs if each.experiment.poolings):
        _print_findings(analysis, design)


def _print_overviews(analysis: Analysis) -> None:
    from embstore.probes.output.report.poolings import overviews

    for table in overviews(analysis):
        click.echo(f"\n{table.title}")
        print_table(table.header, table.rows, table.names)


def _print_layers(analysis: Analysis, design: Design) -> None:
    from embstore.probes.analysis.scores import METRIC_NAMES, METRICS, is_share

    metric, experiment = METRICS[design.label_type][0], design.experiment
    click.echo(
        f"\n{design.name}: {METRIC_NAMES[metric]} of the {experiment.classifier}"
        f"{' in %' if is_share(metric) else ''}, over the test tokens of {experiment.folds.count} "
        "speaker-disjoint folds, with 95% intervals over speakers."
    )
    probed = analysis.run.probes_of(design)
    for model in dict.fromkeys(curve.model for curve in probed):
        curves = [curve for curve in probed if curve.model == model]
        columns = [[each.text() for each in analysis.main(curve).layers] for curve in curves]
        click.echo(f"\n{model}")
        header = ["layer", *(curve.window for curve in curves)]
        print_table(header, zip(curves[0].layers, *columns, strict=True))


def _print_summary(analysis: Analysis, design: Design) -> None:
    from embstore.probes.analysis.scores import METRIC_NAMES, METRICS

    def name(curve: Curve) -> str:
        return curve.model + (f", mean of {len(curve.layers)} layers" if curve.layers[1:] else "")

    metrics = METRICS[design.label_type]
    curves = [curve for curve in analysis.run.families if curve.design is design]
    windows = [curve.window for curve in curves]
    rows = (
        [curve.window, name(curve), *(analysis.scores[curve][m].mean.text() for m in metrics)]
        for curve in sorted(curves, key=lambda curve: windows.index(curve.window))
    )
    click.echo()
    print_table(["window", "from", *(METRIC_NAMES[m] for m in metrics)], rows, left=2)


def _print_recall(analysis: Analysis, design: Design) -> None:
    from embstore.probes.analysis.confusions import confusion

    curves = analysis.run.probes_of(design)
    layer = ", in the chosen layer" if any(curve.best for curve in curves) else ""
    layer += ", for the first seed" if design.experiment.poolings else ""
    click.echo(f"\nRecall by class in %{layer}:")
    if len(design.classes) > _MOST_CLASSES:
        click.echo("See recall.csv.")
        return
    for model in dict.fromkeys(curve.model for curve in curves):
        own = [curve for curve in curves if curve.model == model]
        columns = [
            [
                f"{100 * found / total:.1f} ({found:,} of {total:,})" if total else "–"
                for found, total in zip(counts.diagonal(), counts.sum(axis=1), strict=True)
            ]
            for counts in (confusion(curve.best or curve, 0) for curve in own)
        ]
        header = [design.experiment.label, *(f"{model}, {curve.window}" for curve in own)]
        print_table(header, zip(design.classes.cast(str), *columns, strict=True))


def _print_findings(analysis: Analysis, design: Design) -> None:
    from embstore.probes.analysis.cautions import cautions
    from embstore.probes.output.report.findings import sentences

    notes = [*sentences(analysis, design), design.sample.caveat, *cautions(analysis, design)]
    click.echo(f"\n{design.title} (95% intervals over speakers)")
    click.echo("\n".join(filter(None, notes)))
