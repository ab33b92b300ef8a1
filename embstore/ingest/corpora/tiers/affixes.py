"""What a tier's name says: its kind, and perhaps its speaker."""

import re
from functools import lru_cache
from typing import NamedTuple

USUAL_NAMES = {
    "words": r"words?|ORT(?:-MAU)?",
    "phones": r"phones?|MAU",
    "lines": r"utterances?|transcript(?:ion)?",
}
SPARE_NAMES = {"words": r"wd", "phones": r"ph|phonemes?|segments?", "lines": r"tx"}
"""DoReCo's and LaBB-CAT's. They count for a speaker who has no tier of a usual name."""

_FORMS = {
    "bare": r"(?:{})",
    "standard": r"(?P<affix>.+?) - (?:{})",
    "elan": r"(?:{})@(?P<affix>.+)",
    "after": r"(?:{}) - (?P<affix>.+)",
    "tight": r"(?P<affix>.+?)\s*-\s*(?:{})",
    "loose": r"(?P<affix>.+?)[_ ](?:{})",
    "loose after": r"(?:{})[-_ ](?P<affix>.+)",
}
LOOSE_FORMS = ("loose", "loose after")
"""Names such as word_class have these forms too."""

_NOBODY = re.compile(
    r"""(?<![^\W\d_])(?:
        target|key|focus|critical|test|carrier|content|function|stress(?:ed)?|canonical|surface
      | manual|auto(?:matic)?|corrected|checked|(?:force)?aligned|orig(?:inal)?|mfa|fave|maus
      | note|comment|remark|style|noise|event|gesture|topic|task|condition|trial|item|label|error
      | translation|gloss|(?-i:ft|gl|mb|ps|pos)|refind|doreco|morph(?:eme)?|lemma|ipa|tone|syllable
      | ref|segnum|default|text|speech|orthography|phrase|sentence|turn|silence|vowel|word|phone
    )s?(?![^\W\d_])""",
    re.IGNORECASE | re.VERBOSE,
)
_NOT_SAID = re.compile(
    r"""(?<![^\W\d_])(?:ref|segnum|note|comment|remark|style|noise|event|gesture|topic
      | translation|gloss|(?-i:ft))s?(?![^\W\d_])""",
    re.IGNORECASE | re.VERBOSE,
)


class Name(NamedTuple):
    affix: str | None
    form: str


@lru_cache(maxsize=4096)
def parse_name(name: str, pattern: str) -> Name | None:
    """How a tier's name is made of the pattern and an affix, if it is."""
    for form, template in _FORMS.items():
        if len(name) < 200 and (match := re.fullmatch(template.format(pattern), name, re.I)):
            if form == "tight" and re.fullmatch(r"[A-Z]{3}-MAU", name):
                return None  # KAN-MAU and its like are not the phones of a speaker called KAN.
            return Name(match.groupdict().get("affix"), form)
    return None


def could_be_speaker(name: str) -> bool:
    """False for such as "target", "manual" and "notes", which say what a tier holds."""
    return bool(name) and _NOBODY.search(name) is None


def describes_tier(affix: str) -> bool:
    """Stricter, for a name that stands where a speaker's does: "test_01" may well be one."""
    return _NOBODY.fullmatch(affix) is not None


def could_be_transcript(name: str) -> bool:
    return _NOT_SAID.search(name) is None


def names_a_kind(name: str) -> bool:
    return any(parse_name(name, each) for each in (*USUAL_NAMES.values(), *SPARE_NAMES.values()))
