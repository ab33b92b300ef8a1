from pathlib import Path
from typing import Any

import click

from embstore.api._progress import say
from embstore.cli import options


@click.command()
@options.store
@click.option("--host", default="127.0.0.1", show_default=True, help="Others need EMBSTORE_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@options.repeated("--allow-host", "other_names", "NAME", "A further name by which clients come.")
@click.option("--tls-cert", type=options.EXISTING_FILE, help="Serve HTTPS with this certificate.")
@click.option("--tls-key", type=options.EXISTING_FILE, help="The certificate's private key.")
def serve(store: str, host: str, tls_cert: Path | None, **keywords: Any) -> None:
    """Serve a store's files over HTTP, read-only, and pool windows for clients."""
    if keywords["tls_key"] and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert.")
    from embstore.service.guard import is_loopback
    from embstore.service.server import run_service
    from embstore.store.backends.files import folder_of

    def announce(url: str) -> None:
        click.echo(f"Serving {store} at {url}")
        if not (tls_cert or is_loopback(host)):
            say("Without --tls-cert, the token and the data cross the network unencrypted.")

    run_service(folder_of(store), host, tls_cert=tls_cert, announce=announce, **keywords)
