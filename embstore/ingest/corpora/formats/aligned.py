"""What `embstore align` writes: TextGrids to correct, and an index of utterances and audio."""

import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from embstore.ingest.corpora.alignment import (
    Interval,
    Recording,
    Speech,
    Utterance,
    span_name,
    split,
)
from embstore.ingest.corpora.corpus import Corpus, CorpusBuilder, open_recording
from embstore.ingest.corpora.formats.textgrid import end_time, parse_textgrid
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile
from embstore.ingest.corpora.tiers.speech import TierReport, speakers_of
from embstore.ingest.corpora.tree import ALIGNMENT_INDEX, Tree
from embstore.ingest.paths import absolute
from embstore.inputs.sheets import read_parquet, require_columns
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import UTTERANCES

BOOKKEEPING = ("_audio", "_channel", "_speaker_from_folder", "_textgrid", "_tier")
"""The index's columns beside those of `utterances`. `_tier` is what precedes " - words"."""

MFA_INPUT = "mfa/corpus"

_SAME_SECONDS = 1e-6  # Praat keeps 15 to 17 digits, and other editors fewer.

_Row = dict[str, Any]


def manifests(tree: Tree) -> list[Path]:
    index = tree.folder / ALIGNMENT_INDEX
    return [index] if tree.root in (tree.folder, index) and index.is_file() else []


def read(tree: Tree, found: list[Path], reading: Reading) -> Corpus:
    index = read_parquet(found[0])
    require_columns(index, [*UTTERANCES, *BOOKKEEPING], ALIGNMENT_INDEX)
    files = defaultdict(list)
    for row in index.select(*UTTERANCES, *BOOKKEEPING).with_row_index("row").iter_rows(named=True):
        files[row["_textgrid"]].append(row)
    builder, tiers = CorpusBuilder(tree.folder), TierReport()
    for name, rows in files.items():
        with builder.attempt(name):
            path = _locate(rows[0]["_audio"], tree)
            with builder.attempt(name, path):
                recording = open_recording(rows[0]["recording"], path)
                file = AnnotationFile(tree.folder / name)
                found_in_file = _read_file(file, recording, rows, reading, tiers)
                if recording.mp3:
                    recording = recording._replace(annotated_to=end_time(file))
                builder.add(recording, found_in_file)
    corpus = builder.build()
    if corpus.utterances.is_empty():
        return corpus
    indexed = index[corpus.utterances["row"]]
    utterances = corpus.utterances.select(UTTERANCES.names()).hstack(
        indexed.drop(*UTTERANCES, *BOOKKEEPING)
    )
    guessed = indexed["_speaker_from_folder"]
    if len(bare := utterances.join(corpus.words, on="utterance", how="anti")["utterance"]):
        corpus.notes.append(
            f"No aligned words, and so no tokens, in {counted(len(bare), 'utterance')}: "
            f"{listing(bare.sort(), 3)}."
        )
    grids = (path for path in tree.files if path.suffix == ".TextGrid")
    items = (path.relative_to(tree.folder).as_posix() for path in grids)
    if strays := [item for item in items if item not in files and not item.startswith(MFA_INPUT)]:
        corpus.notes.append(
            f"{counted(len(strays), 'TextGrid')} left out, as no part of the corpus that was last "
            f"aligned here: {listing(strays, 3)}."
        )
    corpus.notes.extend(tiers.notes())
    return replace(corpus, utterances=utterances).with_audio(speaker_from_folder=guessed)


def _locate(written: str, tree: Tree) -> Path:
    if tree.audio_root:
        return tree.locate(written, tree.folder)
    path = absolute(tree.folder.resolve() / written)
    if not os.path.lexists(path):
        raise InputError(f"{path.name} is no longer where it was. Give its folder with --audio.")
    return path


def _read_file(
    file: AnnotationFile,
    recording: Recording,
    rows: list[_Row],
    reading: Reading,
    report: TierReport,
) -> list[Utterance]:
    if not file.path.exists():
        raise InputError(f"{file.name} is missing. Run the aligner to its end.")
    by_tier = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["start"]):
        by_tier[row["_tier"]].append(row)
    tiers, points = parse_textgrid(file)
    speakers, taken = speakers_of(tiers, recording, reading, file.name, named=by_tier)
    report.add(taken)
    report.add({"ignored": points})
    if len(by_tier) == 1 == len(speakers):  # The tiers of a lone speaker need no name.
        speakers[0].speaker = rows[0]["_tier"]
    if strays := [each.speaker for each in speakers if each and each.speaker not in by_tier]:
        raise InputError(
            f"{file.name} has tiers for {listing(strays)}, and was aligned for "
            f"{listing(by_tier)}. Give the tiers their names back."
        )
    speech = {each.speaker: each for each in speakers}
    return [
        utterance
        for tier, own in by_tier.items()
        for utterance in _utterances(recording, speech.get(tier, Speech(tier)), own, file.name)
    ]


def _utterances(
    recording: Recording, speech: Speech, rows: list[_Row], place: str
) -> list[Utterance]:
    """The TextGrid's utterances, each with the name and columns of the row it overlaps most."""
    indexed = [Interval(row["start"], row["end"], "") for row in rows]
    starts, ends = [each.start for each in indexed], [each.end for each in indexed]
    utterances = split(recording, replace(speech, lines=speech.lines or indexed), place)
    named = set()
    for each in utterances:
        near = rows[bisect_right(ends, each.start) : bisect_left(starts, each.end)]
        if not near:
            each.fault = each.fault or (
                f"{place}: the utterance at {each.start:.3f} s is new, so it has no metadata. "
                "Add it to the corpus's transcript, and align again."
            )
            continue
        row = max(near, key=lambda row: min(each.end, row["end"]) - max(each.start, row["start"]))
        if abs(each.start - row["start"]) + abs(each.end - row["end"]) < _SAME_SECONDS:
            each.start, each.end = row["start"], row["end"]
        each.speaker, each.channel = row["speaker"], row["_channel"]
        each.columns = {"row": row["row"]}
        is_split = row["row"] in named
        each.name = (
            span_name(recording.name, each.speaker, each.start) if is_split else row["utterance"]
        )
        named.add(row["row"])
    return utterances
