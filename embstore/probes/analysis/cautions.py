"""What a reader should know before believing an experiment's score, found without being asked."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from embstore.probes.analysis.bootstrap import MIN_UNITS
from embstore.probes.analysis.estimates import BASELINES, Analysis
from embstore.probes.design.experiments import Design
from embstore.probes.fit.curve import JOINT
from embstore.schemas.errors import counted, listing

_DOMINANT_SHARE = 0.2
_ENOUGH_TO_NORMALISE = 5


def cautions(analysis: Analysis, design: Design) -> list[str]:
    return [*_on_the_sample(design), *_on_baselines(analysis, design), *_on_fits(analysis, design)]


def _on_the_sample(design: Design) -> Iterator[str]:
    tokens, label = design.tokens, design.experiment.label
    tested = np.any([split.test for split in design.splits], axis=0)
    if design.unit != "speaker":
        yield f"Folds share no {design.unit}, so scores generalise to {design.scope}."
    if (count := tokens[design.unit].filter(tested).n_unique()) < MIN_UNITS:
        few_units = counted(count, f"test {design.unit}")
        yield f"With {few_units} there are no intervals: they need {MIN_UNITS}."
    few = int((tokens["speaker"].unique_counts() < _ENOUGH_TO_NORMALISE).sum())
    if design.experiment.normalise == "speaker" and few:
        yield (
            f"Normalising leaves little of a speaker with under {_ENOUGH_TO_NORMALISE} tokens, "
            f"and the sample has {counted(few, 'such speaker')}."
        )
    for unit in dict.fromkeys(("word", "speaker", design.unit)):
        if unit not in tokens or unit == label:
            continue
        named = tokens.drop_nulls(unit)
        sizes = named.group_by(unit).agg(_size=pl.len()).sort("_size", unit, descending=True)
        if sizes.is_empty():
            continue
        commonest, size = sizes.row(0)
        if size / tokens.height >= max(_DOMINANT_SHARE, min(1, 2 / sizes.height)):
            yield f'The {unit} "{commonest}" makes up {size / tokens.height:.0%} of the tokens.'
        repeats = named.height - sizes.height
        if repeats >= design.experiment.folds.count and named.n_unique([unit, label]) == len(sizes):
            unseen = unit in design.experiment.folds.held_out or (
                unit == "speaker" and not design.shares_speakers
            )
            yield f"The label never varies within a {unit}, so " + (
                f"it is a property of {sizes.height} {unit}s and not of their tokens."
                if unseen
                else f"a probe can answer by knowing the {unit}."
            )


def _on_baselines(analysis: Analysis, design: Design) -> Iterator[str]:
    """Those that use no speech model."""
    unbeaten: dict[str, dict[str, None]] = {}
    probed = analysis.run.probes_of(design)
    for each in analysis.differences:
        if each.comparison == BASELINES and each.first in probed and not each.second.encoder:
            mean = each.estimates.mean
            # The finding itself sets the model against the joint baseline.
            if (mean.low <= 0 or mean.value <= 0) and not each.second.model.startswith(JOINT):
                probe = f"{each.first.model} on {each.first.window}"
                unbeaten.setdefault(each.second.model, {})[probe] = None
    lead = "Not" if design.experiment.poolings else "Averaged over layers, not"
    baselines: dict[tuple[str, ...], list[str]] = {}
    for baseline, probes in unbeaten.items():
        baselines.setdefault(tuple(probes), []).append(baseline)
    for alike, names in baselines.items():
        yield f"{lead} shown to beat {' or '.join(names)}: {listing(alike, 8)}."


def _on_fits(analysis: Analysis, design: Design) -> Iterator[str]:
    curves = [curve for curve in analysis.run.fitted if curve.design is design]
    if unconverged := sum(curve.unconverged for curve in curves):
        yield f"{counted(unconverged, 'fit')} stopped at the cap, before converging."
    for curve in (curve for curve in curves if curve.undefined):
        yield (
            f"{curve.model} is undefined in {curve.window} for "
            f"{counted(curve.undefined, 'token')}, which its scores leave out."
        )
