"""A results folder's predictions, as columns of the token table."""

from typing import Any

import polars as pl

from embstore.api.results import Results
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer
from embstore.schemas.tables import among

OUTCOME, ERROR = "probe outcome", "probe error"
_LABEL, _PREDICTED, _CONFIDENCE = "probe label", "probe prediction", "probe confidence"


class ProbeErrors:
    def __init__(self, results: Results, tokens: pl.DataFrame) -> None:
        predictions = results.predictions.filter(among("token", tokens["token"]))
        keys = predictions.columns[: predictions.columns.index("fold")]
        keys = [each for each in keys if each != "layer"]
        probed = pl.Series([each["model"] for each in results.record["probes"]], dtype=pl.String)
        predictions = predictions.filter(among("model", probed))  # Without the baselines.
        if predictions.is_empty():
            raise InputError(
                f"The results in {results.folder} have none of these tokens. Leave out --tokens, "
                "and give the store that was probed."
            )
        self._predictions = predictions.partition_by(keys, maintain_order=True)
        self.probes = [each.select(keys).row(0, named=True) for each in self._predictions]
        """What sets each apart: its experiment, model, window and so on."""
        self._tokens, self._experiments = tokens.select("token"), results.record["experiments"]

    def is_number(self, probe: int) -> bool:
        return bool(self._experiments[self._rows(probe)["experiment"][0]]["label_type"] == "number")

    def layers(self, probe: int) -> list[Any]:
        return self._rows(probe)["layer"].unique(maintain_order=True).to_list()

    def columns(self, probe: int, layer: Layer) -> tuple[pl.DataFrame, str]:
        """A row for each token, and a caption. They are empty for a layer that was not probed."""
        rows = self._rows(probe)
        if any(str(each).isdigit() or str(each).startswith("conv") for each in self.layers(probe)):
            rows = rows.filter(pl.col("layer").cast(pl.String) == str(layer))
        named = {_LABEL: pl.col("label"), _PREDICTED: pl.col("predicted")}
        if self.is_number(probe):
            error = pl.col("predicted").cast(pl.Float64) - pl.col("label").cast(pl.Float64)
            rows = rows.select("token", error.abs().alias(ERROR), **named)
            caption = f"Mean error {rows.select(pl.col(ERROR).mean()).item() or 0:.3g}"
        else:
            right = pl.when(pl.col("label") == pl.col("predicted")).then(pl.lit("right"))
            outcome = right.otherwise(pl.lit("wrong")).alias(OUTCOME)
            rows = rows.select("token", outcome, pl.col("probability").alias(_CONFIDENCE), **named)
            caption = f"{(rows[OUTCOME] == 'wrong').sum():,} wrong"
        caption = f"{caption} of {rows.height:,} tested"
        # Where each frame was tested, a token's middle one stands for it.
        rows = rows.filter((pl.int_range(pl.len()) == pl.len() // 2).over("token"))
        joined = self._tokens.join(rows, "token", "left", maintain_order="left").drop("token")
        return joined, caption if rows.height else f"Layer {layer} was not probed"

    def _rows(self, probe: int) -> pl.DataFrame:
        if probe >= len(self.probes):
            raise InputError("The results have no such probe.")
        return self._predictions[probe]


def worst_first(table: pl.DataFrame) -> pl.DataFrame:
    """The confident errors, or for numbers the largest."""
    keys = [ERROR] if ERROR in table else [OUTCOME, _CONFIDENCE]
    return table.sort(keys, descending=True, nulls_last=True, maintain_order=True)
