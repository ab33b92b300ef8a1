"""What the kinds of figure share: a column of panels for each encoder, and names for curves."""

from collections.abc import Sequence

from embstore.probes.curve import Curve
from embstore.probes.scores import Floats, is_share, main_metric, over_folds
from embstore.schemas import recipe
from embstore.schemas.layers import Layer, sort_layers
from embstore.schemas.recipe import Metric


def encoders(rows: Sequence[Sequence[Curve]]) -> list[str]:
    probed = [curve for row in rows for curve in row if not curve.is_baseline]
    studied = [curve.encoder for curve in probed if curve.encoder]
    return list(dict.fromkeys(studied or (curve.model for curve in probed)))


def in_panel(row: Sequence[Curve], encoder: str, columns: Sequence[str]) -> list[Curve]:
    """The encoder's curves, and those of features such as logmel that have no column."""
    homes = ((curve, curve.encoder or curve.model) for curve in row if not curve.is_baseline)
    return [curve for curve, home in homes if home == encoder or home not in columns]


def layers_of(curves: Sequence[Curve], encoder: str) -> list[Layer]:
    """Features with one layer that belong to no encoder are drawn across all of these."""
    placed = [curve for curve in curves if not is_level(curve, encoder)] or curves
    return sort_layers({layer for curve in placed for layer in curve.layers})


def is_level(curve: Curve, encoder: str) -> bool:
    return (curve.encoder or curve.model) != encoder and len(curve.layers) == 1


def metric_of(spec: recipe.Figure, row: Sequence[Curve]) -> Metric:
    return spec.metric or main_metric(row[0])


def plotted(curve: Curve, metric: Metric) -> tuple[Floats, Floats]:
    """Each layer's mean and SD over folds, in the unit of the axis."""
    scale = 100 if is_share(metric) else 1
    mean, sd = over_folds(curve, metric)
    return scale * mean, scale * sd


def variant(curve: Curve) -> str:
    """Such as "untrained" or "logmel", and nothing for a studied encoder itself."""
    return curve.model.removeprefix(curve.encoder or "").lstrip(":")
