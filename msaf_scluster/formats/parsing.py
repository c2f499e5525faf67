"""What the readers share: parsing of text, labels, times and beats, and conversion of entries to sections.

The entries of a file may be points, overlap slightly or leave gaps.
"""

import gzip
import math
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..level import NO_FUNCTION, SILENCE_INDEX, Level
from ..settings import FUNCTIONS
from .annotations import Annotations, BeatGrid, Layer, find_function_index, split_function_suffix

MAX_TEXT_MEGABYTES = 16
MAX_JSON_MEGABYTES = 64  # Twelve hours of beats take 10 MB as JAMS.
MAX_NEGATIVE_SECONDS = 0.25  # Public datasets that were shifted to fit the audio can start this long before 0.
MAX_BAR_POSITION = 32  # A column with larger values numbers the beats or bars of the whole song.
TIME_PATTERN = r"(?:\d+:){0,2}[-+]?(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:[eE][-+]?\d+)?"  # [[h:]m:]s

_TIME = re.compile(TIME_PATTERN)
_BAR_POSITION = re.compile(r"(\d{1,6})(?:\.0*)?|\d+[.:](\d{1,2})")  # "3", or Sonic Visualiser's bar and beat, "12.3".
_LETTERS = "[A-Z]{1,2}"
_NUMBERED_NAME = re.compile(  # `Section.name`, as in "Verse 2", "B 1" and "Chorus 2 (B1)".
    rf"((?P<function>{'|'.join(map(str.capitalize, FUNCTIONS))})|{_LETTERS})( \d+)?( \((?P<phrase>{_LETTERS}\d+)\))?"
)

GAP_TOLERANCE_SECONDS = 1.0  # A shorter gap or overlap between sections is a rounding or drawing error.
MAX_POINT_SECONDS = 0.25  # A shorter entry is a point that was set with a moving mouse.
MAX_OVERRUN_SECONDS = 10.0  # Another edition of a song may be longer by this plus MAX_OVERRUN_FRACTION.
MAX_OVERRUN_FRACTION = 0.1


def read_bytes(path: Path, max_megabytes: int = MAX_TEXT_MEGABYTES) -> bytes:
    """Read a file, and decompress it if it is a .jamz file. An empty or oversized file raises `InputError`.

    Parameters
    ----------
    path : Path
        Input file.
    max_megabytes : int
        Size limit after decompression.

    Returns
    -------
    bytes
    """
    max_bytes = max_megabytes << 20
    try:
        with gzip.open(path) if path.suffix.lower() == ".jamz" else path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except (EOFError, zlib.error) as error:
        raise InputError(f"cannot be decompressed: {error}") from None
    if not data:
        raise InputError("is empty")
    if len(data) > max_bytes:
        raise InputError(f"is over the limit of {max_megabytes} MB for an annotation in this format")
    return data


def decode_text(data: bytes) -> str:
    """Decode text.

    Parameters
    ----------
    data : bytes
        UTF-8, UTF-16 with a byte-order mark, or Windows-1252.

    Returns
    -------
    str
    """
    from bs4 import UnicodeDammit  # Slow to import, and most runs read no annotation.

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


@contextmanager
def reject_malformed(expected: str) -> Iterator[None]:
    """Convert the errors of accessing a missing or mistyped field of a document into `InputError`.

    Parameters
    ----------
    expected : str
        What the document should be, such as "a JAMS file".
    """
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"is not {expected}: {error} is missing") from None
    except (ArithmeticError, AttributeError, IndexError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"is not {expected}: {error}") from None


def clean_label(value: object) -> str:
    """Normalize a label to one trimmed line in Unicode form NFC.

    Parameters
    ----------
    value : object
        The label in the file. None stands for no label.

    Returns
    -------
    str
    """
    text = "" if value is None else unicodedata.normalize("NFC", str(value))
    return re.sub(r"[\x00-\x1f\x7f-\xa0]", " ", text).strip()


def is_time(text: str) -> bool:
    """Check whether a text has the syntax that `parse_time` accepts.

    Parameters
    ----------
    text : str
        A field without surrounding spaces.

    Returns
    -------
    bool
    """
    return _TIME.fullmatch(text) is not None


def parse_time(value: object, location: str) -> float:
    """Parse a time, or raise `InputError`.

    Parameters
    ----------
    value : object
        A number, or a text of seconds with a decimal point or comma, or of the form [h:]m:ss.
    location : str
        Position in the file, for the error message.

    Returns
    -------
    float
        Seconds, finite and not negative.
    """
    if isinstance(value, float):
        time = value
    elif is_time(str(value).strip()):
        time = 0.0
        for component in str(value).replace(",", ".").split(":"):
            time = 60 * time + float(component)
    else:
        raise InputError(f"{location}: expected a time in seconds, not {value!r:.40}")
    if not -MAX_NEGATIVE_SECONDS <= time < math.inf:
        raise InputError(f"{location}: a time must be finite and not negative, not {time:g}")
    return max(0.0, time)


