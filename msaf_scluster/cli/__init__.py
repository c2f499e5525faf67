"""The ``msaf-scluster`` command. Large libraries are imported only when needed, so that --help is fast."""

import os
import signal
import sys

import click

from .. import notices
from ..batch.workers import SINGLE_THREAD_ENVIRONMENT
from ..errors import InputError
from ..version import __version__
from .compare import compare
from .editing import cut, remix
from .fit import fit
from .reporting import print_error, print_warning
from .segment import segment
from .view import view


@click.group(
    commands=[segment, view, cut, remix, compare, fit],
    invoke_without_command=True,
    subcommand_metavar="COMMAND ...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def root_command(context: click.Context) -> None:
    """Find a song's sections, and which of them repeat, at several levels of detail.

    Start with: msaf-scluster segment song.mp3
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def run_command(arguments: list[str]) -> int:
    """Run a command line in this process. Errors and warnings are printed as one line each.

    Parameters
    ----------
    arguments : list of str
        The arguments after the program's name.

    Returns
    -------
    int
        The exit status: 0 for success, 1 for invalid input or a failed song, 2 for a usage error, 130 for an interrupt.
    """
    try:
        with notices.redirect_warnings(print_warning):
            return root_command(arguments, prog_name="msaf-scluster", standalone_mode=False) or 0
    except click.ClickException as error:
        print_error(error.format_message())
        return 2
    except (InputError, OSError) as error:
        print_error(error)
        return 1
    except MemoryError:
        print_error("out of memory")
        return 1
    except click.Abort:
        return 128 + signal.SIGINT


def main() -> None:
    """Run the command line in `sys.argv`, and exit with its status."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # NumPy reads these when it is imported.
    # Handle SIGTERM like Ctrl-C, so that workers are stopped and temporary files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(run_command(sys.argv[1:]))
