"""Reading a recipe: a user's file, or a built-in study, which is such a file in `studies/`."""

import re
import tomllib
from collections import Counter
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from embstore.inputs.text import read_text
from embstore.probes.recipes.recipe import Recipe, takes_frames
from embstore.schemas.errors import InputError, listing
from embstore.tokens.finders import finders

_STUDIES = Path(__file__).parent / "studies"
_NOT_INHERITED = ("name", "title", "headline")
_MAX_BYTES = 2**20
_MAX_DEPTH = 20
# tomllib takes quadratic memory for the parts of a key such as a.b.c.
_DEEP_KEY = re.compile(
    r"""(?:^|[\[{,])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+)"""
    f"{{{_MAX_DEPTH}}}",
    re.MULTILINE,
)


def recipe_path(study: str) -> Path:
    built_in = {path.stem: path for path in sorted(_STUDIES.glob("*.toml"))}
    path = built_in.get(study, Path(study))
    if not path.is_file():
        raise InputError(
            f'"{study}" is neither a recipe file nor a built-in study ({listing(built_in, 20)}).'
        )
    return path


def load_recipe(study: str) -> Recipe:
    path = recipe_path(study)
    recipe = check_recipe(_inherit(_read_toml(path), path.name), path.name)
    return _with_files_beside(recipe, path.parent)


def quickened(recipe: Recipe) -> Recipe:
    """With each experiment's `quick` keys. A table there changes only the keys that it names."""
    if not any(each.quick for each in recipe.experiment):
        raise InputError(f"{recipe.name} has no [experiment.quick] section. Leave out --quick.")
    table = recipe.model_dump()
    for own in table["experiment"]:
        for key, value in own.pop("quick").items():
            both_tables = isinstance(value, dict) and isinstance(own.get(key), dict)
            own[key] = own[key] | value if both_tables else value
    return check_recipe(table, f"{recipe.name} with --quick")


def with_labels(recipe: Recipe, labels: tuple[str, ...]) -> Recipe:
    """These in place of each experiment's `labels`."""
    if not any(each.labels for each in recipe.experiment):
        raise InputError(f"The labels of {recipe.name} are fixed. Leave out --label.")
    table = recipe.model_dump()
    for own in table["experiment"]:
        own["labels"] = own["labels"] and labels
    return check_recipe(table, recipe.name)


def check_recipe(table: dict[str, Any], place: str) -> Recipe:
    try:
        recipe = Recipe.model_validate(table)
    except ValidationError as error:
        # An unknown key is most often a misspelling, and the cause of the other complaints.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        problem = {
            "extra_forbidden": "There is no such key. docs/recipes.md lists them",
            "missing": "This key is required",
            "string_pattern_mismatch": "Use only letters, digits, - and _",
            "tuple_type": "This takes a list, in square brackets",
        }.get(first["type"], first["msg"].removeprefix("Value error, ").rstrip("."))
        raise InputError(f"{place}, {_key(table, first['loc'])}: {problem}.") from error
    _check_names(recipe, place)
    return recipe


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, "utf-8", max_bytes=_MAX_BYTES)
    try:
        with suppress(RecursionError):
            if not _DEEP_KEY.search(text) and _depth(table := tomllib.loads(text)) <= _MAX_DEPTH:
                return table
    except ValueError as error:
        raise InputError(f"{path.name} is not valid TOML: {error}.") from error
    raise InputError(f"{path.name} has lists or tables nested more than {_MAX_DEPTH} deep.")


def _depth(value: object) -> int:
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(inner, list) else 0


def inherited(
    parent: dict[str, Any], own: dict[str, Any], never: tuple[str, ...] = ()
) -> dict[str, Any]:
    """An experiment's own keys, and those of its parent that do not go against them."""
    if "label" in own or "labels" in own:
        never += ("label", "labels")
    if takes_frames(own) and not takes_frames(parent):  # Frames have their own default classifier.
        never += ("classifier", "settings", "test_window")
    if "windows" in own or own.get("each_frame"):
        never += ("time", "generalise")
    return {key: value for key, value in parent.items() if key not in never} | own


def _inherit(table: dict[str, Any], place: str) -> dict[str, Any]:
    """Give each experiment the keys that it lacks from the earlier one that it is `like`."""
    entries = table.get("experiment", [])
    are_sections = isinstance(entries, list) and all(isinstance(each, dict) for each in entries)
    if not are_sections or not (entries or table.get("measure")):
        raise InputError(
            f"{place} needs one or more sections headed [[experiment]] or [[measure]]."
        )
    complete: list[dict[str, Any]] = []
    for entry in entries:
        like = entry.pop("like", None)
        parent = {} if like is None else next((e for e in complete if e.get("name") == like), None)
        if parent is None:
            raise InputError(
                f'{place}, experiment "{entry.get("name")}", like: '
                f'No experiment above it is named "{like}".'
            )
        complete.append(inherited(parent, entry, _NOT_INHERITED))
    return table | {"experiment": complete}


def _key(table: Any, location: tuple[int | str, ...]) -> str:
    """Such as `experiment "gating", windows 2`."""
    words: list[str] = []
    for step in location:
        if isinstance(step, int):
            table = table[step] if isinstance(table, list) else None
            name = table.get("name") if isinstance(table, dict) else None
            words[-1] += f' "{name}"' if name else f" {step + 1}"
        else:
            table = table.get(step) if isinstance(table, dict) else None
            words.append(step)
    return ", ".join(words)


def _check_names(recipe: Recipe, place: str) -> None:
    sections = {
        "experiment": Counter(each.name for each in recipe.experiment),
        "figure": Counter([e.name for e in recipe.figure] + [e.name for e in recipe.measure]),
        "counts": Counter(each.name for each in recipe.counts),
    }
    for section, names in sections.items():
        if repeated := [name for name, count in names.items() if count > 1]:
            raise InputError(f'{place}, {section} "{repeated[0]}", name: It is used twice.')
    timed = {each.name for each in recipe.experiment if each.time}
    for each in (e for e in recipe.comparison if {e.experiment, e.minus} & timed):
        raise InputError(
            f'{place}, comparison "{each.title}": A time course has no one score to compare. '
            "Compare experiments that have its anchored window under windows."
        )
    known = [each.name for each in recipe.experiment]
    mentions = [
        *((f'figure "{e.name}", experiments', sorted(e.names)) for e in recipe.figure),
        *((f'counts "{e.name}", experiment', (e.experiment,)) for e in recipe.counts),
        *((f'measure "{e.name}", experiment', (e.experiment,)) for e in recipe.measure),
        *((f'comparison "{e.title}"', (e.experiment, e.minus)) for e in recipe.comparison),
    ]
    for key, mentioned in mentions:
        if unknown := [name for name in mentioned if name not in (None, *known)]:
            raise InputError(
                f'{place}, {key}: No experiment is named "{unknown[0]}". '
                f"There are {listing(known, 40)}."
            )


def _with_files_beside(recipe: Recipe, folder: Path) -> Recipe:
    """A recipe's file names count from its own folder."""
    table = recipe.model_dump()
    sources = table["experiment"] + table["measure"]
    for own, key in product(sources, ("tokens", "corrections", "metadata")):
        if own[key] and not (key == "tokens" and own[key] in finders()):
            own[key] = str(folder / own[key])
    return Recipe.model_validate(table)
