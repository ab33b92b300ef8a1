"""A table with a column of audio files: each row is an utterance."""

from pathlib import Path, PurePath

import polars as pl

from embstore.ingest.corpora.corpus import Corpus, Failure
from embstore.ingest.corpora.formats.rows import PHONE_SECONDS, read_rows, with_coverage
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.headers import key, standing_for
from embstore.inputs.names import AUDIO_SUFFIXES
from embstore.inputs.sheets import SHEET_SUFFIXES, NoRows, open_sheet, peek_headers
from embstore.inputs.times import with_span
from embstore.schemas.errors import InputError, listing


def manifests(tree: Tree) -> list[Path]:
    """The table that the user named, or those at the top of the folder that list audio."""
    if tree.root.is_file():
        return [tree.root] if tree.root.suffix.lower() in SHEET_SUFFIXES else []
    found = {}
    for path in tree.files:
        if path.suffix.lower() in SHEET_SUFFIXES and path.parent == tree.root:
            try:
                found[path] = standing_for("audio", peek_headers(path))
            except InputError as error:
                tree.failures.append(Failure(path.name, str(error)))
    certain = [path for path, headers in found.items() if "audio" in map(key, headers)]
    return certain or [path for path, headers in found.items() if headers and _is_corpus(path)]


def read(tree: Tree, tables: list[Path], reading: Reading) -> Corpus:
    if len(tables) > 1:
        raise InputError(
            f"{tree.root.name} has several tables that list audio: "
            f"{listing(path.name for path in tables)}. Name one in place of the folder, or take "
            "the audio alone with --format audio."
        )
    corpus = read_rows(open_sheet(tables[0]), tables[0], tree, tree.folder)
    return with_coverage(corpus, tree, tables[0].name)


def _is_corpus(path: Path) -> bool:
    """Tokens and measurements have a column such as `file` too, on many short rows."""
    try:
        sheet = with_span(open_sheet(path))
        files = sheet.column(sheet.header("audio") or "", as_text=True).drop_nulls()
    except NoRows:
        return False
    except InputError:
        return True  # So that reading it names the fault.
    if not any(PurePath(cell).suffix.lower() in AUDIO_SUFFIXES for cell in files.head(100)):
        return False
    if "start" not in sheet.cells or "end" not in sheet.cells:
        return "start" in sheet.cells or files.is_unique().all()
    typical = sheet.cells.select((pl.col("end") - pl.col("start")).median()).item()
    return typical is None or typical >= PHONE_SECONDS
