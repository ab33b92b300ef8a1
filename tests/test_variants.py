"""Convolutions, acoustic features, untrained twins, language adapters and clips, end to end."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.torch
import torch
import transformers

import embstore
from tests.support.corpora import align, noise, write_aligned, write_audio
from tests.support.models import PlainModel, worst_error

WAVE = noise(2)


@pytest.fixture
def ingest(cli):
    """One utterance. Its tokens' C1 are 0.72 to 0.78 s and 0.96 to 1.02 s."""
    tiers = align(["test:T EH1 S T", "hand:HH AE1 N"], start=0.6)
    write_aligned(Path("corpus/ann/a.wav"), 2, tiers)
    return lambda model, *options, **how: cli("ingest", "corpus", "--model", model, *options, **how)


def tokens():
    return embstore.find_tokens(embstore.open(), "ccr")


@pytest.mark.parametrize("kind", ["group-norm", "wavlm-large"])
def test_convolutions_are_stored_and_pooled_on_their_own_grids(ingest, tiny_model, kind):
    ingest(tiny_model(kind), "--layers", "conv0-conv6,1")
    store, plain = embstore.open(), PlainModel(tiny_model(kind))
    pooled = store.pool(kind, tokens(), "C1", layers="conv0-conv6")
    assert pooled["frames"][0].values.tolist() == [192, 96, 48, 24, 12, 6, 3]
    for number, layer in enumerate(pooled["layer"].values):
        hidden = store.hidden(kind, "a", layers=layer)
        assert worst_error(hidden, plain.convolution(WAVE, number)) < 1e-3
        inside = hidden[0, (hidden["time"] >= 0.72) & (hidden["time"] < 0.78)]
        np.testing.assert_allclose(pooled[0, number], inside.mean("time"), atol=1e-5)
    assert store.hidden(kind, "a")["layer"].values.tolist() == [1]
    with pytest.raises(embstore.InputError, match="differ in width"):
        store.pool(kind, tokens(), "C1", layers="conv6,1")


def textbook_decibels(wave, bands):
    mels = np.linspace(0, 2595 * np.log10(1 + 8000 / 700), bands + 2)
    edges, hertz = 700 * (10 ** (mels / 2595) - 1), np.arange(257) * 16_000 / 512
    filters = np.array([np.interp(hertz, edges[at : at + 3], [0, 1, 0]) for at in range(bands)])
    window = 0.54 - 0.46 * np.cos(2 * np.pi * np.arange(400) / 400)
    starts = range(0, len(wave) - 399, 160)
    spectra = [np.abs(np.fft.rfft(wave[at : at + 400] * window, 512)) ** 2 for at in starts]
    return 10 * np.log10(spectra @ filters.T)


