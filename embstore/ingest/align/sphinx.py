"""Aligns utterances with PocketSphinx and the American English model that comes with it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pocketsphinx import Decoder

from embstore.english.lexicon import Pronunciation
from embstore.ingest.align.analogy import without_stress
from embstore.ingest.audio import Wave, read_span
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE

SETTINGS = {
    "bestpath": False,  # Its rescoring gives word bounds that the search for phones cannot meet.
    "silprob": 0.1,
    "topn": 2,
    "beam": 1e-80,  # The default beams are 10% quicker, and lose the best path in accented speech.
    "pbeam": 1e-80,
    "wbeam": 1e-60,
}
WORST_SCORE = -45
"""Per frame of speech, in the decoder's units. Below it, the audio does not have these words."""

NOISE_FLOOR = 100
"""Added to audio that has digital silence, which the model never heard. 50 dB below the peak."""

MAX_SECONDS = 900

_PEAK = 30_000
_SILENT = 4  # 77 dB below the peak, and so quieter than a room.
_HOP = 160
_BOUNDARY = 125  # Samples from a frame's start to midway between its centre and the last one's.
_PIECE_FRAMES = 2000  # The search for phones takes memory by the square of its length.

_Samples = NDArray[np.int16]
Span = tuple[int, int, str]
"""First sample, end sample and label."""


class Word(NamedTuple):
    label: str
    variants: Sequence[Pronunciation]


class Passage(NamedTuple):
    path: str
    channel: int | None
    start: int
    stop: int
    words: Sequence[Word]

    @property
    def seconds(self) -> float:
        return (self.stop - self.start) / SAMPLE_RATE


class Result(NamedTuple):
    words: Sequence[Span] = ()
    phones: Sequence[Span] = ()
    failure: str | None = None


class _Found(NamedTuple):
    entry: str
    first_frame: int
    end_frame: int


def align_batch(passages: Sequence[Passage]) -> list[Result]:
    """A passage's result does not depend on the others, so a resumed run equals an unbroken one."""
    aligner = _Aligner()
    results = []
    for passage in passages:
        try:
            results.append(aligner.align(passage))
        except InputError as error:
            results.append(Result(failure=str(error)))
    return results


class _Aligner:
    def __init__(self) -> None:
        self._decoder = Decoder(lm=None, dict=None, loglevel="FATAL", **SETTINGS)
        self._names: dict[str, str] = {}
        self._entries: dict[str, tuple[str, Pronunciation]] = {}

    def align(self, passage: Passage) -> Result:
        if not passage.words:
            raise InputError("It has no transcript.")
        if passage.seconds > MAX_SECONDS:
            raise InputError(
                f"It is over the limit of {MAX_SECONDS // 60} minutes for one utterance. "
                "Give the times of its lines in a table or a TextGrid."
            )
        wave = read_span(Path(passage.path), passage.start, passage.stop, passage.channel)
        if not wave.any():
            raise InputError("Its audio is silent.")
        samples = _as_recorded(wave)
        found = self._find_words(samples, [self._name(word) for word in passage.words])

        def clock(frame: int) -> int:
            return min(passage.stop, passage.start + frame * _HOP + (_BOUNDARY if frame else 0))

        words: list[Span] = []
        phones: list[Span] = []
        score = frames = 0
        for first, piece in self._pieces(samples, found):
            self._decoder.set_alignment()
            self._decode(piece)
            for word in self._decoder.get_alignment():
                if word.name in self._entries:
                    label, variant = self._entries[word.name]
                    edges = [clock(first + phone.start) for phone in word]
                    edges.append(clock(first + word.start + word.duration))
                    words.append((edges[0], edges[-1], label))
                    phones += zip(edges, edges[1:], variant, strict=False)
                    score, frames = score + word.score, frames + word.duration
        if len(words) < len(passage.words) or any(start >= end for start, end, _ in phones):
            raise _mismatch()
        if score / frames < WORST_SCORE:
            raise _mismatch()
        return Result(words, phones)

    def _name(self, word: Word) -> str:
        """The word's name in the decoder, where a user's spelling could be taken for syntax."""
        if word.label not in self._names:
            name = self._names[word.label] = f"w{len(self._names)}"
            for number, variant in enumerate(word.variants, 1):
                entry = name if number == 1 else f"{name}({number})"
                phones = " ".join(without_stress(variant)).replace("spn", "+SPN+")
                self._decoder.add_word(entry, phones, update=False)
                self._entries[entry] = (word.label, variant)
        return self._names[word.label]

    def _find_words(self, samples: _Samples, names: Sequence[str]) -> list[_Found]:
        """The first pass, which chooses among the variants."""
        self._decoder.set_align_text(" ".join(names))
        self._decode(samples)
        found = [
            _Found(each.word, each.start_frame, each.end_frame + 1)
            for each in self._decoder.seg() or ()
            if each.word in self._entries
        ]
        if len(found) < len(names):
            raise _mismatch()
        return found

    def _pieces(self, samples: _Samples, found: list[_Found]) -> Iterator[tuple[int, _Samples]]:
        """Each piece's first frame and its audio, with the decoder holding that piece's words."""
        if len(samples) <= 2 * _PIECE_FRAMES * _HOP:
            yield 0, samples
            return
        first, begun = 0, 0
        for count, word in enumerate(found, 1):
            if count == len(found):
                cut = len(samples)
            else:
                pause = found[count].first_frame - word.end_frame
                if word.end_frame - first < _PIECE_FRAMES * (1 if pause else 2):
                    continue
                cut = word.end_frame + pause // 2
            piece = samples[first * _HOP : cut * _HOP]
            self._find_words(piece, [each.entry.partition("(")[0] for each in found[begun:count]])
            yield first, piece
            first, begun = cut, count

    def _decode(self, samples: _Samples) -> None:
        self._decoder.reinit_feat()  # Or its estimate of noise would carry over.
        self._decoder.start_utt()
        try:
            self._decoder.process_raw(samples.tobytes(), full_utt=True)
            self._decoder.end_utt()
        except RuntimeError as error:
            raise _mismatch() from error


def _as_recorded(wave: Wave) -> _Samples:
    """At full volume, and with a noise floor if a noise gate or an editor has taken that away."""
    samples: Wave = np.round(wave * (_PEAK / np.abs(wave).max()))
    heard = np.flatnonzero(np.abs(samples) > _SILENT)
    if np.diff(heard, prepend=-1, append=len(samples)).max() > _HOP:
        samples += np.random.default_rng(0).normal(0, NOISE_FLOOR, len(samples))
    return samples.astype(np.int16)


def _mismatch() -> InputError:
    return InputError("Its words do not fit its audio. Check its transcript and its times.")
