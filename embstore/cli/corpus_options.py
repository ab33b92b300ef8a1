"""The argument and options with which `align` and `ingest` read a corpus."""

from pathlib import Path

import click

from embstore.cli import options

# Spelt out, since the readers take a second to import and --help should not.
FORMATS = """coraal textgrid elan timit buckeye chat tabbed whisperx subtitles transcript
    aligned kaldi lhotse common-voice audiofolder table audio""".split()

corpus_options = options.together(
    click.argument("corpus", type=click.Path(exists=True, path_type=Path)),
    options.text(
        "--format",
        "NAME",
        f"{', '.join(FORMATS)}. Default: told from the files.",
        type=click.Choice(FORMATS, case_sensitive=False),
    ),
    options.text(
        "--audio",
        "DIR",
        "Where the audio is, if not in CORPUS.",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
    ),
    options.encoding,
    options.text(
        "--speaker", "REGEX", "Take speakers from the path: '([^/_]+)_' finds ann in ann_01.wav."
    ),
    options.speaker_case,
    options.text("--word-tier", "NAME", "The tier of words, by name or number."),
    options.text("--phone-tier", "NAME", "The tier of phones."),
    options.text("--transcript-tier", "NAME", "The tier of whole utterances."),
    options.repeated(
        "--speaker-tier", "speaker_tiers", "NAME", "A tier named after its speaker, or '*' for all."
    ),
    options.flag(
        "--channel-per-speaker",
        "Each speaker has a channel, in the order of the tiers. Default: mix them down.",
    ),
    options.count("--channel", "Take this channel, counted from 1, in place of their mix."),
    options.choice(
        "--mp3-clock",
        "Whose reading of MP3 files the times were made on, where no TextGrid's end tells.",
    ),
)
