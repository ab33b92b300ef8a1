"""Measures of layers that train no probe. Each is one file with a function `measure`.

It also has a `NAME`, a `DESCRIPTION` for the methods, the `KEYS` of a recipe that only some kinds
take, and `PAIRWISE`. If that is true, it is given two lists of `Layers` and a seed, and returns a
matrix. If not, it is given the recipe's measure, its sample and a seed, and returns `ByLayer`.
"""

from types import ModuleType

from embstore.inputs.plugins import plugin


def measure_kind(name: str) -> ModuleType:
    return plugin(__name__, "measure", name, "measure")
