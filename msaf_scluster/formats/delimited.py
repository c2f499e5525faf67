"""The line-based formats: .lab, Audacity labels, CSV, beat lists, and lists of sections as users type them.

Reading has three steps. The text is split into rows of fields. Each column gets a role, from a header or else from the
values. The rows then become entries.
"""

import csv
import io
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import dropwhile, islice, pairwise
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from ..errors import InputError
from ..settings import FUNCTIONS
from ..text_formatting import escape_spreadsheet_cell, get_section_labels
from .annotations import FUNCTION_NAMESPACE, LOWER_NAMESPACE, UPPER_NAMESPACE, Annotations, BeatGrid
from .parsing import (
    GAP_TOLERANCE_SECONDS,
    TIME_PATTERN,
    Entry,
    build_annotations,
    clean_label,
    decode_text,
    find_order_error,
    is_time,
    parse_bar_positions,
    parse_beat_times,
    parse_time,
    read_bytes,
)
from .registry import ExportOptions

if TYPE_CHECKING:
    from ..structure import Structure

MAX_LINES = 250_000  # Twelve hours at 300 beats per minute take 216,000.
MAX_TITLE_LINES = 10
MAX_COLUMNS = 100  # Further columns are ignored.
SAMPLE_LINE_COUNT = 200  # Lines from which the separator and the order of label and time are inferred.
MIN_SECTION_SECONDS = 2.0  # If the typical section is shorter, the times are not section starts in seconds.
MAX_SONG_MINUTES = 20  # Assumed where the duration is unknown.
SALAMI_NAMESPACES = {"uppercase": UPPER_NAMESPACE, "lowercase": LOWER_NAMESPACE, "functions": FUNCTION_NAMESPACE}
SALAMI_NAME = re.compile(rf"textfile(\d+)(?:_({'|'.join(SALAMI_NAMESPACES)}))?")
CSV_COLUMNS = (
    "start", "end", "label", "function", "name", "start_bar", "bar_count", "tempo", "confidence", "function_confidence"
)  # fmt: skip

# The headings of each column role, in order of preference.
_HEADINGS = {
    "start": ("start", "begin", "onset", "from", "time", "timestamp", "seconds"),
    "end": ("end", "stop", "offset", "to"),
    "duration": ("duration", "length"),
    "label": ("label", "name", "section", "segment", "function", "text", "value"),
    "function": ("function",),
    "position": ("position", "position in bar", "in bar", "beat", "label", "value"),
}
_NON_LABEL_HEADINGS = ("confidence", "probability", "score")
_HEADING_TEMPLATE = r"(?:(?:section|segment|beat) ?)?{}(?: ?(?:time|in|s|secs?|seconds))*"
_OTHER_UNIT_HEADING = re.compile(r"(start|begin|onset|time) (time )?(in )?(ms|milli\w+|(frame|sample|tick|beat|bar)s?)")

# The column roles that a file without a header can have.
_START_LAYOUT = {"start": 0, "label": 1}
_END_LAYOUT = {"start": 0, "end": 1, "label": 2}
_DURATION_LAYOUT = {"start": 0, "duration": 1, "label": 2}
_REGION_LAYOUT = {"start": 0, "duration": 2, "label": 3}  # Sonic Visualiser's time, value, duration and label.

_NUMBER = re.compile(r"[-+]?[\d.,:\xa0\u202f]+([eE][-+]?\d+)?")
_NOT_A_NUMBER = r"(?i:nan|inf|infinity|n/?a|null|none)\b|#N/A|#[A-Z/0]+[!?]"  # As programs and spreadsheets write it.
_SKIPPED_LINE = re.compile(r'[\s,;"|:-]*$|\\|```')  # An empty row or rule, an Audacity frequency range, a fence.
_COMMENT = re.compile(rf"\s*(?!{_NOT_A_NUMBER})#(?![,;\t])")
# A line that starts with a time, even a malformed one, is not a title: "O.5", "ca. 0.5", "NaN 12".
_DATA_LINE = re.compile(rf"\W*\w?\W?\d|\S+\s\d+[.,]\d|\W?({_NOT_A_NUMBER})\W*($|\d)")

