"""The device, the matrix kernels and the executors that ingest and probes share."""

import ctypes
import gc
import platform
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import joblib
import torch
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits
from torch import Tensor

from embstore.schemas.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_GPU_LANES = 3
_MAX_CPU_LANES = 4


def pick_device(name: str = "auto") -> torch.device:
    """A device of this machine, or of the workers if there is a cluster."""
    client = current_client()
    gpus = client.submit(_gpu_count, pure=False).result() if client else _gpu_count()
    if name == "auto":
        name = "cuda" if gpus else "cpu"
    present = ["cpu", *(f"cuda:{index}" for index in range(gpus))]
    name = "cuda:0" if name == "cuda" else name
    if name not in present:
        place = "on the workers" if client else "here"
        raise InputError(f'There is no device "{name}" {place}. Choose auto, {", ".join(present)}.')
    return torch.device(name)


def pick_devices(names: str = "auto") -> list[torch.device]:
    """From a list such as "cuda:0,cuda:1"."""
    devices = list(dict.fromkeys(pick_device(name.strip()) for name in names.split(",")))
    if len({device.type for device in devices}) > 1:
        raise InputError(f'"{names}" mixes the CPU with a GPU. Name one kind of device.')
    if len(devices) > 1 and current_client():
        raise InputError("On a cluster, start a worker for each GPU and use --device cuda.")
    return devices


def current_client() -> "Client | None":
    """The client of the Dask cluster in use, if there is one."""
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client

    try:
        return cast("Client", default_client())
    except ValueError:
        return None


def cores() -> int:
    """The cores that this process may use, within any container or scheduler limit."""
    return int(joblib.cpu_count(only_physical_cores=True))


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


@cache
def onednn_is_faster() -> bool:
    """Time both libraries, since the processor's name does not settle it."""
    if not has_onednn():
        return False
    inputs, weight = torch.ones(256, 768), torch.ones(768, 768)
    packed = pack_for_onednn(weight)
    onednn = _best_time(lambda: onednn_linear(inputs, packed))
    return onednn < _best_time(lambda: torch.nn.functional.linear(inputs, weight))


def release_memory() -> None:
    """Hand back what a finished model held, which allocators would keep beside the next one."""
    gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def lane_count(device: torch.device) -> int:
    return _GPU_LANES if device.type == "cuda" else min(cores(), _MAX_CPU_LANES)


@contextmanager
def thread_pool(
    workers: int, initializer: Callable[[], None] | None = None
) -> Iterator[ThreadPoolExecutor]:
    """A pool that drops its waiting tasks on the way out, so that Ctrl-C is prompt."""
    pool = ThreadPoolExecutor(workers, initializer=initializer)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def lanes(device: torch.device, share: int | None = None) -> Iterator[Executor]:
    """Threads that each work on their own share of the cores, or on their own CUDA stream.

    Whole tasks side by side keep a device busier than one task spread over it. Together they
    use `share` cores, by default all.
    """
    threads_before, share = torch.get_num_threads(), share or cores()
    count = lane_count(device) if device.type == "cuda" else min(lane_count(device), share)
    try:
        with thread_pool(count, lambda: _start_lane(device, max(1, share // count))) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads_before)


@contextmanager
def fit_workers(device: torch.device) -> Iterator[tuple[Executor, int]]:
    """An executor for tasks made of many small steps, and the number that it runs at once.

    On a CPU each task has one core, so its result does not depend on how many there are.
    """
    if client := current_client():
        with _ClusterLanes(client, device) as cluster:
            yield cluster, max(1, sum(client.nthreads().values()))
        return
    if device.type == "cuda" or cores() <= _MAX_CPU_LANES:
        with lanes(device) as pool, one_blas_thread():
            yield pool, lane_count(device)
        return
    # More threads than that would spend their time waiting for the interpreter's lock.
    single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    processes = ProcessPoolExecutor(
        cores(), initializer=_start_lane, initargs=(device, 1), env=single
    )
    try:
        yield processes, cores()
    finally:
        processes.shutdown(kill_workers=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small products, NumPy's and SciPy's threads spend most of their time waiting."""
    with threadpool_limits(1, "blas"):
        yield


def map_ahead(
    pool: Executor, function: Callable[[_Item], _Result], items: Iterable[_Item], ahead: int
) -> Generator[_Result, None, None]:
    """Map in order, with a bounded number of results in the making or waiting to be taken."""
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class _ClusterLanes(Executor):
    """Runs each task on a Dask worker, set up as a lane of this machine would be."""

    def __init__(self, client: "Client", device: torch.device) -> None:
        self._executor: Executor = client.get_executor(pure=False)
        self._device = device

    def submit(
        self, function: Callable[..., _Result], /, *args: Any, **named: Any
    ) -> Future[_Result]:
        return self._executor.submit(_in_lane, self._device, partial(function, *args, **named))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait=False)  # This cancels whatever is left.


def _in_lane(device: torch.device, task: Callable[[], _Result]) -> _Result:
    # On a thread of its own, so that the worker's next task does not inherit a lane's settings.
    with thread_pool(1, lambda: _start_lane(device, 1)) as lane:
        return lane.submit(task).result()


def _gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _start_lane(device: torch.device, threads: int) -> None:
    torch.get_num_threads()  # The first call in a thread resets the count, so make it now.
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # Weights that decay towards zero would otherwise fall onto the processor's slow path.
    torch.set_flush_denormal(True)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.cuda.set_stream(torch.cuda.Stream(device))


def _best_time(function: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
