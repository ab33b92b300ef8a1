"""What the page of `embstore explore` is told, and who may ask."""

import io
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
import soundfile
import soxr
from polars.testing import assert_frame_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA

import embstore
from embstore.api._explore import signals
from embstore.api._explore.view import Lasso
from embstore.ingest.execute.runner import Runner
from embstore.service import app as service
from embstore.service.explore.admission import Admission
from embstore.service.explore.app import create_app
from embstore.service.guard import Access
from embstore.store.write.writer import open_writer
from tests.support.corpora import noise, write_audio
from tests.support.explored import MODEL, admitted, exploring, written
from tests.support.servers import running, static_files

OVERLAPPED = {"keep": ["overlapped"]}


@pytest.fixture(scope="module")
def explorer(explored):
    return embstore.explore(explored / "store", "ccr", audio=explored / "corpus")


def at(explorer, **changes):
    return explorer.start().model_copy(update=changes)


def pooled(explorer, layer):
    return explorer.store.pool(MODEL, explorer.tokens, "CC", layers=layer).values[:, 0]


@pytest.mark.parametrize("centred", [False, True])
def test_the_map_is_the_principal_plane(explorer, centred):
    vectors, speakers = pooled(explorer, 0), explorer.tokens["speaker"].to_numpy()
    for speaker in set(speakers) if centred else ():
        vectors[speakers == speaker] -= vectors[speakers == speaker].mean(axis=0)
    plain = PCA(2).fit_transform(vectors)
    points = explorer.map(at(explorer, layer=0, centred=centred).plane)["points"]
    np.testing.assert_allclose(pdist(points), pdist(plain) / plain.std(), atol=1e-3)


def test_layers_keep_their_orientation_whatever_was_seen_before(explorer, explored):
    maps = [explorer.map(at(explorer, layer=layer).plane)["points"] for layer in range(5)]
    for one, other in pairwise(maps):
        products = one.T @ other  # Symmetric and positive only if no turn would fit better.
        assert products == pytest.approx(products.T, abs=1e-2)
        assert np.linalg.eigvalsh(products).min() > 0
    fresh = embstore.explore(explored / "store", "ccr")
    np.testing.assert_array_equal(fresh.map(at(fresh, layer=4).plane)["points"], maps[4])


def test_a_discriminant_view_never_learns_from_those_that_it_shows(explorer):
    plane, tokens = at(explorer, separate="reduced").plane, explorer.tokens
    points = explorer.map(plane)["points"]
    shown = ~np.isnan(points[:, 0])
    assert set(tokens["speaker"].filter(shown)) == {"s0", "s2", "s4", "s6"}
    assert abs(np.corrcoef(points[shown, 0], tokens["reduced"].filter(shown))[0, 1]) > 0.5
    flipped = tokens.with_columns(pl.col("reduced") ^ pl.Series(shown))
    np.testing.assert_array_equal(
        embstore.explore(explorer.store, flipped).map(plane)["points"], points
    )


def test_a_selection_is_the_lasso_within_the_filters_in_any_layer(explorer):
    plane = explorer.start().plane
    x, y = explorer.map(plane)["points"].T
    lasso = Lasso(plane=plane, corners=((0, 0), (2, 0), (0, 2)))
    view = at(explorer, layer=0, lasso=lasso, search="TES", filters={"CC_start": ["0.3.."]})
    expected = explorer.tokens.filter(
        (x > 0) & (y > 0) & (x + y < 2), pl.col("CC_start") >= 0.3, word="test"
    )
    assert expected.height and explorer.selection(view).equals(expected)


def test_neighbours_are_the_nearest_by_cosine(explorer):
    tokens, vectors = explorer.tokens, pooled(explorer, 2)
    ranked = tokens[cdist(vectors[:1], vectors, "cosine")[0].argsort()[1:]]
    for others, expected in [(False, ranked), (True, ranked.filter(pl.col("speaker") != "s0"))]:
        found = explorer.neighbours(tokens["token"][0], explorer.start().plane, others)
        assert [each["token"] for each in found] == expected["token"][:12].to_list()


def test_the_marked_frames_are_those_that_are_pooled(explorer):
    token = explorer.tokens[7]
    marked = explorer.token(token["token"][0], at(explorer, window="C1:50%").plane)["frames"]
    states = explorer.store.hidden(MODEL, token["utterance"][0]).sel(time=marked).mean("time")
    np.testing.assert_allclose(states, explorer.store.pool(MODEL, token, "C1:50%")[0], atol=1e-6)


def test_a_tone_keeps_its_pitch_in_the_picture_and_when_slowed():
    tone = np.sin(2 * np.pi * 1000 * np.arange(4000) / 16_000).astype(np.float32)
    assert 128 - signals.spectrogram(tone)[:, 300].argmax() == 1000 / 62.5
    slow = signals.slowed(tone)
    assert len(slow) == 8000 and np.abs(np.fft.rfft(slow)).argmax() * 2 == 1000
    assert slow.std() == pytest.approx(tone.std(), rel=0.05)


