"""Families that need only a description: their class, tensors, grid and inputs."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.convolutions import convolution_grid
from embstore.ingest.encoders.encoder import Pretrained, transformers_class
from embstore.ingest.encoders.wav2vec2 import Wav2Vec2
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid

INSIDE_A_MODEL = r"(thinker\.)?(model\.)?(audio_tower|encoder)\."


class Described(Pretrained):
    prefix = INSIDE_A_MODEL
    depth_setting = "num_hidden_layers"

    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.configure(transformers_class(self.architecture), self.attention)
        super().__init__(checkpoint)
        self.depth = getattr(config, self.depth_setting)
        self.features = config.hidden_size if hasattr(config, "hidden_size") else config.d_model
        self.grid = self.frame_grid(config)

    @abstractmethod
    def frame_grid(self, config: Any) -> FrameGrid: ...


class UniSpeechSat(Wav2Vec2):
    examples = (("microsoft/unispeech-sat-base-plus", 12, 768),)
    architecture = "UniSpeechSatModel"


class Wav2Vec2Conformer(Described):
    examples = (("facebook/wav2vec2-conformer-rope-large", 24, 1024),)
    architecture = "Wav2Vec2ConformerModel"
    prefix = r"wav2vec2_conformer\."

    def frame_grid(self, config: Any) -> FrameGrid:
        return convolution_grid(config.conv_kernel, config.conv_stride)


class Moonshine(Described):
    examples = (("UsefulSensors/moonshine-base", 8, 416),)
    example_hop = 384
    architecture = "moonshine.MoonshineEncoder"
    depth_setting = "encoder_num_hidden_layers"

    def frame_grid(self, config: Any) -> FrameGrid:
        return convolution_grid((127, 7, 3), (64, 3, 2))  # Fixed in transformers.


class Parakeet(Described):
    examples = (("nvidia/parakeet-ctc-0.6b", 24, 1024),)
    example_hop = 1280
    architecture = "ParakeetEncoder"

    def frame_grid(self, config: Any) -> FrameGrid:
        # Spectra and convolutions are centred, and a spectrum counts once its whole hop is there.
        step = self.extractor.hop_length
        stride = config.subsampling_conv_stride ** int(math.log2(config.subsampling_factor))
        return FrameGrid(hop=step * stride, first_centre=0, min_samples=step)

    def inputs(self, wave: Wave, **options: Any) -> dict[str, Tensor]:
        # Bands are standardised over time, which takes two spectra.
        return super().inputs(np.pad(wave, (0, max(0, 2 * self.grid.min_samples - len(wave)))))


class Voxtral(Described):
    """Whisper's encoder, which hears 30 s with the padding."""

    examples = (("mistralai/Voxtral-Mini-3B-2507", 32, 1280),)
    architecture = "VoxtralEncoder"
    depth_setting = "encoder_layers"
    pads = True

    def frame_grid(self, config: Any) -> FrameGrid:
        hop = 2 * self.extractor.hop_length
        if self.pads:
            self.max_samples = config.max_source_positions * hop
        return FrameGrid(hop=hop, first_centre=0, min_samples=1)

    def forward(self, module: Any, **inputs: Tensor) -> Sequence[Tensor]:
        return super().forward(module, input_features=inputs["input_features"])


class Qwen2Audio(Voxtral):
    """It masks the padding. It pools before its final norm, so the last layer is before both."""

    examples = (("Qwen/Qwen2-Audio-7B", 32, 1280),)
    architecture = "Qwen2AudioEncoder"

    def forward(self, module: Any, **inputs: Tensor) -> Sequence[Tensor]:
        heard = inputs["attention_mask"][:, None, None, ::2].float().log()
        output = module(
            inputs["input_features"], heard, output_hidden_states=True, tie_last_hidden_states=False
        )
        return list(output.hidden_states)


class Qwen25Omni(Voxtral):
    """It takes spectra end to end, and attends within stretches of 2 s. It pools as Qwen2-Audio."""

    examples = (("Qwen/Qwen2.5-Omni-7B", 32, 1280),)
    architecture = "qwen2_5_omni.Qwen2_5OmniAudioEncoder"
    pads = False

    def inputs(self, wave: Wave, **options: Any) -> dict[str, Tensor]:
        # One window of zeros gives the same spectra as its extractor's five minutes.
        hop = self.extractor.hop_length
        return super().inputs(wave, max_length=-(-(len(wave) + self.extractor.n_fft) // hop) * hop)

    def forward(self, module: Any, **inputs: Tensor) -> Sequence[Tensor]:
        heard = inputs["attention_mask"].bool()
        spectra, lengths = inputs["input_features"].mT[heard].T, heard.sum(1)
        output = module(spectra, feature_lens=lengths, output_hidden_states=True)
        frames = ((lengths + 1) // 2).tolist()
        return [pad_sequence(each.split(frames), batch_first=True) for each in output.hidden_states]


class Mimi(Described):
    """The transformer before the codec's last downsampling and its quantiser."""

    examples = (("kyutai/mimi", 8, 512),)
    example_hop = 640
    architecture = "MimiEncoderModel"
    prefix = r"(?=encoder|downsample)"
    rate = 24_000

    def frame_grid(self, config: Any) -> FrameGrid:
        hop, rest = divmod(math.prod(config.upsampling_ratios) * SAMPLE_RATE, self.rate)
        if rest:
            raise InputError(f"The hop of {self.spec.base} is no whole number of 16 kHz samples.")
        # The last strided convolution takes two hops, which end with the frame's own if causal.
        centre = 0 if config.use_causal_conv else hop / 2
        return FrameGrid(hop=hop, first_centre=centre, min_samples=1)

    def inputs(self, wave: Wave, **options: Any) -> dict[str, Tensor]:
        return {"input_values": torch.from_numpy(wave)[None, None]}

    def forward(self, module: Any, **inputs: Tensor) -> Sequence[Tensor]:
        return list(module(**inputs, use_streaming=False, output_hidden_states=True).hidden_states)
