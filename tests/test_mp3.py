"""An MP3's length and clock, against Praat and libsndfile."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile
import soxr

import embstore
from embstore import InputError
from embstore.ingest.audio import duration, header, read_span
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.alignment import Interval, Tier
from embstore.ingest.corpora.reading import Reading
from embstore.inputs.tokens import complete_tokens
from embstore.store.write.writer import open_writer
from tests.support.corpora import noise, write_audio, write_encoded, write_textgrid

KINDS = ("lame", "ffmpeg", "no header", "variable, no header", "tagged at the end")


def write_mp3(path, wave, rate, kind):
    if kind in ("ffmpeg", "no header"):
        return write_encoded(path, wave, rate, "libmp3lame", write_xing=str(int(kind == "ffmpeg")))
    data = write_audio(path, wave, rate).read_bytes()
    if kind == "variable, no header":
        path.write_bytes(data[data.index(data[:2], data.index(b"LAME")) :])
    elif kind == "tagged at the end":
        path.write_bytes(data + b"TAG".ljust(128))
    return path


def click(rate):
    wave = noise(1.2, rate=rate) / 100
    wave[round(0.1 * rate)] = 0.9
    return wave


def reading_of(path, maker):
    """The samples, and the end that the maker would give a TextGrid."""
    if maker == "praat":
        parselmouth = pytest.importorskip("parselmouth")
        sound = parselmouth.Sound(str(path))
        return sound.values[0], sound.duration
    wave, rate = soundfile.read(path)
    return wave, soundfile.info(path).duration if maker == "soundfile.info" else len(wave) / rate


def annotate(path, rate, maker, digits=9):
    wave, end = reading_of(path, maker)
    time = np.abs(wave).argmax() / rate
    word = Interval(time - 0.004, time + 0.004, "click")
    write_textgrid(path.with_suffix(".TextGrid"), [Tier("words", [word])], round(end, digits))
    return time


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_spans_and_length_are_praats(rate, kind):
    path = write_mp3(Path("a.mp3"), noise(4, rate=rate), rate, kind)
    wave, end = reading_of(path, "praat")
    whole = soxr.resample(wave, rate, 16_000)
    assert duration(path) == pytest.approx(end, abs=1e-9)
    assert end <= header(path).seconds + 1e-9 and header(path).seconds > 4
    for start in (0, 55_001):
        span = read_span(path, start, start + 6000)
        np.testing.assert_allclose(span, whole[start : start + 6000], atol=1e-4)


def test_a_click_is_pooled_from_its_frame_whoever_heard_it(cli):
    in_praat = {}
    for rate in (16_000, 44_100):
        for number, kind in enumerate(KINDS):
            for maker in ("praat", "soundfile.read", "soundfile.info"):
                name = f"{rate}_{number}_{maker.replace('.', '_')}"
                wave = click(rate) * (1 - len(in_praat) / 100)  # No two files are one recording.
                path = write_mp3(Path(f"corpus/{name}.mp3"), wave, rate, kind)
                annotate(path, rate, maker)
                in_praat[name] = np.abs(reading_of(path, "praat")[0]).argmax() / rate
    cli("ingest", "corpus", "--model", "logmel")
    store = embstore.open("store")
    assert store.words.height == len(in_praat)
    pooled = store.pool("logmel", store.words, "token").values[:, 0]
    for (name, start, end, _), vector in zip(store.words.rows(), pooled, strict=True):
        assert (start + end) / 2 == pytest.approx(in_praat[name], abs=1e-6), name
        loudness = store.hidden("logmel", name).values[0].mean(1)
        assert vector.mean() > loudness.max() - 3 > np.median(loudness) + 10, name


def test_an_end_in_hundredths_tells_the_clock():
    path = write_mp3(Path("corpus/a.mp3"), click(16_000)[:-37], 16_000, "lame")
    in_praat = annotate(path, 16_000, "praat")
    annotate(path, 16_000, "soundfile.read", digits=2)
    assert read_corpus(Path("corpus")).words["start"][0] == pytest.approx(in_praat - 0.004)


def test_times_that_tell_no_clock_are_refused_until_it_is_given():
    path = write_mp3(Path("a.mp3"), click(44_100), 44_100, "lame")
    times = {maker: annotate(path, 44_100, maker) for maker in ("praat", "soundfile.read")}
    pl.DataFrame({"audio": "a.mp3", "start": 0.3, "end": 0.9}).write_csv("a.csv")
    with pytest.raises(InputError, match=r"a\.mp3.*37 ms.*--mp3-clock"):
        read_corpus(Path("a.csv"))
    for clock, lag in [("praat", 0), ("libsndfile", times["praat"] - times["soundfile.read"])]:
        utterances = read_corpus(Path("a.csv"), Reading(mp3_clock=clock)).utterances
        assert utterances.select("start", "end").row(0) == pytest.approx((0.3 + lag, 0.9 + lag))
    pl.DataFrame({"audio": "a.mp3"}).write_csv("a.csv")
    assert read_corpus(Path("a.csv")).utterances["end"][0] == header(path).seconds


@pytest.mark.parametrize("place", ["recording", "utterance"])
def test_a_token_sheet_says_its_clock_where_annotations_were_moved(cli, place):
    path = write_mp3(Path("a.mp3"), click(16_000), 16_000, "no header")
    times = [annotate(path, 16_000, maker) for maker in ("praat", "soundfile.read")]
    pl.DataFrame({"audio": "a.mp3", "start": 0.05, "end": 0.9}).write_csv("a.csv")
    cli("ingest", "a.csv", "--model", "mfcc", "--mp3-clock", "libsndfile")
    utterances = embstore.open().utterances
    tokens = pl.DataFrame({place: utterances[place][0], "start": times}).with_columns(
        end=pl.col("start") + 0.02
    )
    tokens.write_csv("t.csv")
    assert (
        "column mp3_clock" in cli("export", "--tokens", "t.csv", "--out", "o.csv", status=1).output
    )
    if place == "recording":
        with pytest.raises(InputError, match="column mp3_clock"):
            embstore.open().pool("mfcc", tokens, "token")
    tokens = tokens.with_columns(
        mp3_clock=pl.Series(["praat", "libsndfile"]), token=pl.Series(["p", "l"])
    )
    for each in (tokens, complete_tokens(tokens, utterances)):
        np.testing.assert_array_equal(*embstore.open().pool("mfcc", each, "token").values)


def test_a_finders_tokens_need_not_say_their_clock(cli):
    path = write_mp3(Path("corpus/a.mp3"), click(16_000), 16_000, "no header")
    annotate(path, 16_000, "soundfile.read")
    cli("ingest", "corpus", "--model", "mfcc")
    cli("tokens", "words", "--out", "t.csv")
    cli("export", "--tokens", "t.csv", "--model", "mfcc", "--out", "o.csv")
    assert pl.read_csv("o.csv")["word_start"][0] == pytest.approx(embstore.open().words["start"][0])


def test_features_that_were_stored_on_libsndfiles_clock_are_dropped(cli):
    path = write_mp3(Path("corpus/a.mp3"), click(16_000), 16_000, "lame")
    annotate(path, 16_000, "praat")
    cli("ingest", "corpus", "--model", "mfcc")
    with open_writer(Path("store")) as writer:  # As format 1 keyed them.
        store, unmarked = writer.store, pl.col("audio").str.strip_suffix(":praat")
        (features,) = store.manifest.sets
        sources = store.table("sources").with_columns(unmarked)
        writer.put_tables({"utterances": store.utterances, "sources": sources})
        writer.keep(
            features.id, store.index(features).with_columns(unmarked), store.shards(features)
        )
        writer.commit()
    assert embstore.open().hidden("mfcc", "a").size
    cli("ingest", "corpus", "--model", "logmel")
    with pytest.raises(InputError, match="mfcc has no features"):
        embstore.open().hidden("mfcc", "a")


def test_a_file_with_fewer_frames_than_its_header_counts_is_cut_off():
    data = write_mp3(Path("a.mp3"), noise(2), 16_000, "lame").read_bytes()
    Path("a.mp3").write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match=r"cut off: its header promises 2\.000 s"):
        duration(Path("a.mp3"))
