"""Users' text files."""

import codecs
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from embstore.schemas.errors import InputError

MAX_TEXT_BYTES = 2**30

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # It starts as UTF-16's does.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_assumed = ContextVar("encoding", default="utf-8")


def check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise InputError(
            f'There is no encoding "{name}". Try cp1252 (Windows), mac-roman, cp1250 or shift-jis.'
        ) from error
    return name


@contextmanager
def assumed_encoding(name: str | None) -> Iterator[None]:
    """What --encoding does: within, this thread reads files without a byte-order mark so."""
    before = _assumed.set(check_encoding(name) if name else _assumed.get())
    try:
        yield
    finally:
        _assumed.reset(before)


def read_text(path: Path, encoding: str | None = None, *, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file's text, `composed`. Give `encoding` where the format fixes it, as JSON and TOML do."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path.name} is over the limit of {max_bytes // 2**20:,} MiB for such a file. "
                "Split it."
            )
        return decode(path.read_bytes(), path.name, encoding)
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error


def decode(data: bytes, place: str, encoding: str | None = None) -> str:
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    name = marked or encoding or _assumed.get()
    try:
        text = data.decode(name)
        before, null, _ = text.partition("\0")
        if not null:
            if not (marked or data.isascii() or codecs.lookup(name).name.startswith("utf-8")):
                _refuse_utf8(data, place, name)
            return composed(text.removeprefix("\ufeff"))
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(name, "replace")
    line = 1 + max(before.count("\n"), before.count("\r"))
    option = ", or name its encoding, as in --encoding cp1252 (Windows) or --encoding mac-roman"
    raise InputError(
        f"{place}, line {line}: this is not {name.upper()} text. "
        f"Save it as UTF-8{'' if marked or encoding else option}."
    )


def _refuse_utf8(data: bytes, place: str, name: str) -> None:
    """One option holds for all of a command's files, and would garble any that are UTF-8."""
    with suppress(UnicodeDecodeError):
        data.decode("utf-8")
        raise InputError(
            f"{place} can be read as UTF-8, and --encoding {name} would give it other letters. "
            "Save it as UTF-8 with a byte-order mark, or save all as UTF-8 and drop the option."
        )


def composed(text: str) -> str:
    """The one Unicode form, NFC, in which names and labels are compared and stored."""
    return unicodedata.normalize("NFC", text)
