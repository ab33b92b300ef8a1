"""The check of the fast path against plain transformers, on the corpus at hand."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from embstore.compute.shortage import with_room
from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import blaming
from embstore.ingest.encoders.encoder import Encoder
from embstore.ingest.encoders.plain import Plain, batches_exactly
from embstore.ingest.execute.parcels import Piece
from embstore.ingest.execute.runner import FLOAT32, Arithmetic, Runner
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.layers import Layer, layer_number
from embstore.schemas.manifest import AccuracyCheck
from embstore.store.format.precision import States

ERROR_BOUNDS = {"cpu": 1e-3, "cuda": 5e-3}
"""The most that a stored layer of an utterance may differ from float32, as relative L2 error."""

_HEADROOM = 0.7
"""The share of the bound that a sample may use, since other utterances can be worse."""
# The most seconds of each utterance. float32 errs alike on any audio, and float16 does not.
# On a CPU, they lie on both sides of `FUSED_ATTENTION_FRAMES`.
_SAMPLE_SECONDS: dict[str, tuple[float, ...]] = {"cpu": (0.5, 3.3), "cuda": (30,) * 12}
_PADDED_SAMPLES = {"cpu": 1, "cuda": 6}
"""How many whole ones, if each costs as much as the longest. A CPU takes such audio singly."""
_BATCH_SIZE = 6
_PLAIN = replace(FLOAT32, name="float32 (plain)")
_PLAIN_BATCHES = replace(FLOAT32, name="float32 (plain, in batches)")


def sample_waves(pieces: Sequence[Piece], encoder: Encoder, device: torch.device) -> list[Wave]:
    """A few pieces, from the shortest to the longest."""
    limits = _SAMPLE_SECONDS[device.type]
    if encoder.pads:
        limits = (encoder.max_samples // SAMPLE_RATE + 1,) * _PADDED_SAMPLES[device.type]
    by_length = sorted(pieces, key=lambda piece: piece.samples)
    groups = np.array_split(np.arange(len(pieces)), min(len(limits), len(pieces)) or 1)
    waves = []
    for group, seconds in zip(
        [*groups[:-1], groups[-1][::-1]], limits[-len(groups) :], strict=True
    ):
        decoded = (by_length[position].decode() for position in group)
        # A piece that cannot be decoded is reported when its turn comes.
        wave = next((each for each in decoded if not isinstance(each, InputError)), None)
        if wave is not None:
            waves.append(wave[: round(seconds * encoder.rate)])
    return waves


def calibrate(
    encoder: Encoder,
    layers: Sequence[Layer],
    waves: Sequence[Wave],
    device: torch.device,
    candidates: Sequence[Arithmetic],
    lanes: Executor,
) -> tuple[Runner, AccuracyCheck]:
    """Load the encoder, and take the first way to run it that is well within the error bound.

    Those are its fast path in each of `candidates`, and then the plain path.
    """
    module = encoder.load().to(device)
    name, bound = encoder.model.name, ERROR_BOUNDS[device.type]
    numbers = [layer_number(layer) for layer in layers]
    cannot_run = partial(blaming, f"{name} cannot run with its configuration")

    def defined(states: torch.Tensor) -> torch.Tensor:
        return states.nan_to_num(0) if encoder.has_gaps else states

    def reference(wave: Wave) -> torch.Tensor:
        with cannot_run():
            outputs = encoder.reference(module, wave)
        return defined(torch.stack([outputs[number] for number in numbers], dim=1).cpu())

    def tried(path: Encoder, arithmetic: Arithmetic) -> tuple[Runner, list[States]]:
        runner = lanes.submit(Runner, path, module, numbers, arithmetic).result()
        size = _BATCH_SIZE
        batches = lanes.map(
            runner.encode, (waves[n : n + size] for n in range(0, len(waves), size))
        )
        return runner, [states for batch in batches for states in batch]

    def trials() -> Iterator[tuple[Runner, list[States], float]]:
        """Each with the error that it may have."""
        for arithmetic in candidates if encoder.has_fast_path else ():
            # A configuration that the fast path was not written for may also make it raise.
            with suppress(InputError), cannot_run():
                share = 1 if arithmetic is candidates[-1] else _HEADROOM
                yield *tried(encoder, arithmetic), share * bound
        # On a CPU, a batch gains nothing if each wave takes 30 s.
        if device.type == "cuda" or not encoder.pads:
            with suppress(InputError, torch.OutOfMemoryError), cannot_run():
                if lanes.submit(batches_exactly, encoder, module, waves[-1]).result():
                    yield *tried(Plain(encoder, batched=True), _PLAIN_BATCHES), bound
        with cannot_run():
            yield *tried(Plain(encoder), _PLAIN), bound

    # These run while the first way is built and tried.
    pending = lanes.map(lambda wave: with_room(device, partial(reference, wave)), waves)
    references: list[torch.Tensor] = []
    for runner, states, allowed in trials():
        references += pending
        errors = [
            _relative_error(defined(torch.from_numpy(fast)), plain)
            for fast, plain in zip(states, references, strict=True)
            if plain.half().isfinite().all()
        ]
        if not errors:
            raise InputError(
                f"{name} gives values that are not finite in float16, which cannot be stored."
            )
        error = float(torch.stack(errors).max())
        if error <= allowed:
            runner.known = (waves[-1], states[-1])
            return runner, AccuracyCheck(
                device=device.type,
                arithmetic=runner.arithmetic.name,
                error=error,
                bound=bound,
                utterances=len(errors),
            )
    raise InputError(
        f"{name} differs from plain transformers by {error:.1e} even in float32, where "
        f"{bound:.0e} is allowed, so nothing was stored. Please report this, with the model."
    )


def _relative_error(fast: torch.Tensor, plain: torch.Tensor) -> torch.Tensor:
    """For each layer."""
    size = torch.linalg.vector_norm(plain, dim=(0, 2)).clamp(min=1e-30)
    error: torch.Tensor = torch.linalg.vector_norm(fast - plain, dim=(0, 2)) / size
    return error
