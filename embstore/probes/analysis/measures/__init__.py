"""Measures of pooled vectors that train no probe. Each is one file with `measure(layers)`.

It also has a `NAME`, a `DESCRIPTION` for the methods, and `PAIRWISE`: whether it compares layers.
"""

from types import ModuleType

from embstore.inputs.plugins import plugin


def measure_kind(name: str) -> ModuleType:
    return plugin(__name__, "measure", name, "measure")
