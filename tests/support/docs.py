"""The examples on a page of the docs."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    """Python that needs a server or an earlier command is marked `py`, which test_docs skips."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return [re.sub(r"\\\n *", "", block) for block in blocks]


def example(page, language, containing=""):
    """The first one that has this text."""
    return next(each for each in examples(page, language) if containing in each)


def commands(page, containing=None):
    """The arguments of each `embstore` command on a page, or in the example that has this text."""
    script = example(page, "sh", containing) if containing else "".join(examples(page, "sh"))
    lines = (shlex.split(line, comments=True) for line in script.splitlines())
    return [words[1:] for words in lines if words[:1] == ["embstore"]]
