import polars as pl

from embstore.api._errors import our_errors

_FRAMES_PER_HOUR = 180_000


@our_errors()
def list_models() -> pl.DataFrame:
    """Examples of the supported encoders: `family, model, layers, features, gb_an_hour`."""
    from embstore.ingest.encoders import ACOUSTIC, FAMILIES

    rows = [
        (family, example, f"0-{depth}", width, gigabytes_an_hour((depth + 1) * width))
        for family, encoder in FAMILIES.items()
        for example, depth, width in encoder.examples
    ]
    rows += [
        (
            "acoustic",
            name,
            "0",
            each.features,
            gigabytes_an_hour(each.features * 320 // each.grid.hop),
        )
        for name, each in ACOUSTIC.items()
    ]
    return pl.DataFrame(rows, ["family", "model", "layers", "features", "gb_an_hour"], orient="row")


def gigabytes_an_hour(values_per_20_ms: int) -> float:
    return values_per_20_ms * 2 * _FRAMES_PER_HOUR / 1e9
