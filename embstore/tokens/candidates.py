"""The tokens that a sample is drawn from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from embstore.inputs.sheets import Sheet, open_sheet
from embstore.tokens.annotations import Annotations
from embstore.tokens.corrections import CODED_FILE, correct
from embstore.tokens.finders import find, finders, flagged
from embstore.tokens.found import Found


def find_candidates(
    annotations: Annotations,
    source: str | Sheet,
    options: Mapping[str, object],
    corrections: str | Sheet | None = None,
    all_speakers: bool = False,
    *,
    keep_order: bool = False,
) -> Found:
    """A finder's or a sheet's tokens, corrected, with the columns of their utterances."""
    found, utterances = find(annotations, source, **options), annotations.utterances
    if corrections is not None:
        is_folder = isinstance(corrections, str) and Path(corrections).is_dir()
        sheet = Path(str(corrections), CODED_FILE) if is_folder else corrections
        found = correct(found, open_sheet(sheet))
    if source in finders() and not all_speakers:
        found = found.without(flagged(utterances, "interviewee", False), "not the interviewee")
    # An utterance's start and end would pass for the token's own.
    taken = {*found.tokens.columns, "start", "end"}
    own = [name for name in utterances.columns if name not in taken]
    columns = utterances.select("utterance", *own)
    tokens = found.tokens.join(columns, on="utterance", maintain_order="left")
    return replace(found, tokens=tokens if keep_order else tokens.sort("token"))
