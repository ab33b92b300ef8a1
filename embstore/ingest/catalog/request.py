"""What a user says about a corpus in one run, and what the store remembers from earlier ones."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import polars as pl
from pydantic import JsonValue, TypeAdapter

from embstore.ingest.corpora.reading import Reading
from embstore.ingest.paths import absolute
from embstore.schemas.errors import InputError, listing

Options = dict[str, JsonValue]

_READING = TypeAdapter(Reading)
_FIELDS = [each.name for each in fields(Reading)]


@dataclass(frozen=True)
class Request:
    """Whatever is left at its default is as it was when the corpus was last ingested."""

    reading: Reading = field(default_factory=Reading)
    metadata: pl.DataFrame | None = None
    tokens: pl.DataFrame | None = None
    """A sheet, to whose tokens long recordings without annotations are cut down."""
    same_speakers: bool = False
    forget: Sequence[str] = ()
    """Options, as the command line spells them, that go back to their defaults."""
    prune: bool = False
    readmit: Sequence[str] = ()

    def __post_init__(self) -> None:
        known = [*map(_spelt, _FIELDS), "metadata", "tokens", "same-speakers"]
        if unknown := [name for name in self.forget if _spelt(name) not in known]:
            raise InputError(f"--forget takes {listing(known, 30)}, and not {listing(unknown)}.")

    def forgets(self, name: str) -> bool:
        return _spelt(name) in map(_spelt, self.forget)


def recall(request: Request, earlier: Sequence[Options], folder: Path) -> Reading:
    """The options that were given, and for the rest those that `earlier` readings agree on."""
    given, recalled = _changed(request.reading), {}
    for name in _FIELDS:
        values = [each[name] for each in earlier if name in each]
        if name in given or request.forgets(name) or not values:
            continue
        remedy = f"Give it again, or go without: --forget {_spelt(name)}"
        if None in values:
            raise InputError(
                f"{folder.name} was read with a --{_spelt(name)} that the store may not keep, "
                f"since it has an absolute path or a withdrawn speaker's name. {remedy}"
            )
        if values != values[:1] * len(earlier):
            raise InputError(
                f"The parts of {folder.name} were not read with the same --{_spelt(name)}. {remedy}"
            )
        recalled[name] = values[0]
    if isinstance(audio := recalled.get("audio"), str):
        recalled["audio"] = str(absolute(folder / audio))
    return _READING.validate_python(given | recalled)


def as_options(reading: Reading, folder: Path) -> Options:
    """What the store keeps of a reading: the options that were set, with no absolute path."""
    options = _changed(reading)
    if reading.audio:
        # A path that climbs to the top of the file system is absolute in all but name.
        shared = Path(os.path.commonpath([absolute(reading.audio), folder]))
        options["audio"] = os.path.relpath(reading.audio, folder) if shared.name else None
    return options


def command_line(options: Mapping[str, JsonValue]) -> str:
    words = []
    for name, value in options.items():
        for each in value if isinstance(value, list) else [value]:
            words += [f"--{_spelt(name)}", *([] if each is True or each is None else [str(each)])]
    return shlex.join(words)


def _changed(reading: Reading) -> Options:
    options: Options = _READING.dump_python(reading, mode="json", exclude_defaults=True)
    return options


def _spelt(name: str) -> str:
    """The option for a field. One that repeats is in the plural as a field."""
    repeats = isinstance(getattr(Reading, name, None), tuple)
    return (name.removesuffix("s") if repeats else name).lstrip("-").replace("_", "-")
