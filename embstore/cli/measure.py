from pathlib import Path
from typing import Any

import click

import embstore
from embstore.api._defaults import SEED
from embstore.cli import comparing, options, probing
from embstore.cli.terminal import print_blocks

_COUNT = click.IntRange(1)


@click.command()
@click.argument("kind")
@options.store
@comparing.tokens
@click.option("--label", "--on", metavar="COLUMN", help="The classes. Default: phone, else word.")
@click.option("--by", multiple=True, metavar="COLUMN", help="ABX: what A, B and X share.")
@click.option("--across", multiple=True, metavar="COLUMN", help="ABX: what only A and B share.")
@comparing.metric("cosine")
@click.option("--cap", type=_COUNT, metavar="N", help="ABX: at most so many tokens in a cell.")
@click.option("--cap-across", type=_COUNT, metavar="N", help="ABX: X from at most so many cells.")
@click.option("--seed", default=SEED, help=f"For the caps. Default: {SEED}.")
@comparing.window
@probing.models
@click.option("--against", multiple=True, metavar="NAME", help="A model to compare with.")
@options.layers("all but 0")
@comparing.token_options
@probing.out
def measure(location: str, out: Path | None, **keywords: Any) -> None:
    """Measure layers without training: abx, projection, cka, cca or mutual_information."""
    keywords |= {key: keywords[key] or None for key in ("by", "across")}
    results = embstore.measure(location, out=out or True, **keywords)
    print_blocks(results.blocks)
    click.echo(f"Results: {results.folder}")
