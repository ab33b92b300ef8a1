"""Names that come from paths."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath

from embstore.ingest.audio import AUDIO_SUFFIXES


def stem(path: PurePath) -> str:
    """What a recording's files have in common, whatever their case: sa1 for SA1.WAV.wav too."""
    inner = PurePath(path.stem)
    return (inner.stem if inner.suffix.lower() in AUDIO_SUFFIXES else inner.name).casefold()


def recording_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Each file's stem, with as many of its folders as it takes to tell it from the others."""
    names = {path: path.stem for path in paths}
    for depth in range(2, max((len(path.parts) for path in names), default=0)):
        uses = Counter(names.values())
        for path, name in names.items():
            if uses[name] > 1:
                names[path] = "/".join((*path.parts[1:-1], path.stem)[-depth:])
    return names


def folder_speaker(path: Path) -> str:
    """The file's folder, or the one above in LibriSpeech's speaker/chapter/speaker-chapter-n."""
    outer, inner = path.parent.parent.name, path.parent.name
    in_a_chapter = outer and path.name.replace("_", "-").startswith(f"{outer}-{inner}-")
    return outer if in_a_chapter else inner


def absolute(path: Path) -> Path:
    """Without following links, since a link's own name and folder are the ones that count."""
    return Path(os.path.normpath(path.absolute()))
