"""Which device, cores and cluster there are."""

import ctypes
import gc
import platform
import re
import sys
from typing import TYPE_CHECKING, cast

import joblib
import torch

from embstore.schemas.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


def pick_device(name: str = "auto") -> torch.device:
    """A device of this machine, or of the workers if there is a cluster."""
    client = current_client()
    gpus = client.submit(_gpus, pure=False).result() if client else _gpus()
    if name == "auto":
        name = next((gpu for gpu, has_kernels in gpus.items() if has_kernels), "cpu")
    present = ["cpu", *gpus]
    name = "cuda:0" if name == "cuda" else name
    if name not in present:
        place = "on the workers" if client else "here"
        raise InputError(f'There is no device "{name}" {place}. Choose auto, {", ".join(present)}.')
    if not gpus.get(name, True):
        raise InputError(
            f"This build of torch has no kernels for the card {name}. "
            "Install one that has from pytorch.org, or use --device cpu."
        )
    return torch.device(name)


def pick_devices(names: str = "auto") -> list[torch.device]:
    """From a list such as "cuda:0,cuda:1"."""
    devices = list(dict.fromkeys(pick_device(name.strip()) for name in names.split(",")))
    if len({device.type for device in devices}) > 1:
        raise InputError(f'"{names}" mixes the CPU with a GPU. Name one kind of device.')
    if len(devices) > 1 and current_client():
        raise InputError("On a cluster, start a worker for each GPU and use --device cuda.")
    return devices


def current_client() -> Client | None:
    """The client of the Dask cluster in use, if there is one."""
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client

    try:
        return cast("Client", default_client())
    except ValueError:
        return None


def local_device(device: torch.device) -> torch.device:
    """For work in this process. With a cluster, `device` is the workers'."""
    return torch.device("cpu") if current_client() else device


def cores() -> int:
    """The cores that this process may use, within any container or scheduler limit."""
    return int(joblib.cpu_count(only_physical_cores=True))


def release_memory(collect: bool = True) -> None:
    """Hand back what a finished model held, which allocators would keep beside the next one.

    To `collect` what only refers to itself takes a quarter of a second.
    """
    if collect:
        gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _gpus() -> dict[str, bool]:
    """Whether torch has kernels for each."""
    return {f"cuda:{index}": _has_kernels(index) for index in range(_gpu_count())}


def _has_kernels(index: int) -> bool:
    """Compiled code serves later cards of its generation, and PTX all later cards."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:  # AMD's cards have other names.
        return True
    card = torch.cuda.get_device_capability(index)
    return any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in built
    )


def _gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0
