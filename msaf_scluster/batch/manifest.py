"""The store that records which song and settings each result came from.

It is a hidden directory beside the results. Each result (a file, or a directory of clips) has a `Record` there, and a
table also has an `Entry` for each song. They let a run skip finished work, and prevent it from replacing anything but
an unedited result for the same song.

The file names in the store and the fields of `Record` and `Entry` are a stored format.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from ..errors import InputError
from ..files import (
    TEMPORARY_NAME_PATTERN,
    compute_digest,
    make_temporary_path,
    prefix_errors_with_path,
    write_atomically,
)

if TYPE_CHECKING:
    from filelock import BaseFileLock

MANIFEST_DIRECTORY = ".msaf-scluster"
MAX_TEMPORARY_AGE_SECONDS = 24 * 3600  # An older temporary file belongs to a run that was killed.
IGNORED_FILE_NAMES = (".DS_Store", "Thumbs.db")  # File managers add these to a directory, which is not an edit.

type Row = dict[str, Any]


class Claim(Enum):
    """The answer to a request for a result path."""

    UP_TO_DATE = auto()
    GRANTED = auto()
    REFUSED = auto()


@dataclass(frozen=True)
class Record:
    """The origin of a result. While `result` is empty, the record only reserves the result's name.

    Attributes
    ----------
    song : str
        Path of the song relative to the result's directory, so that both can move together. Empty for a table.
    begun : bool
        Whether a result was ever written under this name.
    song_stamp, song_digest : str
        `read_stamp` and SHA-256 of the song.
    recipe : str
        Fingerprint of the settings and of the writer.
    result, result_stamp : str
        SHA-256 and `read_stamp` of the result as it was written.
    earlier : str
        SHA-256 of the previous result, while it is being replaced.
    """

    song: str
    begun: bool = False
    song_stamp: str = ""
    song_digest: str = ""
    recipe: str = ""
    result: str = ""
    result_stamp: str = ""
    earlier: str = ""


@dataclass(frozen=True)
class Entry:
    """One song's row of a table. The other fields are as in `Record`, but `song` is an absolute path."""

    song: str
    song_stamp: str
    song_digest: str
    recipe: str
    row: Row


