"""Safe output: atomic writes, overwrite protection, and error messages that name the file.

Every audio file that the package writes holds a provenance tag in its comment field. The tag identifies the source
recording and has a checksum of the rest of the file, so `check_destination` can tell an unmodified output of the same
recording from any other audio file.
"""

import codecs
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

type InputData = str | os.PathLike[str] | Buffer  # A file, or its bytes or samples in memory.

TEMPORARY_NAME_PATTERN = ".partial-" + "[0-9a-f]" * 12
HEADER_SIZE = 4096  # Bytes that are read to classify an existing file.
TAG_DIGEST_LENGTH = 16  # Hexadecimal digits of each digest in a provenance tag.
PROVENANCE_PATTERN = re.compile(rb"msaf-scluster source=(?P<source>[0-9a-f]{16}) checksum=(?P<checksum>[0-9a-f]{16})")
# The start of the binary formats other than audio and MIDI that the package writes: PNG, PDF and a ZIP of .npy files.
RESULT_SIGNATURE = re.compile(rb"\x89PNG|%PDF|PK\x03\x04.{26}[\w./-]+\.npy", re.DOTALL)
# The start of a library's CSV or JSON Lines table, or of a Rekordbox collection that has other than one track.
LIBRARY_PATTERN = re.compile(rb'^\W*path\W+duration\W+tempo\W|^\{"path": .*"highlight": |<COLLECTION Entries="(?!1")')
# For text formats in which other programs keep their data: a pattern of the format, and one of the package's output.
SHARED_FORMAT_PATTERNS = (
    (rb"<DJ_PLAYLISTS", rb'<PRODUCT Name="msaf-scluster"'),
    (rb"(?im)^\s*TRACK \d+ AUDIO", rb"^TITLE .*\nFILE .*\n  TRACK 01 AUDIO\n    TITLE .*\n    INDEX 01 "),
)
MAX_MARKER_FILE_BYTES = 1 << 22  # A larger MIDI file holds more than a tempo map and markers.


def make_temporary_path(directory: Path) -> Path:
    """Make a unique hidden path for an output that is still being written.

    Parameters
    ----------
    directory : Path
        Parent of the path.

    Returns
    -------
    Path
        Its name matches `TEMPORARY_NAME_PATTERN`. Nothing is created.
    """
    return directory / f".partial-{os.urandom(6).hex()}"


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Replace `path` by a temporary file if the ``with`` block succeeds.

    Parameters
    ----------
    path : path-like
        The destination. A device or pipe cannot be replaced, so it receives a copy of the finished file.

    Yields
    ------
    Path
        The temporary file to write. It has no extension, so a search for results does not match it.
    """
    destination = Path(path)
    if destination.exists() and not destination.is_file():
        with tempfile.TemporaryDirectory() as directory:
            temporary_path = make_temporary_path(Path(directory))
            yield temporary_path
            with temporary_path.open("rb") as finished_file, destination.open("wb") as device:
                shutil.copyfileobj(finished_file, device)
        return
    destination = destination.resolve()
    temporary_path = make_temporary_path(destination.parent)
    try:
        yield temporary_path
        if destination.exists():
            shutil.copymode(destination, temporary_path)
        temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` if the ``with`` block succeeds.

    Parameters
    ----------
    path : path-like
        The destination. An `OSError` in the block becomes an `InputError` that starts with it.

    Yields
    ------
    BinaryIO
        A seekable, readable temporary file.
    """
    with (
        prefix_errors_with_path(path, OSError),
        replace_atomically(path) as temporary_path,
        temporary_path.open("w+b") as file,
    ):
        yield file


@contextmanager
def prefix_errors_with_path(path: str | os.PathLike[str], error_type: type[Exception] = InputError) -> Iterator[None]:
    """Convert errors in the ``with`` block to an `InputError` whose message starts with `path`.

    Parameters
    ----------
    path : path-like
        The file that the block reads or writes. It becomes the `path` attribute of the error.
    error_type : type
        The exception type to convert besides `OSError`.
    """
    try:
        yield
    except (OSError, error_type) as error:
        prefixed_error = InputError(f"{path}: {getattr(error, 'strerror', None) or error}")
        prefixed_error.path = path
        raise prefixed_error from None


def check_destination(
    path: Path, inputs: Iterable[InputData | None] = (), *, overwrite: bool = False, source_id: str | None = None
) -> None:
    """Check, before any work, that `path` can be written and that writing it loses no recording.

    Parameters
    ----------
    path : Path
        The output file.
    inputs : iterable of path-like, buffer or None
        All that the output is computed from, including the audio. An input is never replaced. An audio file that the
        package wrote from one of them, and that is unmodified, may be replaced.
    overwrite : bool
        Allow replacing any other protected file.
    source_id : str, optional
        `compute_source_id` of the audio input, if it is already known.

    Raises
    ------
    InputError
        If `path` is not writable, is an input, or is a protected file.
    """
    sources = [source for source in inputs if source is not None and not _is_missing_file(source)]
    with prefix_errors_with_path(path):
        if path.is_dir():
            raise InputError("is a directory; expected a file name")
        if not path.parent.is_dir():
            raise InputError(f"cannot be written, because there is no directory {path.parent}")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError("cannot be written: permission denied")
        if not path.exists():
            return
        if any(_is_same_file(path, source) for source in sources):
            raise InputError("is an input, and would be overwritten")
        if overwrite or not path.is_file():
            return
        with path.open("rb") as file:
            header = file.read(HEADER_SIZE)
        if LIBRARY_PATTERN.search(header):
            raise InputError("holds a whole library; use --force or overwrite=True to replace it")
        if not _is_protected_type(path, header):
            return
        existing_id = read_source_id(path)
        if existing_id is None:
            description = "a recording, collection or other data file that is not an unmodified output of msaf-scluster"
        elif existing_id != source_id and existing_id not in map(compute_source_id, sources):
            description = "audio that was written from another recording"
        else:
            return
        raise InputError(f"is {description}; use --force or overwrite=True to replace it")


