"""The `embstore` command. Commands parse, call and print, and import what they need when run."""

import errno
import pkgutil
from importlib import import_module
from typing import Any

import click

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
            return super().invoke(ctx)
        except EmbstoreError as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:  # As where only the reader was installed.
            package = str(error.name).partition(".")[0]
            raise click.ClickException(
                f"This needs the package {package}. Install embstore with its dependencies."
            ) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            remedy = " Free some space, and run the same command again." if is_full else ""
            raise click.ClickException(f"{place}{error.strerror or error}.{remedy}") from error


@click.group(cls=_Commands)
@click.version_option(package_name="embstore")
def main() -> None:
    """Run speech encoders over a corpus once, then probe any time window from the store."""
