"""The examples on a page of the docs."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def commands(page, containing=""):
    """The arguments of each command in the first shell example that has this text."""
    block = next(each for each in blocks(page, "sh") if containing in each)
    return [shlex.split(line)[1:] for line in block.splitlines()]
