"""Serving an explorer on loopback, and opening it."""

import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from embstore.api._explore.explorer import Explorer
from embstore.schemas.errors import EmbstoreError
from embstore.service.explore.admission import Admission
from embstore.service.explore.app import create_app
from embstore.service.server import run_app


def run_explorer(
    explorer: Explorer, port: int, *, browse: bool, announce: Callable[[str], None]
) -> None:
    """Until interrupted. `announce` is given the link that admits a browser."""
    admission = Admission()

    def draw_first_map() -> None:
        with suppress(EmbstoreError):  # The page will ask again, and show the message.
            explorer.map(explorer.start().plane)

    def start(url: str) -> None:
        announce(link := f"{url}/?token={admission.token}")
        Thread(target=draw_first_map, daemon=True).start()
        if browse:
            # Every user can read a browser's command line, so the link goes into a private file.
            door = Path(private) / "explore.html"
            door.write_text(f'<meta http-equiv="refresh" content="0;url={link}">')
            Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()

    with TemporaryDirectory(prefix="embstore-") as private:
        run_app(create_app(explorer, admission), "127.0.0.1", port, start)
    if explorer.coder:
        explorer.coder.close()
