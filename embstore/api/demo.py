from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from embstore.api._arguments import path_of, store_of
from embstore.api._keywords import DEMO_MODEL, Location
from embstore.api._public import public
from embstore.api.demo_corpus import demo_corpus, not_the_demos
from embstore.api.ingest_corpus import IngestPlan, ingest_corpus
from embstore.api.probe import probe
from embstore.schemas.manifest import MANIFEST

if TYPE_CHECKING:
    from embstore.api._probe_results import ProbeResults
    from embstore.probes.fit.study_plan import Plan as ProbePlan


@public
def demo(
    out: Location = "demo",
    *,
    model: str = DEMO_MODEL,
    device: str = "auto",
    on_ingest_plan: Callable[[IngestPlan], None] | None = None,
    on_probe_plan: Callable[[ProbePlan], None] | None = None,
) -> ProbeResults:
    """Synthesise a small corpus, ingest it and probe two windows, all in the folder `out`."""
    corpus, location, results = (path_of(out) / name for name in ("corpus", "store", "results"))
    _require_its_own(corpus, location, results)
    store = ingest_corpus(
        demo_corpus(corpus), location, models=model, device=device, on_plan=on_ingest_plan
    )
    return probe(store, windows=("CC", "C1:50%"), device=device, out=results, on_plan=on_probe_plan)


def _require_its_own(corpus: Path, store: Path, results: Path) -> None:
    """Stop if any of these is the user's, so that the demo neither adds to it nor replaces it."""
    if corpus.exists():
        demo_corpus(corpus)
    if (store / MANIFEST).exists():
        recordings = store_of(store).utterances["recording"]
        if not {path.stem for path in corpus.glob("*/*.wav")}.issuperset(recordings):
            raise not_the_demos(store)
    elif any(results.glob("[!.]*")) and not corpus.exists():
        raise not_the_demos(results)