@pytest.fixture
def interview(monkeypatch):
    """Two overlapping turns on the second channel at 44.1 kHz, and the waves that were encoded."""
    write_audio(Path("corpus/a.wav"), np.stack([noise(4, s, 44_100) for s in (1, 2)], 1), 44_100)
    Path("corpus/turns.csv").write_text("audio,speaker,start,end\na.wav,ann,1,2.5\na.wav,bo,2,3\n")
    encode, encoded = Runner.encode, {}

    def spy(self, waves):
        encoded.update({len(each): each.copy() for each in waves})
        return encode(self, waves)

    monkeypatch.setattr(Runner, "encode", spy)
    embstore.ingest_corpus("corpus/turns.csv", "store", models="mfcc", channel=2)
    return encoded


def turns(explorer):
    return [
        lambda token=token: explorer.sound(token, "utterance")
        for token in explorer.tokens.sort("speaker")["token"]
    ]


def test_the_sound_is_what_was_encoded_and_is_found_by_content_alone(interview):
    Path("moved").mkdir()
    shutil.copy("corpus/a.wav", "moved/renamed.wav")
    write_audio(Path("moved/a.wav"), noise(4))
    ann, _ = turns(embstore.explore("store", audio="moved", find=OVERLAPPED))
    np.testing.assert_allclose(ann(), interview[24_000], atol=1e-6)
    whole = soxr.resample(soundfile.read("corpus/a.wav")[0][:, 1], 44_100, 16_000)
    np.testing.assert_allclose(ann(), whole[16_000:40_000], atol=1e-4)
    write_audio(Path("moved/renamed.wav"), noise(4, 3))
    with pytest.raises(embstore.InputError, match="No file in moved has the sound"):
        ann()


@pytest.mark.parametrize("cause", ["removed", "redacted"])
def test_a_withdrawn_or_redacted_turn_is_not_played_even_under_another(interview, cause):
    explorer = embstore.explore("store", audio="corpus", find=OVERLAPPED)
    ann, bo = turns(explorer)
    assert bo().any()
    if cause == "removed":
        embstore.remove("store", speakers="bo")
        assert explorer.selection(explorer.start())["speaker"].to_list() == ["ann"]
    else:
        with open_writer(Path("store")) as writer:
            marked = writer.store.utterances.with_columns(redacted=pl.col("speaker") == "bo")
            writer.put_tables({"utterances": marked})
            writer.commit()
    with pytest.raises(embstore.InputError, match=cause):
        bo()
    assert ann()[:16_000].all() and not ann()[16_000:].any()


@pytest.mark.parametrize("server", [static_files, lambda root: service.create_app(root, Access())])
def test_a_remote_store_gives_the_same(explorer, explored, server):
    token, plane = explorer.tokens["token"][3], explorer.start().plane
    with running(server(explored / "store")) as url:
        remote = embstore.explore(url, "ccr", audio=explored / "corpus")
        np.testing.assert_allclose(remote.map(plane)["points"], explorer.map(plane)["points"])
        np.testing.assert_array_equal(remote.sound(token, "CC"), explorer.sound(token, "CC"))


def test_only_the_browser_that_opened_the_link_is_answered(explorer):
    admission, token = Admission(), explorer.tokens[0]
    with running(create_app(explorer, admission)) as url:
        client, key = admitted(f"{url}/?token={admission.token}")
        asked = {"with": json.dumps({"token": token["token"][0], "window": "CC"})}
        answer = client.get("/api/sound", params=key | asked)
        wave, rate = soundfile.read(io.BytesIO(answer.content), dtype="float32")
        assert rate == 16_000 and np.array_equal(wave, explorer.sound(token["token"][0], "CC"))
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        cookie = client.get("/", params={"token": admission.token}).headers["set-cookie"].lower()
        assert "httponly" in cookie and "samesite=strict" in cookie

        assert "set-cookie" not in httpx.get(f"{url}/?token=wrong").headers
        assert httpx.get(f"{url}/api/sound", params=key | asked).status_code == 401
        assert client.get("/api/sound", params=asked).status_code == 401
        for headers, status in [
            ({"Host": "elsewhere.example"}, 400),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Sec-Fetch-Site": "same-site"}, 403),
        ]:
            assert (
                client.get("/api/sound", params=key | asked, headers=headers).status_code == status
            )
        for wrong in ['{"token": "corpus/s0/s0_0.wav", "window": "CC"}', '{"token": 1}', "[1]"]:
            assert client.get("/api/sound", params=key | {"with": wrong}).status_code == 400
        assert client.get("/page/..%2Fapp.py").status_code == 404
        assert client.post("/api/answer", params=key).status_code == 404


