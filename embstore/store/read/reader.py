"""What `embstore.open` gives: a snapshot, and the vectors of its utterances and tokens."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from embstore.inputs.frames import Frame, as_polars
from embstore.inputs.tokens import complete_tokens
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer, Layers, parse_layers
from embstore.schemas.tables import among
from embstore.schemas.window import Window
from embstore.store.format.statistics import parse_statistic
from embstore.store.read.snapshot import Snapshot, fork_safe
from embstore.store.read.spans import locate
from embstore.store.read.summary import as_html, summarise

if TYPE_CHECKING:
    import xarray as xr

    from embstore.store.read.scan import Scan
    from embstore.store.read.views import Selection


class Store(Snapshot):
    """A store as it was when opened. Later commits do not change what it returns."""

    def _repr_html_(self) -> str:
        return as_html(summarise(self))

    @fork_safe
    def hidden(self, model: str, utterance: str, *, layers: Layers | None = None) -> xr.DataArray:
        """An utterance's states as a lazy float32 (layer, time, feature) array."""
        from embstore.store.read.placement import find_placements
        from embstore.store.read.views import hidden_view

        self._refuse_clips(model)
        whole = Window.parse("utterance")
        _, span = self._locate(pl.DataFrame({"utterance": [utterance]}), whole)
        chosen = self._choose(model, layers)
        placements = find_placements(self, model, chosen, span, whole)
        return hidden_view(placements, span, chosen)

    @fork_safe
    def pool(
        self,
        model: str,
        tokens: Frame,
        window: str,
        *,
        layers: Layers | None = None,
        statistic: str = "mean",
    ) -> xr.DataArray:
        """A statistic of each token's window as a lazy float32 (token, layer, feature) array.

        It is "mean", "std", "max", "centre" or "frames". The last gives (token, layer, frame,
        feature), with NaN after the end of a window that is shorter than the longest. The
        tokens' columns are coordinates.
        """
        return self.select(model, tokens, window, layers=layers, statistic=statistic).labelled()

    @fork_safe
    def scan(
        self,
        model: str,
        tokens: Frame | None = None,
        window: str | None = None,
        *,
        layers: Layers | None = None,
        batch_frames: int | None = None,
    ) -> Scan:
        """Every frame of the tokens' windows, or of all that is encoded, a batch at a time.

        A batch has about `batch_frames` frames, by default 16 MB of them. Only a window that is
        longer than that is divided among batches.
        """
        from embstore.store.read.placement import find_placements
        from embstore.store.read.scan import Scan
        from embstore.store.read.views import require_one_grid

        chosen = self._choose(model, layers)
        if tokens is None and window is None:
            tokens, window = self._whole_utterances(model, chosen), "utterance"
        if tokens is None or window is None:
            raise InputError("Give both tokens and a window, or neither for all utterances.")
        parsed = Window.parse(window)
        _, spans = self._locate(as_polars(tokens, "The tokens"), parsed)
        placements = find_placements(self, model, chosen, spans, parsed)
        require_one_grid(placements, chosen)
        return Scan.of(placements, spans, parsed, chosen, batch_frames)

    @fork_safe
    def distances(
        self,
        model: str,
        a: Frame,
        b: Frame,
        window: str,
        *,
        layers: Layers | None = None,
        metric: str = "cosine",
    ) -> xr.DataArray:
        """From each token of one table to each of another, as a float32 (layer, a, b) array.

        "cosine" and "euclidean" compare the windows' means, and "dtw" warps their frames.
        """
        from embstore.store.read.compared import distance_array
        from embstore.store.read.distances import parse_metric

        first = self.select(model, a, window, layers=layers)
        second = first if b is a else self.select(model, b, window, layers=layers)
        return distance_array(self, first, second, parse_metric(metric))

    def select(
        self,
        model: str,
        tokens: Frame,
        window: str,
        *,
        layers: Layers | None = None,
        statistic: str = "mean",
    ) -> Selection:
        """Check what `pool` is asked for, and find its frames without reading any."""
        from embstore.store.read.placement import find_placements
        from embstore.store.read.views import Selection

        parsed, chosen = Window.parse(window), self._choose(model, layers)
        tokens, spans = self._locate(as_polars(tokens, "The tokens"), parsed)
        placements = find_placements(self, model, chosen, spans, parsed)
        return Selection(placements, tokens, parsed, chosen, parse_statistic(statistic))

    def _refuse_clips(self, model: str) -> None:
        if self.sets(model)[0].context != "utterance":
            raise InputError(f"{model} holds clips, and no utterances. Read them with store.pool.")

    def _whole_utterances(self, model: str, layers: list[Layer]) -> pl.DataFrame:
        """Those that have all these layers."""
        self._refuse_clips(model)
        sets = (each for each in self.sets(model) if set(each.layers) & set(layers))
        held = (among("utterance", self.index(each)["utterance"]) for each in sets)
        return self.utterances.select("utterance").filter(True, *held)

    def _locate(self, tokens: pl.DataFrame, window: Window) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The completed tokens and their spans, with no join against a whole large corpus."""
        key = next((name for name in ("utterance", "recording") if name in tokens.columns), None)
        is_named = among(key, tokens[key].cast(pl.String).unique()) if key else False
        # An error shows the first two as examples.
        utterances = self.utterances.filter((pl.row_index() < 2) | is_named)
        if key and not tokens[key].cast(pl.String).is_in(utterances[key].implode()).all():
            utterances = self.utterances  # They may be spelt otherwise, as int01.wav is.
        tokens = complete_tokens(tokens, utterances)
        return tokens, locate(tokens, utterances, window)

    def _choose(self, model: str, layers: Layers | None) -> list[Layer]:
        """By default the transformer's layers, or the convolutions if there is nothing else."""
        if layers is not None:
            return list(parse_layers(layers))
        stored = self.layers(model)
        return [layer for layer in stored if isinstance(layer, int)] or stored
