from __future__ import annotations

import shlex
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from embstore.cli import options
from embstore.cli.corpus_options import corpus_options, read
from embstore.cli.terminal import progress, say
from embstore.schemas.errors import counted, listing

if TYPE_CHECKING:
    from embstore.ingest.corpora.corpus import Failure

_FAILURES = "failures.csv"
_FAILURES_SHOWN = 10


@click.command()
@corpus_options
@click.option("--out", type=options.FOLDER, required=True, metavar="DIR", help="For the TextGrids.")
@click.option(
    "--dictionary",
    type=options.EXISTING_FILE,
    help="Pronunciations in ARPAbet, which add to CMUdict's words or replace them.",
)
@click.option(
    "--prepare-mfa", is_flag=True, help="Write input for the Montreal Forced Aligner instead."
)
def align(out: Path, dictionary: Path | None, prepare_mfa: bool, **reading: Any) -> None:
    """Find the words and phones of an English CORPUS that has transcripts.

    Every final cluster may be aligned with or without its stop. Run it again to resume, or to
    use corrected pronunciations. It never replaces a TextGrid that you have changed.
    """
    from embstore.ingest.align import mfa
    from embstore.ingest.align.aligner import ALIGNER, align_corpus
    from embstore.ingest.align.prepare import UNKNOWN_WORDS
    from embstore.ingest.corpora.speaker_names import speaker_notes

    started = time.monotonic()
    corpus = read(**reading)
    for note in corpus.notes + speaker_notes(corpus):
        say(note)
    failures = corpus.failures
    steps = [f"embstore ingest {shlex.quote(str(out))}"]
    if prepare_mfa:
        unknown, kept = mfa.prepare_mfa(corpus, out, dictionary=dictionary)
        click.echo(f"Prepared {counted(corpus.utterances.height, 'utterance')} in {out / 'mfa'}.")
        steps.insert(0, mfa.training_command(out))
    else:
        with progress("× real time") as advance:
            report = align_corpus(
                corpus, out, dictionary=dictionary, advance=partial(advance, "align")
            )
        unknown, kept, failures = report.unknown, report.kept, failures + report.failures
        reused = f" ({report.reused:,} from an earlier run)" if report.reused else ""
        click.echo(
            f"Aligned {report.aligned:,} of {counted(corpus.utterances.height, 'utterance')} "
            f"in {time.monotonic() - started:,.0f} s{reused}.\n"
            f"Whether a cluster is reduced is {ALIGNER}'s choice, and no listener's."
        )
    if unknown:
        click.echo(
            f"CMUdict lacks {counted(len(unknown), 'word')}: {listing(unknown)}. Check their "
            f"pronunciations in {out / UNKNOWN_WORDS}, and run this again if you change any."
        )
    if kept:
        click.echo(
            f"Kept {counted(len(kept), 'file')} that you changed: {listing(kept)}. "
            "Delete one to have it written again."
        )
    _report(failures, out / _FAILURES)
    click.echo("Next:" + "".join(f"\n  {step}" for step in steps))
    if failures:
        raise SystemExit(1)


def _report(failures: list[Failure], path: Path) -> None:
    import polars as pl

    from embstore.inputs.sheets import write_csv

    path.unlink(missing_ok=True)
    if failures:
        rows = [(each.item, each.cause) for each in failures]
        write_csv(pl.DataFrame(rows, ["item", "cause"], orient="row"), path)
        say(f"Failed ({len(rows):,}, all in {path}):")
        for item, cause in rows[:_FAILURES_SHOWN]:
            say(f"  {item}: {cause}")
