"""The tables that an experiment's tokens are found in."""

from dataclasses import replace

import polars as pl

from embstore.inputs.metadata import as_stored, with_metadata
from embstore.inputs.sheets import Sheet, read_sheet
from embstore.probes.recipes.recipe import Experiment
from embstore.store.format.speakers import own_name
from embstore.store.read.reader import Store
from embstore.tokens.annotations import Annotations
from embstore.tokens.candidates import find_candidates
from embstore.tokens.found import Found
from embstore.tokens.need import Planned


class StudiedCorpus:
    """A store's tables, with the columns of a reader's own metadata sheet."""

    def __init__(self, annotations: Annotations, metadata: str | Sheet | None = None) -> None:
        self._annotations, self.utterances = annotations, annotations.utterances
        self._notes: list[str] = []
        self._found: dict[str, Found] = {}
        self.namesakes = _namesakes(annotations)
        if metadata is not None:
            sheet = as_stored(read_sheet(metadata), self.utterances)
            self.utterances, self._notes = with_metadata(self.utterances, sheet)

    @property
    def words(self) -> pl.DataFrame:
        return self._annotations.words

    @property
    def phones(self) -> pl.DataFrame:
        return self._annotations.phones

    def candidates(self, experiment: Experiment) -> Found:
        source = experiment.tokens, experiment.find, experiment.corrections, experiment.all_speakers
        if repr(source) not in self._found:
            found = find_candidates(self, *source)
            caveat = " ".join(filter(None, [found.caveat, *self._notes]))
            self._found[repr(source)] = replace(found, caveat=caveat)
        return self._found[repr(source)]

    def units(self, tokens: pl.DataFrame, by: str) -> pl.Series:
        """What folds hold out whole. Namesakes may be one person, so they go together."""
        return tokens[by].replace(self.namesakes) if by == "speaker" else tokens[by]


def _namesakes(annotations: Annotations) -> dict[str, str]:
    """Such as north/01, with its name in its own corpus."""
    if isinstance(annotations, Planned):
        sources = annotations.sources
    elif isinstance(annotations, Store) and len(annotations.manifest.corpora) > 1:
        sources = annotations.table("sources")
    else:
        return {}
    speakers = annotations.utterances.select("utterance", "speaker")
    rows = speakers.join(sources, on="utterance").filter("qualified")
    return dict(rows.select("speaker", own=own_name()).unique().rows())
