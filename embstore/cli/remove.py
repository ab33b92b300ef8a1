import click

import embstore
from embstore.cli import options
from embstore.schemas.errors import counted


@click.command()
@options.store
@click.option(
    "--model", "models", multiple=True, metavar="NAME", help="A model, with its variants."
)
@click.option(
    "--speaker",
    "speakers",
    multiple=True,
    metavar="ID",
    help="A speaker who withdrew consent. CORPUS/ID says which of two namesakes.",
)
@click.option("--superseded", is_flag=True, help="Only reclaim what later ingests replaced.")
def remove(
    location: str, models: tuple[str, ...], speakers: tuple[str, ...], superseded: bool
) -> None:
    """Delete a model or a speaker from the store and its disk, and reclaim superseded parts."""
    removed = embstore.remove(location, models=models, speakers=speakers, superseded=superseded)
    if models:
        click.echo(f"Removed {', '.join(removed.models)}.")
    if speakers:
        click.echo(
            f"Removed {counted(removed.utterances, 'utterance')} of {', '.join(speakers)}. "
            "Later ingests leave them out.\nThe corpus, exports, results and copies of the store "
            "are unchanged."
        )
    click.echo(f"Reclaimed {removed.bytes / 1e9:,.2f} GB in {location}.")
