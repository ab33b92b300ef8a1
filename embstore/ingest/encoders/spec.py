"""What `--model` takes: `[NAME=]BASE[:VARIANT]...`"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from embstore.schemas.errors import InputError
from embstore.schemas.manifest import Context

_DEFAULT_SEED = 0
_MAX_PADDING = 480_000
_SYNTAX = re.compile(
    r"""(?:(?P<alias>[\w.-]+)=)? (?P<base>[^:]+)
        (?P<variant> (?::lang-(?P<language>[\w-]+))?
                     (?P<untrained>:untrained(?P<seed>[1-9]\d{0,8})?)?
                     (?::(?P<context>cutoff|clips(?P<padding>[1-9]\d{0,8})?))? )""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class ModelSpec:
    base: str
    """A hub id, a folder or the name of an acoustic feature."""
    alias: str | None = None
    variant: str = ""
    """The colons and all that follows them, which become part of the name."""
    language: str | None = None
    seed: int | None = None
    """Of an untrained twin."""
    context: Context = "utterance"
    padded_to: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        if Path(text).is_dir():
            return cls(text)
        match = _SYNTAX.fullmatch(text)
        if match is None or int(match["padding"] or 0) > _MAX_PADDING:
            raise InputError(
                f'"{text}" is not a model. Give a hub id or a folder, then any of :lang-CODE, '
                ":untrained[SEED] and :clips[SAMPLES] or :cutoff, in that order. "
                f"Clips can be padded to at most {_MAX_PADDING} samples."
            )
        contexts: dict[str | None, Context] = {None: "utterance", "cutoff": "cutoff"}
        return cls(
            base=match["base"],
            alias=match["alias"],
            variant=match["variant"],
            language=match["language"],
            seed=int(match["seed"] or _DEFAULT_SEED) if match["untrained"] else None,
            context=contexts.get(match["context"], "clip"),
            padded_to=int(match["padding"] or 0),
        )

    def name(self, default: str) -> str:
        return (self.alias or default.replace(":", "-")) + self.variant
