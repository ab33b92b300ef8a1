"""The tables of `embstore distance`: tokens, speakers and correlations, for every layer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from embstore.inputs.sheets import require_columns
from embstore.inputs.sql import holds
from embstore.probes.design.labels import is_missing, type_of
from embstore.probes.design.studied_models import is_acoustic, members
from embstore.probes.distances.correlation import MIN_SPEAKERS, correlations
from embstore.probes.distances.reference import Matched, by_speaker, with_relative
from embstore.probes.distances.sample import Sample
from embstore.schemas.errors import InputError, counted
from embstore.schemas.layers import Layer
from embstore.store.read.compared import Values
from embstore.store.read.distances import Metric

BASELINE = "mfcc"


@dataclass(frozen=True)
class Comparison:
    """A question about speakers' distances, checked before any is computed."""

    sample: Sample
    match: list[str]
    reference: str
    label: str | None
    metric: Metric
    matched: Matched

    @classmethod
    def of(
        cls, sample: Sample, match: list[str], reference: str, label: str | None, metric: Metric
    ) -> Comparison:
        found = sample.where_defined(metric).found
        require_columns(found.tokens, [*match, *filter(None, [label])], "The token table")
        for name in match:
            found = found.without(is_missing(found.tokens[name]), f"no {name}")
        is_reference = holds(found.tokens, reference)
        if not is_reference.any():
            raise InputError(
                f"None of the {found.tokens.height:,} tokens has {reference}. Check --reference, "
                "and that --where keeps the reference speakers."
            )
        matched = Matched(found, match, is_reference, sample.namesakes)
        if matched.found.tokens.is_empty():
            raise InputError(
                f"No token shares its {' and '.join(match)} with "
                f"{'two reference speakers' if matched.voices > 1 else 'another speaker'}. "
                "Check --match and --reference."
            )
        comparison = cls(sample, match, reference, label, metric, matched)
        if label and (rated := comparison._ratings(label).height) < MIN_SPEAKERS:
            raise InputError(
                f"A correlation needs {MIN_SPEAKERS} speakers outside the reference who have a "
                f"{label}, and there are {rated}. Leave out --label."
            )
        return comparison

    @property
    def basis(self) -> str:
        tokens, is_reference = self.matched.found.tokens, self.matched.is_reference
        voices = counted(tokens["speaker"].filter(is_reference).n_unique(), "reference speaker")
        return (
            f"Distance: {self.metric} over {self.sample.window}, from the tokens of {voices} "
            f"({self.reference}) with the same {' and '.join(self.match)}. "
            f"{counted(tokens.height, 'token')} of "
            f"{counted(tokens['speaker'].n_unique(), 'speaker')}."
        )

    def tables(self, advance: Callable[[], None]) -> dict[str, pl.DataFrame]:
        """By their files' names. `advance` is called after each layer."""
        tokens = self.matched.found.tokens
        own = tokens.select("token", "speaker", reference=self.matched.is_reference)
        layers = pl.Series([layer for _, layer in self.sample.places], strict=False)
        parts = []
        for (model, _, values), layer in zip(self._values(), layers, strict=True):
            place = own.select(pl.lit(model).alias("model"), pl.lit(layer).alias("layer"), pl.all())
            parts.append(place.hstack(self.matched.distances(values.points(self.metric))))
            parts[-1] = parts[-1].sort("speaker", "token")
            advance()
        distances = with_relative(pl.concat(parts))
        speakers = by_speaker(distances)
        if speakers.is_empty():
            raise InputError(
                "No speaker has two others to be held against. Add reference speakers or tokens."
            )
        tables = {"speakers.csv": speakers, "distances.csv": distances, "tokens.parquet": tokens}
        if self.label:
            ratings = self._ratings(self.label).with_columns(reference=False)
            speakers = speakers.join(
                ratings, ["speaker", "reference"], "left", maintain_order="left"
            )
            baseline = BASELINE if BASELINE in self.sample.models else None
            rated = correlations(speakers.drop_nulls("rating"), baseline)
            tables |= {"speakers.csv": speakers, "correlations.csv": rated}
        return tables

    def _values(self) -> Iterator[tuple[str, Layer, Values]]:
        store, tokens = self.sample.store, self.matched.found.tokens
        for model, layer, values in self.sample.values(tokens, self.metric):
            if any(is_acoustic(store, each) for each in members(store, model)):
                values = _standardised(values, self.matched.is_reference)
            yield model, layer, values

    def _ratings(self, label: str) -> pl.DataFrame:
        """Of speakers outside the reference. An utterance counts once, whatever its tokens."""
        tokens = self.sample.found.tokens
        tokens = tokens.filter(~holds(tokens, self.reference))
        type_of(tokens[label], "number")
        rated = tokens.filter(~is_missing(tokens[label])).select(
            "speaker", "utterance", rating=label
        )
        by_utterance = rated.group_by("speaker", "utterance").mean().sort("speaker", "utterance")
        return by_utterance.group_by("speaker").agg(pl.col("rating").mean())


def _standardised(values: Values, is_reference: pl.Series) -> Values:
    """Else loudness, the first coefficient, would decide all, and the baseline be too easy."""
    chosen = is_reference.to_numpy()
    known = values.vectors[chosen if values.counts is None else chosen.repeat(values.counts)]
    mean, spread = (f(known, axis=0, dtype=np.float64) for f in (np.nanmean, np.nanstd))
    scaled = (values.vectors - mean) / np.where(spread > 0, spread, 1)
    return values._replace(vectors=scaled.astype(np.float32))
