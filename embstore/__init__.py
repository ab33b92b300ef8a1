"""A feature store for the hidden states of speech models."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from embstore import api
from embstore.schemas.errors import EmbstoreError as EmbstoreError
from embstore.schemas.errors import InputError as InputError
from embstore.schemas.errors import StoreError as StoreError

if TYPE_CHECKING:
    from embstore.api.align import align as align
    from embstore.api.checking_sheet import checking_sheet as checking_sheet
    from embstore.api.code import code as code
    from embstore.api.demo import demo as demo
    from embstore.api.demo_corpus import demo_corpus as demo_corpus
    from embstore.api.distance import distance as distance
    from embstore.api.explore import explore as explore
    from embstore.api.export import export as export
    from embstore.api.find_tokens import find_tokens as find_tokens
    from embstore.api.ingest_corpus import ingest_corpus as ingest_corpus
    from embstore.api.list_models import list_models as list_models
    from embstore.api.load_results import load_results as load_results
    from embstore.api.measure import measure as measure
    from embstore.api.open import open as open
    from embstore.api.probe import probe as probe
    from embstore.api.remove import remove as remove
    from embstore.api.results import Results as Results
    from embstore.api.similar import similar as similar
    from embstore.api.study import study as study
    from embstore.api.verify import verify as verify
else:
    # Each name is imported on first use, which keeps `embstore --help` instant.
    _FILES = [each.name for each in pkgutil.iter_modules(api.__path__) if each.name[0] != "_"]
    _NAMES = ["Results" if name == "results" else name for name in _FILES]
    __all__ = ["EmbstoreError", "InputError", "StoreError", *_NAMES]

    def __getattr__(name):
        if name not in _NAMES:
            raise AttributeError(f"module 'embstore' has no attribute '{name}'")
        return getattr(import_module(f"embstore.api.{name.lower()}"), name)

    def __dir__():
        return __all__
