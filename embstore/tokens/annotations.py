"""What token finders read."""

from typing import Protocol

import polars as pl


class Annotations(Protocol):
    """A store, or a corpus that is not yet in one."""

    @property
    def utterances(self) -> pl.DataFrame: ...

    @property
    def words(self) -> pl.DataFrame: ...

    @property
    def phones(self) -> pl.DataFrame: ...
