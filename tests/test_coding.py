"""From a sheet of codes to a coded corpus."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

import embstore
from embstore.api._explore.code_sheet import CodeSheet
from embstore.probes.coding.textgrids import textgrids
from embstore.probes.coding.training import train
from embstore.probes.coding.views import Views
from embstore.probes.design.experiments import design_study
from embstore.probes.recipes.loading import load_recipe
from embstore.probes.recipes.recipe import Folds
from embstore.tokens.codes import no_codes, read_codes
from tests.support.docs import commands
from tests.support.planted import cluster_corpus, plant
from tests.support.stores import random_states, write_store

CORPUS = cluster_corpus(speakers=12, utterances=8)
TOKENS = embstore.find_tokens(CORPUS, "ccr")
HEARD = TOKENS.select(
    "token",
    variant=pl.Series(np.random.default_rng(0).choice(["tap", "=trill"], 480, p=[0.7, 0.3])),
)


def planted(root, name="made-up", shift=0):
    states = {k: v + shift for k, v in random_states(CORPUS.utterances, 4).items()}
    plant(states, TOKENS.hstack(HEARD[:, 1:]), 2, lambda token: 1.5 * (token["variant"] == "tap"))
    return write_store(root, vars(CORPUS), states, name)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return planted(tmp_path_factory.mktemp("coding") / "store")


@pytest.fixture(scope="module")
def sheet(store):
    return filled(embstore.checking_sheet(store, "ccr", sample=120, labels="variant"))


@pytest.fixture(scope="module")
def coding(store, sheet):
    return embstore.code(store, "ccr", "variant", codes=sheet, by="region")


@pytest.fixture(scope="module")
def folder(coding, tmp_path_factory):
    return coding.save(tmp_path_factory.mktemp("coding") / "out")


def filled(sheet):
    return sheet.update(HEARD, on="token")


def with_first(sheet, *values, column="variant"):
    return sheet.with_columns(sheet[column].clone().scatter(range(len(values)), values))


def realigned(sheet, seconds):
    """The sheet as it was drawn before its tokens' starts were moved."""
    return sheet.with_columns(pl.col("token") + "0", pl.col("CC_start", "CC_end") + seconds)


def test_views_are_means_over_thirds_and_surroundings(store):
    last = CORPUS.utterances["end"][0]
    spans = [(0.2, 0.32), (0.2, 0.28), (0.2, 0.205), (0, 0.06), (last - 0.07, last)]
    tokens = pl.DataFrame(spans, ["start", "end"], orient="row").with_columns(
        utterance=pl.lit("s0-0"), token=pl.row_index().cast(pl.String)
    )
    tokens, views = embstore.find_tokens(store, tokens), Views.of(store, None, ["token"])
    found = views.vectors(store, tokens).reshape(-1, *views.shape)
    states = store.hidden("made-up", "s0-0", layers="1-3").values.transpose(1, 0, 2)
    pooled = store.pool("made-up", tokens, "token")
    for own, first, count in zip(found, pooled.first_frame.data, pooled.frames.data, strict=True):
        inside = states[first : first + count]
        before, after = states[max(0, first - 2) : first], states[first + count :][:2]
        thirds = np.split(inside.repeat(3, axis=0), 3)
        stretches = before if first else inside[:1], *thirds, after if len(after) else inside[-1:]
        np.testing.assert_allclose(own, [each.mean(axis=0) for each in stretches], atol=1e-5)


def test_the_rest_is_coded_and_a_persons_codes_stay(coding, sheet):
    coded = coding.coded.join(HEARD, on="token", suffix="_heard")
    person, model = (coded.filter(coded_by=each) for each in ("coder", "model"))
    assert set(person["token"]) == set(sheet["token"])
    assert (person["variant"] == person["variant_heard"]).all()
    right = (model["variant"] == model["variant_heard"]).mean()
    assert right > 0.95 and abs(model["probability"].mean() - right) < 0.05
    assert coding.coding.coder.model.blocks.reshape(5, 3)[1:4, 1].sum() > 0.95
    rate = coding.rates.filter(by="all").filter(pl.col("class") == "tap").row(0, named=True)
    assert rate["low"] < (HEARD["variant"] == "tap").mean() < rate["high"]
    assert coding.scores["group"].to_list() == ["all", "north", "south"]
    assert coding.next["drawn"].value_counts(sort=True).rows() == [
        ("suggested", 30),
        ("random", 10),
    ]
    assert not set(coding.next["token"]) & set(sheet["token"])
    assert coding.next["speaker"].n_unique() >= 10 and not coding.next["variant"].count()


