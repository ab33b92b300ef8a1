from dataclasses import asdict

import polars as pl

from embstore.api._arguments import StoreLike, root_of, store_of
from embstore.api._progress import progress
from embstore.api._public import public
from embstore.store.maintain import verify as checks

_PROBLEMS = pl.Schema(
    dict.fromkeys(("path", "state", "effect", "model"), pl.String())
    | {"utterances": pl.List(pl.String)}
)


@public
def verify(store: StoreLike = None, *, repair: bool = False) -> pl.DataFrame:
    """Check every file, and return `path, state, effect, model, utterances` for each damaged one.

    `repair` drops those, for the next ingest to redo.
    """
    opened = store_of(root_of(store) if repair else store).latest()
    with progress(" MB/s") as advance:

        def advance_by(size: int) -> None:
            advance("verify", size / 1e6, opened.manifest.bytes_of_shards / 1e6)

        advance_by(0)
        if repair:
            problems = checks.repair(root_of(store), advance_by)
        else:
            problems = checks.verify(opened, advance_by)
    return pl.DataFrame(list(map(asdict, problems)), _PROBLEMS)
