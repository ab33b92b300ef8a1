"""Each step of a study but the fits, on a made-up corpus and on ten times its speakers."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from embstore.probes.analysis.estimates import analyse
from embstore.probes.design.folds import make_splits
from embstore.probes.design.sampling import take_step
from embstore.probes.fit.study_plan import plan_study
from embstore.probes.fit.study_run import run_plan
from embstore.probes.output.results import write_results
from embstore.probes.recipes.loading import load_recipe
from embstore.tokens.candidates import find_candidates
from tests.support.planted import cluster_corpus
from tests.support.stores import random_states, write_store

_SPEAKERS = 100
_RECIPE = """name = "steps"
[[experiment]]
name = "steps"
tokens = "ccr"
label = "reduced"
sample = [{ balance = "reduced", per = "cluster" }]
windows = ["CC", "C1"]
folds = { unseen = "word" }
classifier = "logistic"
[[figure]]
name = "steps"
experiments = ["steps"]
"""


def run(device: torch.device) -> None:
    _steps(10)  # For the dictionary and the lazy imports.
    small, large = _steps(_SPEAKERS), _steps(10 * _SPEAKERS)
    print(f"Steps of a study in CPU seconds, on {50 * _SPEAKERS:,} tokens and on ten times as many")
    for step in small:
        print(
            f"  {step}: {small[step]:.3f} and {large[step]:.3f}; × {large[step] / small[step]:.1f}"
        )


def _steps(speakers: int) -> dict[str, float]:
    seconds = {}

    def step(name: str, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        start = time.process_time()
        result = function(*arguments, **named)
        seconds[name] = time.process_time() - start
        return result

    with tempfile.TemporaryDirectory() as temporary:
        folder, corpus = Path(temporary), cluster_corpus(speakers)
        store = write_store(folder / "store", vars(corpus), random_states(corpus.utterances))
        (folder / "steps.toml").write_text(_RECIPE)
        recipe = load_recipe(str(folder / "steps.toml"))
        [experiment] = recipe.experiment
        for finder in ("phones", "words", "ccr"):
            found = step(f"finding {finder}", find_candidates, store, finder, {})
        tokens = step("sampling", take_step, found, experiment.sample[0], 0).tokens
        step("folds", make_splits, tokens, tokens["reduced"], experiment.folds, 0)
        plan = step("the whole plan", plan_study, store, recipe, "steps")
        analysis = step("bootstrap", analyse, run_plan(plan, torch.device("cpu"), folder / "fits"))
        step("tables, figure and report", write_results, folder, analysis, report=True)
    return seconds