def parse_beat_times(values: Iterable[tuple[str, object]]) -> np.ndarray:
    """Parse beat times, which must increase.

    Parameters
    ----------
    values : iterable of (str, object)
        Each beat's position in the file, and its time as `parse_time` takes it.

    Returns
    -------
    np.ndarray, shape (beat_count,)
        Seconds.
    """
    times: list[float] = []
    for location, value in values:
        time = parse_time(value, location)
        if times and time <= times[-1]:
            raise InputError(f"{location}: beat times must increase, but {time:g} follows {times[-1]:g}")
        times.append(time)
    return np.array(times)


def parse_bar_positions(values: Sequence[object]) -> np.ndarray | None:
    """Interpret the values beside beats as bar positions, if most of them count up or restart.

    Parameters
    ----------
    values : sequence
        One value per beat: a number counted from 0 or 1, or bar and beat such as "12.3".

    Returns
    -------
    np.ndarray of shape (beat_count,), or None
        Positions from 1, with 0 for a beat that has none. None if the values are not bar positions.
    """
    matches = (_BAR_POSITION.fullmatch(str(value)) for value in values)
    numbers = np.array([int(match[1] or match[2]) if match else -1 for match in matches])
    previous = numbers[:-1]
    current = numbers[1:]
    restarts = current[previous > 1]
    origin = 0 if np.sum(restarts == 0) > np.sum(restarts == 1) else 1
    is_increment = (previous >= origin) & (current == previous + 1)
    is_restart = (previous > origin) & (current == origin)
    is_numbered = np.maximum(previous, current) >= origin
    is_regular = 2 * np.sum(is_increment | is_restart) > np.sum(is_numbered)
    if not is_regular or origin not in numbers or numbers.max() > MAX_BAR_POSITION:
        return None
    return np.maximum(numbers - origin + 1, 0)


class Entry(NamedTuple):
    """A labelled interval in a file, or a point if it ends where it starts.

    Attributes
    ----------
    start, end : float
        Seconds.
    label : str
        Name of the section.
    location : str
        Position in the file, for error messages.
    confidence : float or None
        Confidence of the start, from 0 to 1.
    function : str or None
        The function if the file states it apart from the label, with "" for no function.
    function_confidence : float or None
        Confidence of the function, from 0 to 1.
    """

    start: float
    end: float
    label: str
    location: str
    confidence: float | None = None
    function: str | None = None
    function_confidence: float | None = None

    @property
    def is_point(self) -> bool:
        """Whether the entry is shorter than `MAX_POINT_SECONDS`."""
        return self.end - self.start < MAX_POINT_SECONDS


def find_order_error(entries: Iterable[Entry]) -> str | None:
    """Find an interval that ends before its start or overlaps another.

    Parameters
    ----------
    entries : iterable of Entry
        In any order.

    Returns
    -------
    str or None
        The error message, or None if the intervals are consistent.
    """
    entries = _sort_entries(entries)
    for entry in entries:
        if entry.end < entry.start - MAX_POINT_SECONDS:
            return (
                f"{entry.location}: the section ends at {entry.end:g}, before its start at {entry.start:g}. "
                "If the second column is not the end, name the columns in a header"
            )
    for previous, entry in pairwise(entry for entry in entries if not entry.is_point):
        if previous.end - entry.start > GAP_TOLERANCE_SECONDS:
            return f"{entry.location}: the section starts at {entry.start:g}, inside the one of {previous.location}"
    return None


def build_annotations(entries: Sequence[Entry], duration: float, beats: BeatGrid | None = None) -> Annotations:
    """Build the content of a file that has one layer. Inconsistent intervals raise `InputError`.

    Parameters
    ----------
    entries : sequence of Entry
        In any order. A label may end in a bracketed function, as in "C [pre-chorus]".
    duration : float
        Duration of the song in seconds, or infinity.
    beats : BeatGrid or None
        The file's beats.

    Returns
    -------
    Annotations
        With one layer, or none if there are no sections.
    """
    message = find_order_error(entries)
    if message is not None:
        raise InputError(message)
    entries = [_extract_function(entry) for entry in entries]
    level = build_level(entries, duration)
    if level is None:
        return Annotations(beats=beats)
    return Annotations((Layer(level, has_explicit_functions=any(entry.function == "" for entry in entries)),), beats)


def build_marker_annotations(
    markers: Iterable[Entry], end: float, duration: float, beats: BeatGrid | None = None
) -> Annotations:
    """Build the content of a file in which every marker starts a section, and may have a numbered name.

    Parameters
    ----------
    markers : iterable of Entry
        Points, in any order.
    end : float
        End of the last section in seconds, or infinity.
    duration, beats
        As for `build_annotations`.

    Returns
    -------
    Annotations
    """
    markers = _sort_entries(map(parse_numbered_name, markers))
    ends = [marker.start for marker in markers[1:]] + [end]
    entries = [marker._replace(end=max(marker.start, end)) for marker, end in zip(markers, ends, strict=False)]
    return build_annotations(entries, duration, beats)


