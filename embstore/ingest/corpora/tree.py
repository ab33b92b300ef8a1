"""The files of a corpus, and which audio each annotation belongs to."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import product
from pathlib import Path

from embstore.ingest.corpora.corpus import Failure
from embstore.ingest.corpora.naming import stem
from embstore.ingest.paths import absolute, as_on_disk
from embstore.inputs.names import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from embstore.inputs.text import composed
from embstore.schemas.errors import InputError, listing

ALIGNMENT_INDEX = "alignment.parquet"
"""Marks a folder that `embstore align` wrote."""

_Parts = tuple[str, ...]
"""Those of a folder's path, which are much faster to compare than paths."""


class Tree:
    """What lies under a folder, or beside a single file, and under the `--audio` folder."""

    def __init__(self, root: Path, audio_root: Path | None = None) -> None:
        self.root = absolute(root)
        self.folder = self.root if self.root.is_dir() else self.root.parent
        self.audio_root = audio_root and absolute(audio_root)
        self.failures: list[Failure] = []
        self._by_stem = cache(self._sounds_by_stem)

    @cached_property
    def files(self) -> list[Path]:
        if self.root.is_dir():
            return list(self._walk(self.root))
        return sorted(path for path in self.folder.iterdir() if stem(path) == stem(self.root))

    @cached_property
    def sounds(self) -> list[Path]:
        files = self._walk(self.audio_root) if self.audio_root else self.files
        sounds = dict.fromkeys(path for path in files if path.suffix.lower() in AUDIO_SUFFIXES)
        videos = {path for path in sounds if path.suffix.lower() in VIDEO_SUFFIXES}
        if videos:  # A sound file beside its video is the track that was annotated.
            tracks = {(path.parent, stem(path)) for path in sounds if path not in videos}
            videos = {path for path in videos if (path.parent, stem(path)) in tracks}
        # SA1.WAV.wav is a converted copy of SA1.WAV.
        copies = {path for path in sounds if "." in path.stem and path.with_suffix("") in sounds}
        return [path for path in sounds if path not in copies and path not in videos]

    def item(self, path: Path) -> str:
        """How messages name a file. They go into the store, so it is never an absolute path."""
        for top in (self.audio_root, self.folder):
            if top and path.parts[: len(top.parts)] == top.parts:  # relative_to is far slower.
                return "/".join(path.parts[len(top.parts) :]) or "."
        return path.name

    def locate(self, written: str, folder: Path) -> Path:
        """The audio that a manifest in this folder names: under `--audio`, or from it upwards."""
        path = Path(written.replace("\\", "/"))
        if self.audio_root:
            namesakes = self._namesakes(path)
            same_type = [each for each in namesakes if each.suffix == path.suffix]
            if len(nearest := _nearest(path, same_type or namesakes)) == 1:
                return nearest[0]
            raise InputError(
                f"The --audio folder has {len(nearest) or 'no'} files that could be {path.name}."
            )
        places = (as_on_disk(absolute(top / path)) for top in (folder, *folder.parents))
        return next(filter(os.path.exists, places), absolute(folder / path))

    def audio_of(self, annotation: Path) -> Path | None:
        """The audio beside the file, or else its namesake in a tree of the same shape."""
        if (beside := self._by_folder.get(annotation.parts[:-1])) is not None:
            return next(iter(beside.get(stem(annotation), ())), None)
        scope = annotation.parts[:-1]  # AAA/textgrid/1 is never BBB/wav/1.
        while scope and (scope, None) not in self._folders:
            scope = scope[:-1]
        nearest = _nearest(annotation, self._namesakes(annotation, scope))
        if len({each.parent for each in nearest}) > 1:
            raise InputError(
                f"{annotation.name} could belong to {listing(map(self.item, nearest))}. "
                "Put it in a folder with the name of its audio's folder."
            )
        return nearest[0] if nearest else None

    def recordings(self) -> list[list[Path]]:
        """The sound files, with those of one folder and name together."""
        wanted = None if self.root.is_dir() else stem(self.root)
        by_name = (each for folder in self._by_folder.values() for each in folder.items())
        return [paths for name, paths in by_name if wanted in (None, name)]

    def names_a_sound(self, path: Path) -> bool:
        """Also with more suffixes, as in a.en.txt."""
        return any(name in self._by_stem((), None) for name in (stem(path), stem(Path(path.stem))))

    def outermost(self, files: Collection[Path]) -> list[Path]:
        """Those of the files that are nearest to the top, which must share a folder."""
        depth = min((len(path.parts) for path in files), default=0)
        top = [path for path in files if len(path.parts) == depth]
        if len(folders := sorted({self.item(path.parent) for path in top})) > 1:
            raise InputError(
                f"{self.root.name} holds several corpora: {listing(folders)}. Name one."
            )
        return top

    def _namesakes(self, path: Path, scope: _Parts = ()) -> list[Path]:
        """The sounds of this file's name below `scope`. ann/sa1 is never bob/sa1."""
        name = composed(path.parent.name)
        own = name if ((), name) in self._folders else None
        return self._by_stem(scope, own).get(stem(path), [])

    def _sounds_by_stem(self, scope: _Parts, folder_name: str | None) -> dict[str, list[Path]]:
        sounds: dict[str, list[Path]] = defaultdict(list)
        for folder in self._folders.get((scope, folder_name), ()):
            for name, paths in self._by_folder[folder].items():
                sounds[name] += paths
        return sounds

    @cached_property
    def _by_folder(self) -> dict[_Parts, dict[str, list[Path]]]:
        folders: dict[_Parts, dict[str, list[Path]]] = defaultdict(dict)
        for path in self.sounds:
            folders[path.parts[:-1]].setdefault(stem(path), []).append(path)
        return folders

    @cached_property
    def _folders(self) -> dict[tuple[_Parts, str | None], list[_Parts]]:
        """The folders that have audio, by each folder above them and by their name or None."""
        found = defaultdict(list)
        for folder in self._by_folder:
            for depth, name in product(range(len(folder) + 1), (composed(folder[-1]), None)):
                found[folder[:depth], name].append(folder)
        return found

    def _walk(self, top: Path) -> Iterator[Path]:
        """Every file that is not hidden, in order. Linked folders are followed, each once."""

        def refuse(error: OSError) -> None:
            cause = f"The folder cannot be read: {error.strerror}."
            self.failures.append(Failure(self.item(Path(error.filename)), cause))

        seen: set[str] = set()
        for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
            # An alignment that was written inside its corpus is no part of that corpus.
            if (real := os.path.realpath(folder)) in seen or (seen and ALIGNMENT_INDEX in files):
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            parent = Path(folder)
            yield from (parent / name for name in sorted(files) if name[0] not in ".~")


def _nearest(path: Path, candidates: list[Path]) -> list[Path]:
    """The candidates whose innermost folders agree longest with the path's."""
    for depth, folder in enumerate(map(composed, reversed(path.parts[:-1])), 2):
        agreeing = [each for each in candidates if composed(each.parts[-depth:][0]) == folder]
        if len(candidates) == 1 or not agreeing:
            break
        candidates = agreeing
    return candidates
