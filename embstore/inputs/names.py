"""When two spellings are one name."""

from collections import defaultdict
from collections.abc import Collection

import polars as pl

from embstore.inputs.text import composed
from embstore.schemas.errors import InputError, listing

VIDEO_SUFFIXES = frozenset(".mkv .mov .mp4 .webm".split())
AUDIO_SUFFIXES = VIDEO_SUFFIXES.union(
    ".aac .aif .aifc .aiff .caf .flac .m4a .mp3 .oga .ogg .opus .sph .wav .wma".split()
)

_SUFFIXES = AUDIO_SUFFIXES | {".wave", ".textgrid", ".eaf"}


def as_known(cells: pl.Series, known: pl.Series) -> pl.Series:
    """Give a cell like audio/int01.wav the known name, int01. One that fits none stays as it is."""
    cells = cells.cast(pl.String)
    strangers = cells.filter(~cells.is_in(known.implode())).drop_nulls().unique()
    if strangers.is_empty():
        return cells
    names = {composed(name): name for name in known.unique()}
    meant = {}
    for cell in strangers:
        path = composed(cell).replace("\\", "/")
        tails, (stem, dot, suffix) = [path], path.rpartition(".")
        if dot + suffix.lower() in _SUFFIXES:  # Without one, bob/sa1 is a name, and not ann's sa1.
            steps = stem.split("/")
            tails += ("/".join(steps[depth:]) for depth in range(len(steps)))
        meant[cell] = next((names[tail] for tail in tails if tail in names), cell)
    return cells.replace(meant)


def settle_case(
    names: pl.Series, choice: str | None, option: str, distinct: Collection[str] = ()
) -> pl.Series:
    """Stop at names that differ only in case, unless all are `distinct` or the user has chosen."""
    if choice == "keep" or names.dtype != pl.String:
        return names
    spellings = defaultdict(list)
    for name in names.drop_nulls().unique().sort():
        spellings[name.lower()].append(name)
    rivals = [
        group
        for group in spellings.values()
        if len(group) > 1 and not all(name in distinct for name in group)
    ]
    if rivals and choice != "merge":
        counts = dict(names.alias("name").value_counts().rows())
        shown = (" and ".join(f"{name} ({counts[name]:,})" for name in group) for group in rivals)
        raise InputError(
            f'"{names.name}" has values that differ only in case: {listing(shown)}. Merge them '
            f"with {option} merge, or keep them apart with {option} keep."
        )
    return (
        names.replace({name: group[-1] for group in rivals for name in group}) if rivals else names
    )
