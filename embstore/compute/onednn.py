"""float32 matrix products on oneDNN."""

import os
import time
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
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

    torch's own product goes to MKL, which runs at half this speed on some AMD processors.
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
    """Time a feed-forward step in both libraries, since the processor's name does not settle it.

    On one thread and by its own clock, so that a busy machine makes the same choice.
    """
    if not has_onednn():
        return False
    rows, weight = torch.full((192, 768), 0.1), torch.full((768, 768), 0.01)
    packed = pack_for_onednn(weight)
    ways = (
        lambda: onednn_linear(onednn_linear(rows, packed, None, "gelu"), packed),
        lambda: F.linear(F.gelu(F.linear(rows, weight)), weight),
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        onednn, plain = zip(*([_seconds(way) for way in ways] for _ in range(4)), strict=True)
    finally:
        torch.set_num_threads(threads)
    return bool(min(onednn) < min(plain))


def _seconds(function: Callable[[], object]) -> float:
    start = time.thread_time()
    function()
    return time.thread_time() - start
