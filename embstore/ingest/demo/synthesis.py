"""A small corpus in which many voices keep or drop the stops of final clusters at random."""

import random
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

from embstore.english.lexicon import pronunciations
from embstore.ingest.demo.espeak import Synthesiser
from embstore.inputs.textgrids import format_textgrid
from embstore.schemas.errors import EmbstoreError
from embstore.store.outputs import DRAFT, Receipts, files_under

_VARIANTS = "m1 m2 m3 m4 m5 m6 m7 f1 f2 f3 f4 f5".split()
_TARGETS = """best test fast list nest guest hand band friend pond sand wind tent paint mint plant
    hunt point gift raft lift soft desk mask risk lamp camp jump""".split()
_BEFORE = ["the", "my", "one", "his"]
_AFTER = ["was", "may", "comes", "again", "makes", "goes", "is", "gave"]


def synthesise_corpus(folder: Path, speakers: int = 24, sentences: int = 8) -> None:
    """Write a folder for each voice, of WAV files and TextGrids. It appears whole or not at all."""
    synthesiser = Synthesiser()
    chance = random.Random(0)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=DRAFT, dir=folder.parent) as hidden:
        draft = Path(hidden, folder.name)
        for speaker in range(speakers):
            voice = draft / f"voice{speaker + 1:02}"
            voice.mkdir(parents=True)
            variant = _VARIANTS[speaker % len(_VARIANTS)]
            synthesiser.set_voice(variant, chance.randint(140, 190), chance.randint(30, 70))
            for sentence in range(sentences):
                words = _phrase(chance) + _phrase(chance)
                _record(synthesiser, words, voice / f"{voice.name}_{sentence + 1}")
        Receipts(draft, "demo").add(draft, files_under(draft))
        draft.rename(folder)


def is_synthetic(folder: Path) -> bool:
    """Whether it holds what `synthesise_corpus` wrote, and nothing else."""
    files = files_under(folder)
    return bool(files) and not Receipts(folder, "demo").foreign(files)


def _phrase(chance: random.Random) -> list[tuple[str, Sequence[str]]]:
    before, target, after = (
        (word, pronunciations(word)[0]) for word in map(chance.choice, (_BEFORE, _TARGETS, _AFTER))
    )
    return [before, (target[0], target[1][:-1]) if chance.random() < 0.5 else target, after]


def _record(synthesiser: Synthesiser, words: list[tuple[str, Sequence[str]]], stem: Path) -> None:
    wave, times = synthesiser.speak([phones for _, phones in words])
    labels = [phone for _, phones in words for phone in phones]
    if len(times) != len(labels):
        raise EmbstoreError(f"This version of eSpeak NG changed the phones of {' '.join(labels)}.")
    phone_tier = [(start, end, label) for (start, end), label in zip(times, labels, strict=True)]
    word_tier, first = [], 0
    for word, phones in words:
        word_tier.append((times[first][0], times[first + len(phones) - 1][1], word))
        first += len(phones)
    soundfile.write(stem.with_suffix(".wav"), wave, synthesiser.rate)
    grid = format_textgrid(
        [("words", word_tier), ("phones", phone_tier)], len(wave) / synthesiser.rate
    )
    stem.with_suffix(".TextGrid").write_bytes(grid)
