"""The examples on a page of the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    """Python that needs a server or an earlier command is marked `py`, which test_docs skips."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return [block.replace("\\\n", "") for block in blocks]


def example(page, language, text):
    """The one that holds this text."""
    (block,) = (each for each in examples(page, language) if text in each)
    return block
