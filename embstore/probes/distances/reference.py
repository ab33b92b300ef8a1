"""How far tokens and speakers are from reference speakers. See docs/distances.md."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.distances.spreading import spread
from embstore.schemas.grid import Integers
from embstore.store.read.distances import Points
from embstore.tokens.found import Found

_Numbers = NDArray[np.float64]

_STRIP_DISTANCES = 2**24


class Matched:
    """Tokens that can be held against reference tokens with the same values in some columns."""

    def __init__(
        self, found: Found, match: list[str], is_reference: pl.Series, namesakes: dict[str, str]
    ) -> None:
        people, speaker = found.tokens["speaker"].replace(namesakes), pl.col("speaker")
        self.voices: int = people.filter(is_reference).n_unique()
        """The number of reference speakers."""
        table = found.tokens.select(
            row=pl.int_range(pl.len()),
            key=pl.struct(match).rank("dense"),
            speaker=people.rank("dense"),
            reference=is_reference,
        )
        voices = speaker.filter("reference").n_unique().over("key")
        is_usable = (voices >= min(2, self.voices)) & (speaker.n_unique().over("key") > 1)
        table = table.filter(is_usable).sort("key", ~pl.col("reference"), "speaker", "row")
        few = "fewer than two reference speakers have" if self.voices > 1 else "no one else has"
        self.found = found.narrowed(found.tokens[table["row"]], f"{few} its {' and '.join(match)}")
        self.is_reference = table["reference"]
        self._speakers = table["speaker"].to_numpy()
        sizes = table.group_by("key", maintain_order=True).agg(pl.len(), pl.col("reference").sum())
        self._keys = sizes.select(pl.col("len").cum_sum().alias("end"), "len", "reference").rows()

    def distances(self, points: Points) -> pl.DataFrame:
        """Each token's `distance`, what is `expected` of it, and its `reference_speakers`."""
        parts = spread(lambda key: self._of_one_key(points, *key), self._keys)
        distance, expected, voices = np.hstack(list(parts))
        columns = {"distance": distance, "expected": expected}
        return pl.DataFrame(columns | {"reference_speakers": voices.astype(int)}).fill_nan(None)

    @np.errstate(invalid="ignore", divide="ignore")  # Of no speakers there is no mean.
    def _of_one_key(self, points: Points, end: int, size: int, references: int) -> _Numbers:
        speakers = self._speakers[end - size : end]
        voices, firsts = np.unique(speakers[:references], return_index=True)
        is_other = speakers[:, None] != voices
        to_voices = _to_speakers(points[end - size : end], references, firsts) * is_other
        if self.voices > 1:
            expected = _among_references(_means(to_voices[:references], firsts, 0), is_other)
        else:
            expected = _among_the_rest(to_voices[:, 0], speakers, is_other[:, 0])
        counts = is_other.sum(axis=1)
        return np.array([to_voices.sum(axis=1) / counts, expected, counts])


def _to_speakers(tokens: Points, count: int, firsts: Integers) -> _Numbers:
    """(token, reference speaker). The first `count` tokens are the reference's."""
    references, step = tokens[:count], max(1, _STRIP_DISTANCES // count)
    own = [references] if count <= step else []  # Against itself it takes half the time.
    rest = [tokens[row : row + step] for row in range(count * len(own), len(tokens), step)]
    return np.vstack([_means(each.to(references), firsts, 1) for each in own + rest])


def _means(values: NDArray[np.floating], firsts: Integers, axis: int) -> _Numbers:
    sizes = np.expand_dims(np.diff(firsts, append=values.shape[axis]), 1 - axis)
    return np.asarray(np.add.reduceat(values, firsts, axis, np.float64) / sizes)


def _among_references(between: _Numbers, is_other: NDArray[np.bool_]) -> _Numbers:
    """The mean distance between two reference speakers, neither of whom is the token's."""
    counts = is_other.sum(axis=1)
    total = between.sum() - ~is_other @ (between.sum(axis=0) + between.sum(axis=1))
    return np.where(counts > 1, total / (counts * (counts - 1)), np.nan)


def _among_the_rest(
    distances: _Numbers, speakers: Integers, is_other: NDArray[np.bool_]
) -> _Numbers:
    """A lone reference has no spread, so the other speakers' mean distance stands in."""
    _, speaker = np.unique(speakers, return_inverse=True)
    means, others = np.bincount(speaker, distances) / np.bincount(speaker), speaker.max() - 1
    return np.where(is_other & (others > 0), (means.sum() - means[speaker]) / others, np.nan)


def by_speaker(distances: pl.DataFrame) -> pl.DataFrame:
    """Means over the tokens that have both numbers."""
    return (
        distances.drop_nulls("relative")
        .group_by("model", "layer", "speaker", "reference", maintain_order=True)
        .agg(pl.len().alias("tokens"), pl.col("distance", "expected").mean())
        .pipe(with_relative)
    )


def with_relative(table: pl.DataFrame) -> pl.DataFrame:
    expected = pl.col("expected")
    return table.with_columns(relative=pl.when(expected > 0).then(pl.col("distance") / expected))
