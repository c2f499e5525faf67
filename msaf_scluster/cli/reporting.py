"""Messages, progress bars and the summary of a batch run."""

import math
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from click.exceptions import Exit

from ..batch.library import Library, strip_path_prefix
from ..errors import InputError
from ..text_formatting import format_count, format_time, sanitize_text

if TYPE_CHECKING:
    from rich.progress import Progress

MAX_FORM_WIDTH = 60  # Characters of a song's section labels that are printed beside its result.
PROGRESS_DELAY_SECONDS = 1.0  # An analysis that finishes sooner shows no progress bar.


def print_status(message: object) -> None:
    """Print `message` as one line, without the control characters that a file name may contain."""
    print(sanitize_text(" ".join(str(message).splitlines())), file=sys.stderr, flush=True)


def print_error(message: object) -> None:
    """Print `message` as an error."""
    print_status(f"error: {message}")


def print_warning(message: object) -> None:
    """Print `message` as a warning."""
    print_status(f"warning: {message}")


def track_progress[Item](items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield `items`, and show a progress bar if standard error is a terminal.

    Parameters
    ----------
    items : iterable
        The results of the work.
    total : int
        Number of items.
    description : str
        The text before the bar, such as "Analyzing".
    """
    if not sys.stderr.isatty():
        yield from items
        return
    with _create_progress_bar("{task.completed}/{task.total}") as bar:
        yield from bar.track(items, total, description=description)


@contextmanager
def show_analysis_progress(song_name: str) -> Iterator[Callable[[float, float | None], None] | None]:
    """Show a progress bar once an analysis has run for `PROGRESS_DELAY_SECONDS`.

    Parameters
    ----------
    song_name : str
        The text before the bar.

    Yields
    ------
    callable or None
        The `progress` argument for `analyze`. None if standard error is not a terminal.
    """
    bar: Progress | None = None
    start_time = math.inf

    def update_bar(seconds_done: float, seconds_total: float | None) -> None:
        nonlocal bar, start_time
        start_time = min(start_time, time.monotonic())  # The first call follows the imports, which take longest.
        if time.monotonic() - start_time < PROGRESS_DELAY_SECONDS:
            return
        position = " of ".join(format_time(seconds) for seconds in (seconds_done, seconds_total) if seconds is not None)
        if bar is None:
            bar = _create_progress_bar("{task.fields[position]}")
            bar.add_task(sanitize_text(song_name), total=seconds_total, completed=int(seconds_done), position=position)
            bar.start()
        bar.update(bar.task_ids[0], completed=seconds_done, total=seconds_total, position=position)

    try:
        yield update_bar if sys.stderr.isatty() else None
    finally:
        if bar is not None:
            bar.stop()


def _create_progress_bar(position_format: str) -> Progress:
    """Return a bar that disappears when it stops. `position_format` is rich's format for the text after the bar."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn(position_format, markup=False),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )


class BatchReport:
    """Prints a line for each song as it completes, and counts the outcomes.

    Parameters
    ----------
    library : Library
        The songs. Its unreadable directories are reported as failures immediately.
    """

    def __init__(self, library: Library) -> None:
        self.success_count = 0
        self.up_to_date_count = 0
        self.failure_count = 0
        self._library = library
        for directory, error in library.errors.items():
            self.add_failure(directory, error)

    def add_success(self, path: Path, labels: Sequence[str]) -> None:
        """Print the `path` of a song or its result, with the `labels` of its sections."""
        self.success_count += 1
        form = textwrap.shorten(" ".join(labels), MAX_FORM_WIDTH, placeholder=" ...")
        print(sanitize_text(f"{path}  {form}"), flush=True)

    def add_failure(self, path: Path, error: InputError) -> None:
        """Print the `path` of a song or a directory, with its `error`."""
        self.failure_count += 1
        print_error(f"{path}: {strip_path_prefix(error, path)}")

    def print_skipped_files(self) -> None:
        """Print which files were not treated as songs, if there are any."""
        description = self._library.describe_skipped_files()
        if description:
            print_status(f"Skipped {description}")

    def print_summary(self) -> None:
        """Print the skipped files and the counts."""
        self.print_skipped_files()
        song_count = format_count(self.success_count, "song")
        print_status(f"{song_count} done, {self.up_to_date_count} already up to date, {self.failure_count} failed")

    def exit_on_failure(self) -> None:
        """End the command with status 1 if any song failed."""
        if self.failure_count:
            raise Exit(1)
