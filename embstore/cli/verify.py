import json
from dataclasses import asdict

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import progress, say
from embstore.schemas.errors import counted, listing


@click.command()
@options.store
@click.option("--repair", is_flag=True, help="Drop what is damaged, for the next ingest to redo.")
@click.option("--json", "as_json", is_flag=True, help="Print every affected utterance, as JSON.")
def verify(location: str, repair: bool, as_json: bool) -> None:
    """Check the size and checksum of every file, and name the utterances that damage affects."""
    from embstore.store.backends.files import folder_of
    from embstore.store.maintain import verify as checks

    store = embstore.open(folder_of(location) if repair else location)
    with progress(" MB/s") as advance:

        def advance_by(size: int) -> None:
            advance("verify", size / 1e6, store.manifest.bytes_of_shards / 1e6)

        advance_by(0)
        if repair:
            problems = checks.repair(folder_of(location), advance_by)
        else:
            problems = checks.verify(store, advance_by)
    if as_json:
        click.echo(json.dumps([asdict(problem) for problem in problems], indent=2))
    elif not problems:
        click.echo(
            f"{store.files.describe()} is sound: {store.manifest.bytes_of_shards / 1e9:,.2f} GB."
        )
    else:
        for problem in problems:
            click.echo(f"{problem.path} is {problem.state}. {problem.effect}")
            if problem.utterances:
                click.echo(f"  {problem.model}: {listing(problem.utterances, 50)}")
    if problems and repair:
        say(
            f"Repaired {counted(len(problems), 'file')}. Run the ingest again for what was dropped."
        )
    elif problems:
        say(f"Restore these files from a copy, or drop them: {store.command('verify', '--repair')}")
        raise SystemExit(1)
