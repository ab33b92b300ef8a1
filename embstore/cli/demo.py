from pathlib import Path

import click

from embstore.cli import options
from embstore.cli.ingest import ingest
from embstore.cli.probe import probe
from embstore.cli.terminal import say


@click.command()
@click.option("--out", type=options.FOLDER, default="demo", show_default=True)
@click.option("--model", default="facebook/wav2vec2-base-960h", metavar="ID", show_default=True)
@options.device
@click.pass_context
def demo(context: click.Context, out: Path, model: str, device: str) -> None:
    """Synthesise a small corpus, ingest it, and probe two windows."""
    from embstore.ingest.synthetic.corpus import synthesise_corpus

    corpus, location = out / "corpus", str(out / "store")
    click.echo(
        "This speech is synthetic. Its scores show embstore at work, and are not findings.\n"
    )
    if not corpus.exists():
        say(f"Synthesising {corpus}")
        synthesise_corpus(corpus)
    context.invoke(ingest, corpus=corpus, location=location, models=(model,), device=device)
    click.echo()
    windows = ("CC", "C1:50%")
    context.invoke(probe, location=location, windows=windows, device=device, out=out / "results")
    click.echo(f"\nTry another window: embstore probe --store {location} --window C1:30ms")
