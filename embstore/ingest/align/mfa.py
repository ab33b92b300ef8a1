"""A corpus and a dictionary from which the Montreal Forced Aligner can train and align."""

import shlex
from contextlib import suppress
from pathlib import Path

import soundfile

from embstore.ingest import audio
from embstore.ingest.align.dictionary import format_dictionary
from embstore.ingest.align.prepare import by_tier, prepare
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.formats.aligned import MFA_INPUT
from embstore.inputs.textgrids import format_textgrid
from embstore.schemas.grid import SAMPLE_RATE

ALIGNER = "Montreal Forced Aligner"

_DICTIONARY, _MODEL = "mfa/dictionary.txt", "mfa/model.zip"
_BLOCK_SAMPLES = 300 * SAMPLE_RATE


def prepare_mfa(
    corpus: Corpus, out: Path, *, dictionary: Path | None = None
) -> tuple[list[str], list[str]]:
    """Return the unknown words, and the files that were kept as the user had changed them."""
    with prepare(corpus, out, ALIGNER, dictionary, by_channel=True) as prepared:
        output = prepared.output
        output.write(_DICTIONARY, format_dictionary(prepared.dictionary).encode())
        for file, lines in prepared.files.items():
            name, sound = f"{MFA_INPUT}/{file}", Path(lines[0].path)
            tiers = [
                (tier, [(each.start, each.end, " ".join(each.words)) for each in own])
                for tier, own in by_tier(lines).items()
            ]
            output.write(name, format_textgrid(tiers, audio.duration(sound)))
            _place_audio(sound, lines[0].channel, out / name)
    return prepared.unknown, output.kept


def training_command(out: Path) -> str:
    paths = [str(out / name) for name in (MFA_INPUT, _DICTIONARY, _MODEL)]
    return shlex.join(["mfa", "train", *paths, "--output_directory", str(out), "--clean"])


def _place_audio(sound: Path, channel: int | None, textgrid: Path) -> None:
    """Link plain mono audio, and convert the rest: MFA gives stereo channels to tiers by order."""
    for suffix in (".wav", ".flac"):
        textgrid.with_suffix(suffix).unlink(missing_ok=True)  # Never write through an old link.
    header = audio.header(sound)
    with sound.open("rb") as file:
        suffix_of_kind = {b"RIFF": ".wav", b"fLaC": ".flac"}.get(file.read(4))
    if suffix_of_kind and header.channels == 1:
        with suppress(OSError):  # Windows and some shared drives have no links.
            textgrid.with_suffix(suffix_of_kind).symlink_to(sound)
            return
    samples = round(audio.duration(sound) * SAMPLE_RATE)
    with soundfile.SoundFile(textgrid.with_suffix(".wav"), "w", SAMPLE_RATE, 1, "PCM_16") as copy:
        for first in range(0, samples, _BLOCK_SAMPLES):
            copy.write(audio.read_span(sound, first, min(samples, first + _BLOCK_SAMPLES), channel))
