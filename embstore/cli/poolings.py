"""What `probe` and `study` print of learned poolings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from embstore.cli.terminal import print_table

if TYPE_CHECKING:
    from embstore.probes.analysis import Analysis


def print_poolings(analysis: Analysis) -> None:
    from embstore.probes.attentive.curve import leaders
    from embstore.probes.cautions import cautions
    from embstore.probes.report.poolings import overviews, sentences

    for table in overviews(analysis):
        click.echo(f"\n{table.title}")
        print_table(table.header, table.rows, table.names)
    found = leaders(analysis.run.curves)
    for design in dict.fromkeys(leader.design for leader in found):
        own = (leader for leader in found if leader.design is design)
        notes = [text for leader in own for text in sentences(analysis, leader)]
        notes += filter(None, [design.sample.caveat, *cautions(analysis, design)])
        click.echo(f"\n{design.title} (95% intervals over speakers)\n" + "\n".join(notes))
