"""The `edgernn` command. Each subcommand is a module here that imports its work only when it runs."""

import sys
from importlib import import_module

import click

from edgernn import __version__
from edgernn.console import write_utf8
from edgernn.errors import EdgernnError

COMMANDS = ("demo", "train", "inspect", "export", "run", "verify", "bench", "tune")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"edgernn.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> None:
        write_utf8()
        try:
            super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except (EdgernnError, OSError, MemoryError) as error:
            message = "there is not enough memory for this input" if isinstance(error, MemoryError) else str(error)
            click.echo("error: " + message.replace("\n", "\n       "), err=True)
            sys.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="edgernn")
def main() -> None:
    """Turn a recurrent network into integer C and TFLite that stream on a microcontroller or a Raspberry Pi."""
