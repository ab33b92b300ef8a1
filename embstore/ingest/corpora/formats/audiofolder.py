"""Hugging Face's audio folders: a metadata file whose `file_name`s are relative to it."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.formats.rows import has_headers, read_rows, with_coverage
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.sheets import Sheet, open_sheet, require_columns
from embstore.schemas.errors import InputError, listing

_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_FILE = "file_name"
_SPLIT = r"(?:^|/)(train|training|validation|valid|val|dev|test|testing|eval)/"


def manifests(tree: Tree) -> list[Path]:
    """One for the whole folder, or one in each split's."""
    files = [tree.root] if tree.root.is_file() else tree.files
    return [path for path in files if path.name in _NAMES and _is_ours(path)]


def read(tree: Tree, files: list[Path], reading: Reading) -> Corpus:
    sheets = [_from_the_top(path, tree) for path in files]
    place = listing(map(tree.item, files))
    if len({sheet.is_typed for sheet in sheets}) > 1 or len({p.parent for p in files}) < len(files):
        raise InputError(f"{place} are metadata of different kinds. Keep one kind.")
    cells = pl.concat((sheet.cells for sheet in sheets), how="diagonal_relaxed")
    splits = cells["audio"].cast(pl.String).str.extract(_SPLIT)
    if splits.count() and "split" not in cells:
        cells = cells.with_columns(split=splits)
    root = files[0] if len(files) == 1 else tree.root
    corpus = read_rows(replace(sheets[0], place=place, cells=cells), root, tree, tree.folder)
    return with_coverage(corpus, tree, place)


def _from_the_top(path: Path, tree: Tree) -> Sheet:
    """With `audio`, a path from the corpus's folder, in place of `file_name`."""
    sheet = open_sheet(path)
    require_columns(sheet.cells, [_FILE], tree.item(path))
    names = sheet.column(_FILE, as_text=True)
    if path.parent != tree.folder:
        names = f"{tree.item(path.parent)}/" + names
    return sheet.with_cells(sheet.cells.with_columns(audio=names).drop(_FILE))


def _is_ours(path: Path) -> bool:
    if path.suffix == ".jsonl":  # No other reader would report a fault in it.
        return _FILE in open_sheet(path).cells
    return has_headers(path, _FILE)