class Manifest:
    """The part of the store that describes one result.

    Parameters
    ----------
    result_path : Path
        The file or directory, which need not exist.
    """

    def __init__(self, result_path: Path) -> None:
        self.result_path = result_path
        # Named after the result, so that two records collide exactly when the file system makes their results collide,
        # as in letter case. Without an extension, so that a search for results does not match it.
        self._record_path = result_path.parent / MANIFEST_DIRECTORY / f"{result_path.stem}_{result_path.suffix[1:]}"

    def read_record(self) -> Record | None:
        """Return the result's record, or None if it is missing or unreadable."""
        try:
            return Record(**json.loads(self._record_path.read_bytes()))
        except OSError, ValueError, TypeError:
            return None

    def make_record(self, song: Path) -> Record:
        """Return a record that holds only the path of `song`."""
        try:
            return Record(os.path.relpath(song.resolve(), self.result_path.parent.resolve()))
        except ValueError:  # The song is on another drive.
            return Record(str(song.resolve()))

    def has_result(self) -> bool:
        """Return whether a run has written a result under this name."""
        record = self.read_record()
        return record is not None and record.begun

    def is_replaceable(self, *, overwrite: bool = False) -> bool:
        """Return whether the result path is unused, an empty file, or an unedited result.

        Parameters
        ----------
        overwrite : bool
            Accept any regular file too. A directory with the user's files in it is never replaceable.
        """
        path = self.result_path
        if not os.path.lexists(path) or (path.is_file() and (overwrite or path.stat().st_size == 0)):
            return True
        record = self.read_record()
        return record is not None and self._is_unedited(record)

    def reserve_path(self, song: Path, fingerprint: str) -> Claim:
        """Request the result path for a song, and reserve it if it is unused.

        Parameters
        ----------
        song : Path
            The song whose result is to be written.
        fingerprint : str
            The settings and writer of this run.

        Returns
        -------
        Claim
            `REFUSED` if the path belongs to another song or to the user.
        """
        claim = self._check_ownership(song, fingerprint)
        if claim in (Claim.UP_TO_DATE, Claim.GRANTED):
            return claim
        # Another run may have found the same unused name, or may be writing to it.
        if claim is None or self._record_path.exists():
            with self._lock_directory():
                claim = self._check_ownership(song, fingerprint)
                if claim is None:
                    self._write_record(self.make_record(song))
        return claim or Claim.GRANTED

    def write_result(
        self, record: Record, write: Callable[[Path], object], *, song: Path | None = None, overwrite: bool = False
    ) -> None:
        """Write the result atomically, together with its record.

        The record receives the new digest before the result is moved to its path. So wherever a run stops, the content
        of that path either has a recorded digest or is the user's.

        Parameters
        ----------
        record : Record
            The origin of the result. Its digest and stamp are filled in here.
        write : callable
            Creates the file or directory at the temporary path that it is given.
        song : Path, optional
            The song that claimed the path. The claim is checked again, since hours may have passed.
        overwrite : bool
            As for `is_replaceable`.
        """
        path = self.result_path
        with (
            prefix_errors_with_path(path, OSError),
            _reserve_temporary_path(path.parent) as temporary_path,
            _reserve_temporary_path(path.parent) as discarded_path,
        ):
            try:
                write(temporary_path)
            except InputError as error:
                raise InputError(str(error).replace(str(temporary_path), str(path))) from None
            record = replace(record, begun=True, result=_compute_result_digest(temporary_path))
            with self._lock_directory():
                is_refused = song and not overwrite and self._check_ownership(song, record.recipe) is Claim.REFUSED
                if is_refused or not self.is_replaceable(overwrite=overwrite):
                    raise InputError(f"{path} was created or changed during the run, and was not replaced: run again")
                # Only an unedited result is recorded as `earlier`, or the user's file could pass for one later.
                is_own = path.exists() and self.is_replaceable()
                self._write_record(replace(record, recipe="", earlier=_compute_result_digest(path) if is_own else ""))
                if path.exists() and path.is_dir() == temporary_path.is_dir():
                    shutil.copymode(path, temporary_path)
                if path.is_dir() or (path.exists() and temporary_path.is_dir()):
                    path.rename(discarded_path)
                temporary_path.replace(path)
                self._write_record(replace(record, result_stamp=read_stamp(path)))

    @contextmanager
    def open_rows(self, fingerprint: str) -> Iterator[RowLog]:
        """Open a table's entries. Only one run at a time can do so.

        Parameters
        ----------
        fingerprint : str
            The settings of this run. Entries with other settings are not returned.

        Yields
        ------
        RowLog
        """
        from filelock import FileLock, Timeout

        log_path = Path(f"{self._record_path}-rows")
        with ExitStack() as stack:
            with prefix_errors_with_path(self.result_path, OSError):
                log_path.parent.mkdir(exist_ok=True)
                try:
                    stack.enter_context(FileLock(f"{self._record_path}-lock", blocking=False))
                except Timeout:
                    raise InputError(f"{self.result_path}: another run is writing this file") from None
                entries = _read_latest_entries(log_path)
                with write_atomically(log_path) as compacted_log:
                    compacted_log.writelines(map(_serialize_line, entries))
                log = stack.enter_context(log_path.open("ab", buffering=0))
            yield RowLog(log, [entry for entry in entries if entry.recipe == fingerprint])

    def _write_record(self, record: Record) -> None:
        with write_atomically(self._record_path) as file:
            file.write(_serialize_line(record))

    def _is_unedited(self, record: Record) -> bool:
        """Return whether the result has the content that `record` describes."""
        path = self.result_path
        if not (path.is_file() or path.is_dir()):
            return False
        if read_stamp(path) == record.result_stamp:
            return True
        return _compute_result_digest(path) in (record.result, record.earlier)

    def _check_ownership(self, song: Path, fingerprint: str) -> Claim | None:
        """Return the answer to a claim, or None if the name is unused."""
        exists = os.path.lexists(self.result_path)  # Read before the record, which another run writes first.
        record = self.read_record()
        if record is None:
            return Claim.REFUSED if exists else None
        has_same_path = record.song == self.make_record(song).song
        if not record.result:
            return Claim.GRANTED if has_same_path and not exists else Claim.REFUSED
        if not exists:
            return None
        has_same_stamp = has_same_path and read_stamp(song) == record.song_stamp
        has_same_content = has_same_stamp or compute_digest(song) == record.song_digest
        has_moved = has_same_content and not (self.result_path.parent / record.song).exists()
        if not ((has_same_path or has_moved) and self._is_unedited(record)):
            return Claim.REFUSED
        return Claim.UP_TO_DATE if has_same_content and record.recipe == fingerprint else Claim.GRANTED

    def _lock_directory(self) -> BaseFileLock:
        """Return the lock that serializes changes to the records of a directory."""
        from filelock import FileLock

        self._record_path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self._record_path.with_name("lock"))