def compute_digest(path: str | os.PathLike[str]) -> str:
    """Compute the SHA-256 digest of a file.

    Parameters
    ----------
    path : path-like
        The file to read.

    Returns
    -------
    str
        64 hexadecimal digits.
    """
    with prefix_errors_with_path(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_source_id(source: InputData) -> str:
    """Compute the identifier of a recording that provenance tags hold.

    Parameters
    ----------
    source : path-like or buffer
        A file, its bytes or its samples. Only the content counts, so a renamed file keeps its identifier.

    Returns
    -------
    str
        `TAG_DIGEST_LENGTH` hexadecimal digits.
    """
    if isinstance(source, str | os.PathLike):
        return compute_digest(source)[:TAG_DIGEST_LENGTH]
    view = memoryview(source)
    return hashlib.sha256(view if view.c_contiguous else view.tobytes("A")).hexdigest()[:TAG_DIGEST_LENGTH]


def format_provenance_tag(source_id: str) -> str:
    """Format the comment for a new audio file, with a placeholder that `write_provenance_checksum` fills in.

    Parameters
    ----------
    source_id : str
        From `compute_source_id`.

    Returns
    -------
    str
        Text that matches `PROVENANCE_PATTERN`.
    """
    return f"msaf-scluster source={source_id} checksum={'0' * TAG_DIGEST_LENGTH}"


def write_provenance_checksum(file: BinaryIO) -> None:
    """Fill in the checksum in the provenance tag of a finished audio file.

    Parameters
    ----------
    file : BinaryIO
        Seekable, readable and writable. A file without a tag stays unchanged.
    """
    tag = _find_provenance_tag(file)
    if tag:
        checksum = _compute_checksum(file, tag.end())
        file.seek(tag.start("checksum"))
        file.write(checksum)


def read_source_id(path: Path) -> str | None:
    """Read which recording an audio output was written from.

    Parameters
    ----------
    path : Path
        An existing file.

    Returns
    -------
    str or None
        The identifier of the source. None if the package did not write the file, or if it was modified afterwards.
    """
    with path.open("rb") as file:
        tag = _find_provenance_tag(file)
        if tag and tag["checksum"] == _compute_checksum(file, tag.end()):
            return tag["source"].decode()
    return None


def _find_provenance_tag(file: BinaryIO) -> re.Match[bytes] | None:
    """Search the header of `file`. The offsets of the match are file offsets."""
    file.seek(0)
    return PROVENANCE_PATTERN.search(file.read(HEADER_SIZE))


def _compute_checksum(file: BinaryIO, offset: int) -> bytes:
    """Compute `TAG_DIGEST_LENGTH` hexadecimal digits from the bytes of `file` from `offset` on."""
    file.seek(offset)
    checksum = hashlib.sha256()
    for chunk in iter(partial(file.read, 1 << 18), b""):
        checksum.update(chunk)
    return checksum.hexdigest()[:TAG_DIGEST_LENGTH].encode()


def _is_protected_type(path: Path, header: bytes) -> bool:
    """Whether a file is another program's collection, cue sheet or MIDI, or neither UTF-8 text nor a non-audio output.

    No audio decoder is consulted, so damaged and DRM-protected recordings are covered too.
    """
    if header.startswith(b"MThd"):
        return not _is_marker_file(path)
    for format_pattern, output_pattern in SHARED_FORMAT_PATTERNS:
        if re.search(format_pattern, header):
            return not re.search(output_pattern, header)
    try:
        is_text = "\0" not in codecs.getincrementaldecoder("utf-8")().decode(header)
    except UnicodeDecodeError:
        is_text = False
    return not (is_text or RESULT_SIGNATURE.match(header))


def _is_marker_file(path: Path) -> bool:
    """Whether a MIDI file is valid and has only meta events, as the package's own have."""
    from mido import KeySignatureError, MidiFile

    if path.stat().st_size > MAX_MARKER_FILE_BYTES:
        return False
    try:
        return all(message.is_meta for track in MidiFile(path).tracks for message in track)
    except EOFError, KeySignatureError, LookupError, OSError, ValueError:
        return False


def _is_same_file(path: Path, source: InputData) -> bool:
    """Whether `source` is the existing file `path` under any name, or is its content."""
    if isinstance(source, str | os.PathLike):
        return path.samefile(source)
    has_same_size = path.is_file() and path.stat().st_size == memoryview(source).nbytes
    return has_same_size and compute_source_id(path) == compute_source_id(source)


def _is_missing_file(source: InputData) -> bool:
    """Whether `source` is a path that does not exist."""
    return isinstance(source, str | os.PathLike) and not Path(source).exists()
