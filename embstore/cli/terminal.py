"""Printing. Results go to standard output and the rest to standard error, all as plain text."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any

import click

_LOG_SECONDS = 20
_FAILURES_SHOWN = 50


def say(message: str) -> None:
    click.echo(message, err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are aligned left. Nothing is wrapped or cut to fit the window."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if position < left else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        click.echo("  ".join(cells).rstrip())


def print_dropped(dropped: Mapping[str, int]) -> None:
    if dropped:
        print_table(["left out", "tokens"], ([why, f"{n:,}"] for why, n in dropped.items()))
        click.echo()


def print_failures(failures: Sequence[Mapping[str, Any]], *, err: bool) -> None:
    click.echo(f"\nFailed ({len(failures):,}):", err=err)
    for failure in failures[:_FAILURES_SHOWN]:
        model = f" ({failure['model']})" if failure["model"] else ""
        click.echo(f"  {failure['item']}{model}: {failure['cause']}", err=err)
    if len(failures) > _FAILURES_SHOWN:
        click.echo("  embstore info --json lists the rest.", err=err)


@contextmanager
def progress(unit: str) -> Iterator[Callable[[str, float, float], None]]:
    """Yield `advance(name, amount, total)`. A terminal gets bars, and a log a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[state]}", markup=False),
    )
    tasks: dict[str, TaskID] = {}
    logged = time.monotonic()
    lock = Lock()

    def advance(name: str, amount: float, total: float) -> None:
        nonlocal logged
        with lock:
            if name not in tasks:
                tasks[name] = bars.add_task(name, total=total, state="starting")
                logged = time.monotonic()  # The first steps say little about the speed.
            bars.advance(tasks[name], amount)
            task = bars.tasks[tasks[name]]
            if amount:
                speed = task.completed / max(task.elapsed or 0, 1e-3)
                minutes, seconds = divmod(round(max(0, total - task.completed) / speed), 60)
                rate = f"{speed:,.1f}" if speed >= 1 else f"{speed:.2g}"
                state = f"{task.percentage:3.0f}%, {rate}{unit}, {minutes}:{seconds:02} left"
                bars.update(task.id, state=state)
                if bars.disable and time.monotonic() - logged > _LOG_SECONDS:
                    logged = time.monotonic()
                    say(f"{name}: {state}")

    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:
        yield advance
