"""Users' text files."""

import codecs
from contextlib import suppress
from pathlib import Path

from embstore.schemas.errors import InputError

MAX_TEXT_BYTES = 2**30


def read_text(path: Path) -> str:
    """Read what Praat, Windows and spreadsheets write: UTF-16 with its mark, UTF-8, or Latin-1.

    By rule, since a statistical detector takes some valid UTF-8 for Windows-1252.
    """
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path.name} is over the limit of 1 GiB for a text file. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif data.startswith(codecs.BOM_UTF8):
        encodings = ["utf-8-sig"]
    else:
        encodings = ["utf-8", "cp1252"]
    for encoding in encodings:
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding)):
                return text
    raise InputError(f"{path.name} is not text in a known encoding. Save it as UTF-8 text.")
