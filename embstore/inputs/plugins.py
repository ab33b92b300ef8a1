"""Finders, classifiers and kinds of figure are modules, which a recipe names by their file."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from pydantic import TypeAdapter, ValidationError

from embstore.schemas.errors import InputError, listing


@cache
def plugins(package: str, function: str) -> dict[str, ModuleType]:
    """The modules of a package that have this function, by name."""
    names = (each.name for each in pkgutil.iter_modules(import_module(package).__path__))
    modules = {name: import_module(f"{package}.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, function)}


def plugin(package: str, function: str, name: str, noun: str) -> ModuleType:
    known = plugins(package, function)
    if name not in known:
        raise InputError(f'There is no {noun} "{name}". Choose from {listing(known, 20)}.')
    return known[name]


def checked_options(
    function: Callable[..., object], options: Mapping[str, object], place: str
) -> dict[str, Any]:
    """A value for each keyword-only parameter: the user's, in its declared type, or the default."""
    parameters = {
        name: each
        for name, each in inspect.signature(function).parameters.items()
        if each.kind is each.KEYWORD_ONLY
    }
    if unknown := options.keys() - parameters.keys():
        raise InputError(
            f"{place} has no option {listing(sorted(unknown))}. It has {listing(parameters, 20)}."
        )
    checked = {}
    for name, parameter in parameters.items():
        value = options.get(name, parameter.default)
        try:
            checked[name] = _converted(value, TypeAdapter(parameter.annotation))
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise InputError(f'{place}, option {name} = "{value}": {problem}.') from error
    return checked


def _converted(value: object, adapter: TypeAdapter[Any]) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        # A command line has only text, and writes a list with commas.
        if isinstance(value, str) and error.errors()[0]["type"] == "sequence_str":
            return adapter.validate_python(value.split(","))
        raise
