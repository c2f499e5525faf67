"""JAMS, read and written with `json`: the jams package takes longer to import than a song takes to analyze."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..level import Level
from ..settings import LEVEL_NAMES, Settings
from ..text_formatting import get_section_labels
from ..version import __version__
from .annotations import FUNCTION_NAMESPACE, MULTI_NAMESPACE, OPEN_NAMESPACE, Annotations, BeatGrid, Layer
from .parsing import (
    MAX_JSON_MEGABYTES,
    Entry,
    build_level,
    clean_label,
    decode_text,
    parse_bar_positions,
    parse_time,
    read_bytes,
    reject_malformed,
)
from .registry import ExportOptions

if TYPE_CHECKING:
    from ..structure import Structure

JAMS_VERSION = "0.3.5"
TOOL_NAME = "msaf-scluster"

type JsonObject = dict[str, Any]


def write_jams(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write the best level, every level, and the functions, beats and tempo if there are any.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    best = structure.best
    labels = get_section_labels(best, options.labels)
    observations = {
        OPEN_NAMESPACE: build_segment_observations(best.times, labels, best.start_probability),
        MULTI_NAMESPACE: _build_hierarchy_observations(structure.levels),
    }
    if best.function_indices is not None:
        functions = [function or "no_function" for function in best.functions]
        observations[FUNCTION_NAMESPACE] = build_segment_observations(best.times, functions, best.start_probability)
    if len(structure.beats):
        observations["beat"] = build_beat_observations(structure.beats, structure.beat_positions)
    if structure.tempo is not None:
        observations["tempo"] = _build_tempo_observations(float(structure.tempo), structure.duration)
    sandbox = {
        **serialize_settings(structure.settings),
        "level": structure.best_index,
        "named_levels": structure.named_levels,
        "confidence": structure.expected_score,
    }
    annotations = [build_annotation(name, data, structure.duration, sandbox) for name, data in observations.items()]
    file.write(serialize_document(annotations, structure.duration, title=structure.title))


def serialize_settings(settings: Settings) -> JsonObject:
    """Convert settings for a file that may be shared.

    Parameters
    ----------
    settings : Settings

    Returns
    -------
    dict
        The fields, with the file name of the model in place of its path.
    """
    return settings.to_dict() | {"model": settings.model and Path(settings.model).name}


def serialize_document(annotations: Sequence[JsonObject], duration: float, **metadata: str) -> bytes:
    """Serialize a JAMS document.

    Parameters
    ----------
    annotations : sequence of dict
        Results of `build_annotation`.
    duration : float
        Duration of the recording in seconds.
    **metadata : str
        Further file metadata, such as `title` and `artist`.

    Returns
    -------
    bytes
    """
    file_metadata = {**metadata, "duration": duration, "jams_version": JAMS_VERSION}
    document = {"file_metadata": file_metadata, "annotations": annotations, "sandbox": {}}
    return (json.dumps(document, indent=2, default=np.generic.item) + "\n").encode()


def serialize_beats(beats: BeatGrid) -> bytes:
    """Serialize a JAMS document that holds only beats.

    Parameters
    ----------
    beats : BeatGrid
        At least one beat. The document ends at the last.

    Returns
    -------
    bytes
    """
    duration = float(beats.times[-1])
    return serialize_document([build_annotation("beat", build_beat_observations(*beats), duration)], duration)


def build_annotation(
    namespace: str, observations: Sequence[JsonObject], duration: float, sandbox: Mapping[str, object] | None = None
) -> JsonObject:
    """Build an annotation that names this package as its tool.

    Parameters
    ----------
    namespace : str
        JAMS namespace.
    observations : sequence of dict
        The annotation's data.
    duration : float
        Duration of the recording in seconds.
    sandbox : mapping or None
        Further fields.

    Returns
    -------
    dict
    """
    return {
        "namespace": namespace,
        "time": 0.0,
        "duration": duration,
        "annotation_metadata": {"annotation_tools": TOOL_NAME, "version": __version__, "data_source": "program"},
        "sandbox": sandbox or {},
        "data": observations,
    }


def quantize_times(times: ArrayLike) -> np.ndarray:
    """Round times down to multiples of 2^-32 s, so that a start plus a duration is exactly the next start.

    Parameters
    ----------
    times : array_like
        Seconds.

    Returns
    -------
    np.ndarray
        Seconds, in the shape of `times`.
    """
    return np.floor(np.asarray(times, dtype=float) * 2**32) / 2**32


def build_segment_observations(
    times: ArrayLike, values: Iterable[object], confidences: np.ndarray | None = None
) -> list[JsonObject]:
    """Build the observations of contiguous segments.

    Parameters
    ----------
    times : array_like, shape (segment_count + 1,)
        Boundaries in seconds.
    values : iterable
        One value per segment.
    confidences : np.ndarray of shape (segment_count,), or None
        Confidence of each start.

    Returns
    -------
    list of dict
        With the keys time, duration, value and confidence.
    """
    times = quantize_times(times)
    durations = np.diff(times).tolist()
    confidence_list = [None] * len(durations) if confidences is None else confidences.tolist()
    return list(map(_build_observation, times[:-1].tolist(), durations, values, confidence_list, strict=True))


def build_beat_observations(times: np.ndarray, positions: np.ndarray | None) -> list[JsonObject]:
    """Build the observations of a ``beat`` annotation.

    Parameters
    ----------
    times : np.ndarray, shape (beat_count,)
        Seconds.
    positions : np.ndarray of shape (beat_count,), or None
        Bar positions from 1, with 0 for none.

    Returns
    -------
    list of dict
    """
    position_list = [0] * len(times) if positions is None else positions.tolist()
    beats = zip(times.tolist(), position_list, strict=True)
    return [_build_observation(time, 0.0, position or None, None) for time, position in beats]


def read_jams(path: Path, duration: float) -> Annotations:
    """Read the segment annotations, the beats and the artist of a JAMS file.

    Parameters
    ----------
    path : Path
        A .jams or .jamz file.
    duration : float
        Duration of the song in seconds, or infinity.

    Returns
    -------
    Annotations
    """
    with reject_malformed("a JAMS file"):
        return parse_annotations(load_json(path), duration)


def read_beats(path: Path) -> BeatGrid | None:
    """Read the first beat annotation of a JAMS file.

    Parameters
    ----------
    path : Path
        A .jams or .jamz file.

    Returns
    -------
    BeatGrid or None
    """
    with reject_malformed("a JAMS file"):
        return parse_beats(load_json(path))


def load_json(path: Path) -> Any:
    """Load a JSON annotation file of at most `MAX_JSON_MEGABYTES`.

    Parameters
    ----------
    path : Path
        Input file.

    Returns
    -------
    object
        The parsed document.
    """
    return json.loads(decode_text(read_bytes(path, MAX_JSON_MEGABYTES)))


def parse_beats(document: JsonObject) -> BeatGrid | None:
    """Parse the first ``beat`` or ``beat_position`` annotation.

    Parameters
    ----------
    document : dict
        A JAMS document.

    Returns
    -------
    BeatGrid or None
    """
    candidates = (x["data"] for x in document["annotations"] if x["namespace"] in ("beat", "beat_position"))
    # JAMS prescribes no order, and public files contain duplicate beats.
    values = {parse_time(beat["time"], "a beat"): beat.get("value") for beat in next(candidates, [])}
    if not values:
        return None
    times = sorted(values)
    positions = [values[time]["position"] if isinstance(values[time], dict) else values[time] for time in times]
    return BeatGrid(np.array(times), parse_bar_positions(positions))


def parse_annotations(document: JsonObject, duration: float) -> Annotations:
    """Parse a JAMS document. Invalid beats are omitted, so that its sections can still be used.

    Parameters
    ----------
    document : dict
        A JAMS document.
    duration : float
        Duration of the song in seconds, or infinity.

    Returns
    -------
    Annotations
    """
    file_metadata = document.get("file_metadata") or {}
    layers = []
    annotators: dict[tuple[str, int], int] = {}
    annotation_counts: Counter[tuple[str, str]] = Counter()
    own_sandbox: JsonObject = {}
    flat_count = 0
    for annotation in document["annotations"]:
        namespace = annotation["namespace"]
        if namespace != MULTI_NAMESPACE and not namespace.startswith("segment_"):
            continue
        metadata = annotation.get("annotation_metadata") or {}
        sandbox = annotation.get("sandbox") or {}
        if metadata.get("annotation_tools") == TOOL_NAME:
            own_sandbox = sandbox | own_sandbox
        algorithm = _format_algorithm(sandbox)
        name = algorithm or clean_label((metadata.get("annotator") or {}).get("name"))
        # Among annotators of one name, the second annotation in a namespace belongs to a second annotator.
        annotator = annotators.setdefault((name, annotation_counts[name, namespace]), len(annotators))
        annotation_counts[name, namespace] += 1
        number = None if namespace == MULTI_NAMESPACE else flat_count
        flat_count += number is not None
        is_explicit = bool(own_sandbox.get("named_levels"))
        for depth, entries in _parse_entries(annotation):
            end = duration
            if duration == math.inf and all(entry.end == entry.start for entry in entries):
                end = float(file_metadata.get("duration") or math.inf)
            level = build_level(entries, end)
            if level is not None:
                layers.append(Layer(level, namespace, annotator, name, number, depth, algorithm, is_explicit))
    beats = None
    with suppress(InputError):
        beats = parse_beats(document)
    named_levels = own_sandbox.get("named_levels") or {}
    best_depth = own_sandbox.get("level")
    return Annotations(
        tuple(layers),
        beats,
        clean_label(file_metadata.get("artist")),
        best_depth=None if best_depth is None else int(best_depth),
        confidence=_parse_probability(own_sandbox.get("confidence")),
        named_levels={name: int(depth) for name, depth in named_levels.items() if name in LEVEL_NAMES},
    ).propagate_functions()


def _build_observation(time: float, duration: float, value: object, confidence: float | None) -> JsonObject:
    """Build one observation, with times in seconds."""
    return {"time": time, "duration": duration, "value": value, "confidence": confidence}


def _build_hierarchy_observations(levels: Sequence[Level]) -> list[JsonObject]:
    """Build the observations of a ``multi_segment``, with each section's function and its confidence if known."""
    observations = []
    for index, level in enumerate(levels):
        values: list[JsonObject] = [{"label": name, "level": index} for name in level.names]
        if level.function_indices is not None:
            values = [value | {"function": function} for value, function in zip(values, level.functions, strict=True)]
        if level.function_confidence is not None:
            for value, confidence in zip(values, level.function_confidence.tolist(), strict=True):
                value["function_confidence"] = None if math.isnan(confidence) else confidence
        observations += build_segment_observations(level.times, values, level.start_probability)
    return observations


