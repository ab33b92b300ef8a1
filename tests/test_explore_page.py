"""The page of `embstore explore` in Chromium. Any console error or foreign request fails a test."""

import json
import re
import shutil
from contextlib import ExitStack
from urllib.parse import parse_qs

import numpy as np
import polars as pl
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

import embstore
from embstore.service.explore.admission import Admission
from embstore.service.explore.app import create_app
from tests.support.explored import MARKUP, written
from tests.support.servers import running
from tests.support.stores import every_byte

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
expect.set_options(timeout=30_000)

LISTEN = """
window.played = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...when) {
  played.push([...this.buffer.getChannelData(0)]);
  start.apply(this, when);
};
"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, explored):
    """Opens the page of an explorer with these options. It has the `explorer` and its `errors`."""
    errors, requests, before = [], [], every_byte(explored / "store")
    with ExitStack() as stack:

        def open_page(tokens="ccr", audio=explored / "corpus", **options):
            explorer = embstore.explore(explored / "store", tokens, audio=audio, **options)
            admission = Admission()
            url = stack.enter_context(running(create_app(explorer, admission)))
            context = stack.enter_context(browser.new_context())
            context.add_init_script(LISTEN)
            context.on("console", lambda message: errors.append(message.text))
            context.on("weberror", lambda error: errors.append(error.error))
            context.on("request", lambda request: requests.append(request.url.startswith(url)))
            page = context.new_page()
            page.goto(f"{url}/?token={admission.token}")
            page.explorer, page.errors = explorer, errors
            return page

        yield open_page
    assert not errors and all(requests) and every_byte(explored / "store") == before


def heard(page, act):
    count = page.evaluate("played.length")
    act()
    page.evaluate(
        "async n => { while (played.length <= n) await new Promise(go => setTimeout(go, 5)) }",
        count,
    )
    return np.array(page.evaluate("played.at(-1)"), np.float32)


def test_the_map_and_its_table_are_kept_in_the_address(visit):
    page = visit()
    count, tokens = page.locator("#count"), page.explorer.tokens
    expect(page.locator("#caption")).to_contain_text("160 points")
    assert "token=" not in page.url and "key=" not in page.url
    page.keyboard.press("]")
    expect(page.locator("#layers [aria-pressed=true]")).to_have_text("3")
    page.check("#centred")
    page.select_option("#separate", "reduced")
    expect(page.locator("#caption")).to_contain_text("4 held-out speakers · 80 points")
    page.select_option("#separate", "")
    page.locator("#legend button", has_text="true").click()
    page.fill("#search", "han")
    kept = tokens.filter("reduced", word="hand")
    expect(count).to_have_text(f"{kept.height} tokens")
    expect(page.locator("#caption")).to_contain_text(f"{kept.height} points")

    page.wait_for_timeout(250)  # Points glide to their places.
    page.click("#lasso")
    box = page.locator("#points").bounding_box()
    for number, (x, y) in enumerate([(0.01, 0.01), (0.99, 0.01), (0.99, 0.5), (0.01, 0.5)]):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        number or page.mouse.down()
    page.mouse.up()
    expect(count).to_contain_text("selected")
    page.locator("th button", has_text="speaker").click()
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("speaker")
    page.locator("th button", has_text="speaker").click()
    with page.expect_download() as download:
        page.click("#download")
    chosen = embstore.find_tokens(page.explorer.store, download.value.path())
    plane = page.explorer.start().model_copy(update={"layer": 3, "centred": True}).plane
    up = page.explorer.map(plane)["points"][:, 1]
    edge = json.loads(parse_qs(page.url.partition("#")[2])["lasso"][0])["corners"][-1][1]
    assert edge == pytest.approx((up.min() + up.max()) / 2, abs=float(np.ptp(up)) / 200)
    upper = tokens.filter(up > edge, "reduced", word="hand")
    assert 0 < upper.height < kept.height and set(chosen["token"]) == set(upper["token"])
    assert chosen["speaker"].is_sorted(descending=True)

    page.keyboard.press("+")
    page.wait_for_url(re.compile("zoom"))
    drawn = "document.getElementById('points').toDataURL()"
    before = page.evaluate(drawn), page.inner_text("#rows")
    page.reload()
    expect(page.locator("#caption")).to_contain_text("points")
    expect(count).to_have_text(f"{upper.height} tokens selected")
    assert (page.evaluate(drawn), page.inner_text("#rows")) == before


def test_a_token_is_seen_and_heard_with_its_neighbours(visit, explored):
    page = visit()
    token = page.explorer.tokens.row(0, named=True)
    whole = soundfile.read(explored / "corpus/s0/s0_0.wav", dtype="float32")[0]
    expect(page.locator("#count")).to_have_text("160 tokens")
    heard(page, lambda: page.keyboard.press("j"))
    expect(page.locator("#words")).to_contain_text(token["word"])
    assert page.locator("#phones span").count() > 3 and page.locator("#frames i").count() >= 3
    expect(page.locator("#window-caption")).to_contain_text(f"{token['CC_start']:.3f}")
    for key, part in [("t", "CC"), ("w", "word")]:
        start, end = (round(token[f"{part}_{edge}"] * 16_000) for edge in ("start", "end"))
        assert np.array_equal(heard(page, lambda k=key: page.keyboard.press(k)), whole[start:end])
    assert np.array_equal(heard(page, lambda: page.click("#play-utterance")), whole)

    page.keyboard.press("n")
    nearest = page.explorer.neighbours(token["token"], page.explorer.start().plane)[0]["token"]
    sound = heard(page, page.get_by_label(f"Play {nearest}").click)
    assert np.array_equal(sound, page.explorer.sound(nearest, "CC", "context"))
    page.locator("#neighbours button").nth(1).click()
    expect(page.locator("#token")).to_have_attribute("data-token", nearest)
    assert len(heard(page, lambda: page.keyboard.press("s"))) in (len(sound), 2 * len(sound))
    assert len(heard(page, lambda: page.keyboard.press("e"))) == 2 * len(whole)


def test_without_sound_the_rest_works_and_labels_stay_text(visit):
    page = visit(None, audio=None)
    page.select_option("#colour", "word")
    page.locator("#legend button", has_text=MARKUP).click()
    expect(page.locator("#count")).to_have_text("40 tokens")
    page.locator("td", has_text=MARKUP).first.click()
    expect(page.locator("#silence")).to_contain_text("--audio CORPUS")
    expect(page.locator("#token-word")).to_have_text(MARKUP)
    assert page.locator("img").count() == 1 and page.is_disabled("#play-token")
    page.fill("#search", "nothing")
    expect(page.locator("#map-state")).to_have_text("No token passes the filters.")
    page.fill("#window", "nucleus")
    page.keyboard.press("Enter")
    expect(page.locator("#map-state")).to_contain_text('no part "nucleus"')
    page.close()
    assert all("status of 400" in each for each in page.errors)
    page.errors.clear()


def test_a_probes_confident_errors_come_first(visit, explored):
    page = visit(None, results=explored / "results")
    predictions = embstore.load_results(explored / "results").predictions.filter(layer=2)
    wrong = predictions.filter(pl.col("label") != pl.col("predicted"), model="made-up")
    expect(page.locator("#legend button", has_text="wrong")).to_have_text(f"wrong{wrong.height}")
    expect(page.locator("tbody tr").first).to_contain_text(wrong.sort("probability")["token"][-1])


def test_coding_by_keys_fills_the_sheet_that_code_reads(visit):
    page = visit(codes="codes.csv", label="reduced")
    truth = dict(page.explorer.tokens.select("token", "reduced").rows())
    panel, last = page.locator("#token"), page.locator("#last")

    def press(key=None):
        """By default the right one. Returns the token that it was for."""
        token = panel.get_attribute("data-token")
        sound = heard(page, lambda: page.keyboard.press(key or "12"[truth[token]]))
        following = panel.get_attribute("data-token")
        assert np.array_equal(sound, page.explorer.sound(following, "CC", "context"))
        expect(page.locator("#saved")).to_have_text(re.compile("Saved|Undone"))
        return token

    expect(page.locator("#classes button")).to_have_text(["1false", "2true"])
    expect(panel).to_be_visible()
    assert (
        not page.locator("#phones span, #facts dd").count() and "Aligner" not in last.inner_text()
    )
    first = press()
    expect(last).to_contain_text(f"Aligner{str(truth[first]).lower()}")
    unsure, skipped, undone = press("u"), press("x"), press("1")
    press("z")
    assert press(" ") == undone
    assert written().select("token", "reduced", "drawn").rows() == [
        (first, str(truth[first]).lower(), "random"),
        (unsure, "unsure", "random"),
        (skipped, None, "random"),
    ]

    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#token")).to_have_attribute("data-token", undone)
    press()
    other.keyboard.press("u")
    expect(other.locator("#alert")).to_contain_text("already coded")
    other.close()
    page.errors.remove(next(each for each in page.errors if "status of 400" in each))

    coder = page.explorer.coder
    for _ in range(24):
        token = coder.progress()["next"][-1]
        coder.answer(token, str(truth[token]).lower())
    expect(page.locator("#scores")).to_contain_text("accuracy")
    expect(page.locator("#curve")).to_be_visible()
    expect(page.locator("#rates .interval")).to_have_count(2)
    for _ in range(6):
        press()
    expect(last).to_contain_text("Model")
    assert set(written()["drawn"]) == {"random", "suggested"}
    coded = embstore.code(page.explorer.store, "ccr", codes="codes.csv", label="reduced").coded
    assert coded.filter(coded_by="coder").height == 32