# The punctuation of typed lists. Each pattern is removed from the start of a line, except for its groups.
_TIME = f"(?>{TIME_PATTERN})"
_DASH = "(?:--?>|[-\u2013\u2014\u2192]|to)"
_LIST_MARKER = re.compile(r"^ *(?:\d+[.)]|[-*\u2022]) ++(?=.*\d[:.,]\d)")  # "1. 0:00 Intro"
_TRACK_NUMBER = re.compile(r"^ *(\d{1,3})[ \t,;]++(?=.*\d:\d\d)")  # "01 0:00 Intro"
_CLOCK_TIME = re.compile(r"\d:\d\d")
_OPEN_END = re.compile(rf"(?<=\d:\d\d)(?:{_DASH}| to )end\b")  # "3:10-end Outro"
_TIME_RANGE = re.compile(rf"\d{_DASH}\d|\d:\d\d\D+\d+:\d\d")  # "12-30" or "0:12 to 0:30"
_TIME_PUNCTUATION = (
    re.compile(rf"^ *[\[(*]{{1,2}}({_TIME})(?: *{_DASH} *({_TIME}))?[\])*]{{1,2}}"),  # "[0:00] Intro"
    re.compile(rf"^ *({_TIME}) *{_DASH} *({_TIME})(?=:? |$)"),  # "0:00-0:15 Intro"
    re.compile(rf"^ *({_TIME})(?: +({_TIME}))? *[-\u2013\u2014:|] +(?=\S)"),  # "0:00 - Intro"
)
# Lines with the label first, in order of preference: clock times, seconds, and seconds after a comma.
_LABEL_FIRST_TIMES = (
    r"[-\u2013\u2014\u2192> \t;,:(\[]{1,20}+(?<!\d:)(?:to )?((?:\d+:){1,2}\d+(?:[.,]\d+)?|(?<!\d,)0)",
    r"[:,]?[-\u2013\u2014 \t;(\[]{1,20}+(\d+(?:[.,]\d+)?)",
    r',"?(\d+(?:\.\d+)?)"?',
)
_LABEL_FIRST_TEMPLATE = r"(.*?){start}(?:{end})?[\])]?[\s,;]{{0,20}}"


class _Line(NamedTuple):
    """A line of text and its number, counted from 1."""

    number: int
    text: str


class _Row(NamedTuple):
    """The fields of a line, and its location for error messages."""

    location: str
    fields: list[str]


class _Table(NamedTuple):
    """Data rows, and the column index of each role. `columns` is empty if there is no header."""

    rows: list[_Row]
    columns: dict[str, int]
    separator: str

    def get_column(self, role: str) -> list[str]:
        """Get each row's field of a role, or "" where there is none. Between spaces, a last label takes the rest."""
        if role not in self.columns:
            return [""] * len(self.rows)
        index = self.columns[role]
        takes_rest = role == "label" and self.separator == " " and index == max(self.columns.values())
        return [" ".join(row.fields[index : None if takes_rest else index + 1]) for row in self.rows]


