"""From a corpus as it lies on the disk to the utterances that a store takes of it."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from embstore.ingest.catalog import consent
from embstore.ingest.catalog.around_tokens import around_tokens, earlier_excerpts
from embstore.ingest.catalog.audio_files import (
    Fingerprints,
    audio_keys,
    is_within,
    item,
    with_trails,
)
from embstore.ingest.catalog.copies import copy_notes, find_copies
from embstore.ingest.catalog.folders import speakers_from_folders
from embstore.ingest.catalog.identity import Found
from embstore.ingest.catalog.kept_metadata import choose_sheet, names_speakers, with_sheet
from embstore.ingest.catalog.request import Request
from embstore.ingest.corpora import with_settled_case
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.formats.coraal import with_interviewees
from embstore.inputs.sheets import require_unique
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import UTTERANCES, among
from embstore.store.read.reader import Store


@dataclass(frozen=True)
class Past:
    """What the store has. Rows of the stored corpora that this one replaces have its `id`."""

    store: Store
    id: str
    held: pl.DataFrame
    """A row for each stored utterance, with its speaker and its audio."""
    withdrawn: pl.DataFrame
    sheets: list[pl.DataFrame]

    @property
    def mine(self) -> pl.DataFrame:
        return self.held.filter(corpus=self.id)


@dataclass(frozen=True)
class Admitted:
    corpus: Corpus
    """Its `audio` also has the columns of `sources`."""
    sheet: pl.DataFrame | None
    excerpts: pl.DataFrame
    withdrawn: pl.DataFrame


def rows_of(corpus: Corpus) -> pl.DataFrame:
    """Like a store's holdings, with the path and channel of each."""
    return corpus.utterances.select(UTTERANCES.names()).hstack(corpus.audio)


def admit(
    found: Found, request: Request, past: Past, files: Fingerprints, in_subset: pl.Series | None
) -> Admitted:
    """`in_subset` has the paths of the audio that the user named, if that is not all of it."""
    mine = past.mine
    inside = pl.lit(True) if in_subset is None else is_within(in_subset, found.top)
    outside = mine.filter(~inside.fill_null(False))
    sheet = choose_sheet(request, found, past.sheets, outside)
    corpus = found.corpus
    _require_old_options(corpus, request, mine, files, is_named=names_speakers(sheet))
    if not names_speakers(sheet):
        corpus = speakers_from_folders(corpus, found.top)
    corpus, excerpts = _with_sources(corpus, found, request, past, files)
    if in_subset is not None:  # What is new elsewhere in the corpus waits for its own ingest.
        known = among("content", mine["content"]) | among(item(), mine.select(item())["item"])
        is_taken = corpus.audio.select(
            among("path", in_subset) | known | among("file", mine["file"])
        )
        corpus = _without(corpus, ~is_taken.to_series(), "has no audio")

    ours = rows_of(corpus)
    if not request.reading.speaker:
        _require_pattern_to_hold(ours, mine, found)
    withdrawn = consent.still_withdrawn(past.withdrawn, request.readmit, ours, past.held)
    theirs = consent.by_audio(ours, withdrawn, past.held)
    if not names_speakers(sheet):
        theirs |= consent.by_alias(ours, theirs, mine)
    refusal = (
        "is all by speakers who withdrew from this store. If one has consented again, add "
        "--readmit SPEAKER"
    )
    corpus = _without(corpus, theirs, refusal)
    if sheet is not None:
        corpus = with_interviewees(with_sheet(corpus, sheet, is_new=request.metadata is not None))
    corpus = with_settled_case(corpus, found.reading)
    corpus = _without(corpus, consent.by_name(rows_of(corpus), withdrawn), refusal)
    notes = []
    if left_out := ours.height - corpus.utterances.height:
        notes.append(
            f"Left out {counted(left_out, 'utterance')} of speakers who withdrew. "
            "--readmit SPEAKER brings one back."
        )

    others = past.held.filter(pl.col("corpus") != past.id)
    if copies := find_copies(rows_of(corpus), others, found.top):
        is_copy = corpus.audio["path"].is_in([str(each.audio) for each in copies])
        refusal = (
            f"has only copies: {listing(each.item for each in copies)}. {copies[0].cause[:-1]}"
        )
        corpus = _without(corpus, is_copy, refusal)
    notes += copy_notes(rows_of(corpus))
    corpus = replace(corpus, failures=corpus.failures + copies, notes=corpus.notes + notes)
    return Admitted(corpus, sheet, excerpts, withdrawn)


