"""A model's files: finding them, identifying them and loading them. None of them is ever run."""

import json
import pickle
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from embstore.ingest.encoders.spec import ModelSpec
from embstore.ingest.fingerprints import content_digest, digest
from embstore.ingest.paths import absolute
from embstore.schemas.errors import InputError, listing
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.manifest import Model, place_digest

# In order of preference, as transformers has them.
_WEIGHT_FORMATS = ("model*.safetensors*", "pytorch_model*.bin*")
_SETTINGS = ["config.json", "preprocessor_config.json", "processor_config.json"]
_ADAPTER = ".adapter_layer."
# Saving a model again changes these and not the model.
_INCIDENTAL = {"_name_or_path", "transformers_version", "processor_class"}


@dataclass(frozen=True)
class Checkpoint:
    spec: ModelSpec
    model: Model
    folder: Path
    config: dict[str, Any]
    preprocessing: dict[str, Any]

    def load(self, architecture: Any, attention: str, **options: Any) -> Any:
        """As a transformers class in float32. `attention` overrides any kernel that it names."""
        from transformers.utils import logging

        # Its report on unused heads is noise here, and what matters in it is checked below.
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        # That adapter subsamples the encoder's output for a decoder, and is no part of a layer.
        settings = self.config | {"add_adapter": False, "attn_implementation": attention}
        config = architecture.config_class(**settings)
        if self.spec.seed is None:
            module = self._load_weights(architecture, config, attention, options)
        else:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self.spec.seed)
                module = architecture(config).float()
        return module.eval().requires_grad_(False)

    def _load_weights(
        self, architecture: Any, config: Any, attention: str, options: dict[str, Any]
    ) -> Any:
        from safetensors import SafetensorError

        try:
            module, report = architecture.from_pretrained(
                self.folder,
                config=config,
                dtype=torch.float32,
                attn_implementation=attention,
                output_loading_info=True,
                **options,
            )
            missing = set(report["missing_keys"]) - {"masked_spec_embed"}
            if self.spec.language:
                path = self.folder / _adapter_file(self.spec.language)
                missing = {name for name in missing if _ADAPTER not in name} | _adapt(module, path)
        except (OSError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"The weights of {self.model.name} do not load: {cause}") from error
        if missing:
            names = listing(sorted(missing))
            raise InputError(f"The checkpoint of {self.model.name} lacks encoder weights: {names}.")
        return module


def find_checkpoint(spec: ModelSpec, families: Sequence[str]) -> Checkpoint:
    base = spec.base
    folder = Path(base).expanduser()
    hub_id = None if folder.is_dir() else base
    if hub_id is not None:
        folder = _download(hub_id, _SETTINGS)

    config = _read_settings(folder / "config.json", base)
    if config.get("model_type") not in families:
        raise InputError(
            f'{base} has the architecture "{config.get("model_type")}". '
            f"embstore encodes with {listing(families, 20)}."
        )
    if "quantization_config" in config or (folder / "adapter_config.json").exists():
        raise InputError(f"{base} is quantised or has a PEFT adapter. Save it with plain weights.")
    preprocessing = _read_preprocessing(folder, base)
    weights: list[object]
    if spec.seed is None:
        files = _weight_files(folder, hub_id) + _adapter_files(spec, folder, hub_id, config)
        weights = [(path.name, content_digest(path)) for path in files]
    else:  # What a seed gives depends on these.
        weights = [spec.seed, version("torch"), version("transformers")]
    model = Model(
        name=spec.name(Path(hub_id or absolute(folder)).name),
        kind="trained" if spec.seed is None else "untrained",
        family=config["model_type"],
        identity=digest(json.dumps([weights, config, preprocessing], sort_keys=True)),
        origin=digest(hub_id) if hub_id else place_digest(folder),
        hub_id=hub_id,
        revision=folder.name if hub_id else None,
    )
    return Checkpoint(spec, model, absolute(folder), config, preprocessing)


def _weight_files(folder: Path, hub_id: str | None) -> list[Path]:
    for pattern in _WEIGHT_FORMATS:
        if hub_id is not None and not any(folder.glob(pattern)):
            _download(hub_id, [pattern], revision=folder.name)
        if files := sorted(folder.glob(pattern)):
            return files
    raise InputError(f"{hub_id or folder} has no model.safetensors or pytorch_model.bin.")


def _adapter_file(language: str) -> str:
    return f"adapter.{language}.safetensors"


def _adapter_files(
    spec: ModelSpec, folder: Path, hub_id: str | None, config: dict[str, Any]
) -> list[Path]:
    if spec.language is None:
        return []
    path = folder / _adapter_file(spec.language)
    if hub_id is not None and not path.exists():
        _download(hub_id, [path.name], revision=folder.name)
    if not (config.get("adapter_attn_dim") and path.exists()):
        raise InputError(
            f'{spec.base} has no adapter for the language "{spec.language}" ({path.name}).'
        )
    return [path]


def _adapt(module: Any, path: Path) -> set[str]:
    """Put a language's adapters into the module, and return those that the file lacks."""
    from safetensors.torch import load_file

    prefix = f"{module.base_model_prefix}."
    weights = {name.removeprefix(prefix): weight for name, weight in load_file(path).items()}
    untouched = module.load_state_dict(weights, strict=False).missing_keys
    return {name for name in untouched if _ADAPTER in name}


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


def _read_preprocessing(folder: Path, base: str) -> dict[str, Any]:
    settings = None
    if (folder / "processor_config.json").exists():
        settings = _read_settings(folder / "processor_config.json", base).get("feature_extractor")
    settings = settings or _read_settings(folder / "preprocessor_config.json", base)
    if settings.get("sampling_rate", SAMPLE_RATE) != SAMPLE_RATE:
        raise InputError(f"{base} takes {settings['sampling_rate']} Hz audio, and not 16 kHz.")
    return settings


def _read_settings(path: Path, base: str) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
        return {key: value for key, value in settings.items() if key not in _INCIDENTAL}
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(
            f"{base} has no readable {path.name}. "
            "Save both the model and its feature extractor there with save_pretrained."
        ) from error
