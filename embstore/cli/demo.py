import shlex
from pathlib import Path

import click

import embstore
from embstore.api._keywords import DEMO_MODEL
from embstore.cli import options
from embstore.cli.ingest import print_plan
from embstore.cli.probe import print_probe, print_samples


@click.command()
@click.option("--out", type=options.FOLDER, default="demo", show_default=True)
@click.option("--model", default=DEMO_MODEL, metavar="ID", show_default=True)
@options.device
def demo(out: Path, model: str, device: str) -> None:
    """Synthesise a small corpus, ingest it, and probe two windows."""
    click.echo(
        "This speech is synthetic. Its scores show embstore at work, and are not findings.\n"
    )
    print_probe(
        embstore.demo(
            out, model=model, device=device, on_ingest_plan=print_plan, on_probe_plan=print_samples
        )
    )
    click.echo(f"\nTry another window: embstore probe --store {out / 'store'} --window C1:30ms")
    folders = {"--store": "store", "--audio": "corpus", "--results": "results"}
    words = [word for option, name in folders.items() for word in (option, str(out / name))]
    click.echo(f"See and hear the tokens: embstore explore {shlex.join(words)}")