def parse_numbered_name(entry: Entry) -> Entry:
    """Replace a numbered name by its section's type, so that repeats have equal labels.

    Parameters
    ----------
    entry : Entry
        A chapter or a marker.

    Returns
    -------
    Entry
        "Verse 2" becomes "Verse", and "Chorus 2 (B1)" becomes "B1" with the function chorus. Other labels are kept.
    """
    match = _NUMBERED_NAME.fullmatch(entry.label)
    if match is None:
        return entry
    return entry._replace(label=match["phrase"] or match[1], function=match["function"])


def build_level(entries: Iterable[Entry], duration: float) -> Level | None:
    """Build contiguous sections from time 0 to the end of the last entry.

    Parameters
    ----------
    entries : iterable of Entry
        In any order. A point starts a section that lasts until the next entry, or until `duration`.
    duration : float
        Duration of the song in seconds, or infinity.

    Returns
    -------
    Level or None
        An interval that no entry covers has the name "". None if there are no sections.
    """
    entries = _drop_inner_points(_sort_entries(entries))
    if not entries:
        return None
    _validate_extent(entries[-1], duration)
    sections: list[Entry] = []
    time = 0.0
    for entry, end in zip(entries[: _find_end_marker(entries)], _compute_ends(entries, duration), strict=False):
        if end <= entry.start:
            continue
        if entry.start > time:
            sections.append(Entry(time, entry.start, "", entry.location))
        sections.append(entry)
        time = end
    if not sections:
        return None
    level = Level.from_names([*(entry.start for entry in sections), time], (entry.label for entry in sections))
    functions = np.array([find_function_index(x.label if x.function is None else x.function) for x in sections])
    has_functions = any(entry.function is not None for entry in sections)
    has_functions |= not np.isin(functions, [NO_FUNCTION, SILENCE_INDEX]).all()
    confidences = [entry.confidence for entry in sections]
    function_confidence = np.array([entry.function_confidence for entry in sections], dtype=float)
    return replace(
        level,
        function_confidence=None if np.isnan(function_confidence).all() else function_confidence,
        function_indices=functions if has_functions else None,
        start_probability=None if None in confidences else np.array(confidences),
    )


def _sort_entries(entries: Iterable[Entry]) -> list[Entry]:
    """Sort by start and end, and keep the file order of equal intervals."""
    return sorted(entries, key=lambda entry: (entry.start, entry.end))


def _extract_function(entry: Entry) -> Entry:
    """Move a bracketed function from the label to the `function` field."""
    label, function = split_function_suffix(entry.label)
    return entry if function is None else entry._replace(label=label, function=function)


def _drop_inner_points(entries: list[Entry]) -> list[Entry]:
    """Drop the points well inside an interval of sorted `entries`: they are comments, and start no section."""
    kept = []
    covered_until = 0.0
    for entry in entries:
        if not (entry.is_point and entry.start < covered_until - GAP_TOLERANCE_SECONDS):
            kept.append(entry)
            covered_until = entry.end
    return kept


def _find_end_marker(entries: list[Entry]) -> int:
    """Find the index of the point labelled "end" that closes a Harmonix or SALAMI file, or else ``len(entries)``.

    Only further such points, or points at the same time as one, may follow it.
    """
    marker_index = len(entries)
    for index, entry in reversed(list(enumerate(entries))):
        is_end = entry.label.lower() == "end"
        is_at_last_time = entries[-1].start - entry.start < MAX_POINT_SECONDS
        if not entry.is_point or not (is_at_last_time or (is_end and marker_index < len(entries))):
            break
        if is_end:
            marker_index = index
    return marker_index


def _compute_ends(entries: list[Entry], duration: float) -> list[float]:
    """Compute the time in seconds at which the section of each of the sorted `entries` ends."""
    ends = [
        following.start if entry.is_point or following.start - entry.end < GAP_TOLERANCE_SECONDS else entry.end
        for entry, following in pairwise(entries)
    ]
    last = entries[-1]
    # A short interval that adjoins the previous one is not a point: MSAF ends its estimates with one.
    is_detached = len(entries) > 1 and last.start - entries[-2].end >= MAX_POINT_SECONDS
    is_open_ended = last.end <= last.start or (last.is_point and is_detached)
    return [*ends, duration if is_open_ended else last.end]


def _validate_extent(last: Entry, duration: float) -> None:
    """Raise `InputError` if the last entry ends far past `duration` seconds."""
    if last.end > (1 + MAX_OVERRUN_FRACTION) * duration + MAX_OVERRUN_SECONDS:
        raise InputError(
            f"{last.location}: the sections run to {last.end:g} s, far past the end of the song at {duration:.1f} s: "
            "they must be in seconds, and of this recording"
        )