def test_logmel_and_mfcc_equal_the_textbook(ingest):
    ingest("logmel", "--model", "mfcc")
    store = embstore.open()
    assert store.trained_models == []
    np.testing.assert_allclose(
        store.hidden("logmel", "a")[0], textbook_decibels(WAVE, 80), rtol=1e-3, atol=1e-2
    )
    cosines = np.cos(np.pi * np.outer(np.arange(40) + 0.5, np.arange(13)) / 40) * (2 / 40) ** 0.5
    cosines[:, 0] /= 2**0.5
    np.testing.assert_allclose(
        store.hidden("mfcc", "a")[0], textbook_decibels(WAVE, 40) @ cosines, rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("kind", ["group-norm", "whisper"])
def test_an_untrained_twin_depends_on_its_seed_alone(ingest, tiny_model, kind):
    model = tiny_model(kind)
    others = [f"{model}:untrained", f"again={model}:untrained", f"{model}:untrained7"]
    ingest(model, *(word for other in others for word in ("--model", other)))
    store = embstore.open()
    assert store.trained_models == [kind]
    trained, twin, again, seventh = (store.hidden(name, "a").values for name in store.models)
    np.testing.assert_array_equal(twin, again)
    assert worst_error(twin, trained) > 0.5
    assert worst_error(twin, seventh) > 0.01


def test_a_language_adapter_is_part_of_the_model(ingest, tiny_model):
    folder = shutil.copytree(tiny_model("mms"), Path("mms"))
    adapters = transformers.Wav2Vec2ForCTC.from_pretrained(folder)._get_adapters()
    french = {name: torch.randn_like(weight) for name, weight in adapters.items()}
    safetensors.torch.save_file(french, folder / "adapter.fra.safetensors")
    ingest(folder, "--model", "mms:lang-fra")
    store, plain = embstore.open(), PlainModel(folder)
    assert worst_error(store.hidden("mms", "a"), plain(WAVE)) < 1e-3
    plain.model = transformers.Wav2Vec2ForCTC.from_pretrained(folder, target_lang="fra").wav2vec2
    assert worst_error(store.hidden("mms:lang-fra", "a"), plain(WAVE)) < 1e-3
    assert 'language "deu"' in ingest("mms:lang-deu", status=1).stderr


@pytest.mark.parametrize(
    ("variant", "window", "heard", "zeros", "frames"),
    [
        (":clips", "C1", slice(11_520, 12_480), 0, slice(0, 2)),
        (":clips", "CC:25%", slice(11_520, 13_440), 0, slice(0, 1)),
        (":clips2000", "C1", slice(11_520, 12_480), 1040, slice(0, 6)),
        (":cutoff", "C1", slice(0, 12_480), 0, slice(36, 38)),
        (":cutoff", "C1:25%", slice(0, 11_760), 0, slice(35, 36)),
    ],
)
def test_a_clip_is_heard_alone(ingest, tiny_model, variant, window, heard, zeros, frames):
    model = f"{tiny_model()}{variant}"
    ingest(model, "--model", tiny_model(), "--tokens", "ccr", "--window", window)
    plain = PlainModel(tiny_model())(np.pad(WAVE[heard], (0, zeros)))[1:, frames]
    pooled = embstore.open().pool(model, tokens(), window)
    assert worst_error(pooled[0].values[:, None], plain.mean(1, keepdims=True)) < 1e-3
    assert "Nothing to encode" in ingest(model, "--tokens", "ccr", "--window", window).stderr


def test_clips_are_never_confused_with_utterances_or_other_clips(ingest, tiny_model):
    model = f"{tiny_model()}:clips"
    assert "--tokens and --window" in ingest(model, status=1).stderr
    ingest(model, "--tokens", "ccr", "--window", "C1")
    store = embstore.open()
    assert (store.models, store.trained_models) == (["group-norm:clips"], [])
    with pytest.raises(embstore.InputError, match="holds clips"):
        store.hidden(model, "a")
    with pytest.raises(embstore.InputError, match=r"(?s)no clips of this window.*--window word"):
        store.pool(model, tokens(), "word")

    before = store.pool(model, tokens(), "C1").values
    for path in list(Path("corpus/ann").iterdir()):
        path.rename(path.with_stem("renamed"))
    assert "Nothing to encode" in ingest(model, "--tokens", "ccr", "--window", "C1").stderr
    np.testing.assert_array_equal(embstore.open().pool(model, tokens(), "C1"), before)


def test_a_sheets_tokens_are_encoded_with_the_speech_around_them(cli, tiny_model):
    wave = noise(100)
    write_audio(Path("audio/ann/talk.wav"), wave)
    write_audio(Path("audio/ann/unused.wav"), noise(1, 5))

    def ingest_sheet(*starts):
        rows = "".join(f"talk,{start},{start + 0.1}\n" for start in starts)
        Path("sheet.csv").write_text(f"recording,start,end\n{rows}")
        cli("ingest", "audio", "--tokens", "sheet.csv", "--model", tiny_model())
        return embstore.open()

    store = ingest_sheet(1, 50, 52)
    spans = store.utterances.filter(recording="talk").select("start", "end")
    assert spans.rows() == [(0, 4.5), (48, 54.5), (50, 56.5)]
    plain = PlainModel(tiny_model())(wave[768_000:872_000])[1:]
    assert worst_error(store.hidden("group-norm", "talk_around_0048000-0054500"), plain) < 1e-3
    first = store.pool("group-norm", embstore.find_tokens(store, "sheet.csv"), "token").values

    store = ingest_sheet(80)
    assert store.manifest.sets[0].utterances == 4
    earlier = pl.DataFrame({"recording": "talk", "start": [1, 50, 52], "end": [1.1, 50.1, 52.1]})
    np.testing.assert_array_equal(store.pool("group-norm", earlier, "token"), first)


def test_a_token_sheet_given_as_the_corpus_is_refused(cli, tiny_model):
    write_audio(Path("talk.wav"), noise(3))
    Path("sheet.csv").write_text("audio,start,end\ntalk.wav,1,1.08\ntalk.wav,2,2.05\n")
    assert (
        "--tokens sheet.csv" in cli("ingest", "sheet.csv", "--model", tiny_model(), status=1).stderr
    )


def test_models_lists_every_family_with_its_size(cli):
    lines = {
        tuple(line.split()[:2]): line.split()[-1]
        for line in cli("models").stdout.splitlines()
        if line
    }
    assert lines["whisper", "openai/whisper-small"] == "3.59"
    assert lines["mimi", "kyutai/mimi"] == "0.829"
    assert lines["acoustic", "mfcc"] == "0.00936"
