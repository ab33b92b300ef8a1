"""A measure's values as a table, for the terminal and the report."""

from math import isnan

from embstore.probes.analysis.measuring import Measured
from embstore.probes.output.text_table import Table


def measure_table(measured: Measured) -> Table:
    several = len({model for model, _ in measured.against}) > 1
    against = [f"{model} " * several + str(layer) for model, layer in measured.against]
    rows = [
        [*place, *("" if isnan(value) else f"{value:.3f}" for value in values)]
        for place, values in zip(measured.rows, measured.values, strict=True)
    ]
    dropped = (f" Left out: {why} ({n:,})." for why, n in measured.sample.found.dropped.items())
    title = f"{measured.spec.title or measured.spec.name}: {measured.kind.NAME}"
    header = ["model", "layer", *against, *measured.conditions]
    return Table(title, header, rows, 2, measured.basis + "".join(dropped))
