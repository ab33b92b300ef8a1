"""The `embstore` command. Commands parse, call and print, and import what they need when run."""

from typing import Any

import click

from embstore.cli.demo import demo
from embstore.cli.info import info
from embstore.cli.ingest import ingest
from embstore.cli.probe import probe
from embstore.schemas.errors import EmbstoreError


class _Commands(click.Group):
    """The one place where errors become messages. Any other exception is a bug."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EmbstoreError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}.") from error


@click.group(cls=_Commands, commands=[demo, info, ingest, probe])
@click.version_option(package_name="embstore")
def main() -> None:
    """Run speech encoders over a corpus once, then probe any time window from the store."""
