import json

import click

import embstore
from embstore.api._progress import say
from embstore.cli import options
from embstore.schemas.errors import counted, listing


@click.command()
@options.store
@options.flag("--repair", "Drop what is damaged, for the next ingest to redo.")
@click.option("--json", "as_json", is_flag=True, help="Print every affected utterance, as JSON.")
def verify(store: str, repair: bool, as_json: bool) -> None:
    """Check the size and checksum of every file, and name the utterances that damage affects."""
    problems = embstore.verify(store, repair=repair).to_dicts()
    opened = embstore.open(store)
    if as_json:
        click.echo(json.dumps(problems, indent=2))
    elif not problems:
        click.echo(
            f"{opened.files.describe()} is sound: {opened.manifest.bytes_of_shards / 1e9:,.2f} GB."
        )
    else:
        for problem in problems:
            click.echo("{path} is {state}. {effect}".format_map(problem))
            if problem["utterances"]:
                click.echo(f"  {problem['model']}: {listing(problem['utterances'], 50)}")
    if problems and repair:
        say(
            f"Repaired {counted(len(problems), 'file')}. Run the ingest again for what was dropped."
        )
    elif problems:
        say(
            f"Restore these files from a copy, or drop them: {opened.command('verify', '--repair')}"
        )
        raise SystemExit(1)
