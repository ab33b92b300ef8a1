"""What a person is looking at. The page keeps it in its address."""

from pydantic import BaseModel, Field, FiniteFloat

from embstore.schemas.layers import Layer


class Plane(BaseModel, frozen=True):
    """All that decides where a token lies on the map."""

    model: str
    layer: Layer
    window: str
    centred: bool = False
    """With each speaker's mean removed."""
    separate: str | None = None
    """The column whose classes a discriminant view separates. None gives principal components."""


class Lasso(BaseModel, frozen=True):
    """An outline on one map. It selects the same tokens on every other."""

    plane: Plane
    corners: tuple[tuple[FiniteFloat, FiniteFloat], ...] = Field(min_length=3, max_length=200)


class View(Plane, frozen=True):
    colour: str = "speaker"
    filters: dict[str, list[str]] = {}
    """The values to keep, by column. For numbers, also ranges such as 0.5..2."""
    search: str = ""
    lasso: Lasso | None = None
    sort: str | None = None
    descending: bool = False
    probe: int = Field(default=0, ge=0)
    """Which of the results' probes gives the errors."""

    @property
    def plane(self) -> Plane:
        return Plane(**self.model_dump(include=set(Plane.model_fields)))
