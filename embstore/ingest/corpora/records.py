"""Annotation files, and the lines of those that have a record on each."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json

from embstore.inputs.text import read_text
from embstore.schemas.errors import InputError

MAX_TIERED_BYTES = 100 * 2**20
"""For one recording. An hour's words and phones take 6 MiB as a TextGrid, or 12 in UTF-16."""
MAX_LINED_BYTES, MAX_LINES = 20 * 2**20, 1_000_000

_TIERED = (".textgrid", ".eaf", ".json")
_ALWAYS_UTF8 = (".eaf", ".json", ".vtt")
_LINE = re.compile(r"(?=[\s\S])([^\r\n]*)(?:\r\n?|\n)?")
_NUMBER = re.compile(r"[-+]?(\d{1,12}([.,]\d*)?|[.,]\d+)([eE][-+]?0?\d)?", re.ASCII)


class Line(NamedTuple):
    file: str
    position: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.position}"

    def fields(self, form: str, separator: str | None = None) -> list[str]:
        """A field for each word of `form`. The last takes the rest, and one in [ ] may be empty."""
        names = form.split()
        fields = [each.strip() for each in self.text.split(separator, len(names) - 1)]
        if len(fields) < sum(not name.startswith("[") for name in names):
            raise self.unlike(form)
        return fields + [""] * (len(names) - len(fields))

    def unlike(self, form: str) -> InputError:
        return InputError(f'{self.place}: "{self.text[:80]}" is not of the form "{form}".')

    def number(self, field: str) -> float:
        if not _NUMBER.fullmatch(field):
            raise InputError(f'{self.place}: "{field[:80]}" is not a number.')
        return float(field.replace(",", "."))

    def seconds(self, field: str) -> float:
        """A time in seconds, or as a clock shows it: 1:02.5 or 00:01:02,500."""
        counts = map(self.number, reversed(field.split(":", 2)))
        return round(sum(count * 60**place for place, count in enumerate(counts)), 9)


class Entry(BaseModel):
    """An object in a JSON file."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def checked(cls, value: object, place: str) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, fault["loc"])) or "the entry"
            raise InputError(f"{place}: {field} does not fit the format. {fault['msg']}.") from None


class AnnotationFile:
    """A file about one recording. It is decoded once, however many formats look at it."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self.unparsed: dict[str, str] = {}
        """The cause for each line that was passed over, by its place."""

    @contextmanager
    def attempt(self, place: str) -> Iterator[None]:
        """A line or entry that cannot be parsed costs its utterance, and not the file."""
        try:
            yield
        except InputError as error:
            self.unparsed[place] = str(error)

    @cached_property
    def text(self) -> str:
        name = self.name.lower()
        limit = MAX_TIERED_BYTES if name.endswith(_TIERED) else MAX_LINED_BYTES
        encoding = "utf-8" if name.endswith(_ALWAYS_UTF8) else None
        return read_text(self.path, encoding, max_bytes=limit)

    @cached_property
    def opening(self) -> str:
        """Enough to tell its format by. A file that cannot be read fails only once it is needed."""
        try:
            return self.text[:4000]
        except InputError:
            return ""

    def lines(self) -> Iterator[Line]:
        if max(map(self.text.count, "\r\n")) > MAX_LINES:
            raise InputError(f"{self.name} is over the limit of {MAX_LINES:,} lines. Split it.")
        return lines_of(self.text, self.name)


Files = Mapping[str, AnnotationFile]
"""A recording's annotation files, by their suffix in lower case."""


def having(files: Files, *suffixes: str) -> Files:
    return {suffix: files[suffix] for suffix in suffixes if suffix in files}


def opening_with(files: Files, pattern: re.Pattern[str], *suffixes: str) -> Files:
    """The first of these files whose opening has the pattern, whatever its suffix claims."""
    for suffix in suffixes:
        if suffix in files and pattern.search(files[suffix].opening):
            return {suffix: files[suffix]}
    return {}


def parse_json(text: str, place: str) -> object:
    try:
        return from_json(text)
    except ValueError as error:
        raise InputError(f"{place} is not JSON: {error}.") from error


def read_lines(path: Path, encoding: str | None = None) -> Iterator[Line]:
    return lines_of(read_text(path, encoding), path.name)


def lines_of(text: str, file: str) -> Iterator[Line]:
    """The lines that are not blank."""
    for position, line in enumerate(_LINE.finditer(text), 1):
        if line[1].strip():
            yield Line(file, position, line[1])
