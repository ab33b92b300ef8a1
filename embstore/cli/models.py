import click

import embstore
from embstore.cli.terminal import print_table


@click.command()
def models() -> None:
    """List the encoders that ingest supports, with what an hour of speech takes to store."""
    from embstore.api.list_models import gigabytes_an_hour

    rows = ([*row, f"{size:.3g}"] for *row, size in embstore.list_models().rows())
    print_table(
        ["family", "--model, for example", "layers", "features", "GB an hour"], rows, left=3
    )
    convolutions = gigabytes_an_hour(512 * (2**7 - 1), 320)
    click.echo(
        "\nAny checkpoint of these families works, from the hub or a folder.\n"
        "Another audio encoder of transformers does if its frame times can be measured.\n"
        "For a variant, add :untrained, :clips, :cutoff or, for MMS, :lang-CODE to its id.\n"
        f"The first five families also have layers conv0-conv6, of {convolutions:.3g} GB an hour."
    )
