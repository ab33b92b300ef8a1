"""A run as paragraphs and tables, for a terminal or a notebook. The report has the same numbers."""

from collections.abc import Iterator

from embstore.probes.analysis.cautions import cautions
from embstore.probes.analysis.confusions import confusion
from embstore.probes.analysis.estimates import Analysis
from embstore.probes.analysis.scores import METRICS, metric_title
from embstore.probes.design.experiments import Design
from embstore.probes.design.labels import class_counts
from embstore.probes.fit.study_plan import Plan
from embstore.probes.output.report.findings import hearing_note, sentences
from embstore.probes.output.report.methods import label_kind, sample_size, tested_on
from embstore.probes.output.report.sections import overview_tables, score_table, time_table
from embstore.probes.output.result_tables import SAME_FRAMES, frame_table
from embstore.probes.output.text_table import Table

Blocks = Iterator[str | Table]

_MOST_CLASSES = 60


def sample_blocks(plan: Plan) -> Blocks:
    for design in plan.designs:
        classes = f"\nClasses: {class_counts(design.labels)}" * (design.label_type == "classes")
        label = f"{design.experiment.label} ({label_kind(design)})"
        yield f"{_lead(design)}Predicting {label} in {sample_size(design)}{classes}"
        if dropped := [[reason, f"{n:,}"] for reason, n in design.sample.dropped.items()]:
            yield Table("", ["left out because", "tokens"], dropped)
    frames = frame_table(plan).drop("tokens", SAME_FRAMES)[:, len(plan.designs) == 1 :]
    yield Table.of(
        "Tokens by where their frames lie: inside the window, or else the nearest", frames
    )


def probe_blocks(analysis: Analysis) -> Blocks:
    run = analysis.run
    for design in run.designs:
        metric = metric_title(METRICS[design.label_type][0])
        yield (
            f"{_lead(design)}{metric} on {tested_on(design)}, with 95% intervals over "
            f"{design.unit}s."
        )
        yield from _by_model(analysis, design)
        yield from (time_table(analysis, course) for course in run.courses_of(design))
        scores = score_table(analysis, [design])
        yield Table("", scores.header[1:], [row[1:] for row in scores.rows], 2)
        if design.label_type == "classes" and not design.experiment.time:
            yield _recall(analysis, design)
        notes = [*sentences(analysis, design), design.sample.caveat, *cautions(analysis, design)]
        yield _lead(design) + "\n".join(filter(None, notes))
    yield from filter(None, [hearing_note(run)])
    yield from (f"Not run: {each.experiment}. {each.reason}" for each in run.not_run)


def study_blocks(analysis: Analysis) -> Blocks:
    yield from overview_tables(analysis)
    others = (each for each in analysis.run.designs if each.unit != "speaker")
    yield from (f"{each.name}: scores generalise to {each.scope}." for each in others)
    if missing := dict.fromkeys(each.experiment for each in analysis.run.not_run):
        yield f"Not run, or not on every model: {', '.join(missing)}. The report says why."


def _lead(design: Design) -> str:
    """A heading, if the question is asked for several labels or groups."""
    return f"{', '.join(design.variants)}\n" if design.variants else ""


def _by_model(analysis: Analysis, design: Design) -> Iterator[Table]:
    curves = [curve for curve in analysis.run.probes_of(design) if curve.by_layer]
    for model in dict.fromkeys(curve.model for curve in curves):
        cells = (
            ([str(layer)], curve.window, each.text())
            for curve in curves
            if curve.model == model
            for layer, each in zip(curve.layers, analysis.main(curve).layers, strict=True)
        )
        yield Table.crossed(model, ["layer"], cells)


def _recall(analysis: Analysis, design: Design) -> str | Table:
    curves = analysis.run.probes_of(design)
    title = "Recall by class in %" + ", in the chosen layer" * any(each.best for each in curves)
    title += ", of frames" * design.experiment.each_frame
    title += ", for the first seed" * bool(design.experiment.poolings)
    if len(design.classes) > _MOST_CLASSES or any(
        each.by_layer and each.layers[1:] and not each.best for each in curves
    ):
        return f"{title}: see recall.csv."
    cells = (
        ([name], f"{c.model}, {c.window}", f"{100 * k / n:.1f} ({k:,} of {n:,})" if n else "–")
        for c, counts in ((curve, confusion(curve.best or curve, 0)) for curve in curves)
        for name, k, n in zip(
            design.classes.cast(str), counts.diagonal(), counts.sum(1), strict=True
        )
    )
    return Table.crossed(title, [design.experiment.label], cells)