class RowLog:
    """The entries of a table: an append-only file with one line of JSON for each. See `Manifest.open_rows`."""

    def __init__(self, file: BinaryIO, entries: list[Entry]) -> None:
        self._file = file
        self._entries_by_song = {entry.song: entry for entry in entries}
        self._entries_by_digest = {entry.song_digest: entry for entry in entries}
        self._song_sizes = {entry.song_stamp.split()[0] for entry in entries}

    def find_row(self, song: Path) -> Row | None:
        """Return the stored row for the current content of `song` (an absolute path), even if the file has moved."""
        try:
            stamp = read_stamp(song)
            entry = self._entries_by_song.get(str(song))
            if entry and entry.song_stamp == stamp:
                return entry.row
            if not (song.is_file() and stamp.split()[0] in self._song_sizes):
                return None
            entry = self._entries_by_digest.get(compute_digest(song))
        except OSError, InputError:  # The analysis will report the cause.
            return None
        if entry is None:
            return None
        self.append_entry(replace(entry, song=str(song), song_stamp=stamp))
        return entry.row

    def append_entry(self, entry: Entry) -> None:
        """Store `entry` immediately, so that it survives an interruption."""
        with prefix_errors_with_path(self._file.name):
            self._file.write(_serialize_line(entry))


def read_stamp(path: Path) -> str:
    """Return a text that changes whenever the file, or a file in the directory, does. No content is read."""
    if path.is_dir():
        return _hash_directory(path, read_stamp)
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _compute_result_digest(path: Path) -> str:
    return _hash_directory(path, _compute_result_digest) if path.is_dir() else compute_digest(path)


def _hash_directory(directory: Path, describe_path: Callable[[Path], str]) -> str:
    paths = [path for path in sorted(directory.iterdir()) if path.name not in IGNORED_FILE_NAMES]
    descriptions = [(path.name, describe_path(path)) for path in paths]
    return hashlib.sha256(json.dumps(descriptions).encode()).hexdigest()


def _serialize_line(item: Record | Entry) -> bytes:
    return json.dumps(asdict(item)).encode() + b"\n"


def _read_latest_entries(log_path: Path) -> list[Entry]:
    """Return the last entry for each song, skipping any line that a killed run left incomplete."""
    entries = {}
    with suppress(FileNotFoundError), log_path.open("rb") as file:
        for line in file:
            with suppress(ValueError, TypeError):
                entry = Entry(**json.loads(line))
                entries[entry.song] = entry
    return list(entries.values())


@contextmanager
def _reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield an unused path, which is removed afterwards.

    It is in the result's own `directory`, so that relative paths inside the result are correct, and has no extension,
    so that a search for results does not match it.
    """
    _remove_abandoned_files(directory)
    temporary_path = make_temporary_path(directory)
    try:
        yield temporary_path
    finally:
        _remove_path(temporary_path)


@cache  # Once for each process, since a directory can hold thousands of results.
def _remove_abandoned_files(directory: Path) -> None:
    for path in directory.glob(TEMPORARY_NAME_PATTERN):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > MAX_TEMPORARY_AGE_SECONDS:
                _remove_path(path)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
