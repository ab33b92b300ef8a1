"""Mozilla's Common Voice: tables of sentences, beside a folder `clips`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.formats.rows import has_headers, read_rows, with_coverage
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.sheets import NoRows, open_sheet, require_columns
from embstore.schemas.errors import InputError, listing
from embstore.schemas.tables import among

_COLUMNS = ("client_id", "path", "sentence")
_VALIDATED = "validated.tsv"
_SPLITS = ("train.tsv", "dev.tsv", "test.tsv")


def manifests(tree: Tree) -> list[Path]:
    """The table that the user named, or one language's validated clips and their splits."""
    if tree.root.is_file():
        named = [tree.root] if tree.root.suffix.lower() == ".tsv" else []
    else:
        named = [path for path in tree.files if path.name in (_VALIDATED, *_SPLITS)]
    return tree.outermost([path for path in named if has_headers(path, *_COLUMNS)])


def read(tree: Tree, tables: list[Path], reading: Reading) -> Corpus:
    sheets = {}
    for path in tables:
        with suppress(NoRows):  # A small language's split may be a header alone.
            sheets[path] = open_sheet(path)
            require_columns(sheets[path].cells, _COLUMNS, path.name)
    if not sheets:
        raise InputError(f"There are no rows in {listing(path.name for path in tables)}.")
    whole = [path for path in sheets if path.name == _VALIDATED] or list(sheets)
    cells = pl.concat((sheets[path].cells for path in whole), how="diagonal")
    if tree.root.is_dir() and "split" not in cells:
        splits = [
            pl.when(among("path", sheet.cells["path"])).then(pl.lit(path.stem))
            for path, sheet in sheets.items()
            if path.name in _SPLITS
        ]
        cells = cells.with_columns(split=pl.coalesce(splits)) if splits else cells
    place = listing(path.name for path in whole)
    clips = whole[0].parent / "clips"
    sheet = replace(sheets[whole[0]], place=place, cells=cells)
    corpus = read_rows(sheet, whole[0], tree, clips if clips.is_dir() else clips.parent)
    return with_coverage(corpus, tree, place)
