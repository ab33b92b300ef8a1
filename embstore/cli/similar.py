from pathlib import Path
from typing import Any

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_table
from embstore.schemas.errors import counted


@click.command()
@options.store
@options.tokens
@options.repeated("--to", "to", "TOKEN", "A token's name.", required=True)
@options.metric("cosine")
@options.count("--top", "How many for each. Default: 20.", default=20)
@options.flag("--other-speakers", "Leave out the given token's own speaker.")
@options.window
@options.model
@options.layers("the middle one")
@options.token_filters
@options.corrections
@click.option("--out", type=options.FILE, help="A .csv or .parquet file, with all columns.")
def similar(out: Path | None, **keywords: Any) -> None:
    """List the tokens that a model holds nearest to some given ones."""
    import polars as pl

    from embstore.schemas.window import Window

    plans: list[tuple[str, str, int]] = []
    found = embstore.similar(out=out, on_plan=lambda *plan: plans.append(plan), **keywords)
    model, window, total = plans[0]
    click.echo(f"Searched {counted(total, 'token')} by {keywords['metric']} over {window}: {model}")
    if out:
        click.echo(f"Wrote {counted(found.height, 'row')} to {out}")
        return
    if found.is_empty():
        click.echo("None is left to compare with. Check --where and --other-speakers.")
    part = Window.parse(window).part
    names = [each for each in ("token", "speaker", "phone", "word") if each in found]
    times = [each for each in (f"{part}_start", f"{part}_end") if each in found]
    for (to, layer), own in found.group_by("to", "layer", maintain_order=True):
        click.echo(f"\nNearest to {to} in layer {layer}")
        shown = own.select(pl.col(names).cast(pl.String).fill_null(""))
        for name, style in (*((each, ".3f") for each in times), ("distance", ".4g")):
            shown = shown.with_columns(pl.Series(name, [format(v, style) for v in own[name]]))
        print_table(shown.columns, shown.rows(), len(names))
