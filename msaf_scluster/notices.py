"""Warnings about input that was accepted but is probably not what the user expects."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The filters of the `warnings` module are global. This is per thread, because a Dask worker runs several jobs at once.
_warning_handler: ContextVar[Callable[[str], object] | None] = ContextVar("warning_handler", default=None)


def emit_warning(message: str) -> None:
    """Issue a `UserWarning`, or call the handler that `redirect_warnings` installed.

    Parameters
    ----------
    message : str
        The text of the warning.
    """
    handler = _warning_handler.get()
    if handler is None:
        warnings.warn(message, stacklevel=2)
    else:
        handler(message)


@contextmanager
def redirect_warnings(handler: Callable[[str], object]) -> Iterator[None]:
    """Send the current thread's warnings to a handler while the context is active.

    Parameters
    ----------
    handler : callable
        Called with the text of each warning.
    """
    token = _warning_handler.set(handler)
    try:
        yield
    finally:
        _warning_handler.reset(token)
