"""What every reader must do, whatever its format."""

import gzip
import random
import re
from contextlib import suppress
from dataclasses import replace

import polars as pl
import pytest

from embstore import InputError
from embstore.cli import corpus_options
from embstore.ingest import corpora
from embstore.ingest.corpora import read_corpus
from embstore.inputs.names import AUDIO_SUFFIXES
from embstore.schemas.tables import INTERVALS, UTTERANCES
from embstore.tokens.finders import find
from tests.support.corpora import align, noise
from tests.support.formats import FORMATS, WITH_PHONES, Take

SAID = {
    "007_1": ["the:DH AH0", "test:T EH1 S T", "", "and:AE1 N", "she:SH IY1", "went:W EH1 N T"],
    "007_2": ["best:B EH1 S", "desk:D EH1 S K", "of:AH1 V", "my:M AY1", "camp:K AE1 M"],
    "zoë_1": ["soft:S AO1 F T", "hand:HH AE1 N D", "gave:G EY1 V", "most:M OW1 S"],
}
TAKES = [
    Take(name, name[:-2], noise(1.5, seed), **align(said))
    for seed, (name, said) in enumerate(SAID.items())
]
TOKENS = [  # recording, speaker, word, cluster, reduced, following, C1's start, C1's end, CC's end
    ("007_1", "007", "test", "st", False, "pause", 0.34, 0.40, 0.46),
    ("007_1", "007", "and", "nd", True, "SH", 0.58, 0.64, 0.64),
    ("007_1", "007", "went", "nt", False, "pause", 0.88, 0.94, 1.00),
    ("007_2", "007", "best", "st", True, "D", 0.22, 0.28, 0.28),
    ("007_2", "007", "desk", "sk", False, "AH", 0.40, 0.46, 0.52),
    ("007_2", "007", "camp", "mp", True, "pause", 0.88, 0.94, 0.94),
    ("zoë_1", "zoë", "soft", "ft", False, "HH", 0.22, 0.28, 0.34),
    ("zoë_1", "zoë", "hand", "nd", False, "G", 0.46, 0.52, 0.58),
    ("zoë_1", "zoë", "most", "st", True, "pause", 0.88, 0.94, 0.94),
]

MUTATIONS = 60
SPLICES = [
    *'"\n\r\t ;,|#<>[]{}()/\\.-0\0\ufeffé٣²',
    *("", "", "-1", "1e999", "1e-5", "nan", "inf", "9" * 400, "99999", "null", "true", "[]", "{}"),
]


def require_sound_tables(corpus):
    assert corpus.utterances.select(UTTERANCES.names()).schema == UTTERANCES
    assert corpus.words.schema == corpus.phones.schema == INTERVALS
    assert corpus.audio.height == corpus.utterances["utterance"].n_unique()
    bounds = {}
    for name, recording, speaker, start, end in corpus.utterances.select(UTTERANCES.names()).rows():
        assert None not in (name, recording, speaker) and 0 <= start <= end <= 1.5
        bounds[name] = start, end
    for name, start, end, _ in pl.concat([corpus.words, corpus.phones]).rows():
        assert bounds[name][0] <= start <= end <= bounds[name][1]


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_speech(tmp_path, format):
    FORMATS[format](tmp_path, TAKES)
    corpus = read_corpus(tmp_path)
    require_sound_tables(corpus)
    assert corpus.failures == []
    assert corpus.utterances.select("recording", "speaker").rows() == [
        (take.name, take.speaker) for take in TAKES
    ]
    if format not in WITH_PHONES:
        said = (re.findall(r"(?<![<\w])\w+", text.lower()) for text in corpus.utterances["text"])
        assert list(map(" ".join, said)) == [take.text for take in TAKES]
        return
    words = corpus.words.select(pl.col("start", "end").round(9), pl.col("label").str.to_lowercase())
    assert words.rows() == [word for take in TAKES for word in take.words]
    tokens = find(corpus, "ccr").tokens.join(
        corpus.utterances.select("utterance", "recording"), on="utterance", maintain_order="left"
    )
    columns = ("recording", "speaker", "word", "cluster", "reduced", "following")
    times = pl.col("C1_start", "C1_end", "CC_end").round(9)
    assert tokens.select(*columns, times).rows() == TOKENS


@pytest.mark.parametrize("format", FORMATS)
def test_broken_audio_costs_only_its_recording(tmp_path, format):
    FORMATS[format](tmp_path, TAKES)
    (broken,) = (p for p in tmp_path.rglob("007_2.*") if p.suffix.lower() in AUDIO_SUFFIXES)
    broken.write_bytes(b"not audio")
    corpus = read_corpus(tmp_path)
    assert corpus.utterances["recording"].to_list() == ["007_1", "zoë_1"]
    assert [broken.name in each.cause for each in corpus.failures] == [True]


@pytest.mark.parametrize("format", WITH_PHONES)
@pytest.mark.parametrize(("end", "passes"), [(1.504, True), (1.9, False)])
def test_only_a_slight_overrun_passes(tmp_path, format, end, passes):
    late = replace(TAKES[0], words=[*TAKES[0].words, (1.2, end, "late")])
    FORMATS[format](tmp_path, [late, TAKES[1]])
    corpus = read_corpus(tmp_path)
    require_sound_tables(corpus)
    assert corpus.utterances.height == 1 + passes
    causes = [each.cause.lower() for each in corpus.failures]
    assert ['"late" at 1.200 s' in cause for cause in causes] == [True] * (not passes)


def mutated(text, chance):
    parts = re.split(r"([^\w.]+)", text)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(parts))
        new = chance.choice(chance.choice([SPLICES, parts]))
        parts[at : at + chance.choice([0, 1, 1, 1, 1, 7, 10_000])] = [new]
    return "".join(parts)


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_gives_sound_tables_or_our_own_error(tmp_path, format):
    FORMATS[format](tmp_path, TAKES[:1])
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    files = [path for path in files if path.suffix.lower() not in AUDIO_SUFFIXES]
    chance = random.Random(format)
    for _ in range(MUTATIONS):
        path = chance.choice(files)
        whole = path.read_bytes()
        unpack, pack = (gzip.decompress, gzip.compress) if path.suffix == ".gz" else (bytes, bytes)
        encoding = {"fave": "utf-16"}.get(format, "utf-8")
        data = pack(mutated(unpack(whole).decode(encoding), chance).encode())
        path.write_bytes(data if chance.random() < 0.9 else whole[: chance.randrange(len(whole))])
        with suppress(InputError):
            corpus = read_corpus(tmp_path)
            require_sound_tables(corpus)
        path.write_bytes(whole)


def test_the_command_line_offers_every_format():
    assert tuple(corpus_options.FORMATS) == corpora.FORMATS
