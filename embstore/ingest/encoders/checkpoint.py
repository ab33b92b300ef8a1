"""A model's files: finding them, identifying them and loading them. None of them is ever run."""

import json
import pickle
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from embstore.ingest.fingerprints import content_digest, digest, place_digest
from embstore.schemas.errors import InputError, listing
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.manifest import Model

# In order of preference, as transformers has them.
_WEIGHT_FORMATS = ("model*.safetensors*", "pytorch_model*.bin*")
_SETTINGS = ["config.json", "preprocessor_config.json", "processor_config.json"]
# Saving a model again changes these and not the model.
_INCIDENTAL = {"_name_or_path", "transformers_version", "processor_class"}


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    folder: Path
    config: dict[str, Any]
    preprocessing: dict[str, Any]

    def load(self, architecture: Any, **options: Any) -> Any:
        """Load into a transformers class, in float32, with no weight left random."""
        from safetensors import SafetensorError
        from transformers.utils import logging

        # Its report on unused heads is noise here, and what matters in it is checked below.
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            module, report = architecture.from_pretrained(
                self.folder,
                dtype=torch.float32,
                attn_implementation="sdpa",
                output_loading_info=True,
                **options,
            )
        except (OSError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"The weights of {self.model.name} do not load: {cause}") from error
        if missing := sorted(set(report["missing_keys"]) - {"masked_spec_embed"}):
            raise InputError(
                f"The checkpoint of {self.model.name} lacks encoder weights: {listing(missing)}."
            )
        return module.eval().requires_grad_(False)


def find_checkpoint(request: str, families: Sequence[str]) -> Checkpoint:
    named = None if Path(request).is_dir() else re.fullmatch(r"([\w.-]+)=(.+)", request)
    source = named[2] if named else request
    folder = Path(source).expanduser()
    hub_id = None if folder.is_dir() else source
    if hub_id is not None:
        folder = _download(hub_id, _SETTINGS)

    config = _read_settings(folder / "config.json", source)
    if config.get("model_type") not in families:
        raise InputError(
            f'{source} has the architecture "{config.get("model_type")}". '
            f"embstore encodes with {listing(families, 20)}."
        )
    if "quantization_config" in config or (folder / "adapter_config.json").exists():
        raise InputError(
            f"{source} is quantised or has a PEFT adapter. Save it with plain weights."
        )
    preprocessing = _read_preprocessing(folder, source)
    weights = [(path.name, content_digest(path)) for path in _weight_files(folder, hub_id)]
    model = Model(
        name=named[1] if named else Path(hub_id or folder.resolve()).name,
        family=config["model_type"],
        identity=digest(json.dumps([weights, config, preprocessing], sort_keys=True)),
        origin=digest(hub_id) if hub_id else place_digest(folder),
        hub_id=hub_id,
        revision=folder.name if hub_id else None,
    )
    return Checkpoint(model, folder, config, preprocessing)


def _weight_files(folder: Path, hub_id: str | None) -> list[Path]:
    for pattern in _WEIGHT_FORMATS:
        if hub_id is not None and not any(folder.glob(pattern)):
            _download(hub_id, [pattern], revision=folder.name)
        if files := sorted(folder.glob(pattern)):
            return files
    raise InputError(f"{hub_id or folder} has no model.safetensors or pytorch_model.bin.")


def _download(hub_id: str, patterns: list[str], revision: str | None = None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # Every run asks for the settings. Only weights take long enough to deserve a bar.
    try:
        with disable_progress_bars() if patterns is _SETTINGS else nullcontext():
            return Path(snapshot_download(hub_id, revision=revision, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        raise InputError(
            f'"{hub_id}" is not a folder, and could not be fetched from the Hugging Face hub. '
            f"Check the name and the connection.\n{str(error).strip().splitlines()[0]}"
        ) from error


def _read_preprocessing(folder: Path, source: str) -> dict[str, Any]:
    settings = None
    if (folder / "processor_config.json").exists():
        settings = _read_settings(folder / "processor_config.json", source).get("feature_extractor")
    settings = settings or _read_settings(folder / "preprocessor_config.json", source)
    if settings.get("sampling_rate", SAMPLE_RATE) != SAMPLE_RATE:
        raise InputError(f"{source} takes {settings['sampling_rate']} Hz audio, and not 16 kHz.")
    return settings


def _read_settings(path: Path, source: str) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
        return {key: value for key, value in settings.items() if key not in _INCIDENTAL}
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(
            f"{source} has no readable {path.name}. "
            "Save both the model and its feature extractor there with save_pretrained."
        ) from error
