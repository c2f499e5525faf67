"""The .json format, which stores a whole structure, and the JSON of All-In-One and SongFormer, which shares its suffix.

Keys that were added within a format version are optional, so that every file of that version loads.
"""

import json
import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from scipy import sparse

from ..errors import InputError
from ..level import NO_FUNCTION, Level, renumber_labels
from ..segmentation.graph import Graph
from ..segmentation.hierarchy import Hierarchy
from ..settings import FUNCTIONS, LEVEL_NAMES, MAX_DURATION_SECONDS, Settings
from . import jams
from .annotations import Annotations, BeatGrid
from .jams import TOOL_NAME, JsonObject
from .parsing import (
    Entry,
    build_annotations,
    clean_label,
    parse_bar_positions,
    parse_beat_times,
    parse_time,
    reject_malformed,
)
from .registry import ExportOptions

if TYPE_CHECKING:
    from ..structure import Structure

FORMAT_VERSION = 2
MAX_MAGNITUDE = 1e6  # Bound on every stored number that has no narrower range.
MAX_TIME_SECONDS = 2 * MAX_DURATION_SECONDS  # Beats may run past the end.
GRAPH_NAMES = ("repetition", "local", "transposed")
ALL_IN_ONE_SILENCE_LABELS = ("start", "end")
JSON_DESCRIPTION = "the JSON of JAMS, All-In-One, SongFormer or msaf-scluster"