@pytest.fixture
def coding(explored):
    def start(label="variant", **options):
        store = explored / "store"
        return embstore.explore(store, "ccr", codes="codes.csv", label=label, **options).coder

    return start


def code(coder, *codes):
    """The tokens that were given these codes, and the answers' numbers."""
    tokens, numbers = [], []
    for each in codes:
        tokens.append(coder.progress()["next"][0])
        numbers.append(coder.answer(tokens[-1], each)["answer"])
    return tokens, numbers


def test_a_saved_code_survives_a_kill(explored, coding):
    options = ["--tokens", "ccr", "--codes", "codes.csv", "--label", "variant"]
    with exploring("--store", explored / "store", *options) as server:
        client, key = admitted(server.link)
        token = client.get("/api/progress", params=key, timeout=60).json()["next"][0]
        given = {"with": json.dumps({"token": token, "code": "=ʔ"})}
        client.post("/api/answer", params=key | given, timeout=60).raise_for_status()
    assert written().select("token", "variant", "drawn").rows() == [(token, "'=ʔ", "random")]
    assert coding().progress()["counts"] == {"=ʔ": 1}


def test_two_servers_lose_and_overwrite_nothing(coding, explorer):
    coders, tokens = [coding(), coding()], explorer.tokens["token"][:10]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: coders[n % 2].answer(tokens[n], "a"), range(10)))
    with pytest.raises(embstore.InputError, match='already coded as "a"'):
        coders[1].answer(tokens[0], "b")
    assert sorted(written()["token"]) == sorted(tokens) and set(written()["variant"]) == {"a"}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_spreadsheets_old_copy_keeps_its_edits_and_loses_no_answer(coding, restarts):
    coder = coding()
    tokens, numbers = code(coder, "a", "a", "a")
    copy = written().with_columns(variant=pl.Series(["b", None, "a"]), note=pl.lit("1,5; é"))
    coder.undo(numbers[2])
    later, _ = code(coder, "unsure", "b")
    copy.write_csv("codes.csv", separator=";", include_bom=True)
    assert (coding() if restarts else coder).progress()["restored"] == 2
    sheet = pl.read_csv("codes.csv", separator=";")
    assert sheet.select("token", "variant", "note").rows() == [
        (tokens[0], "b", "1,5; é"),
        (tokens[1], None, "1,5; é"),
        (later[0], "unsure", "1,5; é"),
        (later[1], "b", None),
    ]


def test_a_drawn_sheet_comes_first_and_a_skip_is_not_offered_again(coding, explorer):
    drawn = explorer.tokens["token"][[9, 4, 70, 2]]
    pl.DataFrame({"token": drawn, "variant": None, "drawn": "random"}).write_csv("codes.csv")
    assert code(coding(), "a", "")[0] == drawn[:2].to_list()
    assert coding().progress()["next"][:2] == drawn[2:].to_list()


def test_a_new_sheet_inherits_nothing_and_bad_input_changes_nothing(coding, explored):
    code(coding(), "a")
    Path("codes.csv").rename("first.csv")
    coder = coding()
    code(coder, "b")
    with pytest.raises(embstore.InputError, match="glottal stop"):
        code(coder, "?")
    assert written()["variant"].to_list() == ["b"]
    with pytest.raises(embstore.InputError, match="inside the store"):
        embstore.explore(explored / "store", "ccr", codes=explored / "store/c.csv", label="x")


def test_a_new_row_takes_no_label_from_the_aligner(coding, explorer):
    heard = explorer.tokens[:1].select("token", "speaker", "reduced")
    heard.write_csv("codes.csv")
    coding().answer(explorer.tokens["token"][-1], "a")
    assert written().select("speaker", "reduced", "variant").row(1) == ("s7", None, "a")


def test_the_live_rates_are_those_of_code(coding, explorer, explored):
    coder, heard = coding(), dict(explorer.tokens.select("token", "reduced").rows())
    drawn = embstore.checking_sheet(explored / "store", "ccr", labels="variant", sample=40)
    drawn = drawn.with_columns(variant=pl.col("token").replace_strict(heard), exclude=None)
    left_out = pl.DataFrame({"token": sorted({*heard} - {*drawn["token"]})[:30], "exclude": "x"})
    pl.concat([left_out, drawn], how="diagonal_relaxed").write_csv("codes.csv")
    code(coder, "true")
    assert written().select("drawn", "drawn_from").row(-1) == ("random", "160")
    while (progress := coder.progress())["fitting"]:
        time.sleep(0.01)
    rates = embstore.code(explored / "store", "ccr", "variant", codes="codes.csv").rates
    assert rates["rate"].count() == 2
    assert_frame_equal(pl.DataFrame(progress["rates"]), rates.drop("by", "group"), abs_tol=1e-5)
