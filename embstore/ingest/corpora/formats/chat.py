"""TalkBank's CHAT transcripts, whose time marks count milliseconds."""

import re
from collections import defaultdict
from collections.abc import Iterator

from embstore.ingest.corpora.alignment import Annotation, Interval, Recording, Utterance
from embstore.ingest.corpora.formats.timed_text import from_lines
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile, Files, Line, having, opening_with
from embstore.schemas.errors import counted

SUFFIXES = (".cha", ".txt")

_OPENING = re.compile(r"^@Begin\s", re.MULTILINE)
# Older files name the recording in each mark, and some editors show its delimiter as a bullet.
_MARK = re.compile(r'[\x15•·](?:%\w++:"[^"]*+"_)?(\d{1,12})_(\d{1,12})-?[\x15•·]')
_BARE_MARK = re.compile(r"(?<!\S)(\d{1,12})_(\d{1,12})$")
_OWNER = re.compile(r"\b(?:CHI|PAR)\s+([^\s,]+)\s+(?:Target_\w+|Child|Participant|Subject)\b")
_NO_NAMES = ("chi", "child", "target_child", "par", "participant", "subject", "unknown", "xxx")
_NOT_SAID = re.compile(
    r"""\[[^\[\]]*+\] | \([\d:.]++\) | &[={}*]\S++ | (?<!\S)[0+]\S*+ | @\S++ | &[-+~]?
      | \([^\W\d]++\) | [<>⌈⌉⌊⌋↑↓≈≋‡„^:]""",
    re.VERBOSE,
)


def claims(files: Files) -> Files:
    return having(files, ".cha") or opening_with(files, _OPENING, ".txt")


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    (file,) = files.values()
    lines: list[tuple[str | None, Interval]] = []
    words: dict[str | None, list[Interval]] = defaultdict(list)
    untimed, speaker = [], None
    for line in _joined(file):
        code, _, rest = line.text.partition(":")
        marks = list(_MARK.finditer(rest)) or list(_BARE_MARK.finditer(rest))
        if code.startswith("*"):
            if code != "*" and not re.fullmatch(r"\*\S+ *", code):
                file.unparsed[line.place] = str(line.unlike("*CHI: text"))
                rest = ""
            speaker, text = code[1:].strip(), _said(_BARE_MARK.sub("", _MARK.sub(" ", rest)))
            if not re.search(r"\w", text):
                speaker = None
            elif marks:
                span = int(marks[0][1]) / 1000, int(marks[-1][2]) / 1000
                lines.append((speaker, Interval(*span, text)))
            else:
                untimed.append(line)
                speaker = None
        elif code in ("%wor", "%xwor") and speaker:
            words[speaker] += _words(rest, marks)
    annotation = from_lines(lines, recording, reading, file.name, words)
    if untimed:
        fault = (
            f"{file.name} has no time mark on {counted(len(untimed), 'utterance')}, the first in "
            f"line {untimed[0].position}. Link them to the audio in CLAN."
        )
        annotation.utterances.append(Utterance(file.name, None, 0.0, 0.0, fault=fault))
    return annotation


def owner(file: AnnotationFile) -> str | None:
    """The name of the child or participant whom the recording is about."""
    named = _OWNER.search(file.opening.partition("@Participants:")[2].partition("\n@")[0])
    return named[1] if named and named[1].casefold() not in _NO_NAMES else None


def _joined(file: AnnotationFile) -> Iterator[Line]:
    """Each tier with the indented lines that continue it."""
    tiers: list[list[Line]] = []
    for line in file.lines():
        if line.text[0] in "@*%":
            tiers.append([line])
        elif tiers and line.text[0].isspace():
            tiers[-1].append(line)
        else:
            file.unparsed[line.place] = (
                f"{line.place} starts with none of CHAT's @, * and %, nor a tab."
            )
            # Unless its time mark closes it, the utterance above has lost its end.
            if tiers and tiers[-1][0].text[0] == "*" and not _MARK.search(tiers[-1][-1].text):
                tiers.pop()
            tiers.append([line._replace(text="*")])  # So that no other takes its words.
    for tier in tiers:
        yield tier[0]._replace(text=" ".join(line.text.strip() for line in tier))


def _words(text: str, marks: list[re.Match[str]]) -> Iterator[Interval]:
    """A mark times the word before it."""
    begin = 0
    for mark in marks:
        if said := _said(text[begin : mark.start()]).strip(" ,.?!").split():
            yield Interval(int(mark[1]) / 1000, int(mark[2]) / 1000, said[-1])
        begin = mark.end()


def _said(text: str) -> str:
    """Without CHAT's codes, and with the unknown word for speech that was not made out."""
    text = " ".join(_NOT_SAID.sub("", text).split()).rstrip(" .")
    return re.sub(r"\b(?:xxx|yyy|www)\b", "<unk>", text)
