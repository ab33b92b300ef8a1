from typing import Any

import click

import embstore
from embstore.cli import options, probing


@click.command()
@options.store
@click.option("--tokens", metavar="FINDER|FILE", help="Default: the results', else all phones.")
@probing.find
@probing.all_speakers
@click.option("--where", metavar="SQL", help="Take only the tokens for which this is true.")
@click.option("--window", metavar="WINDOW", help="The first one shown. Default: the whole token.")
@click.option("--audio", metavar="CORPUS", help="The folder of the recordings, for sound.")
@click.option("--results", metavar="DIR", help="Colour by the errors of the probe in this folder.")
@click.option("--codes", metavar="FILE", help="Code tokens into this CSV sheet, which may be new.")
@click.option("--label", metavar="COLUMN", help="The column of the codes.")
@click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="NAME",
    help="A class to code. Repeat for the keys 1, 2 and so on. Default: those in use.",
)
@options.encoding
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def explore(location: str, port: int, no_browser: bool, **keywords: Any) -> None:
    """See, hear and code tokens in a browser."""
    from embstore.service.explore.launch import run_explorer

    run_explorer(
        embstore.explore(location, **keywords),
        port,
        browse=not no_browser,
        announce=lambda link: click.echo(f"Exploring {location} until Ctrl-C, at {link}"),
    )
