"""What `embstore info` and a notebook show. It comes from the manifest, so it is always quick."""

from html import escape
from typing import Any

from embstore.schemas.errors import counted
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.layers import format_layers
from embstore.schemas.manifest import FeatureSet
from embstore.store.format.speakers import describe_origins, speaker_origins
from embstore.store.read.snapshot import Snapshot

COLUMNS = ("model", "layers", "features", "precision", "utterances", "hours", "GB", "error")


def summarise(store: Snapshot) -> dict[str, Any]:
    manifest = store.manifest
    return {
        "store": store.files.describe(),
        "format_version": manifest.version,
        "commit": manifest.commit,
        **{name: manifest.rows(name) for name in ("utterances", "words", "phones")},
        "speakers": manifest.speakers,
        "speaker_origins": speaker_origins(manifest),
        "corpora": [each.model_dump(exclude={"id", "place"}) for each in manifest.corpora],
        "hours": manifest.seconds / 3600,
        "models": store.models,
        "sets": [_summarise_set(each) for each in manifest.sets],
        "failures": store.failures.to_dicts(),
    }


def headline(summary: dict[str, Any]) -> str:
    nouns = ("utterance", "speaker", "word", "phone")
    counts = ", ".join(counted(summary[f"{noun}s"], noun) for noun in nouns)
    return f"{summary['store']}: {summary['hours']:,.2f} hours, {counts}"


def set_rows(summary: dict[str, Any]) -> list[list[str]]:
    """The cells under `COLUMNS`."""
    return [
        [
            each["model"],
            format_layers(each["layers"]),
            str(each["features"]),
            each["precision"],
            f"{each['utterances']:,}" if each["clips"] is None else counted(each["clips"], "clip"),
            f"{each['hours']:,.2f}",
            f"{each['bytes'] / 1e9:,.2f}",
            "" if each["error"] is None else f"{each['error']:.1e}",
        ]
        for each in summary["sets"]
    ]


def as_html(summary: dict[str, Any]) -> str:
    lines = [("th", list(COLUMNS)), *(("td", cells) for cells in set_rows(summary))]
    rows = "".join(
        f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
        for tag, cells in lines
    )
    failed = len(summary["failures"])
    note = f"<p>{counted(failed, 'failure')}: see <code>.failures</code></p>" if failed else ""
    lead = f"{headline(summary)}. {describe_origins(summary['speaker_origins'])}"
    return f"<div><p>{escape(lead)}</p><table>{rows}</table>{note}</div>"


def _summarise_set(feature_set: FeatureSet) -> dict[str, Any]:
    is_whole = feature_set.context == "utterance"
    return {
        "id": feature_set.id,
        "model": feature_set.name,
        **feature_set.model.model_dump(
            include={"family", "kind", "identity", "hub_id", "revision"}
        ),
        **feature_set.model_dump(include={"features", "context", "precision", "compressed"}),
        "layers": list(feature_set.layers),
        "utterances": feature_set.utterances if is_whole else None,
        "clips": None if is_whole else feature_set.utterances,
        "hours": feature_set.frames * feature_set.grid.hop / SAMPLE_RATE / 3600,
        "bytes": feature_set.bytes,
        "error": max((check.error for check in feature_set.checks), default=None),
        "checks": [check.model_dump() for check in feature_set.checks],
    }
