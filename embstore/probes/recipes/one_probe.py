"""`probe`'s question, as a recipe of one experiment."""

from typing import Any

from embstore.probes.recipes.loading import check_recipe, inherited, load_recipe
from embstore.probes.recipes.recipe import Recipe
from embstore.schemas.errors import InputError, listing
from embstore.tokens.finders import default_window

_POOLED_FIGURES = {
    "scores_by_pooling": "poolings",
    "attention_over_layers": "layer_attention",
    "attention_over_time": "time_attention",
}


def probe_recipe(task: str, seed: int, **given: Any) -> Recipe:
    """A task is `STUDY-EXPERIMENT`. Each key that is given, and not None, replaces the task's."""
    study, _, name = task.partition("-")
    experiments = {each.name: each for each in load_recipe(study).experiment}
    if name not in experiments:
        tasks = listing((f"{study}-{each}" for each in experiments), 40)
        raise InputError(f'There is no task "{task}". Choose from {tasks}.')
    changes = {key: value for key, value in given.items() if value is not None}
    own: dict[str, Any] = experiments[name].model_dump(exclude={"title"})
    own |= {"name": task, "optional": False}
    if own["labels"] and "label" in changes:
        changes["labels"] = [changes.pop("label")]
    if any(changes.get(key, own[key]) != own[key] for key in ("tokens", "label")):
        # This is another question, to which the task's sampling and windows do not apply.
        own = {"name": "probe", "tokens": own["tokens"]}
        if "windows" not in changes:
            own["windows"] = [default_window(changes.get("tokens", own["tokens"]))]
    if own.get("where") and "where" in changes:
        changes["where"] = f"({own['where']}) AND ({changes['where']})"
    folds = {"count": changes.get("folds"), "by": changes.pop("folds_by", None)}
    asked = {key: each for key, each in folds.items() if each is not None}
    changes["folds"] = own.get("folds", {}) | asked | ({"given": False} if asked else {})
    experiment = {key: value for key, value in inherited(own, changes).items() if value is not None}
    kinds = _POOLED_FIGURES if experiment.get("poolings") else {"accuracy_by_layer": "lines"}
    if experiment.get("time"):
        kinds = {"time_course": "time_course"}
        kinds |= {"generalisation": "generalisation"} if experiment.get("generalise") else {}
    figures = [{"name": k, "kind": kind, "experiments": [own["name"]]} for k, kind in kinds.items()]
    table = {"name": own["name"], "seed": seed, "experiment": [experiment], "figure": figures}
    return check_recipe(table, "probe")