def _with_sources(
    corpus: Corpus, found: Found, request: Request, past: Past, files: Fingerprints
) -> tuple[Corpus, pl.DataFrame]:
    """The corpus with its audio identified and long recordings cut down, and the excerpts."""
    store, mine = past.store, past.mine
    fingerprints = with_trails(files.of(corpus.audio["path"]), found.top)
    guess = pl.when("speaker_from_folder").then(pl.lit("folders")).otherwise(pl.lit("files"))
    audio = corpus.audio.join(fingerprints, on="path", maintain_order="left").with_columns(
        corpus=pl.lit(past.id),
        speaker_origin=pl.coalesce("^speaker_origin$", guess),
        qualified=False,
    )
    ids = pl.Series([past.id, *(each.id for each in found.earlier)])
    earlier = earlier_excerpts(store, ids, mine)
    encoded = mine.clear()
    if request.tokens is not None and store.manifest.sets:
        names = pl.concat(store.index(each)["utterance"] for each in store.manifest.sets)
        encoded = mine.filter(pl.col("utterance") == pl.col("recording"), among("utterance", names))
    corpus, excerpts = around_tokens(
        replace(corpus, audio=audio),
        request.tokens,
        earlier.clear() if request.forgets("tokens") else earlier,
        encoded["content"],
    )
    require_unique(corpus.utterances, "utterance", found.root.name)
    return corpus.with_audio(audio=audio_keys(corpus, corpus.audio["content"])), excerpts


def _require_old_options(
    corpus: Corpus, request: Request, mine: pl.DataFrame, files: Fingerprints, *, is_named: bool
) -> None:
    """Format 1 kept no options, but its tables show the two whose loss would do most harm."""
    if (old := mine.filter(pl.col("trail").is_null())).is_empty():
        return
    now = corpus.audio.unique("path").join(files.of(corpus.audio["path"]), on="path")
    pairs = old.join(now, on="file")
    folders = (
        pl.col("path")
        .str.normalize()
        .str.split("/")
        .list.slice(0, pl.col("path").str.count_matches("/"))
    )
    signs = {
        "speaker": pl.col("speaker_from_folder")
        & (not is_named)
        & ~folders.list.contains(pl.col("speaker").str.normalize()),
        "channel-per-speaker": pl.col("channel").is_null()
        & pl.col("audio").str.contains(r"^[^:]+:\d+:\d+:\d"),
    }
    for option, sign in signs.items():
        if not request.forgets(option) and (some := pairs.filter(sign)).height:
            raise InputError(
                f"{Path(some['path'][0]).name} seems to have been read with --{option}, which a "
                f"store of format 1 does not remember. Give it once more, or go without: "
                f"--forget {option}"
            )


def _require_pattern_to_hold(ours: pl.DataFrame, mine: pl.DataFrame, found: Found) -> None:
    """A pattern that was written for a folder may mean something else in the folder above."""
    pairs = mine.filter(speaker_origin="pattern").join(
        ours.filter(speaker_origin="pattern").unique("content"), on="content"
    )
    lies_deeper = pl.col("trail").str.len_bytes() < pl.col("trail_right").str.len_bytes()
    if (some := pairs.filter(lies_deeper, pl.col("speaker") != pl.col("speaker_right"))).height:
        raise InputError(
            f"In {found.root.name}, the remembered --speaker finds {some['speaker_right'][0]} "
            f"where it found {some['speaker'][0]}. Give --speaker for the paths as they are."
        )


def _without(corpus: Corpus, gone: pl.Series, if_nothing_stays: str) -> Corpus:
    if not gone.any():
        return corpus
    if gone.all():
        raise InputError(f"{corpus.root.name} {if_nothing_stays}.")
    stays = ~among("utterance", corpus.utterances["utterance"].filter(gone))
    return replace(
        corpus,
        utterances=corpus.utterances.filter(~gone),
        audio=corpus.audio.filter(~gone),
        words=corpus.words.filter(stays),
        phones=corpus.phones.filter(stays),
    )
