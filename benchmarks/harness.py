"""Timing and reporting."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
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
    return Measured(seconds, _peak_kilobytes() * 1024e-9, result)


def _peak_kilobytes() -> int:
    """Of this process alone. `getrusage` would count the one that started it."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0])


def timed_alone(function: Callable[..., Any], *arguments: object) -> Measured:
    """In a fresh process, so that it inherits no warm state. Its module's imports are not timed."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, function, *arguments).result()


def command(*arguments: object) -> None:
    """Run `embstore` in a process of its own."""
    line = [sys.executable, "-m", "embstore", *map(str, arguments)]
    ended = subprocess.run(line, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def report(work: str, baseline: str, theirs: Measured, ours: Measured, remark: str) -> None:
    print(
        f"{work}\n  {baseline}: {theirs.seconds:.2f} s; embstore: {ours.seconds:.2f} s; "
        f"ratio {theirs.seconds / ours.seconds:.2f} ({remark})",
        flush=True,
    )
