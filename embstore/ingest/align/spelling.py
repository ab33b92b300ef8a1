"""The words that an aligner is to find in each utterance."""

import re
from collections.abc import Callable, Iterator

import polars as pl

from embstore.english.phones import SILENCES, UNKNOWN_WORD
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.formats import coraal
from embstore.inputs.text import composed
from embstore.schemas.errors import InputError

_TAG_OR_WORD = re.compile(
    r"<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}|\w(?:[\w']|[.-](?=\w))*(?:-(?!-))?|'\w+"
)
_SILENT_TAGS = {tag for tag in SILENCES if not tag.isalpha()} | {"<s>", "</s>"}


def transcripts(corpus: Corpus) -> list[str]:
    """Each utterance's aligned words if it has any, which may be corrections, or else its text."""
    if corpus.words.is_empty() and "text" not in corpus.utterances:
        raise InputError(
            f"{corpus.root.name} has no transcripts to align. Put a .lab or .txt file beside each "
            "recording, or give a table with a text column."
        )
    said = (
        corpus.words.sort("start", maintain_order=True)
        .group_by("utterance")
        .agg(said=pl.col("label").str.join(" "))
    )
    text = pl.col("text").cast(pl.String) if "text" in corpus.utterances else pl.lit("")
    rows = corpus.utterances.select("utterance", text=text.fill_null("")).join(
        said, on="utterance", how="left", maintain_order="left"
    )
    plain = coraal.without_markup if coraal.is_coraal(corpus.utterances) else str
    return [words or plain(text) for _, text, words in rows.iter_rows()]


def words_of(text: str, is_known: Callable[[str], bool]) -> list[str]:
    """In lower case, without punctuation. A tag such as [noise] is the unknown word."""
    tokens = _TAG_OR_WORD.findall(lowered(text))
    return [word for token in tokens for word in _words(token, is_known)]


def lowered(text: str) -> str:
    return composed(text).lower().replace("’", "'")


def _words(token: str, is_known: Callable[[str], bool]) -> Iterator[str]:
    if token[0] in "<[{":
        if token not in _SILENT_TAGS:
            yield UNKNOWN_WORD
    elif is_known(token):
        yield token
    elif is_known(f"{token}."):
        yield f"{token}."
    elif len(members := re.split(r"[.-](?=\w)", token)) > 1:
        for member in members:
            yield from _words(member, is_known)
    else:
        # A broken-off word keeps its hyphen: "hand-" may be the start of "handle", and no token.
        yield token.strip("'")
