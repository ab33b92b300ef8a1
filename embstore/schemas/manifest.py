"""The manifest: the one file of a store that changes. See docs/format.md."""

import hashlib
import json
import os
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError

from embstore.schemas.errors import StoreError
from embstore.schemas.grid import FrameGrid
from embstore.schemas.layers import Layer

MANIFEST = "manifest.json"
FORMAT_VERSION = 2
INT8_BLOCK = 32
"""The number of features that share a scale."""

Precision = Literal["float16", "int8"]

Context = Literal["utterance", "clip", "cutoff"]
"""What was heard: an utterance, a token's part alone, or an utterance up to a window's end."""


class Record(BaseModel, frozen=True, extra="forbid"):
    """Unknown fields are refused: ignoring one could mean misreading the data."""

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class TableFile(Record, frozen=True):
    """An immutable Parquet file."""

    path: str
    rows: int
    sha256: str


class Model(Record, frozen=True):
    """An encoder as the store knows it."""

    name: str
    """With its variant after a colon, if it is one: "wav2vec2-base:untrained"."""
    family: str
    kind: Literal["trained", "untrained", "acoustic"] = "trained"
    identity: str
    """A digest of the weights, the configuration and the preprocessing."""
    origin: str
    """A digest of where it came from, which tells a retrained model from a namesake."""
    hub_id: str | None = None
    revision: str | None = None

    @property
    def request(self) -> str:
        """What `ingest --model` takes for it. A store does not know where a folder was."""
        name, colon, variant = self.name.partition(":")
        place = self.family if self.kind == "acoustic" else self.hub_id or f"FOLDER/{name}"
        alias = "" if place.rpartition("/")[2] == name else f"{name}="
        return f"{alias}{place}{colon}{variant}"


class AccuracyCheck(Record, frozen=True):
    """The worst relative error of a layer that an ingest measured: of a device, or of int8."""

    device: str
    arithmetic: str
    error: float
    bound: float
    utterances: int


class FeatureSet(Record, frozen=True):
    """Some layers of one model on one frame grid: the unit of storage."""

    id: str = Field(pattern=r"^[A-Za-z0-9-]+$")
    model: Model
    grid: FrameGrid
    layers: tuple[Layer, ...]
    features: int
    context: Context = "utterance"
    padded_to: int = 0
    """The number of samples to which shorter clips were filled up with zeros."""
    has_gaps: bool = False
    """Whether a value can be undefined, as a formant can. It is then NaN."""
    feature_names: tuple[str, ...] = ()
    by_speaker: bool = False
    """Whether values depend on other audio of their speaker, as a formant's ceiling does."""
    precision: Precision = "float16"
    compressed: bool = False
    retired: bool = False
    """Whether other weights have since been ingested under the model's name."""
    chunk_frames: int
    chunk_layers: Literal[1] | None = None
    """None for all of them, as in version 1."""
    shard_frames: int
    next_position: int = 0
    index: tuple[TableFile, ...] = ()
    shards: tuple[TableFile, ...] = ()
    frames: int = 0
    bytes: int = 0
    checks: tuple[AccuracyCheck, ...] = ()

    @property
    def name(self) -> str:
        """What readers ask for."""
        return f"{self.model.name}@{self.model.identity[:8]}" if self.retired else self.model.name

    @property
    def utterances(self) -> int:
        return sum(file.rows for file in self.index)

    @property
    def width(self) -> int:
        """The last dimension of the stored array."""
        return self.features + (-(-self.features // INT8_BLOCK) if self.precision == "int8" else 0)

    @property
    def layer_bytes(self) -> int:
        """The size of one frame of one layer."""
        return self.width * (1 if self.precision == "int8" else 2)

    @property
    def frame_bytes(self) -> int:
        return len(self.layers) * self.layer_bytes

    @property
    def chunk_depth(self) -> int:
        return self.chunk_layers or len(self.layers)

    @property
    def chunks_per_block(self) -> int:
        """How many chunks hold all layers of `chunk_frames` rows."""
        return len(self.layers) // self.chunk_depth


class CorpusEntry(Record, frozen=True):
    """A corpus as the store knows it."""

    id: str = Field(pattern=r"^[0-9a-f]+$")
    name: str
    place: str
    """A digest of the path at which it was last read."""
    options: dict[str, dict[str, JsonValue]] = {}
    """The options that it was read with, by layout. None hides a value, such as a path."""
    same_speakers: bool = False
    """Whether its speakers are those of the same names in the other corpora."""

    @property
    def metadata(self) -> str:
        """The name of its sheet's table."""
        return f"metadata-{self.id}"


class Manifest(Record, frozen=True):
    version: int = Field(default=FORMAT_VERSION, exclude=True)
    commit: int = 0
    speakers: int = 0
    speaker_origins: dict[str, int] = {}
    """How many speakers have their names from each origin, where that is known."""
    seconds: float = 0.0
    corpora: tuple[CorpusEntry, ...] = ()
    tables: dict[str, TableFile] = {}
    sets: tuple[FeatureSet, ...] = ()

    @property
    def bytes_of_shards(self) -> int:
        return sum(each.bytes for each in self.sets)

    @property
    def files(self) -> list[TableFile]:
        """Every table file that it names."""
        of_sets = (file for each in self.sets for file in (*each.index, *each.shards))
        return [*self.tables.values(), *of_sets]

    def rows(self, table: str) -> int:
        return self.tables[table].rows if table in self.tables else 0

    @property
    def checksum(self) -> str:
        """Identifies this snapshot."""
        return _checksum(self._body())

    def _body(self) -> dict[str, Any]:
        # A manifest of an earlier version keeps its checksum, by which results name it.
        return self.model_dump(mode="json", exclude_unset=self.version < FORMAT_VERSION)

    def to_json(self) -> bytes:
        header = {"format": "embstore", "version": self.version, "checksum": self.checksum}
        return json.dumps(header | self._body(), indent=1).encode()

    @classmethod
    def from_json(cls, data: bytes, place: str) -> Self:
        try:
            body = json.loads(data)
            # A later version promises only the first two.
            kind, version = body.pop("format"), body.pop("version")
            checksum = body.pop("checksum", None)
            if kind == "embstore" and version > FORMAT_VERSION:
                raise StoreError(
                    f"{place} has format version {version}, and this embstore reads up to "
                    f"{FORMAT_VERSION}. Upgrade embstore."
                )
            if version < 1 or (kind, checksum) != ("embstore", _checksum(body)):
                raise ValueError("the checksum does not match")
            return cls.model_validate(body | {"version": version})
        except ValidationError as error:
            raise StoreError(
                f"{place} uses something that this embstore does not know. Upgrade embstore."
            ) from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise StoreError(
                f"{place} is damaged, or is not an embstore manifest. Restore it from a copy."
            ) from error


def place_digest(path: str | os.PathLike[str]) -> str:
    """Stands for a path, which a store must not hold."""
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]


def _checksum(body: dict[str, Any]) -> str:
    text = json.dumps(body, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
