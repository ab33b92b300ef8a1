from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from embstore.api._arguments import StoreLike, names, store_of
from embstore.api._keywords import Case, Names, Options, Out, Table
from embstore.api._measure_results import MeasureResults
from embstore.api._progress import progress, say
from embstore.api._public import UsageError, public
from embstore.api._tables import table_of
from embstore.api.results import computed_into
from embstore.probes.distances.sample import Sample
from embstore.probes.distances.speakers import BASELINE, Comparison
from embstore.probes.output.distance_summary import distance_findings, distance_table
from embstore.probes.output.folder import provenance
from embstore.probes.recipes.recipe import Experiment, Recipe
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layers, parse_layers
from embstore.store.read.distances import Metric
from embstore.tokens.finders import default_window

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@public
def distance(
    store: StoreLike,
    tokens: Table,
    match: Names,
    reference: str,
    *,
    label: str | None = None,
    window: str | None = None,
    models: Names = (),
    layers: Layers | None = None,
    metric: Metric = "dtw",
    find: Options | None = None,
    metadata: Table | None = None,
    corrections: Table | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    label_case: Case | None = None,
    speaker_case: Case | None = None,
    encoding: str | None = None,
    out: Out = None,
) -> MeasureResults:
    """Measure how far each token and speaker is from the reference speakers, in every layer.

    `reference` is SQL, and tokens are compared where they agree in the columns `match`. The
    results' tables are "speakers", "distances", "tokens" and, with a `label`, "correlations".
    """
    if not (match := list(dict.fromkeys(names(match)))) or "speaker" in match or not reference:
        raise UsageError("Give --reference, and with --match a column other than speaker.")
    store, table = store_of(store), table_of(tokens, "tokens")
    source = Experiment.model_construct(
        name="distance",
        tokens=table,
        find=dict(find or {}),
        metadata=table_of(metadata, "metadata"),
        corrections=table_of(corrections, "corrections"),
        all_speakers=all_speakers,
        where=where,
        labels=tuple(match),
        label_type="classes",
        label_case=label_case,
        speaker_case=speaker_case,
        windows=(window or default_window(table),),
        layers=None if layers is None else parse_layers(layers),
    )
    sample = Sample.of(store, source, names(models) or store.trained_models or store.models)
    comparison = _with_baseline(Comparison.of(sample, match, reference, label, metric))

    def compute(fits: Path | None) -> MeasureResults:
        total = len(comparison.sample.places)
        with progress(" layers/s") as advance:
            advance("distance", 0, total)
            tables = comparison.tables(lambda: advance("distance", 1, total))

        def draw(figure: Figure) -> None:
            from embstore.probes.output.figures.speaker_distances import draw_distances

            draw_distances(figure, comparison, tables)

        asked = {"match": match, "reference": reference, "label": label, "metric": metric}
        taken = {"name", "tokens", "find", "metadata", "corrections", "all_speakers", "where"}
        findings = distance_findings(comparison, tables)
        record = {
            "recipe": source.model_dump(mode="json", include=taken) | asked,
            "window": sample.window,
            **provenance(sample.store, comparison.sample.models),
            "dropped": comparison.matched.found.dropped,
            "findings": findings,
        }
        return MeasureResults(
            "distance", record, [distance_table(tables), *findings], tables, {"distance": draw}
        )

    recipe = Recipe.model_construct(name="distance", experiment=(source,))
    return computed_into(out, "distance", recipe, compute)


def _with_baseline(comparison: Comparison) -> Comparison:
    """A correlation with ratings stands beside that of MFCCs, if the store has them."""
    sample = comparison.sample
    if not comparison.label:
        return comparison
    with suppress(InputError):
        sample.store.select(BASELINE, comparison.matched.found.tokens, sample.window)
        return replace(comparison, sample=replace(sample, models=sample.models | {BASELINE: [0]}))
    command = sample.store.command("ingest", "CORPUS", "--model", BASELINE)
    say(f"There is no baseline, since not all tokens have MFCCs. Add them with: {command}")
    return comparison
