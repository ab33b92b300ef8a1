"""Executors whose tasks each have a share of a device to themselves."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Any

import torch
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from embstore.compute.devices import cores, current_client
from embstore.compute.settings import exact_float32
from embstore.compute.stopping import first_ended, heed
from embstore.compute.threads import thread_pool

if TYPE_CHECKING:
    from distributed import Client


_GPU_LANES = 3
_MAX_CPU_LANES = 4
_LONG_STEP_SECONDS = 0.05
"""A shorter step gains too little from more threads."""
_LEAST_BUDGET_BYTES = 2**31
_BUDGET_BYTES_PER_CORE = 2**29


def lane_count(device: torch.device) -> int:
    return _GPU_LANES if device.type == "cuda" else min(cores(), _MAX_CPU_LANES)


@contextmanager
def lanes(device: torch.device, share: int | None = None) -> Iterator[Executor]:
    """Threads that each work on their own share of the cores, or on their own CUDA stream.

    Whole tasks side by side keep a device busier than one task spread over it. Together they
    use `share` cores, by default all. After an error or Ctrl-C, running tasks are abandoned.
    """
    threads_before, share = torch.get_num_threads(), share or cores()
    count = lane_count(device) if device.type == "cuda" else min(lane_count(device), share)
    abandoned = Event()

    def start() -> None:
        heed(abandoned)
        _start_lane(device, max(1, share // count))

    try:
        with exact_float32(), thread_pool(count, start) as pool:
            try:
                yield _Lanes(pool, share, count) if device.type == "cpu" else pool
            except BaseException:
                abandoned.set()
                raise
    finally:
        torch.set_num_threads(threads_before)


def take_idle_cores() -> None:
    """Between the steps of a task on a lane: use the cores of lanes that have nothing to do."""
    if task := _task.get():
        task.take_idle_cores()


class _Lanes(Executor):
    """Knows how many lanes of a CPU have work."""

    def __init__(self, pool: Executor, share: int, count: int) -> None:
        self._pool, self._share, self._count = pool, share, count
        self._unfinished: set[object] = set()

    def submit[Result](
        self, function: Callable[..., Result], /, *args: Any, **named: Any
    ) -> Future[Result]:
        self._unfinished.add(ticket := object())
        future = self._pool.submit(self._run, partial(function, *args, **named))
        future.add_done_callback(lambda _: self._unfinished.discard(ticket))
        return future

    def threads(self) -> int:
        return max(1, self._share // min(self._count, len(self._unfinished) or 1))

    def _run[Result](self, work: Callable[[], Result]) -> Result:
        _task.set(_Task(self))
        _use_threads(max(1, self._share // self._count))
        return work()


class _Task:
    def __init__(self, lanes: _Lanes) -> None:
        self._lanes, self._step_began = lanes, time.thread_time()

    def take_idle_cores(self) -> None:
        began, self._step_began = self._step_began, time.thread_time()
        threads = self._lanes.threads()
        if self._step_began - began > _LONG_STEP_SECONDS or threads < torch.get_num_threads():
            _use_threads(threads)


_task: ContextVar[_Task | None] = ContextVar("task", default=None)


def _use_threads(count: int) -> None:
    if count != torch.get_num_threads():  # Setting it empties oneDNN's cache of kernels.
        torch.set_num_threads(count)


@contextmanager
def fit_workers(
    device: torch.device, *, share_memory: bool = False
) -> Iterator[tuple[Executor, int]]:
    """An executor for tasks made of many small steps, and the number that it runs at once.

    On a CPU each task has one core, so its result does not depend on how many there are.
    Tasks that `share_memory` get lanes instead, unless there is a cluster. With a GPU, a task
    goes to the cores if its first argument's `on_gpu` is false.
    """
    if client := current_client():
        with _ClusterLanes(client, device) as cluster:
            yield cluster, max(1, sum(client.nthreads().values()))
        return
    if device.type != "cpu":
        on_cores = fit_workers(torch.device("cpu"), share_memory=share_memory)
        with lanes(device) as gpu, on_cores as (cpu, count):
            yield _GpuAndCores(gpu, cpu), lane_count(device) + count
        return
    if share_memory or cores() <= _MAX_CPU_LANES:
        with lanes(device) as pool, nullcontext() if share_memory else one_blas_thread():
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


def within_memory(ahead: int, task_bytes: int) -> int:
    """`map_ahead`'s `ahead`, lowered until the tasks under way fit this machine's budget."""
    if current_client():
        return ahead
    budget = max(_LEAST_BUDGET_BYTES, _BUDGET_BYTES_PER_CORE * cores())
    return min(ahead, max(0, budget // max(1, task_bytes) - 1))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small products, NumPy's and SciPy's threads spend most of their time waiting."""
    with threadpool_limits(1, "blas"):
        yield


class _GpuAndCores(Executor):
    def __init__(self, gpu: Executor, cpu: Executor) -> None:
        self._gpu, self._cpu = gpu, cpu
        self._on_gpu: set[Future[Any]] = set()

    def submit[Result](
        self, function: Callable[..., Result], /, *args: Any, **named: Any
    ) -> Future[Result]:
        if not getattr(args[0], "on_gpu", True):
            return self._cpu.submit(function, *args, **named)
        # A GPU's tasks are large, so only a few may wait.
        self._on_gpu = {each for each in self._on_gpu if not each.done()}
        if len(self._on_gpu) >= 2 * _GPU_LANES:
            first_ended(self._on_gpu)
        self._on_gpu.add(future := self._gpu.submit(function, *args, **named))
        return future


class _ClusterLanes(Executor):
    """Runs each task on a Dask worker, set up as a lane of this machine would be."""

    def __init__(self, client: Client, device: torch.device) -> None:
        self._executor: Executor = client.get_executor(pure=False)
        self._device = device

    def submit[Result](
        self, function: Callable[..., Result], /, *args: Any, **named: Any
    ) -> Future[Result]:
        return self._executor.submit(_in_lane, self._device, partial(function, *args, **named))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait=False)  # This cancels whatever is left.


def _in_lane[Result](device: torch.device, task: Callable[[], Result]) -> Result:
    # On a thread of its own, so that the worker's next task does not inherit a lane's settings.
    with exact_float32(), thread_pool(1, lambda: _start_lane(device, 1)) as lane:
        return lane.submit(task).result()


def _start_lane(device: torch.device, threads: int) -> None:
    torch.get_num_threads()  # The first call in a thread resets the count, so make it now.
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # Weights that decay towards zero would otherwise fall onto the processor's slow path.
    torch.set_flush_denormal(True)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.cuda.set_stream(torch.cuda.Stream(device))
