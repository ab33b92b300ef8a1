"""eSpeak NG as a voice that speaks given phones and says when each one starts."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.errors import EmbstoreError

# ARPAbet, and the names of the same phonemes in eSpeak's American English.
_NAMES = dict(
    zip(
        "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW CH DH HH JH NG SH TH Y ZH".split(),
        "A: a V O: aU aI E 3: eI I i: oU OI U u: tS D h dZ N S T j Z".split(),
        strict=True,
    )
)
# Constants of speak_lib.h.
_SYNCHRONOUS, _REPORT_PHONEMES = 2, 1
_RATE, _PITCH = 1, 3
_READ_PHONEMES, _END_WITH_PAUSE = 0x100, 0x1000
_END_OF_EVENTS, _PHONEME_EVENT = 0, 7


class _Event(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("type", "id", "position", "length", "ms", "sample")),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    )


_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event)
)


class Synthesiser:
    def __init__(self) -> None:
        try:
            import espeakng_loader
        except ImportError as error:
            raise EmbstoreError(
                "The demo speaks with eSpeak NG, which is under the GPL and so is not installed "
                "unasked. Install it with: pip install espeakng-loader"
            ) from error
        self._library = ctypes.CDLL(espeakng_loader.get_library_path())
        data = espeakng_loader.get_data_path().encode()
        self.rate: int = self._library.espeak_Initialize(_SYNCHRONOUS, 0, data, _REPORT_PHONEMES)
        self._chunks: list[NDArray[np.int16]] = []
        self._events: list[tuple[str, float]] = []
        self._callback = _Callback(self._receive)  # Kept here, or it would be collected.
        self._library.espeak_SetSynthCallback(self._callback)

    def set_voice(self, variant: str, words_per_minute: int, pitch: int) -> None:
        self._library.espeak_SetVoiceByName(f"en-us+{variant}".encode())
        self._library.espeak_SetParameter(_RATE, words_per_minute, 0)
        self._library.espeak_SetParameter(_PITCH, pitch, 0)

    def speak(
        self, words: Sequence[Sequence[str]]
    ) -> tuple[NDArray[np.int16], list[tuple[float, float]]]:
        """Take words as ARPAbet. Return the audio and each sound's start and end in seconds."""
        self._chunks, self._events = [], []
        text = f"[[{' '.join('|'.join(map(_phoneme, word)) for word in words)}]]".encode()
        size, flags = ctypes.c_size_t(len(text) + 1), _READ_PHONEMES | _END_WITH_PAUSE
        self._library.espeak_Synth(text, size, 0, 0, 0, flags, None, None)
        wave = np.concatenate(self._chunks)
        ends = [time for _, time in self._events[1:]] + [len(wave) / self.rate]
        timed = zip(self._events, ends, strict=True)
        return wave, [(start, end) for (name, start), end in timed if not name.startswith("_")]

    def _receive(self, samples: Any, count: int, events: Any) -> int:
        if count > 0:
            self._chunks.append(np.ctypeslib.as_array(samples, (count,)).copy())
        position = 0
        while (event := events[position]).type != _END_OF_EVENTS:
            if event.type == _PHONEME_EVENT:
                self._events.append((event.name.decode(), event.ms / 1000))
            position += 1
        return 0


def _phoneme(phone: str) -> str:
    bare = phone.rstrip("012")
    name = "@" if phone == "AH0" else _NAMES.get(bare, bare.lower())
    return f"'{name}" if phone.endswith("1") else name
