"""data2vec-audio: wav2vec 2.0 with a stack of positional convolutions."""

from typing import Any

from torch import Tensor

from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.packing import Packing
from embstore.ingest.encoders.shapes import OverTime, over_time
from embstore.ingest.encoders.wav2vec2 import Wav2Vec2


class Data2Vec(Wav2Vec2):
    examples = (("facebook/data2vec-audio-base", 12, 768),)
    architecture = "Data2VecAudioModel"

    def positions(self, embedding: Any, kernels: Kernels) -> OverTime:
        steps = [
            (over_time(layer.conv, kernels, layer.conv.padding[0]), layer)
            for layer in embedding.layers
        ]

        def run(rows: Tensor, packing: Packing) -> Tensor:
            # Each step pads afresh, or it would hear what the one before made of the padding.
            for convolve, layer in steps:
                rows = layer.activation(layer.layer_norm(convolve(rows, packing)))
            return rows

        return run
