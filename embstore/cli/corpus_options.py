"""The argument and options with which commands read a corpus."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from embstore.cli import options

# Spelt out, since the readers take a second to import and --help should not.
FORMATS = """coraal textgrid elan timit buckeye chat tabbed whisperx subtitles transcript
    aligned kaldi lhotse common-voice audiofolder table audio""".split()

_PARAMETERS = (
    click.argument("corpus", type=click.Path(exists=True, path_type=Path)),
    click.option(
        "--format",
        type=click.Choice(FORMATS, case_sensitive=False),
        metavar="NAME",
        help=f"{', '.join(FORMATS)}. Default: told from the files.",
    ),
    click.option(
        "--audio",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="Where the audio is, if not in CORPUS.",
    ),
    options.encoding,
    click.option(
        "--speaker",
        metavar="REGEX",
        help="Take speakers from the audio's path: '([^/_]+)_' finds ann in ann_01.wav.",
    ),
    options.case("--speaker-case", "speakers"),
    click.option("--word-tier", metavar="NAME", help="The tier of words, by name or number."),
    click.option("--phone-tier", metavar="NAME", help="The tier of phones."),
    click.option("--transcript-tier", metavar="NAME", help="The tier of whole utterances."),
    click.option(
        "--speaker-tier",
        "speaker_tiers",
        multiple=True,
        metavar="NAME",
        help="A tier of utterances that is named after its speaker. Repeat it, or use '*'.",
    ),
    click.option(
        "--channel-per-speaker",
        is_flag=True,
        help="Each speaker has a channel, in the order of the tiers. Default: mix them down.",
    ),
    click.option(
        "--channel",
        type=click.IntRange(min=1),
        metavar="N",
        help="Take this channel, counted from 1, where channels would be mixed down.",
    ),
    click.option(
        "--mp3-clock",
        type=click.Choice(["praat", "libsndfile"], case_sensitive=False),
        help="Whose reading of MP3 files the times were made on, where no TextGrid's end tells.",
    ),
)


def corpus_options(command: Any) -> Any:
    """Each is a keyword of the API too."""
    for parameter in reversed(_PARAMETERS):
        command = parameter(command)
    return command
