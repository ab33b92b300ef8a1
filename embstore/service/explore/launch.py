"""Serving an explorer on loopback, and opening it."""

import time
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

_BROWSER_START_SECONDS = 60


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
            Thread(target=_open_in_browser, args=[link], daemon=True).start()

    run_app(create_app(explorer, admission), "127.0.0.1", port, start)
    if explorer.coder:
        explorer.coder.close()


def _open_in_browser(link: str) -> None:
    """Every user can read a browser's command line, so the link goes through a private file."""
    with TemporaryDirectory(prefix="embstore-") as private:
        redirect = Path(private) / "explore.html"
        redirect.write_text(f'<meta http-equiv="refresh" content="0;url={link}">', "utf-8")
        webbrowser.open(redirect.as_uri())
        time.sleep(_BROWSER_START_SECONDS)
