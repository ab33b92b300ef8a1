from pathlib import Path

import click

import embstore
from embstore.cli import options
from embstore.cli.ingest import ingest
from embstore.cli.probe import probe
from embstore.cli.terminal import say
from embstore.schemas.errors import InputError
from embstore.schemas.manifest import MANIFEST


@click.command()
@click.option("--out", type=options.FOLDER, default="demo", show_default=True)
@click.option("--model", default="facebook/wav2vec2-base-960h", metavar="ID", show_default=True)
@options.device
@click.pass_context
def demo(context: click.Context, out: Path, model: str, device: str) -> None:
    """Synthesise a small corpus, ingest it, and probe two windows."""
    from embstore.ingest.demo.synthesis import synthesise_corpus

    corpus, location = out / "corpus", str(out / "store")
    _require_its_own(corpus, Path(location), out / "results")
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


def _require_its_own(corpus: Path, store: Path, results: Path) -> None:
    """A user's corpus must not be ingested, nor a user's store or results added to or replaced."""
    from embstore.ingest.demo.synthesis import is_synthetic
    from embstore.store.outputs import require_outside_stores

    def refusal(path: Path) -> InputError:
        return InputError(f"{path} is not as the demo made it. Give a new folder as --out.")

    require_outside_stores(corpus)
    if corpus.exists() and not is_synthetic(corpus):
        raise refusal(corpus)
    if (store / MANIFEST).exists():
        recordings = embstore.open(store).utterances["recording"]
        if not {path.stem for path in corpus.glob("*/*.wav")}.issuperset(recordings):
            raise refusal(store)
    elif any(results.glob("[!.]*")) and not corpus.exists():
        raise refusal(results)
