"""The paper's own experiments of `study ccr`, at its size, from an open store to the report."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import embstore
from benchmarks.harness import timed
from embstore.probes.analysis.estimates import Analysis, analyse
from embstore.probes.fit.study_plan import plan_study
from embstore.probes.fit.study_run import run_plan
from embstore.probes.output.results import write_results
from embstore.probes.recipes.loading import load_recipe
from tests.support.planted import WORDS, cluster_corpus, plant, signature
from tests.support.stores import WAV2VEC2_GRID, write_store

_LAST_OF_THE_PAPER = "restoration-shuffled"


def run(device: torch.device) -> None:
    if device.type == "cuda":
        measure(device)
    else:
        print("The cluster-reduction paper's 1,728 fits\n  Skipped: this needs a GPU")


def measure(device: torch.device, speakers: int = 156, layers: int = 12, width: int = 768) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _write_store(folder / "store", speakers, layers, width)
        measured = timed(_study, folder, device)
    run = measured.result.run
    assert run.new_fits == 18 * 2 * 4 * layers, (run.new_fits, run.not_run)
    scores = {curve.design.name: measured.result.main(curve).mean.value for curve in run.probed}
    assert scores["detection"] > 0.6 > scores["detection-shuffled"], scores
    print(
        f"The cluster-reduction paper's {run.new_fits:,} fits, on "
        f"{run.designs[0].tokens.height:,} made-up tokens\n  embstore: {measured.seconds:.1f} s "
        f"(detection {scores['detection']:.1%}, shuffled {scores['detection-shuffled']:.1%})"
    )


def _write_store(root: Path, speakers: int, layers: int, width: int) -> None:
    """Noise with a weak cue to reduction. As in the paper, three clusters have most tokens."""
    frequent = [*WORDS["nd"], *WORDS["nt"], *WORDS["st"]]
    words = 5 * frequent + [word for each in WORDS.values() for word in each]
    corpus = cluster_corpus(speakers, utterances=9, tokens=5, words=words)
    tokens, random = embstore.find_tokens(corpus, "ccr"), np.random.default_rng(0)
    cue, voice = 0.9 / width**0.5, signature("word", width, size=0.1)
    for name in ("first", "second"):
        states = {}
        for utterance, end in corpus.utterances.select("utterance", "end").rows():
            shape = (WAV2VEC2_GRID.count(round(end * 16_000)), layers, width)
            states[utterance] = (0.6 * random.standard_normal(shape, np.float32)).astype(np.float16)
        plant(states, tokens, slice(None), lambda token: cue * token["reduced"] + voice(token))
        write_store(root, vars(corpus), states, name, layers=range(1, layers + 1))


def _study(folder: Path, device: torch.device) -> Analysis:
    recipe = load_recipe("ccr")
    count = [each.name for each in recipe.experiment].index(_LAST_OF_THE_PAPER) + 1
    recipe = recipe.model_copy(update={"experiment": recipe.experiment[:count]})
    plan = plan_study(embstore.open(folder / "store"), recipe, "ccr")
    analysis = analyse(run_plan(plan, device, folder / "fits"))
    write_results(folder, analysis, report=True)
    return analysis
