"""Write one file for a whole library: a table with a row for each song, or a Rekordbox collection."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import check_destination, compute_digest, prefix_errors_with_path
from ..rhythm.constraints import TempoOption
from ..settings import DEFAULT_SETTINGS, LevelName, Method, Settings
from ..text_formatting import escape_spreadsheet_cell
from .job_config import JobConfig
from .library import Library, normalize_path, strip_path_prefix
from .manifest import Entry, Manifest, Record, Row, read_stamp

TABLE_SUFFIXES = (".csv", ".jsonl", ".xml")
# New columns go last, since programs may read a CSV by position.
COLUMNS = (
    "path", "duration", "tempo", "confidence", "highlight", "boundaries", "sections", "functions", "error",
    "beats_per_bar",
)  # fmt: skip
HIGHLIGHT_SECONDS = 30  # The usual length of a store's preview.


def tabulate(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    table: str | os.PathLike[str],
    *,
    level: int | LevelName | None = None,
    method: Method = DEFAULT_SETTINGS.method,
    tempo: TempoOption = None,
    beats_per_bar: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> list[Row]:
    """Analyze many songs and write one table. A second call analyzes only the new, changed and failed songs.

    Parameters
    ----------
    paths : path or iterable of paths
        Songs, and directories that are searched at any depth.
    table : path
        A .csv or .jsonl file, or an .xml file for a Rekordbox collection.
    level : int or {"parts", "sections", "phrases"}, optional
        The level to list. By default, each song's best.
    method, tempo, beats_per_bar : optional
        As for `analyze`. They apply to every song.
    jobs : int, optional
        Number of worker processes. By default, one for each core.
    scheduler : str, optional
        Address of a Dask scheduler to use instead of local processes.
    overwrite : bool
        Replace a `table` that was edited, or that no earlier run wrote.
    **settings
        `types`, `levels`, `model` and the settings of the method "paper", as for `analyze`.

    Returns
    -------
    list of dict
        One row for each song, with the keys `path`, `duration` (seconds), `tempo` (beats per minute), `beats_per_bar`,
        `confidence`, `highlight` and `boundaries` (seconds), `sections`, `functions` and `error`. A song that failed
        has only `path` and `error`, and None elsewhere.
    """
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs must be None or a positive integer, not {jobs!r}")
    input_paths = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    analysis_settings = Settings(method, **settings)
    if level is not None:
        analysis_settings.validate_level(level)
    config = JobConfig(
        analysis_settings, level, tempo=tempo, beats_per_bar=beats_per_bar, jobs=jobs, scheduler=scheduler
    )
    output = OutputTable(Path(table), Library(input_paths), config, overwrite=overwrite)
    with output.open_rows():
        for _ in output.analyze_pending_songs():
            pass
        return output.write_file()


class OutputTable:
    """A library's table. Rows are stored as they arrive, and the file is written at the end.

    Parameters
    ----------
    path : Path
        The file to write. Its extension must be one of `TABLE_SUFFIXES`.
    library : Library
        The songs.
    config : JobConfig
        How to analyze each song.
    overwrite : bool
        Replace a file that was edited, or that no earlier run wrote. Inputs are never replaced.

    Attributes
    ----------
    pending_songs : list of Path
        The songs that have no row or an outdated one. Set by `open_rows`.
    """

    def __init__(self, path: Path, library: Library, config: JobConfig, *, overwrite: bool = False) -> None:
        self._suffix = path.suffix.lower()
        if self._suffix not in TABLE_SUFFIXES:
            raise InputError(f"{path}: the extension of a table must be one of {', '.join(TABLE_SUFFIXES)}")
        check_destination(path, [*library.songs, *config.input_paths], overwrite=True)  # The manifest decides.
        self._manifest = Manifest(path)
        if not self._manifest.is_replaceable(overwrite=overwrite):
            raise InputError(
                f"{path}: was edited, or was not written by an earlier run: "
                "use another name, or replace it with --force (overwrite=True)"
            )
        self._library = library
        self._config = config
        self._overwrite = overwrite
        self._fingerprint = config.compute_fingerprint()
        self._rows = {each: {"error": strip_path_prefix(error, each)} for each, error in library.errors.items()}
        self.pending_songs: list[Path] = []

    @contextmanager
    def open_rows(self) -> Iterator[None]:
        """Lock the table and load the rows of earlier runs. Call the other methods inside this block."""
        with self._manifest.open_rows(self._fingerprint) as self._log:
            for song in self._library.songs:
                row = self._log.find_row(normalize_path(song))
                if row is None:
                    self.pending_songs.append(song)
                else:
                    self._rows[song] = row
            yield

    def analyze_pending_songs(self) -> Iterator[tuple[Path, Row | InputError]]:
        """Yield each pending song with its row or error, as it completes."""
        with_track = self._suffix == ".xml"
        arguments = (self._config, self._fingerprint, with_track)
        song_jobs = [partial(_build_entry, song.absolute(), *arguments) for song in self.pending_songs]
        for index, result in self._config.run_jobs(song_jobs):
            song = self.pending_songs[index]
            if isinstance(result, InputError):  # Not stored, so that the next run retries the song.
                self._rows[song] = {"error": strip_path_prefix(result, song)}
                yield song, result
            else:
                self._log.append_entry(result)
                self._rows[song] = result.row
                yield song, result.row

    def write_file(self) -> list[Row]:
        """Write the file atomically, and return its rows."""
        paths = [*self._library.songs, *self._library.errors]
        rows = [{column: self._rows[path].get(column) for column in COLUMNS} | {"path": str(path)} for path in paths]
        if self._suffix == ".xml":
            content = _serialize_collection({path: self._rows[path] for path in paths})
        else:
            text = _serialize_csv(rows) if self._suffix == ".csv" else "".join(json.dumps(row) + "\n" for row in rows)
            content = text.encode(errors="backslashreplace")  # A file name need not be valid Unicode.
        self._manifest.write_result(Record(song=""), lambda path: path.write_bytes(content), overwrite=self._overwrite)
        return rows


def _build_entry(song: Path, config: JobConfig, fingerprint: str, with_track: bool) -> Entry:
    """Analyze `song`. With `with_track`, its row also holds the Rekordbox track."""
    from ..formats.rekordbox import build_track
    from ..structure import round_values

    with prefix_errors_with_path(song, OSError):
        stamp = read_stamp(song)
    structure = config.get_structure(song)
    level = structure.best
    row: Row = {
        "duration": structure.duration,
        "tempo": structure.tempo,
        "beats_per_bar": structure.beats_per_bar,
        "confidence": structure.expected_score,
        "highlight": list(structure.highlight(HIGHLIGHT_SECONDS)),
        "boundaries": level.times.tolist(),
        "sections": level.names,
        "functions": None if level.function_indices is None else level.functions,
    }
    if with_track:
        row["track"] = build_track(structure, directory=song.parent)
    return Entry(str(normalize_path(song)), stamp, compute_digest(song), fingerprint, round_values(row))


def _serialize_collection(rows: dict[Path, Row]) -> bytes:
    """Return Rekordbox XML for the songs that did not fail."""
    from ..formats.rekordbox import describe_location, serialize_library

    tracks = []
    for song, row in rows.items():
        if "track" not in row:
            continue
        attributes = row["track"]["attributes"]
        if song.suffix.lower() != ".json":  # A recording may have moved since its row was stored.
            attributes = attributes | describe_location(song)
        tracks.append(row["track"] | {"attributes": attributes})
    return serialize_library(tracks)


def _serialize_csv(rows: list[Row]) -> str:
    """Join lists with spaces. Text is quoted, since some spreadsheets would split it at ";"."""
    text = io.StringIO()
    text.write(",".join(COLUMNS).replace("highlight", "highlight_start,highlight_end") + "\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in rows:
        functions = row["functions"] if any(row["functions"] or ()) else ()
        writer.writerow(
            [
                _escape_path_cell(row["path"]),
                row["duration"],
                row["tempo"],
                row["confidence"],
                *(row["highlight"] or (None, None)),
                " ".join(map(str, row["boundaries"] or ())),
                escape_spreadsheet_cell(" ".join(row["sections"] or ())),
                " ".join(function or "none" for function in functions),
                escape_spreadsheet_cell(row["error"] or ""),
                row["beats_per_bar"],
            ]
        )
    return text.getvalue()


def _escape_path_cell(path: str) -> str:
    """Return a path to the same file that no spreadsheet parses as a formula."""
    is_safe = escape_spreadsheet_cell(path) == path or Path(path).anchor
    return path if is_safe else f".{os.sep}{path}"
