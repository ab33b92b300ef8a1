"""The CPU's convolutions with fewer products are torch's own."""

import pytest
import torch

from embstore.compute.onednn import has_onednn
from embstore.ingest.encoders.kernels import CpuKernels, OneDnnKernels


@pytest.mark.parametrize("kernels", [CpuKernels(), *[OneDnnKernels()] * has_onednn()])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(("taps", "stride", "groups"), [(3, 2, 1), (128, 1, 4), (65, 1, 1)])
@torch.no_grad()
def test_every_length_gives_torchs_values(kernels, bias, taps, stride, groups):
    torch.manual_seed(0)
    layer = torch.nn.Conv1d(8, 12, taps, stride, groups=groups, bias=bias)
    convolve = kernels.convolution(layer)
    for more in [*range(10), 64, 65, 66, 127, 128, 129, 500]:
        inputs = torch.randn(3, taps + more, 8)
        torch.testing.assert_close(convolve(inputs), layer(inputs.mT).mT, atol=1e-5, rtol=0)
