"""TIMIT's .phn, .wrd and .txt files, whose times are samples."""

from embstore.ingest.corpora.alignment import (
    Annotation,
    Interval,
    Recording,
    Utterance,
    checked,
    spoken,
)
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile, Files, having
from embstore.schemas.errors import InputError

SUFFIXES = (".phn", ".wrd", ".txt")

_ORIGINAL_RATE = 16_000


def claims(files: Files) -> Files:
    return having(files, ".phn", ".wrd") and having(files, *SUFFIXES)


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    counted = {suffix: _in_samples(files[suffix]) for suffix in (".phn", ".wrd") if suffix in files}
    # Copies of TIMIT at another rate often keep the original's label files.
    last = max((each.end for rows in counted.values() for each in rows), default=0)
    rate = min(
        recording.rate, _ORIGINAL_RATE, key=lambda each: abs(last / each - recording.seconds)
    )
    whole = Utterance(recording.name, None, 0.0, recording.seconds)
    for suffix, rows in counted.items():
        kind = "phones" if suffix == ".phn" else "words"
        timed = spoken(
            (Interval(start / rate, end / rate, label) for start, end, label in rows), kind
        )
        # Two words that share a phone, as in "gas station", both include it.
        place, may_overlap = files[suffix].name, kind == "words"
        setattr(whole, kind, checked(timed, recording.seconds, place, may_overlap=may_overlap))
    if ".txt" in files:
        text = files[".txt"].text.split()
        whole.columns["text"] = " ".join(text[2:] if "".join(text[:2]).isdigit() else text)
    return Annotation([whole])


def _in_samples(file: AnnotationFile) -> list[Interval]:
    intervals = []
    for line in file.lines():
        start, end, label = line.fields("start end label")
        interval = Interval(line.number(start), line.number(end), label)
        if interval.start % 1 or interval.end % 1:
            raise InputError(f"{line.place}: TIMIT's times are whole samples, not {start} {end}.")
        intervals.append(interval)
    return intervals