@pytest.mark.parametrize("classes", [2, 3])
def test_scores_include_the_coders_choices(classes):
    """Among a hundred blocks of noise, some fit any labels."""
    random = np.random.default_rng(0)
    tokens, labels = TOKENS[::3], random.integers(classes, size=160)
    codes = no_codes(tokens).with_columns(code=pl.Series(labels).cast(pl.String))
    training = train(tokens, codes, random.standard_normal((160, 200), np.float32), features=2)
    scores, guessed = training.scores, training.predicted
    assert scores["balanced_accuracy"] < 1 / classes + 0.1
    assert scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, guessed)
    )
    chances = training.held_out[:, 1] if classes == 2 else training.held_out
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(labels, chances, multi_class="ovr"))
    for split in training.splits:
        assert not set(tokens["speaker"].filter(split.train)) & {
            *tokens["speaker"].filter(split.test)
        }


def test_the_manuals_commands_run(cli, store, monkeypatch):
    monkeypatch.setenv("EMBSTORE_STORE", store.files.describe())
    CORPUS.utterances.select("speaker", gender="region").unique().write_csv("speakers.csv")
    draw, first = commands("coding.md")[:2]
    cli(*draw)
    sample = pl.read_csv("round1.csv", schema_overrides={"variant": pl.String})
    assert sample["drawn"].to_list() == ["random"] * 200 and not sample["variant"].count()
    filled(sample).write_csv("round1.csv")
    assert "gender = north" in cli(*first).stdout
    filled(pl.read_csv("coding/next.csv", schema_overrides=sample.schema)).write_csv("round2.csv")
    again = embstore.code(store, "ccr", "variant", codes=["round1.csv", "round2.csv"])
    assert again.coded.filter(coded_by="coder").height == 240
    assert again.scores["codes"][0] == 210  # Suggested tokens are not scored.
    Path("coding/next.csv").write_text(Path("round2.csv").read_text())
    assert "replaces only its own" in cli(*first, status=1).stderr


def test_the_folder_is_for_r_and_praat(coding, folder):
    assert pl.read_csv(folder / "rates.csv").columns == (
        "by group class rate low high uncorrected".split()
    )
    assert "'=trill" in (folder / "coded.csv").read_text()
    assert "<script" not in (folder / "report.html").read_text()
    parselmouth = pytest.importorskip("parselmouth")
    grid, call = parselmouth.read(str(folder / "textgrids/s0-0.TextGrid")), parselmouth.praat.call
    for token in coding.coded.filter(utterance="s0-0").iter_rows(named=True):
        interval = call(grid, "Get interval at time", 1, token["CC_start"] + 0.01)
        chance = f" ({round(token['probability'], 2):.2f})" * (token["coded_by"] == "model")
        assert call(grid, "Get label of interval", 1, interval) == token["variant"] + chance


def test_textgrids_hold_overlapping_tokens_and_stay_in_their_folder():
    utterances = CORPUS.utterances[:1].with_columns(recording=pl.lit("../a"))
    coded = pl.DataFrame({"start": [0.1, 0.15, 0.3], "end": [0.2, 0.25, 0.3], "x": ['"ʃ"'] * 3})
    coded = coded.join(utterances.select("utterance", "speaker"), how="cross")
    coded = coded.with_columns(coded_by=pl.lit("coder"), probability=0.5)
    ((name, content),) = textgrids(coded, "x", "token", utterances)
    Path("a.TextGrid").write_bytes(content)
    parselmouth = pytest.importorskip("parselmouth")
    grid, call = parselmouth.read("a.TextGrid"), parselmouth.praat.call
    count = [call(grid, "Count intervals where", n, "contains", "ʃ") for n in (1, 2)]
    assert (name, count) == ("_./a.TextGrid", [2, 1])


def test_a_coding_read_back_teaches_only_the_persons_codes(store, coding, folder):
    for source in ({"tokens": "ccr", "codes": folder / "coded.csv"}, {"tokens": coding.coded}):
        again = embstore.code(store, label="variant", by="region", **source)
        assert_frame_equal(again.coded, coding.coded, check_dtypes=False)
        assert_frame_equal(again.rates, coding.rates)
    table = coding.coded.sort("coded_by", "variant", "probability", descending=True)
    for heard in ("=trill", "a new class"):
        with pytest.raises(embstore.InputError, match=r"not what the model gave in data row 1\."):
            embstore.code(store, "ccr", "variant", codes=with_first(table, heard))