def write_lab(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write the best level as tab-separated start, end and label, which both MIREX and Audacity read.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    labels = get_section_labels(structure.best, options.labels)
    for (start, end), label in zip(structure.best.intervals, labels, strict=True):
        file.write(f"{start:.6f}\t{end:.6f}\t{label}\n".encode())


def write_csv(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write the sections of the best level under the header `CSV_COLUMNS`.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    text = io.StringIO()
    writer = csv.DictWriter(text, CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    labels = get_section_labels(structure.best, options.labels)
    for section, label in zip(structure.sections, labels, strict=True):
        row = section.to_dict()
        row.update(start=f"{section.start:.6f}", end=f"{section.end:.6f}")
        row.update(label=escape_spreadsheet_cell(label), name=escape_spreadsheet_cell(section.name))
        writer.writerow(row)
    file.write(text.getvalue().encode())


def write_beats(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write each beat's time in seconds and bar position, separated by a tab. Position 0 means no bar.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    beats = zip(structure.beats.tolist(), structure.beat_positions.tolist(), strict=True)
    file.write("".join(f"{time:.6f}\t{position}\n" for time, position in beats).encode())


def read_sections(path: Path, duration: float) -> Annotations:
    """Read the one layer of sections in a text file.

    Parameters
    ----------
    path : Path
        Input file. The name of a SALAMI file gives the layer's namespace.
    duration : float
        Duration of the song in seconds, or infinity.

    Returns
    -------
    Annotations
    """
    table = _read_table(path, is_section_list=True)
    if not table.columns:
        table = _fill_missing_ends(_split_integer_pairs(table))
        table = table._replace(columns=_infer_layout(table))
    entries = _convert_dotted_minutes(_parse_entries(table), table, duration)
    _validate_typed_list(entries, table)
    annotations = build_annotations(entries, duration)
    salami_name = SALAMI_NAME.fullmatch(path.stem)
    if salami_name and salami_name[2]:
        layers = (replace(layer, namespace=SALAMI_NAMESPACES[salami_name[2]]) for layer in annotations.layers)
        return Annotations(tuple(layers))
    return annotations


def read_beats(path: Path) -> BeatGrid:
    """Read beat times from the first column and bar positions from the next, unless a header names others.

    Parameters
    ----------
    path : Path
        Input file.

    Returns
    -------
    BeatGrid
    """
    table = _read_table(path, is_section_list=False)
    if len(table.rows) == 1 and sum(map(is_time, table.rows[0].fields)) > 3:
        raise InputError("has all its values on one line, and needs one beat per line")
    if not table.columns:
        has_ends = all(row.fields[:1] == row.fields[1:2] for row in table.rows)  # As Audacity writes points.
        table = table._replace(columns={"start": 0, "position": 2 if has_ends else 1})
    times = parse_beat_times(zip((row.location for row in table.rows), table.get_column("start"), strict=True))
    return BeatGrid(times, parse_bar_positions(table.get_column("position")))


def _parse_entries(table: _Table) -> list[Entry]:
    """Parse each row by the table's column roles."""
    columns = [table.get_column(role) for role in ("start", "end", "duration", "label", "function")]
    entries = []
    for row, start_text, end_text, duration_text, label, function in zip(table.rows, *columns, strict=True):
        start = parse_time(start_text, row.location)
        # Under a header, a row with an empty end is a point, as in a DAW's list of markers and regions.
        if end_text or table.columns is _END_LAYOUT:
            end = parse_time(end_text, row.location)
        else:
            end = start + parse_time(duration_text or 0.0, row.location)
        if table.separator in ",;":
            label = re.sub(r"^'(?=[=+\-@])", "", label)  # The reverse of `escape_spreadsheet_cell`.
        # A label that is exactly a function overrides the function column, which may be left over from before an edit.
        is_stated = bool(function) and function != label and label not in FUNCTIONS
        entries.append(Entry(start, end, clean_label(label), row.location, function=function if is_stated else None))
    return entries


def _infer_layout(table: _Table) -> dict[str, int]:
    """Infer the column roles of a table without a header, from the intervals that each layout would give."""
    rows = table.rows
    if 2 * sum(len(row.fields) > 1 and is_time(row.fields[1]) for row in rows) < len(rows):
        return _START_LAYOUT
    entries = _parse_entries(table._replace(columns=_END_LAYOUT))
    is_valid = find_order_error(entries) is None
    has_regions = all(len(row.fields) > 2 and is_time(row.fields[2]) for row in rows)
    if len(rows) == 1:
        is_region = has_regions and table.separator != " " and len(rows[0].fields) > 3 and rows[0].fields[1].isdigit()
        return _REGION_LAYOUT if is_region else _END_LAYOUT
    if is_valid and (_is_contiguous(entries) or all(entry.is_point for entry in entries)):
        return _END_LAYOUT
    # A first row that starts at 0 fits both an end and a duration, so it is no evidence.
    has_evidence = any(entry.start > 0 for entry in entries[:-1])
    if has_evidence and _is_contiguous(_parse_entries(table._replace(columns=_DURATION_LAYOUT))):
        if is_valid:
            raise InputError(
                "the second column may be ends, with gaps between the sections, or durations: "
                "add the header 'start,end,label' or 'start,duration,label'"
            )
        return _DURATION_LAYOUT
    # A second column that is mostly below the first is not a time. Otherwise a mistyped end is reported as such.
    if 2 * sum(entry.end < entry.start for entry in entries[1:]) <= len(entries[1:]) or _has_shared_times(entries):
        return _END_LAYOUT
    if has_regions:
        return _REGION_LAYOUT
    has_integer_labels = all(not entry.label and entry.end in range(max(len(rows), 9) + 1) for entry in entries)
    is_beat_list = median(following.start - x.start for x, following in pairwise(entries)) < MIN_SECTION_SECONDS
    return _START_LAYOUT if has_integer_labels and not is_beat_list else _END_LAYOUT


def _is_contiguous(entries: list[Entry]) -> bool:
    """Check whether each entry ends where the next starts, within the rounding tolerance."""
    return all(abs(following.start - entry.end) <= GAP_TOLERANCE_SECONDS for entry, following in pairwise(entries))


def _has_shared_times(entries: list[Entry]) -> bool:
    """Check whether at least half of the entries end exactly where the next starts."""
    return 2 * sum(entry.end == following.start for entry, following in pairwise(entries)) >= len(entries) - 1


def _convert_dotted_minutes(entries: list[Entry], table: _Table, duration: float) -> list[Entry]:
    """Read "1.24" as 1:24 if, as seconds, all sections would lie in the first sixtieth of the song.

    Where `duration` is infinite, the criterion is a mean section length under `MIN_SECTION_SECONDS`.
    """
    texts = [text for role in ("start", "end") for text in table.get_column(role) if text]
    last = max(entries, key=lambda entry: entry.start)
    extent = max(last.start, last.end)
    if duration < math.inf:
        is_too_short = extent <= min(duration / 60 + 1, duration / 10)
    else:
        is_too_short = extent < min(MIN_SECTION_SECONDS * (len(entries) - 1), MAX_SONG_MINUTES)
    has_short_decimals = all(re.fullmatch(r"\d+([.,]\d\d?)?", text) for text in texts)
    if not is_too_short or not has_short_decimals or all(map(str.isdigit, texts)):
        return entries
    if "duration" in table.columns or not all(re.fullmatch(r"0|\d+[.,][0-5]\d", text) for text in texts):
        raise InputError(
            f"{last.location}: all sections lie within {extent:g} s, so the times may be minutes: "
            "write minutes and seconds as m:ss, or seconds with three decimals"
        )
    return [entry._replace(start=_to_seconds(entry.start), end=_to_seconds(entry.end)) for entry in entries]


def _validate_typed_list(entries: list[Entry], table: _Table) -> None:
    """Raise `InputError` for the mistakes in a list of m:ss times that would otherwise give wrong sections."""
    if len(entries) == 1 and entries[0].is_point and _CLOCK_TIME.search(entries[0].label):
        raise InputError(f"{entries[0].location}: has several times, and each section needs its own line")
    starts = table.get_column("start")
    ends = table.get_column("end")
    if table.columns is _START_LAYOUT and any(map(_CLOCK_TIME.search, starts)):
        for previous, entry in pairwise(entries):
            if entry.start <= previous.start:
                raise InputError(
                    f"{entry.location}: the starts must increase, but {entry.start:g} s follows {previous.start:g} s"
                )
    if any(map(_CLOCK_TIME.search, starts + ends)):
        for entry, text in zip(entries * 2, starts + ends, strict=True):
            if re.fullmatch(r"(?!0+[.,]00)\d\d?[.,][0-5]\d", text):
                raise InputError(f"{entry.location}: {text!r} among m:ss times may be minutes: write it as m:ss")


def _to_seconds(dotted_minutes: float) -> float:
    """Convert m.ss to seconds."""
    minutes, seconds = divmod(round(100 * dotted_minutes), 100)
    return 60.0 * minutes + seconds


def _split_integer_pairs(table: _Table) -> _Table:
    """Split lines such as "10,20" into start and end if each ends where the next starts, or else raise."""
    if not all(len(row.fields) == 1 and re.fullmatch(r"\d{1,9},\d{1,9}", row.fields[0]) for row in table.rows):
        return table
    rows = [_Row(row.location, row.fields[0].split(",")) for row in table.rows]
    if len(rows) == 1 or any(int(row.fields[1]) != int(following.fields[0]) for row, following in pairwise(rows)):
        raise InputError(
            f"{rows[0].location}: {table.rows[0].fields[0]!r} may be a start and an end, or one time with a decimal "
            "comma: add a header such as 'start,end' or 'start,label', or write decimal points"
        )
    return _Table(rows, {}, ",")


def _fill_missing_ends(table: _Table) -> _Table:
    """Where some rows start with two m:ss times, make each row that has only a start a point."""
    if any(sum(is_time(field) and ":" in field for field in row.fields[:2]) == 2 for row in table.rows):
        for row in table.rows:
            if len(row.fields) == 1 or not row.fields[1][0].isdigit():
                row.fields.insert(1, row.fields[0])
    return table


def _read_table(path: Path, *, is_section_list: bool) -> _Table:
    """Split a file into rows. A list of sections without a header may have the syntax of a typed list."""
    text = decode_text(read_bytes(path))
    texts = list(islice(io.StringIO(text, newline=None), MAX_LINES + 1))
    if len(texts) > MAX_LINES:
        raise InputError(f"is over the limit of {MAX_LINES:,} lines for an annotation")
    texts = [_convert_markdown_row(line) for line in texts]
    lines = [_Line(number, line) for number, line in enumerate(texts, 1) if not _SKIPPED_LINE.match(line)]
    uncommented = [line for line in lines if not _COMMENT.match(line.text)]
    table = _split_delimited_header(lines, uncommented) or _split_spaced_header(uncommented)
    if table is None:
        data_lines = _normalize_typed_list(uncommented) if is_section_list else uncommented
        table = _split_headerless(data_lines, prefer_commas=path.suffix.lower() == ".csv")
    if not table.rows:
        raise InputError("is not text: save it as UTF-8" if "\0" in text else "no line starts with a time in seconds")
    return table


def _convert_markdown_row(text: str) -> str:
    """Separate the cells of a Markdown table's row by tabs, and return any other line unchanged."""
    return text.strip().strip("|").replace("|", "\t") if text.startswith("|") else text


def _split_delimited_header(lines: list[_Line], uncommented: list[_Line]) -> _Table | None:
    """Split the rows under a header with tabs, semicolons or commas. Return None if there is no such header."""
    for header in uncommented[:MAX_TITLE_LINES]:
        # A line with a time is not a header, even if its label looks like one: "12.5 chorus, start".
        if is_time(header.text.split()[0]) or any(_has_time(header, separator) for separator in "\t;,"):
            continue
        for separator in "\t;,":
            if separator not in header.text:
                continue
            names = _parse_csv([header], separator)[0].fields[:MAX_COLUMNS]
            headings = [re.sub(r"[\W_]+", " ", name.lower()).strip() for name in names]
            columns = _find_columns(headings)
            if "start" in columns:
                body = (line for line in lines if line.number > header.number)
                body = (line for line in body if not _is_comment(line, separator, columns["start"]))
                return _Table(_parse_csv(list(body), separator), columns, separator)
            for name, heading in zip(names, headings, strict=True):
                if _OTHER_UNIT_HEADING.fullmatch(heading):
                    raise InputError(f"line {header.number}: times must be in seconds, and the column {name!r} is not")
    return None


def _split_spaced_header(lines: list[_Line]) -> _Table | None:
    """Split the rows under a header with spaces. It could be a title, so each word must be a heading."""
    headings = lines[0].text.lower().split()[:MAX_COLUMNS] if len(lines) > 1 else []
    columns = _find_columns(headings)
    if len(headings) < 2 or "start" not in columns or not set(headings) <= set().union(*_HEADINGS.values()):
        return None
    rows = [_Row(f"line {line.number}", line.text.strip().split(None, len(headings) - 1)) for line in lines[1:]]
    table = _Table(rows, columns, " ")
    return table if is_time(table.get_column("start")[0]) else None


def _find_columns(headings: list[str]) -> dict[str, int]:
    """Map each role to the index of its preferred heading. The default label is the next column without a role."""
    columns = {}
    for role, words in _HEADINGS.items():
        patterns = [_HEADING_TEMPLATE.format(word) for word in words]
        indices = [i for pattern in patterns for i, heading in enumerate(headings) if re.fullmatch(pattern, heading)]
        if indices:
            columns[role] = indices[0]
    if "start" in columns and "label" not in columns:
        unused = (i for i in range(columns["start"], len(headings)) if i not in columns.values())
        columns["label"] = next((i for i in unused if headings[i] not in _NON_LABEL_HEADINGS), len(headings))
    return columns


def _normalize_typed_list(lines: list[_Line]) -> list[_Line]:
    """Rewrite each line as times followed by the label, without list markers, brackets and dashes."""
    lines = [_Line(line.number, _OPEN_END.sub("", _LIST_MARKER.sub("", line.text)).rstrip("\n")) for line in lines]
    track_numbers = [int(match[1]) for match in map(_TRACK_NUMBER.match, (line.text for line in lines)) if match]
    if len(track_numbers) > max(1, len(lines) / 2) and track_numbers == list(range(1, len(track_numbers) + 1)):
        lines = [_Line(line.number, _TRACK_NUMBER.sub("", line.text)) for line in lines]
    sample = [_strip_time_punctuation(line.text) for line in lines[:SAMPLE_LINE_COUNT]]
    label_first_count = sum(not re.match(rf'[\s",;]*{_TIME}', text) for text in sample)
    syntax = _find_label_first_syntax(sample) if 2 * label_first_count > len(sample) else None
    if syntax is not None:
        return _move_labels_last(lines, syntax)
    return [_Line(line.number, _strip_time_punctuation(line.text)) for line in lines]


def _find_label_first_syntax(texts: list[str]) -> re.Pattern[str] | None:
    """Find the pattern of a label, a start and an optional end that most of `texts` match, if there is one."""

    def match_texts(time: str) -> list[re.Match[str]]:
        pattern = _LABEL_FIRST_TEMPLATE.format(start=time, end=time)
        return list(filter(None, (re.fullmatch(pattern, text) for text in texts)))

    time = max(_LABEL_FIRST_TIMES, key=lambda time: len(match_texts(time)))
    matches = match_texts(time)
    if 2 * len(matches) <= len(texts):
        return None
    # Without evidence of ends, the first of two numbers belongs to the label, as in "Verse 1 12".
    has_ends = (
        all(match[3] for match in matches)
        or any(match[3] and _TIME_RANGE.search(match.string, match.start(2)) for match in matches)
        or any(match[3] == following[2] for match, following in pairwise(matches))
    )
    return re.compile(_LABEL_FIRST_TEMPLATE.format(start=time, end=time if has_ends else ""))


def _strip_time_punctuation(text: str) -> str:
    """Replace the brackets and dashes around the leading times of a line by spaces."""
    for pattern in _TIME_PUNCTUATION:
        text = pattern.sub(r"\1 \2 ", text)
    return text


def _move_labels_last(lines: Iterable[_Line], syntax: re.Pattern[str]) -> list[_Line]:
    """Rewrite label-first lines as tab-separated start, end and label. The starts must not decrease."""
    result: list[_Line] = []
    previous_start = 0.0
    for line in lines:
        match = syntax.fullmatch(line.text)
        if match is None and result:
            raise InputError(f"line {line.number}: expected a label and a time, not {line.text!r:.40}")
        if match is None:
            continue
        label = match[1]
        times = [time for time in match.groups()[1:] if time]
        start = parse_time(times[0], f"line {line.number}")
        if start < previous_start:
            raise InputError(f"line {line.number}: the section starts at {start:g}, before the one above it")
        previous_start = start
        result.append(_Line(line.number, "\t".join([times[0], times[-1], clean_label(label).strip('"')])))
    if all(re.match(r"[1-9]\d*\t", line.text) for line in result) and previous_start <= len(result):
        raise InputError(f"line {result[0].number}: the numbers count the sections, and each also needs a start time")
    return result


def _split_headerless(lines: list[_Line], *, prefer_commas: bool) -> _Table:
    """Split the lines after any titles at the separator that leaves most of them starting with a time."""
    lines = list(dropwhile(lambda line: not _DATA_LINE.match(line.text), lines))
    separators = "\t;, " if prefer_commas else "\t; ,"
    separator = max(separators, key=lambda separator: _score_separator(lines[:SAMPLE_LINE_COUNT], separator))
    # After a tab or a space a label is literal, including its quotation marks, unless the times are quoted too.
    if separator in ";," or any(line.text.startswith('"') for line in lines[:1]):
        rows = _parse_csv(lines, separator)
    else:
        delimiter = None if separator == " " else separator
        rows = [_Row(f"line {number}", [field.strip() for field in text.split(delimiter)]) for number, text in lines]
    # Empty fields are dropped, but a row with more leading ones than the others has no time.
    indents = [next((i for i, field in enumerate(row.fields) if field), 0) for row in rows]
    margin = min(indents, default=0)
    for row, indent in zip(rows, indents, strict=True):
        fields = [field for field in row.fields if field]
        row.fields[:] = ["", *fields] if indent > margin or not fields else fields
    _reject_row_numbers([row.fields for row in rows])
    return _Table(rows, {}, separator)


def _score_separator(lines: list[_Line], separator: str) -> tuple[int, bool]:
    """Count the lines that start with a time when split at `separator`, and check whether all start with two."""
    first_count = 0
    # A comma between two integers may be a decimal comma, so there a second time is no evidence.
    has_second_times = separator != ","
    for line in lines:
        fields = line.text.split(None, 2) if separator == " " else [*filter(None, _split_fields(line, separator))]
        # A field before a tab or semicolon is one number even if it cannot be parsed, such as "1.075,25".
        is_number = _NUMBER.fullmatch if separator in "\t;" and len(fields) > 1 else is_time
        first, second, *_ = [*fields, "", ""]
        first_count += bool(is_number(first))
        has_second_times &= bool(is_number(second))
    return first_count, has_second_times


def _parse_csv(lines: list[_Line], separator: str) -> list[_Row]:
    """Parse lines as CSV. A quoted label may contain a line break, but not the following rows."""
    reader = csv.reader((line.text.rstrip("\n") + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows = []
    index = 0
    try:
        for fields in reader:
            continuation = lines[index + 1 : reader.line_num]
            # The line that closes a quoted label has an odd number of quotation marks.
            complete_lines = (line for line in continuation if separator in line.text and line.text.count('"') % 2 == 0)
            if any(_has_time(line, separator) for line in complete_lines):
                raise csv.Error("a quotation mark is not closed")
            rows.append(_Row(f"line {lines[index].number}", [field.strip() for field in fields]))
            index = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {lines[index].number}: {error}") from None
    return rows


def _split_fields(line: _Line, separator: str) -> list[str]:
    """Split a line without CSV quoting rules, which is enough to recognize times."""
    return [field.strip().strip('"').strip() for field in line.text.split(separator, MAX_COLUMNS)]


def _has_time(line: _Line, separator: str) -> bool:
    """Check whether any field of a line is a time."""
    return any(map(is_time, _split_fields(line, separator)))


def _is_comment(line: _Line, separator: str, start_column: int) -> bool:
    """Check for a comment. A row such as "#1 Intro" is not one, since it has a time in `start_column`."""
    if not _COMMENT.match(line.text):
        return False
    return not any(map(is_time, _split_fields(line, separator)[start_column : start_column + 1]))


def _reject_row_numbers(rows: list[list[str]]) -> None:
    """Raise `InputError` if the first column counts the rows and the second holds times."""
    is_counter = any(all(row[0] == str(i) for i, row in enumerate(rows, origin)) for origin in (0, 1))
    if is_counter and len(rows) > 2 and any(is_time(row[1]) and not row[1].isdigit() for row in rows if row[1:]):
        raise InputError("the first column numbers the rows: remove it, so that each line starts with a time")
