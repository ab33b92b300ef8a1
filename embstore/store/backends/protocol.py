"""What the service and its client agree on. See docs/sharing.md."""

import os
import re
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from embstore.schemas.errors import InputError
from embstore.store.format.statistics import Statistic

SERVICE_HEADER = "Embstore-Service"
SERVICE_VERSION = "1"
CHALLENGE = 'Bearer realm="embstore"'

MAX_REQUEST_BYTES = 4 * 2**20
MAX_TOKENS = 50_000
MAX_VECTOR_BYTES = 16 * 2**20
"""Of one token's result."""
MAX_RESULT_BYTES = 256 * 2**20
MAX_READ_BYTES = 16 * 2**30
MAX_STALL_SECONDS = 20.0

_Natural = Annotated[int, Field(ge=0, le=2**40)]


class SpanRequest(BaseModel, frozen=True, extra="forbid"):
    """Rows never change their meaning, so this gets the answer of the client's own snapshot."""

    set: str
    columns: Annotated[list[_Natural], Field(min_length=1, max_length=1000)]
    starts: Annotated[list[_Natural], Field(min_length=1)]
    counts: list[Annotated[_Natural, Field(ge=1)]]
    statistic: Statistic
    longest: _Natural

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len(self.starts) != len(self.counts) or max(self.counts) > self.longest:
            raise ValueError("there must be a count for each start, and none above `longest`")
        return self


def bearer_token() -> str | None:
    token = os.environ.get("EMBSTORE_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError("EMBSTORE_TOKEN may hold only ASCII letters, digits and punctuation.")
    return token or None