def _build_tempo_observations(tempo: float, duration: float) -> list[JsonObject]:
    """Build the two tempi that `jams.eval.tempo` requires. Their confidences are weights, so the first is the tempo."""
    return [_build_observation(0.0, duration, tempo, 1.0), _build_observation(0.0, duration, 2 * tempo, 0.0)]


def _parse_entries(annotation: JsonObject) -> list[tuple[int | None, list[Entry]]]:
    """Parse the entries of each level of a ``multi_segment``, or those of another annotation under the depth None."""
    namespace = annotation["namespace"]
    levels: dict[int | None, list[Entry]] = defaultdict(list)
    for number, observation in enumerate(annotation["data"], 1):
        location = f"{namespace} entry {number}"
        start = parse_time(observation["time"], location)
        end = start + parse_time(observation["duration"], location)
        confidence = _parse_probability(observation.get("confidence"))
        value = observation["value"]
        if namespace == MULTI_NAMESPACE:
            function = clean_label(value["function"]) if "function" in value else None
            function_confidence = _parse_probability(value.get("function_confidence"))
            entry = Entry(start, end, clean_label(value["label"]), location, confidence, function, function_confidence)
            levels[int(value["level"])].append(entry)
        else:
            levels[None].append(Entry(start, end, clean_label(value), location, confidence))
    # Among intervals, an entry without a duration is an end marker that a converter left.
    return [
        (depth, [entry for entry in entries if entry.end > entry.start] or entries)
        for depth, entries in sorted(levels.items())
    ]


def _format_algorithm(sandbox: JsonObject) -> str:
    """Format the ids in an MSAF estimate's sandbox as `compare` takes them: "scluster", "sf+fmc2d" or "sf+none"."""
    if not sandbox.get("boundaries_id"):
        return ""
    return "+".join(dict.fromkeys([sandbox["boundaries_id"], sandbox.get("labels_id") or "none"]))


def _parse_probability(value: object) -> float | None:
    """Return a number from 0 to 1 as a float, and anything else as None."""
    return float(value) if isinstance(value, int | float) and 0 <= value <= 1 else None
