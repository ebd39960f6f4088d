"""The `aifgym` command. Subcommands import what they need as they run, so --help is quick."""

import gc
import sys
from typing import Any

import click
import gymnasium as gym

import aifgym
from aifgym.errors import AifgymError, advising_for_command
from aifgym.scripts import benchmark, demo, fit, inspect, listing, recover, replay, run, simulate
from aifgym.scripts.cache import use_compilation_cache
from aifgym.users_code import code_read_once


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with advising_for_command(), code_read_once():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (AifgymError, OSError, gym.error.Error) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            why = "There is not enough memory. Use fewer runs, subjects or repeats at a time."
            raise click.ClickException(why) from error


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(aifgym.__version__, prog_name="aifgym")
def cli() -> None:
    """Run agents in Gymnasium worlds, benchmark them, and fit them to behaviour."""


for _module in (benchmark, demo, fit, inspect, listing, recover, replay, run, simulate):
    cli.add_command(_module.command)


def main() -> None:
    """Run the command."""
    # The process is ours, so here, unlike in the library, global settings may change.
    use_compilation_cache()
    # Importing and tracing make many objects that all stay alive; collecting often only scans them.
    gc.set_threshold(1_000_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        # On Windows, click would turn the ~ of a formula into a home folder.
        cli(windows_expand_args=False)
    finally:
        gc.freeze()
