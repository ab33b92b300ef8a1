"""wav2vec 2.0 with group norm or stable layer norm, which XLS-R and MMS are too, and HuBERT."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.convolutions import Convolutions, convolution_grid
from embstore.ingest.encoders.encoder import Encoder, Network, Outputs, Pretrained
from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.packing import Packing
from embstore.ingest.encoders.shapes import OverTime, over_time
from embstore.ingest.encoders.transformer import Block, run_blocks
from embstore.ingest.encoders.waves import Waves
from embstore.schemas.grid import FrameGrid


class Wav2Vec2(Pretrained):
    examples: Sequence[tuple[str, int, int]] = (
        ("facebook/wav2vec2-base", 12, 768),
        ("facebook/wav2vec2-large-xlsr-53", 24, 1024),
        ("facebook/wav2vec2-xls-r-300m", 24, 1024),
        ("facebook/mms-1b-all", 48, 1280),
    )
    architecture = "Wav2Vec2Model"
    block = Block

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        self.grid = convolution_grid(config["conv_kernel"], config["conv_stride"])
        self.depth = config["num_hidden_layers"]
        self.features = config["hidden_size"]

    def convolutions(self) -> Sequence[Encoder]:
        count = len(self.checkpoint.config["conv_dim"])
        return [ConvolutionLayer(self, number) for number in range(count)]

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        config, encoder, projection = module.config, module.encoder, module.feature_projection
        convolve = self.front_end(module, self.grid, front)
        feature_norm = getattr(projection, "layer_norm", nn.Identity())
        project = front.linear(projection.projection.weight, projection.projection.bias)
        positions = self.positions(encoder.pos_conv_embed, front)
        norm_first = getattr(config, "do_stable_layer_norm", False)
        first_norm = nn.Identity() if norm_first else encoder.layer_norm
        final_norm = encoder.layer_norm if norm_first else nn.Identity()
        stack = [
            self.block(
                kernels,
                layer.attention,
                (layer.feed_forward.intermediate_dense, layer.feed_forward.output_dense),
                (layer.layer_norm, layer.final_layer_norm),
                activation=config.hidden_act,
                norm_first=norm_first,
                adapter=getattr(layer, "adapter_layer", None),
            )
            for layer, kernels in zip(encoder.layers, blocks, strict=True)
        ]

        def run(waves: Sequence[Tensor], last_layer: int) -> Outputs:
            frames = [self.grid.count(len(wave)) for wave in waves]
            rows = project(feature_norm(convolve(waves))).float()
            packing = Packing(frames, rows.device)
            rows = first_norm(rows + positions(rows, packing))
            return run_blocks(rows, packing, stack, final_norm, last_layer)

        return run

    def positions(self, embedding: Any, kernels: Kernels) -> OverTime:
        convolve = over_time(embedding.conv, kernels, embedding.conv.padding[0])
        norm = getattr(embedding, "batch_norm", None) or nn.Identity()
        return lambda rows, packing: embedding.activation(convolve(norm(rows), packing))

    def front_end(
        self, module: Any, grid: FrameGrid, kernels: Kernels, count: int | None = None
    ) -> Callable[[Sequence[Tensor]], Tensor]:
        """From waves to the output of the first `count` convolutions."""
        layers = module.feature_extractor.conv_layers[:count]
        convolve = Convolutions(layers, module.config.feat_extract_activation, grid, kernels)
        if not self.extractor.do_normalize:
            return lambda waves: convolve(Waves.of(waves))
        return lambda waves: convolve(Waves.of(waves).standardised())


class Hubert(Wav2Vec2):
    examples = (("facebook/hubert-base-ls960", 12, 768), ("facebook/hubert-large-ll60k", 24, 1024))
    architecture = "HubertModel"


class ConvolutionLayer(Encoder):
    """The output of one of a model's convolutions, after its norm and activation."""

    def __init__(self, whole: Wav2Vec2, number: int) -> None:
        super().__init__(whole.spec, whole.model)
        config, count = whole.checkpoint.config, number + 1
        self.grid = convolution_grid(config["conv_kernel"][:count], config["conv_stride"][:count])
        self.features = config["conv_dim"][number]
        self._whole = whole
        self._number = number

    def load(self) -> Any:
        return self._whole.load()

    def reference(self, module: Any, wave: Wave) -> dict[int, Tensor]:
        outputs = self._whole.inputs(wave)["input_values"][:, None].to(module.device)
        for layer in module.feature_extractor.conv_layers[: self._number + 1]:
            outputs = layer(outputs)
        return {self._number: outputs[0].T}

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        convolve = self._whole.front_end(module, self.grid, front, self._number + 1)
        return lambda waves, last_layer: iter([(self._number, convolve(waves))])
