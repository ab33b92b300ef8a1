"""Formants against Praat, under each speaker's own ceiling and after any history."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.signal
import soxr

import embstore
from embstore import InputError
from tests.support.corpora import write_audio

parselmouth = pytest.importorskip("parselmouth")

RESONANCES = np.array([500, 1500, 2500, 3500, 4500])


def vowel(pitch, seconds=0.5):
    pulses = np.resize([1.0] + [0] * (16_000 // pitch - 1), round(16_000 * seconds))
    wave = scipy.signal.lfilter([1], [1, -0.98], pulses)
    for hertz in RESONANCES:
        poles = 0.98 * np.exp(2j * np.pi * np.array([hertz, -hertz]) / 16_000)
        wave = scipy.signal.lfilter([1], np.poly(poles).real, wave)
    return (0.5 * wave / np.abs(wave).max()).astype(np.float32)


def assert_praats(store, utterance, wave, ceiling, count=5):
    frame = store.hidden("formants", utterance)[0, 20]
    track = parselmouth.Sound(wave, 16_000).to_formant_burg(0.01, count, ceiling)
    praat = [track.get_value_at_time(number, frame["time"].item()) for number in (1, 2, 3)]
    np.testing.assert_allclose(frame, praat, rtol=1e-3)


def test_formants_are_praats_and_never_zero_where_undefined(cli):
    wave = np.pad(vowel(100), (0, 40_000))
    write_audio(Path("corpus/a.wav"), wave)
    cli("ingest", "corpus", "--model", "formants")
    store = embstore.open()
    assert_praats(store, "a", wave, 5000)
    spans = pl.DataFrame({"utterance": "a", "start": [0.0, 1.0], "end": [0.4, 2.9]})
    voiced, silent = store.pool("formants", spans, "token").sel(feature=["F1", "F2", "F3"])[:, 0]
    np.testing.assert_allclose(voiced, RESONANCES[:3], rtol=0.06)
    assert np.isnan(silent).all()


def test_the_ceiling_is_the_speakers_and_within_the_recordings_band(cli):
    waves = {"bob/a": vowel(100, 1), "bob/b": vowel(200), "ann/c": vowel(210)}
    for name, wave in waves.items():
        write_audio(Path(f"corpus/{name}.wav"), wave)
    narrow = soxr.resample(vowel(110), 16_000, 8000)
    write_audio(Path("corpus/bob/d.wav"), narrow, 8000)
    cli("ingest", "corpus", "--model", "formants")
    store = embstore.open()
    assert_praats(store, "b", waves["bob/b"], 5000)
    assert_praats(store, "c", waves["ann/c"], 5500)
    assert_praats(store, "d", soxr.resample(narrow, 8000, 16_000), 4000, count=4)


def test_formants_follow_what_is_known_of_their_speaker(cli):
    wave = vowel(200)
    write_audio(Path("corpus/bob/a.wav"), wave)
    write_audio(Path("corpus/ann/c.wav"), vowel(210))
    cli("ingest", "corpus", "--model", "formants")
    assert_praats(embstore.open(), "a", wave, 5500)

    write_audio(Path("corpus/bob/b.wav"), vowel(100, 2))
    cli("ingest", "corpus", "--model", "mfcc")
    assert_praats(embstore.open(), "c", vowel(210), 5500)
    with pytest.raises(InputError, match="--model formants"):
        embstore.open().hidden("formants", "a")
    cli("ingest", "corpus", "--model", "formants", "--where", "utterance = 'a'")
    assert_praats(embstore.open(), "a", wave, 5000)

    Path("who.csv").write_text("recording,speaker\na,eve\nb,bob\nc,ann\n")
    cli("ingest", "corpus", "--model", "formants", "--metadata", "who.csv")
    assert_praats(embstore.open(), "a", wave, 5500)


def test_a_speaker_is_not_judged_by_what_is_left_of_their_utterances(cli):
    write_audio(Path("corpus/bob/a.wav"), vowel(100, 2))
    write_audio(Path("corpus/bob/b.wav"), vowel(200))
    cli("ingest", "corpus", "--model", "mfcc")
    Path("corpus/bob/a.wav").unlink()
    refusal = cli("ingest", "corpus", "--model", "formants", status=1).output
    assert "does not read a." in refusal and "--prune" in refusal
    cli("ingest", "corpus", "--model", "formants", "--prune")
    assert_praats(embstore.open(), "b", vowel(200), 5500)


def test_an_export_names_the_formants(cli):
    write_audio(Path("corpus/a.wav"), vowel(100))
    cli("ingest", "corpus", "--model", "formants")
    Path("t.csv").write_text("utterance,start,end,F1\na,0.1,0.4,7\n")
    for out in ("o.csv", "o.npz"):
        cli("export", "--tokens", "t.csv", "--window", "token", "--model", "formants", "--out", out)
    row = pl.read_csv("o.csv").select("own_F1", "F1", "F2", "F3").row(0)
    assert row == pytest.approx((7, *RESONANCES[:3]), rel=0.06)
    assert np.load("o.npz")["features"].tolist() == ["F1", "F2", "F3"]
