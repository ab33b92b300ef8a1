"""Printing. Results go to standard output and the rest to standard error, all as plain text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from embstore.probes.output.text_table import Table

_FAILURES_SHOWN = 50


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


def print_blocks(blocks: Iterable[str | Table]) -> None:
    for block in blocks:
        if isinstance(block, str):
            click.echo(f"{block}\n")
            continue
        if block.title:
            click.echo(block.title)
        print_table(block.header, block.rows, block.names)
        click.echo(f"{block.note}\n" if block.note else "")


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
