from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from embstore.api._arguments import StoreLike, names, store_of
from embstore.api._keywords import SEED, TASK, Case, Names, Options, Out, Table
from embstore.api._public import UsageError, public
from embstore.api._tables import table_of
from embstore.schemas.layers import Layers

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from embstore.api._probe_results import ProbeResults
    from embstore.probes.fit.study_plan import Plan
    from embstore.probes.recipes.recipe import LabelType


@public
def probe(
    store: StoreLike = None,
    tokens: Table | None = None,
    label: str | None = None,
    *,
    windows: Names = (),
    time: str | None = None,
    generalise: bool = False,
    each_frame: bool = False,
    task: str = TASK,
    models: Names = (),
    layers: Layers | None = None,
    find: Options | None = None,
    metadata: Table | None = None,
    corrections: Table | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    cap: int | None = None,
    label_type: LabelType | None = None,
    label_case: Case | None = None,
    speaker_case: Case | None = None,
    statistic: str | None = None,
    normalise: Literal["speaker", "none"] | None = None,
    classifier: str | BaseEstimator | None = None,
    settings: Options | None = None,
    poolings: Names = (),
    folds: int | None = None,
    folds_by: str | None = None,
    seed: int = SEED,
    encoding: str | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    out: Out = None,
    on_plan: Callable[[Plan], None] | None = None,
) -> ProbeResults:
    """Train a classifier on each layer's mean over a window, and test it on other speakers.

    `tokens` is a finder's name, a path or a table, and `classifier` a name or any scikit-learn
    estimator. `time` probes each step of an anchored window, and `each_frame` every frame.
    Nothing is written without `out`: a folder, or True for a new one under ./results.
    """
    source = table_of(tokens, "tokens")
    if source not in (None, task.partition("-")[0]) and label is None:
        raise UsageError("--tokens needs --label, the column to predict.")
    if time and names(windows):
        raise UsageError("--time is the window of a time course, so it takes no --window.")

    from embstore.api._probe_results import run_probes
    from embstore.probes.fit.study_plan import plan_study, with_confusion
    from embstore.probes.recipes.one_probe import probe_recipe

    recipe = probe_recipe(
        task,
        seed,
        tokens=source,
        label=label,
        windows=names(windows) or None,
        time=time,
        generalise=generalise or None,
        each_frame=each_frame or None,
        layers=layers,
        find=find or None,
        metadata=table_of(metadata, "metadata"),
        corrections=table_of(corrections, "corrections"),
        all_speakers=all_speakers,
        where=where,
        cap=cap,
        label_type=label_type,
        label_case=label_case,
        speaker_case=speaker_case,
        statistic=statistic,
        normalise=normalise,
        classifier=classifier,
        settings=settings or None,
        poolings=names(poolings) or None,
        folds=folds,
        folds_by=folds_by,
    )
    plan = with_confusion(plan_study(store_of(store), recipe, task, names(models)))
    if on_plan:
        on_plan(plan)
    return run_probes(plan, "probe", device, scheduler, out)
