"""Copies between the host and a device that hold up no other work."""

import threading

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

_lane = threading.local()


def to_device(values: Tensor | ArrayLike, device: torch.device) -> Tensor:
    """Without waiting for the work that is queued there, which takes pinned memory."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.asarray(values))
    pins = device.type == "cuda" and tensor.is_cpu
    return (tensor.pin_memory() if pins else tensor).to(device, non_blocking=True)


def to_host(tensor: Tensor) -> NDArray[np.float16]:
    """Through one pinned buffer for each thread, however many results wait to be written."""
    if tensor.is_cpu:
        return tensor.numpy()
    pinned = _pinned(tensor.nbytes).view(tensor.dtype).view(tensor.shape)
    pinned.copy_(tensor, non_blocking=True)
    wait_for(tensor.device)
    return pinned.numpy().copy()


def wait_for(device: torch.device) -> None:
    """Until the work that this thread has queued is done."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def _pinned(size: int) -> Tensor:
    if len(getattr(_lane, "buffer", ())) < size:
        # torch would round it up to a power of two anyway.
        _lane.buffer = torch.empty(1 << size.bit_length(), dtype=torch.uint8, pin_memory=True)
    buffer: Tensor = _lane.buffer
    return buffer[:size]