def write_json(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write the whole structure, with one key per line and one level per line.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    document = {
        "format": TOOL_NAME,
        "version": FORMAT_VERSION,
        "title": structure.title,
        "duration": structure.duration,
        "tempo": structure.tempo,
        "confidence": structure.expected_score,
        "settings": jams.serialize_settings(structure.settings),
        "best_index": structure.best_index,
        "named_levels": structure.named_levels,
        "levels": None,
        "beats": structure.beats,
        "downbeats": structure.downbeats,
        "edges": structure.edges,
        "parts": structure.parts,
        "boundary_probability": structure.boundary_probability,
        "voice_probability": structure.voice_probability,
        "function_probability": structure.function_probability,
        "loudness": structure.loudness,
        "graph": {name: _serialize_links(links) for name, links in structure.graph.matrices.items()},
        "embedding": structure.embedding,
    }
    texts = {key: _dump_value(value) for key, value in document.items()}
    level_texts = [_dump_value(_serialize_level(level)) for level in structure.levels]
    texts["levels"] = "[\n    " + ",\n    ".join(level_texts) + "\n  ]"
    file.write(("{\n" + ",\n".join(f'  "{key}": {text}' for key, text in texts.items()) + "\n}\n").encode())


def load_structure(path: Path) -> tuple[Hierarchy, str]:
    """Load a saved structure of any format version. A damaged file raises `InputError`.

    Parameters
    ----------
    path : Path
        Input file.

    Returns
    -------
    hierarchy : Hierarchy
        Its settings name no model.
    title : str
        The name of the audio file, or "".
    """
    with reject_malformed("a saved structure"):
        document = json.loads(path.read_bytes())
        return _parse_structure(document), str(document.get("title") or "")


def is_structure_file(path: str | os.PathLike[str]) -> bool:
    """Check whether a file declares itself a saved structure.

    Parameters
    ----------
    path : path
        Any file.

    Returns
    -------
    bool
        False also if the file cannot be read, so that its next reader reports the cause.
    """
    try:
        return Path(path).suffix.lower() == ".json" and json.loads(Path(path).read_bytes())["format"] == TOOL_NAME
    except OSError, ValueError, KeyError, TypeError, RecursionError:
        return False


def read_json(path: Path, duration: float) -> Annotations:
    """Read a .json file that holds a saved structure, JAMS, or the result of All-In-One or SongFormer.

    Parameters
    ----------
    path : Path
        Input file.
    duration : float
        Duration of the song in seconds, or infinity.

    Returns
    -------
    Annotations
        Invalid beats are omitted, so that the sections can still be used.
    """
    with reject_malformed(JSON_DESCRIPTION):
        document = _load_document(path)
        if "annotations" in document:
            return jams.parse_annotations(document, duration)
        if document.get("format") == TOOL_NAME:
            return Annotations.from_hierarchy(_parse_structure(document))
        entries = [_parse_segment(segment, f"segment {i}") for i, segment in enumerate(document["segments"], 1)]
        beats = None
        with suppress(InputError):
            beats = _parse_beats(document)
        return build_annotations(entries, duration, beats)


def read_beats(path: Path) -> BeatGrid | None:
    """Read the beats of a .json file of any kind that `read_json` reads.

    Parameters
    ----------
    path : Path
        Input file.

    Returns
    -------
    BeatGrid or None
    """
    with reject_malformed(JSON_DESCRIPTION):
        document = _load_document(path)
        return jams.parse_beats(document) if "annotations" in document else _parse_beats(document)


def _load_document(path: Path) -> JsonObject:
    """Load a JSON annotation. SongFormer's list of segments becomes an object like All-In-One's."""
    document = jams.load_json(path)
    return {"segments": document} if isinstance(document, list) else document


def _parse_segment(segment: JsonObject, location: str) -> Entry:
    """Parse a segment of All-In-One or SongFormer."""
    start = parse_time(segment["start"], location)
    end = parse_time(segment["end"], location)
    label = clean_label(segment["label"])
    return Entry(start, end, label, location, function="silence" if label in ALL_IN_ONE_SILENCE_LABELS else None)


def _parse_beats(document: JsonObject) -> BeatGrid | None:
    """Parse the key `beats`, with `beat_positions` or `downbeats`."""
    if not document.get("beats"):
        return None
    times = parse_beat_times((f"beat {number}", time) for number, time in enumerate(document["beats"], 1))
    positions = document.get("beat_positions") or []
    if len(positions) == len(times):
        return BeatGrid(times, parse_bar_positions(positions))
    downbeats = [parse_time(time, "a downbeat") for time in document.get("downbeats") or []]
    return BeatGrid.from_downbeats(times, np.array(downbeats))


def _dump_value(value: object) -> str:
    """Serialize a value that may contain NumPy arrays and scalars."""
    return json.dumps(value, default=lambda array: array.tolist())


def _serialize_level(level: Level) -> JsonObject:
    """Convert a level to its stored fields. A function confidence of NaN becomes null."""
    function_confidence = level.function_confidence
    if function_confidence is not None:
        function_confidence = np.where(np.isnan(function_confidence), np.array(None), function_confidence)
    return {
        "times": level.times,
        "labels": level.labels,
        "type_names": level.type_names,
        "functions": None if level.function_indices is None else level.functions,
        "confidence": level.start_probability,
        "function_confidence": function_confidence,
    }


def _serialize_links(links: sparse.csr_array) -> JsonObject:
    """Convert the upper triangle of a symmetric (n, n) matrix to its stored fields."""
    upper = sparse.triu(links).tocoo()
    return {"first": upper.row, "second": upper.col, "weights": upper.data}


def _migrate_version_1(document: JsonObject) -> JsonObject:
    """Convert to version 2. Version 1 has no names, functions or confidence, and its edges need not be beats."""
    levels = [level | dict.fromkeys(("type_names", "functions", "confidence")) for level in document["levels"]]
    missing = dict.fromkeys(("tempo", "confidence", "boundary_probability", "loudness"))
    return document | missing | {"version": 2, "levels": levels, "named_levels": {}, "beats": [], "downbeats": []}


def _parse_structure(document: JsonObject) -> Hierarchy:
    """Validate a stored structure and convert it. Invalid fields raise the errors that `reject_malformed` converts."""
    if document["format"] != TOOL_NAME:
        raise ValueError(f"its format is {document['format']!r:.40}")
    if document["version"] == 1:
        document = _migrate_version_1(document)
    if document["version"] != FORMAT_VERSION:
        raise InputError(
            f"has format version {document['version']!r:.40}, and this msaf-scluster reads 1 to {FORMAT_VERSION}"
        )
    edges = _parse_times(document["edges"], "edges")
    row_count = len(edges) - 1
    levels = tuple(_parse_level(level, f"level {i}", edges[-1]) for i, level in enumerate(document["levels"]))
    settings = Settings(**document["settings"] | {"model": None})
    if settings.method != "paper":  # Its levels are independent clusterings.
        _validate_nesting(levels)
    named_levels = {name: index for name, index in document["named_levels"].items() if name in LEVEL_NAMES}
    for index in (document["best_index"], *named_levels.values()):
        if type(index) is not int or index not in range(len(levels)):
            raise ValueError(f"it refers to level {index!r:.40}, and has levels 0 to {len(levels) - 1}")
    tempo = _parse_optional(document["tempo"], "tempo", (), 60 / MAX_TIME_SECONDS, MAX_MAGNITUDE)
    confidence = _parse_optional(document["confidence"], "confidence", ())
    if row_count and not np.size(document["embedding"]):
        raise ValueError("embedding must have at least one column")
    matrices = {name: _parse_links(document["graph"][name], name, row_count) for name in GRAPH_NAMES}
    function_shape = (row_count, len(FUNCTIONS))
    return Hierarchy(
        levels=levels,
        best_index=document["best_index"],
        settings=settings,
        edges=edges,
        graph=Graph(**matrices, balance=settings.balance),
        embedding=_parse_array(document["embedding"], "embedding", (row_count, None), -MAX_MAGNITUDE, MAX_MAGNITUDE),
        parts=_parse_parts(document["parts"], row_count),
        beats=_parse_times(document["beats"], "beats"),
        downbeats=_parse_times(document["downbeats"], "downbeats"),
        tempo=None if tempo is None else float(tempo),
        named_levels=named_levels,
        expected_score=None if confidence is None else float(confidence),
        boundary_probability=_parse_optional(document["boundary_probability"], "boundary_probability", (row_count,)),
        voice_probability=_parse_optional(document.get("voice_probability"), "voice_probability", (row_count,)),
        function_probability=_parse_optional(
            document.get("function_probability"), "function_probability", function_shape
        ),
        loudness=_parse_optional(document["loudness"], "loudness", (row_count,), -MAX_MAGNITUDE, MAX_MAGNITUDE),
    )


def _parse_level(level: JsonObject, name: str, duration: float) -> Level:
    """Validate and convert a stored level, which must span `duration` seconds."""
    times = _parse_array(level["times"], f"the times of {name}", (None,), 0, MAX_TIME_SECONDS)
    if len(times) < 2 or times[0] != 0 or times[-1] != duration or (np.diff(times) < 0).any():
        raise ValueError(f"the times of {name} must increase from 0 to the duration")
    shape = (len(times) - 1,)
    labels = _parse_array(level["labels"], f"the labels of {name}", shape, 0, len(times))
    if (labels != renumber_labels(labels)).any():
        raise ValueError(f"the labels of {name} must count from 0 in order of first appearance")
    type_names = level["type_names"]
    if type_names is not None:
        type_names = tuple(type_names)
        if len(type_names) <= labels.max() or not all(isinstance(text, str) and text for text in type_names):
            raise ValueError(f"{name} needs a text in type_names for each label")
    functions = level["functions"]
    if functions is not None:
        if len(functions) != len(labels) or not set(functions) <= {"", *FUNCTIONS}:
            raise ValueError(f'{name} needs one function per section, which is "" or {", ".join(FUNCTIONS)}')
        functions = np.array([FUNCTIONS.index(function) if function else NO_FUNCTION for function in functions])
    function_confidence = level.get("function_confidence")
    if function_confidence is not None:
        is_null = np.array([value is None for value in function_confidence])
        values = [value or 0 for value in function_confidence]
        function_confidence = np.where(is_null, np.nan, _parse_array(values, f"function_confidence of {name}", shape))
    return Level(
        times,
        labels.astype(int),
        type_names=type_names,
        function_indices=functions,
        start_probability=_parse_optional(level["confidence"], f"the confidence of {name}", shape),
        function_confidence=function_confidence,
    )


def _parse_links(links: JsonObject, name: str, row_count: int) -> sparse.csr_array:
    """Validate a stored upper triangle, and convert it to a symmetric (row_count, row_count) matrix."""
    weights = _parse_array(links["weights"], f"the {name} weights", (None,), 0, MAX_MAGNITUDE)
    first = _parse_array(links["first"], f"the first rows of the {name} links", weights.shape, 0, row_count - 1)
    second = _parse_array(links["second"], f"the second rows of the {name} links", weights.shape, 0, row_count - 1)
    if (first > second).any():
        raise ValueError(f"the first row of a {name} link must not be after its second")
    upper = sparse.csr_array((weights, (first.astype(int), second.astype(int))), shape=(row_count, row_count))
    return upper + sparse.triu(upper, 1).T


def _parse_parts(values: object, row_count: int) -> np.ndarray:
    """Validate and convert the row indices at which a recording was divided."""
    parts = _parse_array(values, "parts", (None,), 0, row_count)
    is_increasing = row_count == 0 or (np.diff(parts) > 0).all()
    if len(parts) < 2 or parts[0] != 0 or parts[-1] != row_count or not is_increasing or (parts % 1).any():
        raise ValueError(f"parts must be integers that increase from 0 to {row_count}, not {values!r:.40}")
    return parts.astype(int)


def _parse_times(values: object, name: str) -> np.ndarray:
    """Validate and convert increasing times in seconds."""
    times = _parse_array(values, name, (None,), 0, MAX_TIME_SECONDS)
    if (np.diff(times) <= 0).any():
        raise ValueError(f"{name} must be increasing times")
    return times


def _parse_optional(
    values: object, name: str, shape: tuple[int, ...], minimum: float = 0, maximum: float = 1
) -> np.ndarray | None:
    """Apply `_parse_array` unless `values` is null."""
    return None if values is None else _parse_array(values, name, shape, minimum, maximum)


def _parse_array(
    values: Any, name: str, shape: tuple[int | None, ...], minimum: float = 0, maximum: float = 1
) -> np.ndarray:
    """Convert to a float array of `shape`, in which None is any size, with values from `minimum` to `maximum`."""
    array = np.asarray(values, dtype=float)
    if array.size == 0 and shape[:1] == (0,):  # An empty list has lost its other dimensions.
        array = array.reshape([1 if size is None else size for size in shape])
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(size not in (None, actual) for size, actual in sizes):
        raise ValueError(f"{name} must have shape {str(shape).replace('None', 'any')}, not {array.shape}")
    if not ((array >= minimum) & (array <= maximum)).all():
        raise ValueError(f"{name} must be from {minimum:g} to {maximum:g}")
    return array


def _validate_nesting(levels: tuple[Level, ...]) -> None:
    """Raise `InputError` unless each boundary of a level is also one of the next level."""
    for index, (coarse, fine) in enumerate(pairwise(levels)):
        missing_times = np.setdiff1d(coarse.times, fine.times)
        if len(missing_times):
            raise InputError(
                f"its levels do not nest: level {index} has a boundary at {missing_times[0]:g} s, and level "
                f"{index + 1} has none there. Change it on every level, or correct the sections on the page or in a "
                ".lab file"
            )
