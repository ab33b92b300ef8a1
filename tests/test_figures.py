"""Figures, the terminal and the report show the estimates of intervals.csv, and say what of."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import confusion_matrix, recall_score

import embstore
from embstore.cli.terminal import print_blocks
from embstore.probes.analysis.estimates import analyse
from embstore.probes.fit.curve import JOINT
from embstore.probes.fit.study_plan import plan_study
from embstore.probes.fit.study_run import run_plan
from embstore.probes.output.figures import DPI, make_figure
from embstore.probes.output.figures.panels import told_apart
from embstore.probes.output.printout import probe_blocks
from embstore.probes.output.result_tables import result_tables
from embstore.probes.output.results import write_results
from embstore.probes.recipes.one_probe import probe_recipe
from embstore.probes.recipes.recipe import Figure
from tests.support.planted import cluster_corpus, plant
from tests.support.stores import random_states, write_store

GREY = "0.35"
"""Of a baseline that all lines share."""
WINDOWS = ["CC", "word:50%"]
SETTINGS = {"classifier": "logistic", "settings": {"C": 1}}


@pytest.fixture(scope="module")
def quick_pdfs():
    """In place of conftest's: here figures are saved as users get them."""


def analysed(store, cache, **keys):
    plan = plan_study(store, probe_recipe("ccr-detection", 0, **SETTINGS, **keys), "probe")
    return analyse(run_plan(plan, torch.device("cpu"), cache))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Layer 2 knows the label."""
    corpus = cluster_corpus(9, 3)
    states = random_states(corpus.utterances, layers=4)
    plant(states, embstore.find_tokens(corpus, "ccr"), 2, lambda token: 0.25 * token["reduced"])
    return write_store(tmp_path_factory.mktemp("figures"), vars(corpus), states)


@pytest.fixture(scope="module")
def analysis(store, tmp_path_factory):
    return analysed(store, tmp_path_factory.mktemp("fits"), windows=WINDOWS)


def drawn(analysis, kind, curves=None):
    spec = Figure(name="x", kind=kind, experiments=[analysis.run.plan.recipe.name])
    return make_figure(spec, curves or analysis.run.curves, analysis.scores)


def estimates(analysis, window, model):
    """(score, low or high; layer), in per cent."""
    table = result_tables(analysis)["intervals"].filter(
        pl.col("layer").ne_missing("mean"), window=window, model=model, metric="balanced_accuracy"
    )
    return 100 * table.select("score", "low", "high").to_numpy().T


def test_each_window_has_its_own_scores_bands_and_baselines(analysis):
    layers, baselines = drawn(analysis, "lines").axes
    curves = [line for line in layers.lines if len(line.get_xdata()) == 3]
    levels = {each.get_color(): each.get_ydata()[0] for each in layers.lines if each.is_dashed()}
    bands = [each for each in layers.collections if each.get_alpha()]
    assert len(set(levels.values())) == 2
    for window, line, band in zip(WINDOWS, curves, bands, strict=True):
        score, low, high = estimates(analysis, window, "made-up")
        np.testing.assert_allclose(line.get_ydata(), score)
        assert set(band.get_paths()[0].vertices[:, 1]) == {*low, *high}
        assert levels[line.get_color()] == estimates(analysis, window, JOINT)[0, 0]
        points = [each for each in baselines.lines if each.get_color() in (line.get_color(), GREY)]
        own = [c.model for c in analysis.run.curves if c.is_baseline and c.window == window]
        expected = [estimates(analysis, window, name)[0, 0] for name in own]
        assert [each.get_ydata()[0] for each in points] == expected


@pytest.mark.parametrize("kind", ["lines", "heatmap", "confusion"])
def test_a_figure_names_its_label_classifier_sample_and_band(analysis, kind):
    text = drawn(analysis, kind).get_suptitle().replace("\n", " ")
    tokens = analysis.run.designs[0].tokens.height
    assert "Label: reduced. Window: CC, word:50%. Classifier: logistic regression." in text
    assert f"Tested on {tokens} tokens from 9 held-out speakers" in text
    assert ("95% intervals" in text) == (kind != "confusion")


def test_lines_of_two_experiments_never_share_a_name(analysis):
    curves = [curve for curve in analysis.run.curves if curve.window == "CC"]
    twin = curves[0].design
    twin = replace(twin, experiment=twin.experiment.model_copy(update={"name": "twin"}))
    names = {curves[0]: "f1f2", replace(curves[0], design=twin): "f1f2", curves[1]: "other"}
    assert list(told_apart(names).values()) == ["ccr-detection, f1f2", "twin, f1f2", "other"]


def test_a_heat_map_of_three_layers_is_legible(analysis):
    axes = drawn(analysis, "heatmap").axes[0]
    texts = [each.get_text() for each in axes.texts]
    assert {f"{each:.1f}" for each in estimates(analysis, "CC", "made-up")[0]} <= set(texts)
    boxes = [each.get_window_extent() for each in axes.texts if "," not in each.get_text()]
    assert len(boxes) == len(WINDOWS) * 6
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_confusions_of_many_layers_and_classes_fit_a_page(store, tmp_path):
    analysis = analysed(store, tmp_path, tokens="phones", label="phone", layers="1,2")
    [curve] = analysis.run.probed
    assert len(curve.design.classes) > 15
    deep = replace(curve, layers=list(range(26)), predicted=curve.predicted.repeat(13, axis=0))
    assert max(DPI * drawn(analysis, "confusion", [deep]).get_size_inches()) < 2000


def test_recall_and_confusions_are_scikit_learns(analysis):
    tables = result_tables(analysis)
    curve = analysis.run.probed[0]
    for rows, where in [
        (curve.predictions().filter(layer="1"), curve.key | {"layer": "1"}),
        (curve.best.predictions(), curve.best.key),
    ]:
        counts = confusion_matrix(rows["label"], rows["predicted"])
        assert tables["confusion"].filter(**where)["tokens"].to_list() == list(counts[counts > 0])
        expected = recall_score(rows["label"], rows["predicted"], average=None)
        np.testing.assert_allclose(tables["recall"].filter(**where)["recall"], expected)


def test_the_terminal_prints_what_is_drawn(analysis, capsys):
    print_blocks(probe_blocks(analysis))
    output, curve = capsys.readouterr().out, analysis.run.probed[0]
    for layer, each in enumerate(estimates(analysis, "CC", "made-up").T, 1):
        assert re.search(r"(?m)^{} +{:.1f} \[{:.1f}, {:.1f}\]".format(layer, *each), output)
    for model in (curve.best.model, curve.beside.model, JOINT):
        assert re.search(rf"(?m)^CC +{model} +{estimates(analysis, 'CC', model)[0, 0]:.1f}", output)
    recall = result_tables(analysis)["recall"].filter(**curve.best.key, label="true")["recall"]
    assert re.search(rf"(?m)^true +{100 * recall.item():.1f} ", output)


def test_a_report_opens_with_a_figure_even_if_its_recipe_has_none(analysis, tmp_path):
    plan = analysis.run.plan
    plan = replace(plan, recipe=plan.recipe.model_copy(update={"figure": ()}))
    write_results(tmp_path, replace(analysis, run=replace(analysis.run, plan=plan)), report=True)
    report = (tmp_path / "report.html").read_text()
    assert report.index("<img") < report.index("<h2>")
    assert len(re.findall("heard (?:its|the) whole utterance", report)) == 1
    assert "best layer" not in report
    pdf = (tmp_path / "scores_by_layer.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf  # Journals refuse Type 3 fonts.
