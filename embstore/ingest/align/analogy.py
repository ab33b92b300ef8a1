"""Pronunciations for unknown words, by analogy with CMUdict's. Nothing needs training."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from embstore.english.lexicon import Pronunciation
from embstore.english.phones import VOWELS

_VOTERS = 9
"""How many words with the same letters around it decide a letter's sound."""

_GLIDES = "Y+UW Y+AH Y+UH Y+ER W+AH W+AA Y W"
_VOWEL_LETTER = f"{' '.join(sorted(VOWELS))} {_GLIDES}"
# What a letter can stand for, if not silent. These only pair known words' letters with phones.
_SOUNDS = {
    letter: [tuple(sound.split("+")) for sound in sounds.split()]
    for letter, sounds in {
        **dict.fromkeys("aeiouy", _VOWEL_LETTER),
        **{"b": "B", "c": "K S CH SH", "d": "D T JH", "f": "F V", "g": "G JH ZH F K", "h": "HH"},
        **{"j": "JH Y HH ZH", "k": "K", "l": "L AH+L", "m": "M AH+M", "n": "N NG AH+N", "p": "P F"},
        **{"q": "K", "r": "R ER", "s": "S Z SH ZH IH+Z", "t": "T TH DH SH CH", "v": "V F"},
        **{"w": "W V F", "x": "K+S G+Z K+SH Z", "z": "Z S ZH T+S", "'": "AH IH"},
    }.items()
}


class Analogy:
    def __init__(self, known: Iterable[tuple[str, Pronunciation]]) -> None:
        self._known = {word: phones for word, phones in known if _SOUNDS.keys() >= set(word)}
        self._text = "\n".join(["", *self._known, ""])
        self._by_letter = cache(self._pair_letters)

    def pronounce(self, word: str) -> Pronunciation:
        """Nothing for a word with digits or foreign letters, whose reading would be a guess."""
        if not _SOUNDS.keys() >= set(word):
            return ()
        padded = f"\n{word}\n"
        phones = [phone for at in range(1, len(word) + 1) for phone in self._sound(padded, at)]
        return tuple(phone for at, phone in enumerate(phones) if not at or phone != phones[at - 1])

    def _sound(self, padded: str, at: int) -> Pronunciation:
        """The sound that the letter has in known words, where the widest contexts count most."""
        votes: Counter[Pronunciation] = Counter()
        for first, last in self._contexts(padded, at):
            sounds = list(self._sounds_in(padded[first:last], at - first))
            for sound in sounds:
                votes[sound] += 2 ** (last - first) * _VOTERS // len(sounds)
        return max(votes, key=votes.__getitem__, default=())

    def _contexts(self, padded: str, at: int) -> Iterator[tuple[int, int]]:
        """Stretches around the letter that known words have too, widened to each side in turn."""
        first, last = at, at + 1
        left, right = True, True
        while left or right:
            if right := right and last < len(padded) and padded[first : last + 1] in self._text:
                last += 1
                yield first, last
            if left := left and first > 0 and padded[first - 1 : last] in self._text:
                first -= 1
                yield first, last

    def _sounds_in(self, context: str, offset: int) -> Iterator[Pronunciation]:
        position = 0
        for _ in range(_VOTERS):
            found = self._text.find(context, position)
            if found < 0:
                return
            letter = found + offset
            start, end = self._text.rfind("\n", 0, letter) + 1, self._text.find("\n", letter)
            if sounds := self._by_letter(self._text[start:end]):
                yield sounds[letter - start]
            position = end

    def _pair_letters(self, word: str) -> tuple[Pronunciation, ...] | None:
        """A known word's phones, letter by letter. Earlier letters take a sound first."""
        phones = self._known[word]
        bare = without_stress(phones)

        @cache
        def pair(letter: int, phone: int) -> tuple[Pronunciation, ...] | None:
            if letter == len(word):
                return () if phone == len(phones) else None
            for sound in (*_SOUNDS[word[letter]], ()):
                end = phone + len(sound)
                if bare[phone:end] == sound and (rest := pair(letter + 1, end)) is not None:
                    return (phones[phone:end], *rest)
            return None

        return pair(0, 0)


def without_stress(phones: Pronunciation) -> Pronunciation:
    return tuple(phone.rstrip("012") for phone in phones)
