"""The check of the fast path against plain transformers, on the corpus at hand."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np
import torch

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.encoder import Encoder
from embstore.ingest.execute.parcels import Piece
from embstore.ingest.execute.runner import Arithmetic, Runner
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.layers import Layer, layer_number
from embstore.schemas.manifest import AccuracyCheck

ERROR_BOUNDS = {"cpu": 1e-3, "cuda": 5e-3}
"""The most that a stored layer of an utterance may differ from float32, as relative L2 error."""

_HEADROOM = 0.7
"""The share of the bound that a sample may use, since other utterances can be worse."""
# Utterances and seconds of each. float32 errs alike on any audio, and float16 does not.
_SAMPLE_SIZES = {"cpu": (4, 3), "cuda": (12, 30)}


def sample_waves(pieces: Sequence[Piece], encoder: Encoder, device: torch.device) -> list[Wave]:
    """A few pieces, from the shortest to the longest."""
    count, seconds = _SAMPLE_SIZES[device.type]
    count //= 2 if encoder.pads else 1
    by_length = sorted(pieces, key=lambda piece: piece.samples)
    waves = []
    for group in np.array_split(np.arange(len(pieces)), count):
        decoded = (by_length[position].decode() for position in group)
        # A piece that cannot be decoded is reported when its turn comes.
        wave = next((each for each in decoded if not isinstance(each, InputError)), None)
        if wave is not None:
            waves.append(wave[: seconds * SAMPLE_RATE])
    return waves


def calibrate(
    encoder: Encoder,
    layers: Sequence[Layer],
    waves: Sequence[Wave],
    device: torch.device,
    candidates: Sequence[Arithmetic],
    lanes: Executor,
) -> tuple[Runner, AccuracyCheck]:
    """Load the encoder, and take the first arithmetic that is well within the error bound."""
    module = encoder.load().to(device)
    name, bound = encoder.model.name, ERROR_BOUNDS[device.type]
    numbers = [layer_number(layer) for layer in layers]
    # cuDNN's default would round the convolutions, the reference's included, to ten bits.
    torch.backends.cudnn.allow_tf32 = False

    def defined(states: torch.Tensor) -> torch.Tensor:
        return states.nan_to_num(0) if encoder.has_gaps else states

    def reference(wave: Wave) -> torch.Tensor:
        outputs = encoder.reference(module, wave)
        return defined(torch.stack([outputs[number] for number in numbers], dim=1).cpu())

    references = list(lanes.map(reference, waves))
    storable = [bool(each.half().isfinite().all()) for each in references]
    if not any(storable):
        raise InputError(
            f"{name} gives values that are not finite in float16, which cannot be stored."
        )

    for arithmetic in candidates:
        runner = Runner(encoder, module, numbers, arithmetic)
        # Two batches, so that the check covers batching and has work for more than one lane.
        middle = (len(waves) + 1) // 2
        batches = lanes.map(runner.encode, filter(None, (waves[:middle], waves[middle:])))
        states = [defined(torch.from_numpy(each)) for batch in batches for each in batch]
        errors = [
            _relative_error(fast, plain)
            for fast, plain, usable in zip(states, references, storable, strict=True)
            if usable
        ]
        error = float(torch.stack(errors).max())
        if error <= bound * (1 if arithmetic is candidates[-1] else _HEADROOM):
            return runner, AccuracyCheck(
                device=device.type,
                arithmetic=arithmetic.name,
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
