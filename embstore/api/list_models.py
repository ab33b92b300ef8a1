import polars as pl

from embstore.api._public import public
from embstore.schemas.grid import SAMPLE_RATE


@public
def list_models() -> pl.DataFrame:
    """Examples of the supported encoders: `family, model, layers, features, gb_an_hour`."""
    from embstore.ingest.encoders import ACOUSTIC, FAMILIES

    first_names = {encoder: family for family, encoder in reversed(FAMILIES.items())}
    rows = [
        (
            family,
            model,
            f"0-{depth}",
            width,
            gigabytes_an_hour((depth + 1) * width, each.example_hop),
        )
        for family, each in FAMILIES.items()
        if first_names[each] == family
        for model, depth, width in each.examples
    ]
    rows += [
        ("acoustic", name, "0", each.features, gigabytes_an_hour(each.features, each.grid.hop))
        for name, each in ACOUSTIC.items()
    ]
    return pl.DataFrame(rows, ["family", "model", "layers", "features", "gb_an_hour"], orient="row")


def gigabytes_an_hour(values_a_frame: int, hop: int) -> float:
    return values_a_frame * 2 * (3600 * SAMPLE_RATE / hop) / 1e9