@pytest.mark.parametrize(
    "where", ["height > 0.5", "side = 'left'", "token_end - token_start > 0.07"]
)
def test_a_draw_from_part_of_the_tokens_corrects_no_rate_of_all(store, where):
    height, side, length = np.random.default_rng(1).random((3, TOKENS.height))
    tokens = TOKENS.select("token", "utterance", start="CC_start").with_columns(
        end=pl.col("start") + pl.Series(0.05 + length * 0.04),
        height=height,
        side=np.where(side < 0.5, "left", "right"),
    )
    sheet = filled(
        embstore.checking_sheet(store, tokens, sample=120, labels="variant", where=where)
    )
    unmarked = sheet.drop("drawn_from")
    whole = embstore.code(store, tokens, "variant", codes=unmarked)
    assert whole.rates["rate"].is_null().all() and "as no random draw" in whole.notes[-1]
    part = embstore.code(store, tokens, "variant", codes=sheet, where=where)
    assert part.rates["rate"].is_not_null().all()


def test_a_few_codes_from_part_of_the_tokens_count_only_for_themselves(store, sheet):
    asked = {"sample": 12, "labels": "variant", "where": "region = 'north'", "seed": 1}
    few = filled(embstore.checking_sheet(store, "ccr", **asked))
    unmarked = few.with_columns(drawn=None)
    expected = embstore.code(store, "ccr", "variant", codes=[sheet, unmarked]).rates
    assert set(few["token"]) & set(sheet["token"])  # These stay random.
    for codes in ([few, sheet], pl.concat([few, sheet])):
        found = embstore.code(store, "ccr", "variant", codes=codes)
        assert_frame_equal(found.rates, expected)
        assert "only some of these tokens" in found.notes[-1]


def test_sheets_that_are_typed_apart_have_the_same_classes(store, sheet):
    sheet = sheet.with_columns(pl.col("variant").replace({"tap": "TRUE", "=trill": "FALSE"}))
    sheet[:60].with_columns(variant_2="variant").write_csv("first.csv")
    with_first(sheet[60:], "other").write_csv("second.csv")
    found = embstore.code(store, "ccr", "variant", codes=["first.csv", "second.csv"], out="out")
    assert found.rates["class"].to_list() == ["FALSE", "TRUE", "other"]
    assert found.agreement["accuracy"].item() == 1
    again = embstore.code(store, "ccr", codes="first.csv", with_="out")
    assert again.rates["class"].to_list() == ["FALSE", "TRUE", "other"]


def test_a_saved_coder_needs_the_same_model_and_like_tokens(store, coding, folder):
    again = embstore.code(store, "ccr", with_=folder)
    rows = coding.coded["coded_by"] == "model"
    columns = "variant", "probability"
    assert_frame_equal(*(e.coded.filter(rows)[columns] for e in (again, coding)), abs_tol=2e-4)
    assert not again.rates["rate"].count() and "unlike" not in " ".join(again.notes)
    # The codes that it learnt from cannot show its errors.
    assert not embstore.code(store, "ccr", codes=coding.coded, with_=folder).rates["rate"].count()
    assert "unlike" in embstore.code(planted(Path("far"), shift=1), "ccr", with_=folder).notes[0]
    with pytest.raises(embstore.InputError, match="same weights and preprocessing"):
        embstore.code(planted(Path("other"), "other"), "ccr", with_=folder)


def test_doubts_are_no_class_and_slips_are_heard_again(store, sheet, coding):
    slip = "=trill" if sheet["variant"][3] == "tap" else "tap"
    heard = with_first(sheet, "unsure", "Unsure", None, slip).with_columns(
        variant_2=sheet["variant"]
    )
    found = embstore.code(store, "ccr", "variant", codes=heard)
    assert set(found.coded["variant"]) == {"tap", "=trill"} and found.coded["unsure"].sum() == 2
    assert "3 tokens came back without a sure code" in found.notes[0]
    assert found.doubted["token"][0] == sheet["token"][3]
    assert found.coded.filter(token=sheet["token"][3])["variant"].item() == slip
    assert found.agreement.select("codes", "accuracy").row(0) == (117, 116 / 117)


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (lambda s: with_first(s, "tap?"), "doubt or a glottal stop"),
        (lambda s: with_first(s, "Tap"), "differ only in case"),
        (lambda s: with_first(s, "by me", column="drawn"), "Write random"),
        (lambda s: realigned(s, 0.01).drop("CC_start"), "that --tokens does not give"),
        (lambda s: realigned(s, 100), "that --tokens does not give"),
        (lambda s: realigned(s, 0.01).with_columns(word=pl.lit("or")), "does not give"),
        (lambda s: realigned(s, 0.01).with_columns(speaker=pl.lit("ann")), "does not give"),
        (
            lambda s: s.with_columns(pl.col("CC_end") + 0.03, word=pl.lit("or")),
            "another phone or word",
        ),
        (lambda s: [s, with_first(s, "other")], "different codes for 1 token"),
        (lambda s: s[:10], "needs 20 codes"),
        (lambda s: s.drop("variant"), "no column variant"),
    ],
)
def test_unclear_codes_are_refused(store, sheet, codes, message):
    with pytest.raises(embstore.InputError, match=message):
        embstore.code(store, "ccr", "variant", codes=codes(sheet))


