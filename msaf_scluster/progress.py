"""Progress reporting and cancellation for `analyze`.

Loops whose length grows with the recording call `report_progress`. That invokes the user's callback, whose exception
cancels the analysis. The callback is kept in a context variable, so concurrent threads are independent.
"""

import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Literal

type ProgressCallback = Callable[[float, float | None], object]
type Stage = Literal["frames", "rhythm", "segmentation", "done"]

# The fractions of the total run time at which each stage starts and ends.
STAGE_RANGES: dict[Stage, tuple[float, float]] = {
    "frames": (0.0, 0.6),
    "rhythm": (0.6, 0.75),
    "segmentation": (0.75, 0.99),
    "done": (1.0, 1.0),
}
# The callback is invoked once either this much run time has passed, or this fraction of the work is done.
REPORT_INTERVAL_SECONDS = 0.1
REPORT_INTERVAL_FRACTION = 0.01
CHUNK_ROW_COUNT = 1 << 15  # Rows that one NumPy call processes between two cancellation points.


class _Cancellation(BaseException):
    """Carries the callback's exception past the handlers that convert `OSError` and `ValueError` from input files."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _ProgressTracker:
    """Converts a position within one stage to non-decreasing overall progress, in seconds of audio."""

    def __init__(self, callback: ProgressCallback) -> None:
        self._callback = callback
        self._stage: Stage = "frames"
        self._seconds_done = 0.0
        self._seconds_total: float | None = None
        self._report_time = time.monotonic()

    def start_stage(self, stage: Stage, duration: float | None) -> None:
        """Invoke the callback at the start of `stage`, for a recording of `duration` seconds."""
        self._stage = stage
        self._seconds_total = None if duration is None else float(duration)
        if self._seconds_total is not None and self._seconds_done > self._seconds_total:
            self._seconds_done = self._seconds_total
        self.report_position(0.0, is_forced=True)

    def report_position(self, position: float, *, is_forced: bool = False) -> None:
        """Invoke the callback, if it is due, after the stage has reached `position` seconds of the recording."""
        if self._seconds_total is not None and self._stage == "frames":
            self._seconds_total = max(self._seconds_total, position)  # A header can understate the duration.
        duration = self._seconds_total or position
        start, end = STAGE_RANGES[self._stage]
        seconds_done = float(start * duration + (end - start) * min(position, duration))
        has_advanced = seconds_done - self._seconds_done > REPORT_INTERVAL_FRACTION * duration
        if not (is_forced or has_advanced or time.monotonic() - self._report_time > REPORT_INTERVAL_SECONDS):
            return
        self._seconds_done = max(self._seconds_done, seconds_done)
        try:
            self._callback(self._seconds_done, self._seconds_total)
        except Exception as error:
            raise _Cancellation(error) from None
        self._report_time = time.monotonic()


_tracker: ContextVar[_ProgressTracker | None] = ContextVar("progress_tracker", default=None)


class ProgressScope:
    """A context manager that sends progress to a callback, and re-raises the callback's exception unchanged.

    Parameters
    ----------
    callback : callable or None
        Called as ``callback(seconds_done, seconds_total)``. `seconds_total` is None while the duration is unknown.
    """

    def __init__(self, callback: ProgressCallback | None) -> None:
        self._callback = callback

    def __enter__(self) -> None:
        self._token = _tracker.set(None if self._callback is None else _ProgressTracker(self._callback))

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        _tracker.reset(self._token)
        if isinstance(error, _Cancellation):
            raise error.error from error.error.__cause__


def start_stage(stage: Stage, duration: float | None) -> None:
    """Report the start of a stage of the analysis.

    Parameters
    ----------
    stage : str
        A key of `STAGE_RANGES`.
    duration : float or None
        Duration of the recording in seconds, if it is known.
    """
    tracker = _tracker.get()
    if tracker:
        tracker.start_stage(stage, duration)


def report_progress(position: float = 0.0) -> None:
    """Invoke the progress callback, if there is one and it is due.

    Parameters
    ----------
    position : float
        Time in the recording, in seconds, that the current stage has reached. Omit it for a cancellation point only.
    """
    tracker = _tracker.get()
    if tracker:
        tracker.report_position(position)


def iterate_chunks(row_count: int) -> Iterator[slice]:
    """Divide the rows of a long array into chunks, with a cancellation point before each.

    Parameters
    ----------
    row_count : int
        Length of the array.

    Yields
    ------
    slice
        At most `CHUNK_ROW_COUNT` consecutive rows.
    """
    for start in range(0, row_count, CHUNK_ROW_COUNT):
        report_progress()
        yield slice(start, min(start + CHUNK_ROW_COUNT, row_count))
