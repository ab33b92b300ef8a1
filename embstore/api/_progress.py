"""Notes and progress, on standard error or under a notebook's cell."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import click

_LOG_SECONDS = 20
_CELL_SECONDS = 0.2


def say(message: str) -> None:
    click.echo(message, err=True)


@contextmanager
def progress(unit: str) -> Iterator[Callable[[str, float, float], None]]:
    """Yield `advance(name, amount, total)`. A log gets a line now and then in place of bars."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[state]}", markup=False),
    )
    is_live = console.is_terminal and not console.is_jupyter
    bars = Progress(*columns, console=console, transient=True, disable=not is_live)
    cell = _new_output() if console.is_jupyter else None
    tasks: dict[str, TaskID] = {}
    shown = time.monotonic()
    lock = Lock()

    def advance(name: str, amount: float, total: float) -> None:
        nonlocal shown
        with lock:
            if is_new := name not in tasks:
                tasks[name] = bars.add_task(name, total=total, state="starting")
                shown = time.monotonic()  # The first steps say little about the speed.
            bars.advance(tasks[name], amount)
            task = bars.tasks[tasks[name]]
            if amount:
                speed = task.completed / max(task.elapsed or 0, 1e-3)
                minutes, seconds = divmod(round(max(0, total - task.completed) / speed), 60)
                rate = f"{speed:,.1f}" if speed >= 1 else f"{speed:.2g}"
                state = f"{task.percentage:3.0f}%, {rate}{unit}, {minutes}:{seconds:02} left"
                bars.update(task.id, state=state)
            waited = time.monotonic() - shown
            if cell and (is_new or waited > _CELL_SECONDS):
                shown = time.monotonic()
                cell.update(bars.make_tasks_table(bars.tasks))
            elif amount and not is_live and waited > _LOG_SECONDS:
                shown = time.monotonic()
                say(f"{name}: {state}")

    try:
        with bars:
            yield advance
    finally:
        if cell:
            cell.update({"text/plain": ""}, raw=True)


def _new_output() -> Any:
    """A place under the cell to redraw. rich's own needs widgets, which many notebooks lack."""
    from IPython.display import display

    return display({"text/plain": ""}, raw=True, display_id=True)
