"""data2vec-audio: wav2vec 2.0 with a stack of positional convolutions."""

from typing import Any

from torch import Tensor

from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.packing import Packing
from embstore.ingest.encoders.wav2vec2 import Positions, Wav2Vec2, over_time


class Data2Vec(Wav2Vec2):
    examples = (("facebook/data2vec-audio-base", 12, 768),)
    architecture = "Data2VecAudioModel"

    def positions(self, embedding: Any, kernels: Kernels) -> Positions:
        steps = [(kernels.convolution(layer.conv), layer) for layer in embedding.layers]

        def run(rows: Tensor, packing: Packing) -> Tensor:
            # Each step pads afresh, or it would hear what the one before made of the padding.
            for convolve, layer in steps:
                rows = layer.activation(layer.layer_norm(over_time(convolve, rows, packing)))
            return rows

        return run
