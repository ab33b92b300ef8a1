"""What text, tables and figures call a curve."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

from embstore.probes.design.experiments import Design
from embstore.probes.fit.curve import Curve
from embstore.schemas.errors import listing
from embstore.schemas.window import Window


def units_of(designs: Iterable[Design]) -> str:
    """What they hold out, such as "speakers"."""
    return " or ".join(dict.fromkeys(f"{design.unit}s" for design in designs))


def variant(curve: Curve) -> str:
    """Such as "untrained" or "logmel", and nothing for a studied encoder itself."""
    return curve.model.removeprefix(curve.encoder or "").lstrip(":")


def curve_name(curve: Curve) -> str:
    layers = f"mean of {len(curve.layers)} layers" if curve.layers[1:] else ""
    return ", ".join(filter(None, [curve.model, curve.pooling or layers]))


def chosen(curve: Curve) -> str:
    """The layers or poolings that any split chose, the most frequent first."""
    poolings = [curve.members[int(n)].pooling for n in curve.choices.flat] if curve.members else []
    picks = Counter(poolings or (curve.best.picks if curve.best else curve.layers))
    return listing((each for each, _ in picks.most_common()), 4)


def anchor(step: Curve) -> str:
    """Such as "the start of the phone"."""
    window = Window.parse(step.window)
    ends = {Fraction(0): "the start", Fraction(1): "the end"}
    point = ends.get(window.low, f"{float(100 * window.low):g}%")
    return f"{point} of the {window.part}"


def time_title(step: Curve, lead: str = "Time") -> str:
    return f"{lead} from {anchor(step)} (ms)"


def probe_title(probe: Curve, among: Sequence[Curve]) -> str:
    """Its label, and whatever else tells it from the others."""
    own, *others = ((c.design.experiment.name, c.model, c.window) for c in (probe, *among))
    telling = (fact for n, fact in enumerate(own) if any(each[n] != fact for each in others))
    group = probe.design.group and f"{probe.design.experiment.each} {probe.design.group}"
    return ", ".join(filter(None, [probe.design.experiment.label, group, *telling]))
