from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from embstore.api._arguments import StoreLike, existing, model_of, names, path_of, store_of
from embstore.api._keywords import Location, Names, Options, Table
from embstore.api._public import UsageError, public
from embstore.api._tables import table_of, tokens_where, whole_token
from embstore.inputs.sheets import Sheet
from embstore.inputs.text import assumed_encoding
from embstore.inputs.tokens import require_part
from embstore.schemas.errors import InputError
from embstore.schemas.tables import among
from embstore.schemas.window import Window
from embstore.store.read.reader import Store
from embstore.tokens.coding_job import coding_job
from embstore.tokens.found import Found

if TYPE_CHECKING:
    from embstore.api._explore.explorer import Explorer

MOST_TOKENS = 500_000


@public
def explore(
    store: StoreLike = None,
    tokens: Table | None = None,
    *,
    window: str | None = None,
    audio: Location | None = None,
    results: Location | None = None,
    codes: Location | None = None,
    label: str | None = None,
    classes: Names = (),
    find: Options | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    encoding: str | None = None,
) -> Explorer:
    """Return what the page of `embstore explore` asks for its maps, sounds and tokens to code.

    The tokens are by default those of the `results`, else the store's phones, words or utterances.
    """
    from embstore.api._explore.explorer import Explorer
    from embstore.api._explore.probe_errors import ProbeErrors
    from embstore.api._explore.recordings import Recordings

    if (codes is None) != (label is None) or (classes and not label):
        raise UsageError("Coding needs both --codes FILE and --label COLUMN.")
    if codes and tokens is None and results is None:
        raise UsageError("Say which tokens to code with --tokens, as for embstore code.")
    opened, loaded = store_of(store), None
    model = model_of(opened)
    if results is not None:
        from embstore.api.load_results import load_results

        loaded = load_results(results)
    source: str | Sheet = _finest(opened) if tokens is None else table_of(tokens, "tokens")
    if loaded and tokens is None:
        table = loaded.tables["tokens"].unique("token", keep="first", maintain_order=True)
        table = table.filter(among("utterance", opened.utterances["utterance"]))
        found = Found(table.drop("experiment"))
    else:
        found = tokens_where(opened, source, find, all_speakers)
    shown = found.meeting(where, "outside --where")
    shown.require_tokens("explore")
    candidates, table = found.tokens, shown.tokens
    if table.height > MOST_TOKENS:
        raise InputError(
            f"There are {table.height:,} such tokens in the store, and a map takes at most "
            f"{MOST_TOKENS:,}. Choose others with --tokens, --find or --where."
        )
    errors = ProbeErrors(loaded, table) if loaded else None
    probed = errors and errors.probes[0]["window"].rpartition(">")[2]
    window = window or probed or whole_token(source, table)
    require_part(table, Window.parse(window).part)
    coder = None
    if codes and label:
        from embstore.api._explore.coder import Coder
        from embstore.api._explore.live_model import LiveModel
        from embstore.probes.coding.views import Views

        sheet = path_of(codes).resolve()
        is_in_place = isinstance(source, str) and path_of(source).resolve() == sheet
        if is_in_place:
            table = table.drop(label, strict=False)  # They are the person's, and no aligner's.
        read_job = partial(
            coding_job,
            source=table_of(candidates, "tokens") if tokens is None else source,
            sheets=[] if is_in_place else [str(sheet)],
            label=label,
            find={} if tokens is None else find or {},
            all_speakers=all_speakers,
            where=where,
            needs_codes=True,
        )
        views = Views.of(opened, model, [window])
        live = LiveModel(opened, views, assumed_encoding(encoding)(read_job))
        coder = Coder(opened, table, candidates, live, sheet, label, names(classes), encoding)
    recordings = None if audio is None else Recordings(existing(audio), opened)
    return Explorer(opened, table, model, window, recordings, errors, coder)


def _finest(store: Store) -> str:
    return next((tier for tier in ("phones", "words") if store.table(tier).height), "utterances")
