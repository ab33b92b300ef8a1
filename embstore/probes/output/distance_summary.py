"""What `embstore distance` says of its tables."""

from collections.abc import Mapping

import polars as pl

from embstore.probes.distances.speakers import BASELINE, Comparison
from embstore.probes.output.text_table import Table
from embstore.schemas.errors import listing

_FEW_TOKENS = 10


def distance_table(tables: Mapping[str, pl.DataFrame]) -> Table:
    means = (
        tables["speakers.csv"]
        .group_by("model", "layer", maintain_order=True)
        .agg(
            reference=pl.col("relative").filter("reference").mean(),
            others=pl.col("relative").filter(~pl.col("reference")).mean(),
        )
    )
    header = ["model", "layer", "reference", "others"]
    rows = [[model, layer, *map(_number, own)] for model, layer, *own in means.rows()]
    if (rated := tables.get("correlations.csv")) is not None:
        header += ["r [95% interval]", *[f"less {BASELINE}'s"] * ("difference" in rated)]
        found = {(model, layer): own for model, layer, _, *own in rated.rows()}
        for row in rows:
            own = found.get((row[0], row[1]), [None] * 3 * len(header[4:]))
            row += [_interval(*own[start : start + 3]) for start in range(0, len(own), 3)]
    return Table("Speakers' mean relative distance", header, rows, 2)


def distance_findings(comparison: Comparison, tables: Mapping[str, pl.DataFrame]) -> list[str]:
    lines, speakers = [comparison.basis], tables["speakers.csv"]
    if comparison.matched.voices == 1:
        lines.append("With one reference speaker, 1 is the other speakers' mean distance.")
    if (rated := tables.get("correlations.csv")) is not None:
        for (model,), own in rated.drop_nulls("r").group_by("model", maintain_order=True):
            best = own.row(int(own["r"].abs().arg_max() or 0), named=True)
            among = f" in layer {best['layer']}, the strongest of {own.height}" * (own.height > 1)
            lines.append(
                f"{model}: r with {comparison.label} is "
                f"{_interval(best['r'], best['low'], best['high'])} over {best['speakers']:,} "
                f"speakers{among}."
            )
    if len(
        few := speakers.filter(pl.col("tokens") < _FEW_TOKENS, reference=False)["speaker"]
        .unique()
        .sort()
    ):
        lines.append(
            f"These speakers' distances rest on under {_FEW_TOKENS} tokens: {listing(few)}."
        )
    if absent := sorted({*comparison.sample.found.tokens["speaker"]} - {*speakers["speaker"]}):
        lines.append(f"These speakers have no token that can be scored: {listing(absent)}.")
    return lines


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _interval(value: float | None, low: float | None, high: float | None) -> str:
    return "" if None in (value, low, high) else f"{value:.2f} [{low:.2f}, {high:.2f}]"
