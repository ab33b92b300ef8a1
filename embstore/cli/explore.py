from typing import Any

import click

import embstore
from embstore.cli import options


@click.command()
@options.store
@options.text("--tokens", "FINDER|FILE", "Default: the results', else all phones.")
@options.token_filters
@options.window
@options.text("--audio", "CORPUS", "The folder of the recordings, for sound.")
@options.text("--results", "DIR", "Colour by the errors of the probe in this folder.")
@options.text("--codes", "FILE", "Code tokens into this CSV sheet, which may be new.")
@options.text("--label", "COLUMN", "The column of the codes.")
@options.repeated("--class", "classes", "NAME", "A class, on the next key. Default: those in use.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@options.flag("--no-browser", "Only print the link.")
def explore(store: str, port: int, no_browser: bool, **keywords: Any) -> None:
    """See, hear and code tokens in a browser."""
    from embstore.service.explore.launch import run_explorer

    run_explorer(
        embstore.explore(store, **keywords),
        port,
        browse=not no_browser,
        announce=lambda link: click.echo(f"Exploring {store} until Ctrl-C, at {link}"),
    )
