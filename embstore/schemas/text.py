"""Users' text files."""

from pathlib import Path

import charset_normalizer

from embstore.schemas.errors import InputError

MAX_TEXT_BYTES = 2**30

# What Praat, Windows and spreadsheets write. A longer list makes short files a matter of chance.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path.name} is over the limit of 1 GiB for a text file. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error
    text = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    ).best()
    if text is None:
        raise InputError(f"{path.name} is not text in a known encoding. Save it as UTF-8.")
    return str(text)
