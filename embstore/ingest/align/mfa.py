"""A corpus and a dictionary from which the Montreal Forced Aligner can train and align."""

import shlex
from contextlib import suppress
from pathlib import Path

import soundfile

from embstore.ingest import audio
from embstore.ingest.align.dictionary import format_dictionary
from embstore.ingest.align.prepare import prepare
from embstore.ingest.corpora.alignment import Interval, Tier
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.textgrid import format_textgrid
from embstore.schemas.grid import SAMPLE_RATE

ALIGNER = "Montreal Forced Aligner"

_CORPUS, _DICTIONARY, _MODEL = "mfa/corpus", "mfa/dictionary.txt", "mfa/model.zip"
_BLOCK_SAMPLES = 300 * SAMPLE_RATE


def prepare_mfa(
    corpus: Corpus, out: Path, *, dictionary: Path | None = None
) -> tuple[list[str], list[str]]:
    """Return the unknown words, and the files that were kept as the user had changed them."""
    with prepare(corpus, out, ALIGNER, dictionary, by_channel=True) as prepared:
        output = prepared.output
        output.write(_DICTIONARY, format_dictionary(prepared.dictionary).encode())
        for lines in prepared.lines.partition_by("textgrid"):
            name, source = f"{_CORPUS}/{lines['textgrid'][0]}", Path(lines["path"][0])
            tiers = [
                Tier(
                    own["tier"][0],
                    [
                        Interval(start, end, " ".join(words))
                        for start, end, words in own.select("start", "end", "words").iter_rows()
                        if end > start
                    ],
                )
                for own in lines.partition_by("tier")
            ]
            output.write(name, format_textgrid(tiers, audio.duration(source)))
            _place_audio(source, lines["channel"][0], out / name)
    return prepared.unknown, output.kept


def training_command(out: Path) -> str:
    paths = [str(out / name) for name in (_CORPUS, _DICTIONARY, _MODEL)]
    return shlex.join(["mfa", "train", *paths, "--output_directory", str(out), "--clean"])


def _place_audio(source: Path, channel: int | None, textgrid: Path) -> None:
    """Link plain mono audio, and convert the rest: MFA gives stereo channels to tiers by order."""
    for suffix in (".wav", ".flac"):
        textgrid.with_suffix(suffix).unlink(missing_ok=True)  # Never write through an old link.
    header = audio.header(source)
    with source.open("rb") as file:
        suffix_of_kind = {b"RIFF": ".wav", b"fLaC": ".flac"}.get(file.read(4))
    if suffix_of_kind and header.channels == 1:
        with suppress(OSError):  # Windows and some shared drives have no links.
            textgrid.with_suffix(suffix_of_kind).symlink_to(source)
            return
    samples = round(header.seconds * SAMPLE_RATE)
    with soundfile.SoundFile(textgrid.with_suffix(".wav"), "w", SAMPLE_RATE, 1, "PCM_16") as copy:
        for first in range(0, samples, _BLOCK_SAMPLES):
            copy.write(
                audio.read_span(source, first, min(samples, first + _BLOCK_SAMPLES), channel)
            )
