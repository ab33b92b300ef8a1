"""`make gpu-check`: the GPU's tests and benchmarks, written to one file."""

import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import torch

from embstore.compute.devices import cores, pick_device

REPORT = Path("gpu-check.txt")
STEPS = {
    "pytest -q -m gpu --tb=short": 130,
    "benchmarks ingest": 260,
    "benchmarks mlp": 90,
    "benchmarks study": 90,
}
"""Python modules with their arguments, and the seconds after which each is stopped."""


def main() -> int:
    passed = False
    with REPORT.open("w", encoding="utf-8") as file:

        def say(text: str) -> None:
            for place in (sys.stdout, file):
                print(text.replace(f"{Path.home()}{os.sep}", f"~{os.sep}"), file=place, flush=True)

        say("\n".join(_machine()))
        if pick_device().type != "cuda":
            say("\nThere is no GPU here that torch can use, so nothing was tested or measured.")
        else:
            passed = True
            for step, seconds in STEPS.items():
                say(f"\n== {step}")
                output, ended_well = run_step(step.split(), seconds)
                say(output)
                passed &= ended_well
            say("\nAll passed." if passed else "\nNot all passed.")
    print(f"Wrote {REPORT}.")
    return int(not passed)


def run_step(arguments: Sequence[str], seconds: float) -> tuple[str, bool]:
    start = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"},
        start_new_session=True,  # So that its own processes can be stopped with it.
    ) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(stop, KeyboardInterrupt):
                raise
            return f"{process.communicate()[0]}Stopped after {seconds} s.", False
    status = process.returncode
    return f"{output}Status {status} after {time.monotonic() - start:.0f} s.", not status


def _machine() -> Iterator[str]:
    yield f"{platform.platform()}, Python {platform.python_version()}, {cores()} cores"
    yield ", ".join(f"{name} {version(name)}" for name in ("embstore", "torch", "transformers"))
    yield f"torch's CUDA: {torch.version.cuda}, with kernels for {torch.cuda.get_arch_list()}"
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(index)
        size = card.total_memory / 2**30
        yield f"cuda:{index}: {card.name}, capability {card.major}.{card.minor}, {size:.0f} GiB"


if __name__ == "__main__":
    sys.exit(main())