def test_codes_follow_tokens_whose_boundaries_have_moved(store, sheet, coding):
    found = embstore.code(store, "ccr", "variant", codes=realigned(sheet, 0.01), by="region")
    assert_frame_equal(found.coded, coding.coded)
    assert_frame_equal(found.rates, coding.rates)


def test_the_explorer_recodes_a_moved_token_in_its_own_row(sheet, tmp_path):
    path = tmp_path / "codes.csv"
    realigned(with_first(sheet, "tap", None), 0.01)[:3].write_csv(path)
    codes = CodeSheet(
        path, "variant", None, lambda s: read_codes(s, TOKENS, "variant", None, 480), TOKENS, 480
    )
    assert codes.state().waiting == [sheet["token"][1]]
    codes.record(sheet[:1].drop("variant"), "flap", "", lambda state: None)
    assert pl.read_csv(path)["variant"].to_list() == ["flap", None, sheet["variant"][2]]
    assert TOKENS["token"].filter(codes.state().codes["code"] == "flap").item() == sheet["token"][0]


def test_the_aligners_labels_are_never_learnt(store):
    with pytest.raises(embstore.InputError, match="not a person's"):
        embstore.code(store, "ccr", "reduced")
    with pytest.raises(embstore.InputError, match="may be the aligner's"):
        embstore.code(store, TOKENS, "reduced")
    assert not embstore.checking_sheet(store, "ccr", sample=5)["reduced"].count()
    assert "reduced" not in embstore.checking_sheet(store, "ccr", sample=5, labels="variant")
    is_tap = pl.when(pl.row_index() % 6 == 0).then(HEARD["variant"] == "tap")
    checked = TOKENS.with_columns(corrected_reduced=is_tap)
    found = embstore.code(store, checked, "reduced")
    assert (found.coded["reduced"] == (HEARD["variant"] == "tap")).mean() > 0.9
    assert found.coded["original_reduced"].equals(TOKENS["reduced"])
    assert not found.rates["rate"].count() and "--sample" in found.notes[-1]


def test_a_number_is_coded_for_few_speakers(store, sheet):
    number = 1000 + 200 * (pl.col("variant") == "tap") + pl.row_index() / 10
    few = "speaker IN ('s0', 's1', 's2')"
    found = embstore.code(
        store, "ccr", "f2", codes=sheet.with_columns(f2=number), where=few, out="o"
    )
    assert found.scores["pcc"][0] > 0.7 and "held out utterances" in found.notes[0]
    truth = 1006 + 200 * (found.coded.join(HEARD, on="token")["variant"] == "tap").mean()
    assert found.rates["low"][0] < truth < found.rates["high"][0]
    edited = with_first(found.coded.sort("coded_by", descending=True), 1100, column="f2")
    with pytest.raises(embstore.InputError, match=r"not what the model gave in data row 1\."):
        embstore.code(store, "ccr", "f2", codes=edited, where=few)


def test_the_cluster_study_scores_on_a_persons_codes_only(store, coding):
    coded = coding.coded.drop("reduced").rename({"variant": "reduced"})
    coded = coded.with_columns(pl.col("reduced") == "tap")
    Path("coding").mkdir()
    coded.write_csv("coding/coded.csv")
    recipe = load_recipe("ccr").with_settings(corrections="coding")
    wanted = [e for e in recipe.experiment if e.name in ("detection", "restoration-reduced")]
    wanted = [each.model_copy(update={"folds": Folds(count=2)}) for each in wanted]
    detection, restoration = design_study(store, recipe.model_copy(update={"experiment": wanted}))[
        0
    ]
    assert set(detection.tokens["coded_by"]) == {"coder"}
    assert (
        "model-labelled for 360" in detection.sample.caveat
        and "circular" in detection.sample.caveat
    )
    assert detection.tokens.join(coded, on=["token", "reduced"]).height == detection.tokens.height
    for split in restoration.splits:
        assert set(restoration.tokens["coded_by"].filter(split.test)) == {"coder"}
        assert "model" in restoration.tokens["coded_by"].filter(split.train)
