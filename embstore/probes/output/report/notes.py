"""What a reader must know to read a window's score, or a figure."""

import polars as pl

from embstore.probes.analysis.scores import METRIC_NAMES, METRICS
from embstore.probes.design.models import is_acoustic, members
from embstore.probes.fit.loop import Run
from embstore.probes.output.result_tables import SAME_FRAMES, frame_table
from embstore.probes.recipes.recipe import Figure
from embstore.schemas.errors import listing


def hearing_note(run: Run) -> str:
    """Empty where no frame has: clips, convolutions and acoustic features hear less."""
    store = run.plan.store
    models = dict.fromkeys(
        name
        for curve in run.probed
        if any(isinstance(layer, int) for layer in curve.layers)
        for name in members(store, curve.model)
        if not is_acoustic(store, name) and store.sets(name)[0].context == "utterance"
    )
    if not models:
        return ""
    return (
        f"Every frame of {listing(models)} has heard its whole utterance. A window's score shows "
        "what can be read from its frames, and not that the cue lies in that stretch of audio."
    )


def figure_notes(spec: Figure, run: Run) -> list[str]:
    if spec.metric is None or spec.metric in (main for main, _ in METRICS.values()):
        return _same_frames(spec, run)
    other = f"It shows {METRIC_NAMES[spec.metric]}, which is not the metric of the findings."
    return [other, *_same_frames(spec, run)]


def _same_frames(spec: Figure, run: Run) -> list[str]:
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
