"""The `embstore` command. Each command parses, calls a function of `embstore.api` and prints."""

import io
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from embstore.api._public import UsageError, our_errors
from embstore.schemas.errors import EmbstoreError


class _Commands(click.Group):
    """Each module of this package that has a command of its own name gives one."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return [name for name in names if self.get_command(ctx, name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if all(module.name != cmd_name for module in pkgutil.iter_modules(__path__)):
            return None
        command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name, None)
        return command if isinstance(command, click.Command) else None

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where errors become messages. Any other exception is a bug."""
        try:
            with our_errors():
                return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(str(error)) from error
        except EmbstoreError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands)
@click.version_option(package_name="embstore")
def main() -> None:
    """Run speech encoders over a corpus once, then probe any time window from the store."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has no code for ʃ.
        sys.stdout.reconfigure(errors="backslashreplace")
