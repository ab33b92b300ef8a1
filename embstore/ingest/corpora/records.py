"""Text files with a record on each line, as TIMIT, Buckeye, Kaldi and CORAAL have them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from embstore.inputs.text import read_text
from embstore.schemas.errors import InputError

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
            raise InputError(f'{self.place}: "{self.text[:80]}" is not of the form "{form}".')
        return fields + [""] * (len(names) - len(fields))

    def number(self, field: str) -> float:
        if not _NUMBER.fullmatch(field):
            raise InputError(f'{self.place}: "{field[:80]}" is not a number.')
        return float(field.replace(",", "."))


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that are not blank."""
    for position, text in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        if text.strip():
            yield Line(path.name, position, text)
