"""The argument and options with which commands read a corpus."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from embstore.ingest.corpora.corpus import Corpus


def corpus_options(command: Any) -> Any:
    """The command takes these as `**reading`, and passes them on to `read`."""
    return click.argument("corpus", type=click.Path(exists=True, path_type=Path))(command)


def read(corpus: Path) -> Corpus:
    from embstore.ingest.corpora import read_corpus

    return read_corpus(corpus)
