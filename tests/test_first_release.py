"""A store and the recipes of version 0.1.0 work with the commands that its docs show."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import embstore
from embstore.probes.design.needs import study_needs
from embstore.probes.recipes.loading import load_recipe
from tests.support import format1
from tests.support.planted import cluster_corpus

RECIPES = format1.ROOT.parent / "recipes1"
"""What its `study --show` printed, and those of its docs. They are never written again."""


@pytest.fixture(autouse=True)
def store(in_a_folder_of_its_own):
    shutil.copytree(format1.ROOT, "store")


@pytest.mark.parametrize("name", "ccr vowels descriptors ing fluency similarity".split())
def test_its_recipes_load(name):
    assert load_recipe(str(RECIPES / f"{name}.toml")).name == name


def test_its_cluster_study_still_finds_its_tokens():
    needs = study_needs(cluster_corpus(), str(RECIPES / "ccr.toml"), ["tiny"])
    assert {"CC", "C1:50%"} <= {window for need in needs for window in need.windows}


def test_its_commands_run(cli):
    for line in """info
        info --json
        verify --json
        verify --repair
        tokens ccr --where "cluster = 'st'" --out checked.csv
        export --tokens ccr --window CC --layers 2 --out ccr.parquet
        export --tokens ccr --window CC --layers 2 --out ccr.npz
        export --tokens phones --find pattern=.*1 --window phone:25-75% --statistic std --out v.csv
        remove --model small
        remove --superseded
        verify""".splitlines():
        cli(*shlex.split(line))
    exported = pl.read_parquet("ccr.parquet")
    expected = [
        format1.values("plain", utterance)[first : first + count, 1].mean(axis=0)
        for utterance, first, count in exported.select("utterance", "first_frame", "frames").rows()
    ]
    assert len(expected) == 12
    np.testing.assert_allclose(exported.select(r"^feature_\d+$"), expected, atol=1e-6)
    np.testing.assert_allclose(np.load("ccr.npz")["vectors"][:, 0], expected, atol=1e-6)


def test_its_recipe_runs_on_its_store(cli):
    recipe = (RECIPES / "similarity.toml").read_text()
    # The store has two speakers.
    Path("mine.toml").write_text(recipe.replace("windows", "folds = { count = 2 }\nwindows"))
    cli("study", "mine.toml", "--model", "plain", "--out", "out")
    tables = embstore.load_results("out").tables
    assert tables["measure_similarity"].height and tables["measure_discriminability"].height
