"""The `urban` command. Subcommands import their libraries lazily, so that `--help` is fast."""

import gc
import io
import signal
import sys
from importlib import import_module
from typing import Any

import click

from urban_assets.errors import UserError
from urban_assets.logs import configure_logging

COMMAND_MODULES = """amend backup catchment compare export inspect label release run simulate sql
    status ui variant whatif"""


class _CommandGroup(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Windows encodes redirected output in a legacy code page, which lacks most scripts.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error}. No stored data was lost.") from None


@click.group(cls=_CommandGroup)
@click.version_option(package_name="urban-assets")
def urban() -> None:
    """Who goes where, when and why, and where a city needs its next library or gym."""
    # A shell starts background jobs with SIGINT ignored, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.set_threshold(100_000)  # Importing the libraries allocates many objects, but no garbage.
    configure_logging()


for module_name in COMMAND_MODULES.split():
    for member in vars(import_module(f"urban_assets.cli.{module_name}")).values():
        if isinstance(member, click.Command):
            urban.add_command(member)
