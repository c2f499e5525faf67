"""The cache of pages that ``view`` opens when it is given no output path."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from ..files import prefix_errors_with_path

MAX_CACHE_BYTES = 300_000_000  # About 60 songs, or three pages of the largest size.


@contextmanager
def reserve_cached_page(audio_digest: str) -> Iterator[Path]:
    """Yield the path at which to write a recording's page, then evict old pages.

    A page contains the recording, so the directory and the page are accessible only to their owner.

    Parameters
    ----------
    audio_digest : str
        Hexadecimal digest of the audio file's content. Equal digests give the same path.

    Yields
    ------
    Path
        Absolute path of the page in the user's cache directory.
    """
    directory = platformdirs.user_cache_path("msaf-scluster", appauthor=False).absolute() / "pages"
    with prefix_errors_with_path(directory):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.chmod(0o700)
    page_path = directory / f"{audio_digest}.html"
    yield page_path
    with prefix_errors_with_path(page_path):
        page_path.chmod(0o600)
        _evict_old_pages(page_path)


def _evict_old_pages(page_path: Path) -> None:
    """Delete the oldest other files in the directory of `page_path` until it holds at most `MAX_CACHE_BYTES`."""
    statuses: dict[Path, os.stat_result] = {}
    for path in page_path.parent.iterdir():
        with suppress(FileNotFoundError):  # Another process may evict at the same time.
            statuses[path] = path.stat()
    total_bytes = sum(status.st_size for status in statuses.values())
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns):
        if total_bytes > MAX_CACHE_BYTES and path != page_path and path.is_file():
            path.unlink(missing_ok=True)
            total_bytes -= statuses[path].st_size
