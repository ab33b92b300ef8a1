"""The scores that `probe` and `study` print. They are those of the figures and the report."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from embstore.cli.terminal import print_table

if TYPE_CHECKING:
    from embstore.probes.analysis.estimates import Analysis
    from embstore.probes.output.text_table import Table


def print_blocks(blocks: Iterable[str | Table]) -> None:
    for block in blocks:
        if isinstance(block, str):
            click.echo(f"\n{block}")
            continue
        click.echo(f"\n{block.title}".rstrip())
        print_table(block.header, block.rows, block.names)
        if block.note:
            click.echo(block.note)


def print_results(analysis: Analysis) -> None:
    from embstore.probes.output.summary import probe_blocks

    print_blocks(probe_blocks(analysis))


def print_poolings(analysis: Analysis) -> None:
    from embstore.probes.output.report.sections import overview_tables

    print_blocks(overview_tables(analysis)[1:])
