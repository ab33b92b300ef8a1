import click

from embstore.cli.terminal import print_table

_FRAMES_PER_HOUR = 180_000


@click.command()
def models() -> None:
    """List the encoders that ingest supports, with what an hour of speech takes to store."""
    from embstore.ingest.encoders import ACOUSTIC, FAMILIES

    def gigabytes(values_per_20_ms: int) -> str:
        return f"{values_per_20_ms * 2 * _FRAMES_PER_HOUR / 1e9:.3g}"

    rows = [
        [family, example, f"0-{depth}", width, gigabytes((depth + 1) * width)]
        for family, encoder in FAMILIES.items()
        for example, depth, width in encoder.examples
    ]
    rows += [
        ["acoustic", name, "0", each.features, gigabytes(each.features * 320 // each.grid.hop)]
        for name, each in ACOUSTIC.items()
    ]
    print_table(
        ["family", "--model, for example", "layers", "features", "GB an hour"], rows, left=3
    )
    convolutions = gigabytes(512 * (2**7 - 1))
    click.echo(
        "\nAny checkpoint of these families works, from the hub or a folder.\n"
        "For a variant, add :untrained, :clips, :cutoff or, for MMS, :lang-CODE to its id.\n"
        f"The first four families also have layers conv0-conv6, of {convolutions} GB an hour."
    )
