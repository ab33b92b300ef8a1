"""The files that hold an encoder's tensors, and those tensors."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from zipfile import is_zipfile

import torch
from torch import Tensor

from embstore.ingest.encoders.repository import Repository
from embstore.schemas.errors import InputError

_INDEX = ".index.json"
# In order of preference, as transformers has them.
_ENTRIES = [
    name + end for name in ("model.safetensors", "pytorch_model.bin") for end in ("", _INDEX)
]


def weight_files(repository: Repository, prefix: str) -> list[Path]:
    """The one file of weights, or else an index and those of its shards that the encoder needs."""
    entry = next((name for name in _ENTRIES if name in repository.names), None)
    if entry is None:
        raise repository.lacks("model.safetensors or pytorch_model.bin")
    path = repository.fetch(entry)
    if not entry.endswith(_INDEX):
        return [path]
    try:
        shards = json.loads(path.read_bytes())["weight_map"]
        needed = sorted({shards[name] for name in _of_encoder(shards, prefix)})
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not an index of weights. Copy it again.") from error
    return sorted([path, *map(repository.fetch, needed)])


def read_tensors(files: Sequence[Path], prefix: str) -> dict[str, Tensor]:
    """By their names in the encoder. The files are mapped, so the other tensors are never read."""
    from safetensors.torch import load_file

    tensors: dict[str, Tensor] = {}
    for path in files:
        if path.suffix == ".safetensors":
            tensors |= load_file(path)
        elif not path.name.endswith(_INDEX):
            tensors |= torch.load(path, "cpu", weights_only=True, mmap=is_zipfile(path))
    return {inner: tensors[name] for name, inner in _of_encoder(tensors, prefix).items()}


def _of_encoder(names: Iterable[str], prefix: str) -> dict[str, str]:
    """Each with its name inside the encoder. One that was saved by itself has no prefix."""
    matches = {name: re.match(prefix, name) for name in names}
    inner = {name: name[match.end() :] for name, match in matches.items() if match}
    return inner or {name: name for name in matches}
