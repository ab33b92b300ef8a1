"""A store's tokens, to see and to hear."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl
import polars.selectors as cs

from embstore.api._explore import columns, signals
from embstore.api._explore.maps import MOST_CLASSES, Maps
from embstore.api._explore.probe_errors import ERROR, OUTCOME, ProbeErrors, worst_first
from embstore.api._explore.recordings import Recordings, Unheard
from embstore.api._explore.view import Plane, View
from embstore.ingest.audio import Wave
from embstore.inputs.sheets import flattened, require_columns, write_csv
from embstore.inputs.tokens import parts
from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.probes.distances.neighbours import nearest
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.window import Window
from embstore.store.read.reader import Store
from embstore.store.read.spans import locate

if TYPE_CHECKING:
    from embstore.api._explore.coder import Coder

Extent = Literal["token", "word", "context", "utterance"]
Answer = dict[str, Any]

PAGE_ROWS = 50
_NEIGHBOURS = 12
_CONTEXT = SAMPLE_RATE // 4
"""On each side of the word."""
_REACH = 30 * SAMPLE_RATE
"""How much of a long utterance is served on each side of the token's start."""
_PLACES = ("token", "utterance", "recording")
_USUAL_LABELS = ("reduced", "phone", "word", "speaker")


class Explorer:
    """Each public method answers one question of the page. Several threads may ask at once."""

    def __init__(
        self,
        store: Store,
        tokens: pl.DataFrame,
        model: str,
        window: str,
        recordings: Recordings | None,
        errors: ProbeErrors | None,
        coder: Coder | None,
    ) -> None:
        self.store, self.tokens, self.coder = store, flattened(tokens), coder
        self._model, self._window = model, window
        self._recordings, self._errors = recordings, errors
        self._maps = Maps(store, self.tokens)
        self._latest = store

    def overview(self) -> Answer:
        """What there is to choose from, and the view to start with."""
        store, start = self.store, self.start()
        table, _ = self._table(start)
        times = [f"{part}_{edge}" for part in parts(table) for edge in ("start", "end")]
        names = [name for name in table.columns if name not in (*times, "token")]
        counts = self.tokens.select(pl.all().exclude("speaker", *times).drop_nulls().n_unique())
        return {
            "store": Path(store.files.describe()).name,
            "tokens": table.height,
            "speakers": table["speaker"].n_unique(),
            "models": {
                name: {"layers": store.layers(name), "first": self._maps.first_layer(name)}
                for name in store.models
            },
            "parts": parts(table),
            "columns": names,
            "classes": [each.name for each in counts if 2 <= each[0] <= MOST_CLASSES],
            "label": next(name for name in _USUAL_LABELS if name in table),
            "probes": [
                {"name": " · ".join(str(each) for each in key.values() if each is not None)}
                | {"start": self.start(number).model_dump()}
                for number, key in enumerate(self._errors.probes if self._errors else ())
            ],
            "coding": self.coder and self.coder.label,
            "start": start.model_dump(),
        }

    def start(self, probe: int = 0) -> View:
        """With results, the view in which one of their probes was trained."""
        store, model, window = self.store, self._model, self._window
        colour = next(name for name in _USUAL_LABELS if name in self.tokens)
        probed: list[Any] = []
        if self._errors:
            key, probed = self._errors.probes[probe], self._errors.layers(probe)
            model = key["model"] if key["model"] in store.models else model
            window = key["window"].rpartition(">")[2] if probe else window
            colour = ERROR if self._errors.is_number(probe) else OUTCOME
        layer = self._maps.first_layer(model)
        offered = [each for each in store.layers(model) if str(each) in map(str, probed)]
        if offered and layer not in offered:
            layer = offered[len(offered) // 2]
        return View(model=model, layer=layer, window=window, colour=colour, probe=probe)

    def map(self, plane: Plane) -> Answer:
        """`points` is (token, 2), in the order of `tokens`."""
        made = self._maps.of(plane)
        return {"points": made.points, "caption": made.caption}

    def marks(self, view: View) -> Answer:
        """How each token is drawn, and whether it is `selected`."""
        table, caption = self._table(view)
        drawn = pl.Series(~np.isnan(self._maps.of(view.plane).points[:, 0])) & self._present()
        selected = view.lasso and self._maps.inside(view.lasso)
        return columns.colouring(table, view, drawn) | {"selected": selected, "probe": caption}

    def values(self, view: View, column: str) -> list[str]:
        table, _ = self._table(view)
        require_columns(table, [column], "The token table")
        return columns.commonest(table[column].filter(self._present()))["value"].sort().to_list()

    def selection(self, view: View) -> pl.DataFrame:
        """The tokens that pass the filters and lie in the lasso, in the table's order."""
        table, _ = self._table(view)
        kept = columns.shown(table, view) & self._present()
        table = table.filter(
            kept & pl.Series(self._maps.inside(view.lasso)) if view.lasso else kept
        )
        if view.sort is None:
            return worst_first(table) if self._errors else table
        require_columns(table, [view.sort], "The token table")
        return table.sort(
            view.sort, descending=view.descending, nulls_last=True, maintain_order=True
        )

    def rows(self, view: View, page: int = 0) -> Answer:
        table = self.selection(view)
        page = min(max(0, page), max(0, table.height - 1) // PAGE_ROWS)
        added = [name for name in table.columns if name not in self.tokens]
        first = [name for name in ("word", *added, *_USUAL_LABELS) if name in table]
        front = list(dict.fromkeys(first))
        rest = table.select(pl.exclude(front)).columns
        rest.sort(key=lambda name: name.endswith(("_start", "_end")) or name in _PLACES)
        rows = _plain(table.slice(page * PAGE_ROWS, PAGE_ROWS).select(*front, *rest))
        return {
            "columns": rows.columns,
            "rows": rows.rows(),
            "page": page,
            "first": page * PAGE_ROWS,
            "total": table.height,
        }

    def sheet(self, view: View) -> bytes:
        """The selection as CSV, which commands take as --tokens."""
        write_csv(self.selection(view), out := io.BytesIO())
        return out.getvalue()

    def token_at(self, row: int) -> Answer:
        """The name of a point of the map."""
        if not 0 <= row < self.tokens.height:
            raise InputError("There is no such token.")
        return self._brief(self._find(self.tokens["token"][row])[0])

    def token(
        self, token: str, plane: Plane, extent: Extent = "context", blind: bool = False
    ) -> Answer:
        """A token's picture and marks, in seconds. `blind` leaves out what the aligner heard."""
        row, own = self._find(token)
        window = Window.parse(plane.window)
        span = self._span(own, window)
        stretches = self._stretches(own, window, span)
        start, stop = stretches[extent]
        utterance = own["utterance"][0]
        about = {
            "token": token,
            "row": row,
            "word": own["word"][0] if "word" in own else None,
            "speaker": own["speaker"][0],
            "recording": own["recording"][0],
            "stretches": {
                name: np.divide(each, SAMPLE_RATE).tolist() for name, each in stretches.items()
            },
            "shown": [start / SAMPLE_RATE, stop / SAMPLE_RATE],
            "columns": _plain(own).row(0, named=True),
            "frames": self._frames(span, plane),
        }
        overlaps = (pl.col("end") > start / SAMPLE_RATE) & (pl.col("start") < stop / SAMPLE_RATE)
        for tier in ("words", "phones"):
            found = self.store.table(tier).filter(overlaps, utterance=utterance)
            about[tier] = found.select("start", "end", "label").rows()
        if blind:
            about |= {"columns": {}, "phones": []}
            if self.coder and self.coder.label == "word":
                about |= {"word": None, "words": []}
        try:
            wave = self._read(utterance, start, stop)
        except InputError as error:
            return about | {"silence": str(error)}
        return about | {"spectrogram": signals.spectrogram(wave), "outline": signals.outline(wave)}

    def sound(self, token: str, window: str, extent: Extent = "token", slow: bool = False) -> Wave:
        """At 16 kHz, as the model heard it. The token is the whole part that the window names."""
        _, own = self._find(token)
        parsed = Window.parse(window)
        stretches = self._stretches(own, parsed, self._span(own, parsed))
        wave = self._read(own["utterance"][0], *stretches[extent])
        return signals.slowed(wave) if slow else wave

    def neighbours(self, token: str, plane: Plane, other_speakers: bool = False) -> list[Answer]:
        """By cosine distance among all the features, and not on the map."""
        row, _ = self._find(token)
        allowed = self._present() & (self.tokens["token"] != token)
        if other_speakers:
            people = StudiedCorpus(self.store).units(self.tokens, "speaker")
            allowed &= people != people[row]
        vectors = self._maps.vectors(plane)
        rows, distances = nearest(vectors[[row]], vectors, _NEIGHBOURS, allowed=allowed.to_numpy())
        return [
            self._brief(int(each)) | {"distance": float(distance)}
            for each, distance in zip(rows[0], distances[0], strict=True)
            if np.isfinite(distance)
        ]

    def _brief(self, row: int) -> Answer:
        own = self.tokens.slice(row, 1).select(
            "token", cs.by_name(_USUAL_LABELS, require_all=False)
        )
        return own.row(0, named=True) | {"row": row}

    def _table(self, view: View) -> tuple[pl.DataFrame, str | None]:
        """The tokens with their codes and a probe's errors, and that probe's caption."""
        table = self.tokens.with_columns(self.coder.column()) if self.coder else self.tokens
        if not self._errors:
            return table, None
        errors, caption = self._errors.columns(view.probe, view.layer)
        return table.with_columns(errors), caption

    def _now(self) -> Store:
        """A speaker may withdraw while the page is open."""
        self._latest = self._latest.latest()
        return self._latest

    def _present(self) -> pl.Series:
        return self.tokens["utterance"].is_in(self._now().utterances["utterance"].implode())

    def _find(self, token: str) -> tuple[int, pl.DataFrame]:
        if (row := self.tokens["token"].index_of(token)) is None:
            raise InputError(f'There is no token "{token[:80]}" among those that are explored.')
        own = self.tokens.slice(row, 1)
        if own["utterance"][0] not in self._now().utterances["utterance"]:
            raise InputError("This token has been removed from the store.")
        return row, own

    def _span(self, own: pl.DataFrame, window: Window) -> dict[str, Any]:
        utterances = self.store.utterances.filter(utterance=own["utterance"][0])
        return locate(own, utterances, window).row(0, named=True)

    def _stretches(
        self, own: pl.DataFrame, window: Window, span: dict[str, Any]
    ) -> dict[str, tuple[int, int]]:
        """In samples of the recording. None leaves the utterance, which is all that was heard."""
        token = word = (span["start"], span["end"])
        if "word" in parts(own) and None not in own.select("word_start", "word_end").row(0):
            around = self._span(own, Window.parse("word"))
            word = (around["start"], around["end"])
        low, high = (int(each[0]) for each in window.bounds(*np.array(token)[:, None]))
        edges = (*token, *word, low, high)
        first, last = max(0, token[0] - _REACH), min(span["length"], token[0] + _REACH)
        found = {
            "token": token,
            "window": (low, high),
            "word": word,
            "context": (min(edges) - _CONTEXT, max(edges) + _CONTEXT),
            "utterance": (first, last),
        }
        starts = {name: min(max(first, each[0]), last - 1) for name, each in found.items()}
        return {
            name: (
                span["origin"] + start,
                span["origin"] + max(start + 1, min(found[name][1], last)),
            )
            for name, start in starts.items()
        }

    def _frames(self, span: dict[str, Any], plane: Plane) -> list[float]:
        """The centres of those that the token's vector is the mean of."""
        stored = next((s for s in self.store.sets(plane.model) if plane.layer in s.layers), None)
        if not stored or stored.context != "utterance":
            return []
        index = self.store.index(stored).filter(utterance=span["utterance"])
        if index.is_empty():
            return []
        window = Window.parse(plane.window)
        start, end = np.array([[span["start"]], [span["end"]]])
        frames = window.select(start, end, index["frames"].to_numpy(), stored.grid)
        times = stored.grid.times(span["origin"], frames.first[0] + frames.count[0])
        return list(times[frames.first[0] :][: signals.COLUMNS].tolist())

    def _read(self, utterance: str, start: int, stop: int) -> Wave:
        if not self._recordings:
            raise Unheard(
                "A store holds no sound. To see and hear tokens, start again with --audio CORPUS."
            )
        return self._recordings.read(self._now(), utterance, start, stop)


def _plain(table: pl.DataFrame) -> pl.DataFrame:
    """With only such values as JSON has."""
    floats = cs.float()
    others = ~(cs.integer() | floats | cs.boolean() | cs.string())
    return table.with_columns(pl.when(floats.is_finite()).then(floats), others.cast(pl.String))
