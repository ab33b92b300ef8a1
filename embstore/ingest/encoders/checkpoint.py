"""A model's settings and weights: identifying and loading them. No code in them is ever run."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from embstore.compute.devices import cores
from embstore.compute.threads import thread_pool
from embstore.ingest.encoders.repository import CONFIG, Repository, open_repository
from embstore.ingest.encoders.spec import ModelSpec
from embstore.ingest.encoders.weights import read_tensors, weight_files
from embstore.ingest.fingerprints import content_digest, digest
from embstore.schemas.errors import EmbstoreError, InputError, listing
from embstore.schemas.manifest import Model, place_digest

_PROCESSOR, _PREPROCESSOR = "processor_config.json", "preprocessor_config.json"
_ADAPTER = ".adapter_layer."
# Saving a model again changes these and not the model.
_INCIDENTAL = {"_name_or_path", "transformers_version", "processor_class"}
_SECTIONS = ("thinker_config", "audio_config", "encoder_config")
"""Where a larger model keeps its audio encoder's settings, from the outside in."""


@dataclass(frozen=True)
class Checkpoint:
    """It fetches each file when it is first needed."""

    spec: ModelSpec
    repository: Repository
    config: dict[str, Any]
    prefix: str = ""
    """A pattern for what the names of the encoder's tensors begin with."""

    @property
    def encoder_settings(self) -> dict[str, Any]:
        settings = self.config
        for section in _SECTIONS:
            settings = settings.get(section) or settings
        return settings

    @cached_property
    def preprocessing(self) -> dict[str, Any]:
        repository = self.repository
        both = _read_settings(repository, _PROCESSOR) if _PROCESSOR in repository.names else {}
        own = both.get("feature_extractor") or both.get("audio_processor")
        return own or _read_settings(repository, _PREPROCESSOR)

    @cached_property
    def model(self) -> Model:
        spec, repository = self.spec, self.repository
        hub_id = repository.hub_id
        if spec.seed is None:
            identity = self._identity_of(self._weights + self._adapters)
        else:  # What a seed gives depends on these.
            identity = self._identity([spec.seed, version("torch"), version("transformers")])
        return Model(
            name=spec.name(Path(hub_id or repository.folder).name),
            kind="trained" if spec.seed is None else "untrained",
            family=self.config["model_type"],
            identity=identity,
            origin=digest(hub_id) if hub_id else place_digest(repository.folder),
            hub_id=hub_id,
            revision=repository.revision,
        )

    def is_stored_as(self, stored: Model) -> bool:
        """Whether a stored model of this name is this one, although other files identified it."""
        repository = self.repository
        if self.spec.seed is not None:
            return False
        used = self._weights + self._adapters
        if stored.revision and stored.hub_id == repository.hub_id:
            settings = sorted({CONFIG, _PROCESSOR, _PREPROCESSOR} & repository.names)
            if repository.unchanged_since(stored.revision, settings + [p.name for p in used]):
                return True
        # A store of format 1 counts every file of this kind that lay in the folder.
        patterns = ("model*.safetensors*", "pytorch_model*.bin*")
        alike = next(filter(None, (sorted(repository.folder.glob(each)) for each in patterns)))
        alike += self._adapters
        return alike != used and self._identity_of(alike) == stored.identity

    def configure(self, architecture: Any, attention: str) -> Any:
        """The encoder's configuration. `attention` overrides any kernel that it names."""
        from transformers.utils import logging

        # Its report on unused heads is noise here, and what matters in it is checked on loading.
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        # That adapter subsamples the encoder's output for a decoder, and is no part of a layer.
        settings = self.encoder_settings | {"add_adapter": False, "attn_implementation": attention}
        for name in ("model_type", "_attn_implementation"):
            settings.pop(name, None)
        with blaming(f"The configuration of {self.spec.base} is not valid"):
            return architecture.config_class(**settings)

    def load(self, architecture: Any, attention: str) -> Any:
        """As a transformers class in float32."""
        config = self.configure(architecture, attention)
        if self.spec.seed is not None:
            with blaming(f"The configuration of {self.spec.base} is not valid"):
                return untrained(architecture, config, self.spec.seed)
        with blaming(f"The configuration and weights of {self.spec.base} do not load"):
            module, report = architecture.from_pretrained(
                None,
                config=config,
                state_dict=read_tensors(self._weights, self.prefix),
                dtype=torch.float32,
                attn_implementation=attention,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # They are named below.
            )
            missing = set(report["missing_keys"]) - {"masked_spec_embed"}
            for path in self._adapters:
                missing = {name for name in missing if _ADAPTER not in name} | _adapt(module, path)
        if misfits := sorted(name for name, *_ in report["mismatched_keys"]):
            raise InputError(
                f"The weights of {self.spec.base} have other shapes than its {CONFIG} says: "
                f"{listing(misfits)}."
            )
        if missing:
            names = listing(sorted(missing))
            raise InputError(f"The checkpoint of {self.model.name} lacks encoder weights: {names}.")
        return module.eval().requires_grad_(False)

    @cached_property
    def _weights(self) -> list[Path]:
        return weight_files(self.repository, self.prefix)

    @cached_property
    def _adapters(self) -> list[Path]:
        if self.spec.language is None:
            return []
        name = f"adapter.{self.spec.language}.safetensors"
        if not (self.config.get("adapter_attn_dim") and name in self.repository.names):
            raise self.repository.lacks(f'adapter for the language "{self.spec.language}" ({name})')
        return [self.repository.fetch(name)]

    def _identity_of(self, files: Sequence[Path]) -> str:
        with thread_pool(cores()) as pool:
            digests = pool.map(content_digest, files)
            return self._identity(list(zip((path.name for path in files), digests, strict=True)))

    def _identity(self, weights: Sequence[object]) -> str:
        return digest(json.dumps([weights, self.config, self.preprocessing], sort_keys=True))


def find_checkpoint(spec: ModelSpec) -> Checkpoint:
    repository = open_repository(spec.base)
    if "adapter_config.json" in repository.names:
        raise InputError(f"{spec.base} has a PEFT adapter. Merge it, and save plain weights.")
    config = _read_settings(repository, CONFIG)
    if "quantization_config" in config:
        raise InputError(f"{spec.base} is quantised. Save it with plain weights.")
    return Checkpoint(spec, repository, config)


def untrained(architecture: Any, config: Any, seed: int) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return architecture(config).float().eval().requires_grad_(False)


@contextmanager
def blaming(fault: str) -> Iterator[None]:
    """Around transformers, which meets a bad setting or file with any kind of error."""
    try:
        yield
    except EmbstoreError, CancelledError, MemoryError, torch.OutOfMemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{fault}. {type(error).__name__}: {cause}") from error


def _adapt(module: Any, path: Path) -> set[str]:
    """Put a language's adapters into the module, and return those that the file lacks."""
    weights = read_tensors([path], rf"{module.base_model_prefix}\.")
    # Assigned, since the module's own tensors may be mapped from a file.
    weights = {name: weight.float() for name, weight in weights.items()}
    untouched = module.load_state_dict(weights, strict=False, assign=True).missing_keys
    return {name for name in untouched if _ADAPTER in name}


def _read_settings(repository: Repository, name: str) -> dict[str, Any]:
    if name not in repository.names:
        remedy = "Save both the model and its feature extractor there with save_pretrained."
        raise repository.lacks(name, remedy)
    path = repository.fetch(name)
    try:
        settings = json.loads(path.read_bytes())
        return {key: value for key, value in settings.items() if key not in _INCIDENTAL}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}.") from error
