"""Limiting BLAS to one thread. A song's matrices are too small to parallelize, and threads change the rounding."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock, get_ident

from threadpoolctl import threadpool_limits

_lock = RLock()
_limit = ExitStack()
_active_thread_ids: list[int] = []  # One entry for each call in progress.


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, as a context manager or a decorator.

    The limit is process-wide, so it is lifted only when the last of any overlapping calls ends.
    """
    thread_id = get_ident()
    with _lock:
        if not _active_thread_ids:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _active_thread_ids.append(thread_id)
    try:
        yield
    finally:
        with _lock:
            _active_thread_ids.remove(thread_id)
            if not _active_thread_ids:
                _limit.close()


def _reset_after_fork() -> None:
    """Drop the calls of other threads, which do not exist in a forked child."""
    _active_thread_ids[:] = [thread_id for thread_id in _active_thread_ids if thread_id == get_ident()]
    if not _active_thread_ids:
        _limit.close()
    _lock.release()


if hasattr(os, "register_at_fork"):  # A fork takes the lock, so that the child does not inherit it from another thread.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_reset_after_fork)
