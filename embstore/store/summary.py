"""What `embstore info` shows. It comes from the manifest, so it is quick at any size."""

from typing import Any

from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.manifest import FORMAT_VERSION, FeatureSet
from embstore.store.reader import Store


def summarise(store: Store) -> dict[str, Any]:
    manifest = store.manifest
    rows = {name: file.rows for name, file in manifest.tables.items()}
    return {
        "store": store.files.describe(),
        "format_version": FORMAT_VERSION,
        "commit": manifest.commit,
        **{name: rows.get(name, 0) for name in ("utterances", "words", "phones")},
        "speakers": manifest.speakers,
        "hours": manifest.seconds / 3600,
        "models": store.models,
        "sets": [_summarise_set(each) for each in manifest.sets],
        "failures": store.failures.to_dicts(),
    }


def _summarise_set(feature_set: FeatureSet) -> dict[str, Any]:
    return {
        "id": feature_set.id,
        "model": feature_set.name,
        **feature_set.model.model_dump(include={"family", "identity", "hub_id", "revision"}),
        "layers": list(feature_set.layers),
        "features": feature_set.features,
        "precision": feature_set.precision,
        "utterances": feature_set.utterances,
        "hours": feature_set.frames * feature_set.grid.hop / SAMPLE_RATE / 3600,
        "bytes": feature_set.bytes,
        "error": max((check.error for check in feature_set.checks), default=None),
        "checks": [check.model_dump() for check in feature_set.checks],
    }
