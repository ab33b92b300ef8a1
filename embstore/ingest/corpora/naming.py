"""Names that come from paths."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath

from embstore.inputs.names import AUDIO_SUFFIXES
from embstore.inputs.text import composed

_AUDIO_FOLDERS = frozenset({"audio", "flac", "wav", "wavs"})
_TIMIT = re.compile(r"dr[1-8]/[fm][a-z]{3}\d", re.IGNORECASE)


def stem(path: PurePath) -> str:
    """What a recording's files have in common, whatever their case: sa1 for SA1.WAV.wav too."""
    name = path.stem
    inner, dot, suffix = name.rpartition(".")
    return composed(inner if inner and dot + suffix.lower() in AUDIO_SUFFIXES else name).casefold()


def recording_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Each file's stem, with as many of its folders as it takes to tell it from the others."""
    names = {path: composed(path.stem) for path in paths}
    for depth in range(2, max((len(path.parts) for path in names), default=0)):
        uses = Counter(names.values())
        for path, name in names.items():
            if uses[name] > 1:
                names[path] = composed("/".join((*path.parts[1:-1], path.stem)[-depth:]))
    return names


def folder_speaker(path: Path) -> str:
    """The file's folder, or the one above a chapter's folder or one with a name such as wav."""
    outer, inner = path.parent.parent.name, path.parent.name
    is_above = outer and (inner.lower() in _AUDIO_FOLDERS or _is_in_a_chapter(path))
    return composed(outer if is_above else inner)


def is_laid_out_by_speaker(path: Path) -> bool:
    """Whether the names on the way to the file bear out `folder_speaker`."""
    return _is_in_a_chapter(path) or _TIMIT.fullmatch("/".join(path.parts[-3:-1])) is not None


def _is_in_a_chapter(path: Path) -> bool:
    """As in LibriSpeech's speaker/chapter/speaker-chapter-n."""
    return path.name.replace("_", "-").startswith(f"{path.parent.parent.name}-{path.parent.name}-")
