"""A .lab or .txt file with the words of its whole recording, and no times."""

import re

from embstore.ingest.corpora.alignment import Annotation, Recording, Utterance
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import Files, having
from embstore.schemas.errors import InputError

SUFFIXES = (".lab", ".txt")

_NOT_PLAIN = re.compile(
    r"""\A\s*+(?: \d[\d.]*+\s++\d[\d.]*+\s++[^\d\s]       # Start, end and label
                | <\?xml | \[?\s*+\{\s*+" )
      | --> | \x15\d | "ooTextFile                         # Subtitles, CHAT, Praat
      | (?:^|[\t,;]) [ ]*+ \d[\d.:]*+ [\t;] \d[\d.:,]*+ (?:[\t;]|\s*+$)   # Cells of times
      | ^(?:\S++[ \t]++){0,3} \d++\.\d++ [ \t,]++ \d++\.\d | ,\d++\.\d++,\d | \t\d++[.,]\d++\t
      | ^[ ]*+\d++\.\d++ (?:\t | [ ]++\d++[ ])              # An end and a label
      | [\[(<]\d++:\d\d[\d:.,]*+[-\])> ] | ^\d++:\d\d[:.]\d\d | \d:\d\d:\d\d[.,]\d
      | ^\d++:\d\d\s [\s\S]*? ^\d++:\d\d\s | (?:^|[ ]{2}|\t) \d++:\d\d(?::\d\d)? [ ]*+\n
    """,
    re.VERBOSE | re.MULTILINE,
)


def claims(files: Files) -> Files:
    return having(files, ".lab") or having(files, ".txt")


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    (file,) = files.values()
    columns: dict[str, object] = {"text": " ".join(file.text.split())}
    if found := _NOT_PLAIN.search(file.opening.replace("\r", "\n")):
        raise InputError(
            f'{file.name} has times or markup ("{found[0].strip()[:40]}"), so it is not a plain '
            "transcript, and it is in no format that embstore reads. Give its rows as a table "
            "(audio, start, end, text), or take the audio alone with --format audio."
        )
    return Annotation([Utterance(recording.name, None, 0.0, recording.seconds, columns=columns)])
