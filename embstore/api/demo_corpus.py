from pathlib import Path

from embstore.api._arguments import path_of
from embstore.api._keywords import Location
from embstore.api._progress import say
from embstore.api._public import public
from embstore.schemas.errors import InputError
from embstore.store.outputs import require_outside_stores


@public
def demo_corpus(out: Location = "demo/corpus") -> Path:
    """Synthesise the demo's audio and TextGrids, unless they are there, and return their folder."""
    from embstore.ingest.demo.synthesis import is_synthetic, synthesise_corpus

    require_outside_stores(folder := path_of(out))
    if not folder.exists():
        say(f"Synthesising {folder}")
        synthesise_corpus(folder)
    elif not is_synthetic(folder):
        raise not_the_demos(folder)
    return folder


def not_the_demos(path: Path) -> InputError:
    return InputError(f"{path} is not as the demo made it. Give a new folder as --out.")
