"""torch's settings for the whole process, as results here need them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any

import torch

_lock, _undo, _users = Lock(), ExitStack(), 0


@contextmanager
def exact_float32() -> Iterator[None]:
    """No TF32 or bfloat16 in its place, whatever the caller has set, and no cuDNN attention.

    cuDNN plans attention anew for each shape, which can take longer than a batch.
    The caller's settings come back when the last of those who overlap leaves.
    """
    global _users
    with _lock:
        if not _users:
            _apply(torch.backends)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _apply(backends: Any) -> None:
    cuda, cudnn, onednn = backends.cuda, backends.cudnn, backends.mkldnn
    for each in (cuda.matmul, cudnn.conv, cudnn.rnn, onednn.matmul, onednn.conv):
        _undo.callback(setattr, each, "fp32_precision", each.fp32_precision)
        each.fp32_precision = "ieee"
    _undo.callback(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled())
    cuda.enable_cudnn_sdp(False)
