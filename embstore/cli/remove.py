from typing import Any

import click

import embstore
from embstore.cli import options
from embstore.schemas.errors import counted


@click.command()
@options.store
@options.repeated("--model", "models", "NAME", "A model, with its variants.")
@options.repeated("--speaker", "speakers", "ID", "One who withdrew. Of namesakes, CORPUS/ID.")
@options.flag("--superseded", "Only reclaim what later ingests replaced.")
def remove(store: str, speakers: tuple[str, ...], **keywords: Any) -> None:
    """Delete a model or a speaker from the store and its disk, and reclaim superseded parts."""
    removed = embstore.remove(store, speakers=speakers, **keywords)
    if removed.models:
        click.echo(f"Removed {', '.join(removed.models)}.")
    if speakers:
        click.echo(
            f"Removed {counted(removed.utterances, 'utterance')} of {', '.join(speakers)}. "
            "Later ingests leave them out.\nThe corpus, exports, results and copies of the store "
            "are unchanged."
        )
    click.echo(f"Reclaimed {removed.bytes / 1e9:,.2f} GB in {store}.")
