"""Any other audio encoder in transformers, if its frame grid can be measured."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import Checkpoint, blaming, untrained
from embstore.ingest.encoders.described import INSIDE_A_MODEL
from embstore.ingest.encoders.encoder import Pretrained, transformers_class
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid

_LONGEST_HOP = SAMPLE_RATE // 4
_MOST_PARAMETERS = 200_000_000
"""A front end and one block have fewer."""
_LEEWAY = 0.25
"""An impulse this share of a hop before or after a frame's centre must move that frame most."""


class Undescribed(Pretrained):
    attention = "eager"

    def __init__(self, checkpoint: Checkpoint) -> None:
        """It measures one block with random weights, so a refusal costs no download."""
        from transformers.models.auto.feature_extraction_auto import (  # type: ignore[attr-defined]
            FEATURE_EXTRACTOR_MAPPING_NAMES,
        )
        from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

        family, settings = checkpoint.config.get("model_type"), checkpoint.encoder_settings
        refusal = f'{checkpoint.spec.base} has the architecture "{family}"'
        remedy = '"embstore models" lists the families that it knows'
        name = MODEL_MAPPING_NAMES.get(settings.get("model_type", ""))
        if family not in FEATURE_EXTRACTOR_MAPPING_NAMES or not isinstance(name, str):
            raise InputError(f"{refusal}, which is no audio encoder of transformers. {remedy}.")
        self.architecture, self.checkpoint = name, checkpoint
        self.prefix = "" if settings is checkpoint.config else INSIDE_A_MODEL
        with blaming(f"{refusal}, whose frame times embstore cannot establish. {remedy}"):
            architecture = transformers_class(name)
            config = checkpoint.configure(architecture, self.attention)
            self.depth, config.num_hidden_layers = config.num_hidden_layers, 1
            with torch.device("meta"):
                if architecture(config).num_parameters() > _MOST_PARAMETERS:
                    raise ValueError("Its encoder cannot be built by itself.")
            module = untrained(architecture, config, seed=0)

            def layers(wave: Wave) -> Sequence[Tensor]:
                return self.forward(module, **self.inputs(wave))

            self.grid = measure_grid(layers)
            self.features = layers(_noise(SAMPLE_RATE))[0].shape[2]
        super().__init__(checkpoint)


def measure_grid(layers: Callable[[Wave], Sequence[Tensor]]) -> FrameGrid:
    """Frame counts give the hop and suggest the centres, which impulses must confirm."""

    @cache
    def count(samples: int) -> int:
        shapes = {layer.shape for layer in layers(_noise(samples))}
        if len(shapes) != 1:
            raise ValueError("Its layers do not have one shape.")
        return shapes.pop()[1]

    def next_step(samples: int) -> int:
        return bisect_right(range(samples + _LONGEST_HOP), count(samples), samples, key=count)

    step = next_step(SAMPLE_RATE)
    hop = next_step(step) - step
    least = step - (count(step) - 1) * hop
    # A front end without padding needs its whole field. One with padding centres it on sample 0.
    grid = FrameGrid(
        hop=hop, first_centre=least / 2 if least >= hop else 0, min_samples=max(1, least)
    )
    lengths = [least + hops * hop - short for hops in (4, 9, 101) for short in (0, 1)]
    if least < 1 or any(count(samples) != grid.count(samples) for samples in lengths):
        raise ValueError("Its number of frames does not follow the length of the audio.")

    background = 0.01 * _noise(least + 40 * hop)
    still = layers(background)[0][0]
    for frame in (13, 26):
        for offset in (-_LEEWAY, _LEEWAY):
            wave = background.copy()
            wave[round(grid.first_centre + (frame + offset) * hop)] += 0.5
            if torch.linalg.vector_norm(layers(wave)[0][0] - still, dim=1).argmax() != frame:
                raise ValueError("An impulse does not land in the frame that should hold it.")
    return grid


def _noise(samples: int) -> Wave:
    return np.random.default_rng(0).standard_normal(samples, np.float32)
