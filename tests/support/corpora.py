"""Audio and annotations on disk."""

import av
import numpy as np
import soundfile

from embstore.ingest.corpora.alignment import Interval, Tier
from embstore.ingest.corpora.formats.textgrid import parse_textgrid
from embstore.ingest.corpora.records import AnnotationFile
from embstore.inputs.textgrids import format_textgrid


def noise(seconds, seed=0, rate=16_000):
    """Noise whose loudness drifts, so that statistics over the wrong stretch would show."""
    random = np.random.default_rng(seed)
    count = round(seconds * rate)
    loudness = 0.06 + 0.05 * np.sin(np.arange(count) / rate * 3 + seed)
    return (loudness * random.standard_normal(count) + 0.01).astype(np.float32)


def write_audio(path, wave, rate=16_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate, subtype="FLOAT" if path.suffix == ".wav" else None)
    return path


def write_encoded(path, wave, rate, codec, format=None, **options):
    """Mono audio through FFmpeg."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=format, options=options) as file:
        stream = file.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(wave[None], format="fltp", layout="mono")
        frame.rate, frame.pts = rate, 0
        file.mux(stream.encode(frame) + stream.encode())
    return path


def write_aligned(path, seconds, tiers, seed=0):
    """Audio and a TextGrid. `tiers` maps names to lists of (start, end, label)."""
    write_audio(path, noise(seconds, seed))
    tiers = [Tier(name, [Interval(*row) for row in rows]) for name, rows in tiers.items()]
    write_textgrid(path.with_suffix(".TextGrid"), tiers, seconds)
    return path


def align(words, start=0.1, phone_seconds=0.06):
    """Tiers for words written like "test:T EH1 S T". An empty string is a pause."""
    tiers = {"words": [], "phones": []}
    time = start
    for entry in words:
        word, _, phones = entry.partition(":")
        began = time
        for phone in phones.split() or [""]:
            end = round(time + phone_seconds, 6)
            if phone:
                tiers["phones"].append((time, end, phone))
            time = end
        if word:
            tiers["words"].append((began, time, word))
    return tiers


def write_textgrid(path, tiers, duration):
    path.write_bytes(format_textgrid([(each.name, each.intervals) for each in tiers], duration))


def read_textgrid(path):
    """The interval tiers of a file, in its order."""
    return parse_textgrid(AnnotationFile(path))[0]
