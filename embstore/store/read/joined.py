"""The vectors of several models side by side, as `mfcc+formants` asks."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import dask.array as da
import xarray as xr

from embstore.schemas.errors import InputError
from embstore.store.read.pooling import Pooling
from embstore.store.read.views import Selection


@dataclass(frozen=True)
class Joined(Selection):
    """Its layers and frames are one member's. A member with one layer is joined to each layer."""

    members: Sequence[Selection]

    @classmethod
    def of(cls, members: Sequence[Selection], lead: Selection) -> Self:
        if lead.statistic == "frames":
            raise InputError("Joined models do not share their frames. Export each alone.")
        return cls(
            **{each.name: getattr(lead, each.name) for each in fields(lead)}, members=members
        )

    @property
    def model(self) -> str:
        return "+".join(each.model for each in self.members)

    @property
    def feature_names(self) -> list[str]:
        width = sum(len(each.feature_names) for each in self.members)
        return [f"feature_{number}" for number in range(width)]

    @cached_property
    def poolings(self) -> list[Pooling]:
        return [pooling for each in self.members for pooling in each.poolings]

    def view(self, rows: slice = slice(None)) -> xr.DataArray:
        views = [each.view(rows) for each in self.members]
        own = views[[each.placements is self.placements for each in self.members].index(True)]
        parts = [da.broadcast_to(each.data, (*own.shape[:2], each.shape[2])) for each in views]
        return xr.DataArray(da.concatenate(parts, axis=2), own.coords, own.dims, self.model)
