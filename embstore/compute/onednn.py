"""float32 matrix products on oneDNN."""

import os
import time
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor


@cache
def has_onednn() -> bool:
    return bool(torch.backends.mkldnn.is_available()) and (
        torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )


def onednn_linear(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none"
) -> Tensor:
    """`F.linear` and then "relu", "gelu" or "none", in float32 on oneDNN.

    torch's own product goes to MKL, which runs at half this speed on AMD processors.
    """
    exact_gelu = "none" if activation == "gelu" else ""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(
        inputs, weight, bias, activation, [], exact_gelu
    )
    return result


def pack_for_onednn(weight: Tensor) -> Tensor:
    """Lay out a weight that will not change, so that `onednn_linear` need not do it each time."""
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
    return packed


def keep_few_kernels() -> None:
    """oneDNN compiles a kernel for each shape, and would keep 0.6 GB that never come round again.

    It reads these settings once, so this must precede its first product.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "192")


@cache
def onednn_is_faster() -> bool:
    """Time both libraries, since the processor's name does not settle it."""
    if not has_onednn():
        return False
    inputs, weight = torch.ones(256, 768), torch.ones(768, 768)
    packed = pack_for_onednn(weight)
    onednn = _best_time(lambda: onednn_linear(inputs, packed))
    return onednn < _best_time(lambda: torch.nn.functional.linear(inputs, weight))


def _best_time(function: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
