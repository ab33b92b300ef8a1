"""Timing and reporting."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gigabytes: float
    result: Any


def timed(function: Callable[..., Any], *arguments: object) -> Measured:
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    return Measured(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9, result)


def timed_alone(function: Callable[..., Any], *arguments: object) -> Measured:
    """In a fresh process, so that it inherits no warm state. Its module's imports are not timed."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, function, *arguments).result()


def report(work: str, baseline: str, theirs: Measured, ours: Measured, remark: str) -> None:
    print(
        f"{work}\n  {baseline}: {theirs.seconds:.2f} s; embstore: {ours.seconds:.2f} s; "
        f"ratio {theirs.seconds / ours.seconds:.2f} ({remark})",
        flush=True,
    )
