import time
from pathlib import Path
from typing import Any

import click

import embstore
from embstore.cli import options
from embstore.cli.corpus_options import corpus_options
from embstore.schemas.errors import counted, listing


@click.command()
@corpus_options
@click.option("--out", type=options.FOLDER, required=True, metavar="DIR", help="For the TextGrids.")
@click.option(
    "--dictionary",
    type=options.EXISTING_FILE,
    help="Pronunciations in ARPAbet, which add to CMUdict's words or replace them.",
)
@options.flag("--prepare-mfa", "Write input for the Montreal Forced Aligner instead.")
def align(out: Path, prepare_mfa: bool, **keywords: Any) -> None:
    """Find the words and phones of an English CORPUS that has transcripts.

    Every final cluster may be aligned with or without its stop. Run it again to resume, or to
    use corrected pronunciations. It never replaces a TextGrid that you have changed.
    """
    started = time.monotonic()
    done = embstore.align(out=out, prepare_mfa=prepare_mfa, **keywords)
    utterances = counted(done.utterances, "utterance")
    if prepare_mfa:
        click.echo(f"Prepared {utterances} in {out / 'mfa'}.")
    else:
        reused = f" ({done.reused:,} from an earlier run)" if done.reused else ""
        click.echo(
            f"Aligned {done.aligned:,} of {utterances} "
            f"in {time.monotonic() - started:,.0f} s{reused}.\n"
            f"Whether a cluster is reduced is {done.aligner}'s choice, and no listener's."
        )
    if unknown := done.unknown_words:
        click.echo(
            f"CMUdict lacks {counted(len(unknown), 'word')}: {listing(unknown)}. Check their "
            f"pronunciations in {done.pronunciations}, and run this again if you change any."
        )
    if done.kept:
        click.echo(
            f"Kept {counted(len(done.kept), 'file')} that you changed: {listing(done.kept)}. "
            "Delete one to have it written again."
        )
    click.echo("Next:" + "".join(f"\n  {step}" for step in done.next_steps))
    if done.failures.height:
        raise SystemExit(1)
