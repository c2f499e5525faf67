"""The `song` object of the page's scripts: an analysis as JSON-serializable data."""

import json
from base64 import b64encode
from collections.abc import Mapping
from hashlib import blake2s
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..colors import TEXT_COLOR, assign_section_colors, generate_type_colors
from ..formats.annotations import FUNCTION_PATTERNS, NO_FUNCTION_TEXT
from ..level import Level, find_run_bounds
from ..remix.jumps import MIN_LOOP_SECONDS, Jukebox, compute_link_strengths
from ..segmentation.nesting import BOUNDARY_TOLERANCE_SECONDS
from ..settings import FUNCTIONS, MIN_FUNCTION_CONFIDENCE
from ..text_formatting import MIN_BOUNDARY_CONFIDENCE, describe_tempo, find_tempo_range, get_functions
from .audio_encoding import LOUDNESS_RATE, PageAudio

if TYPE_CHECKING:
    from ..structure import Structure

MIN_LINK_STRENGTH = 0.5  # Weaker repetition links are not drawn.
MIN_PASSAGE_BEATS = 4
TIME_DECIMALS = 6  # As in a .lab file.
EXTRA_COLOR_COUNT = 20  # For types that the user adds, and for unmatched types of a reference.


def build_song_data(
    structure: Structure, audio: PageAudio, jukebox: Jukebox, references: Mapping[str, Level]
) -> dict[str, Any]:
    """Collect what the scripts need to know about a song.

    The browser's storage keys are built from the digests "identity" (the recording), "analysis" (all boundaries and
    labels), "functionsDigest" and each type's "identity". Changing how one is computed loses the users' edits.

    Parameters
    ----------
    structure : Structure
        The analysis.
    audio : PageAudio
        The encoded recording.
    jukebox : Jukebox
        The jumps of the endless playback.
    references : mapping of str to Level
        Annotations by title.

    Returns
    -------
    dict
        JSON-serializable data with times in seconds.
    """
    colors = assign_section_colors(structure)
    levels = [_describe_level(structure, index, colors[index]) for index in range(len(structure.levels))]
    segmentations = [[(section["start"], section["label"]) for section in level["sections"]] for level in levels]
    functions = [get_functions(level) for level in structure.levels]
    loudness = np.round(255 * audio.loudness / (audio.loudness.max() or 1)).astype(np.uint8).tobytes()
    return {
        "identity": _compute_key(loudness),
        "analysis": _compute_key(json.dumps(segmentations).encode()),
        "functionsDigest": _compute_key(json.dumps(functions).encode()),
        "method": structure.settings.method,
        "duration": _round_values(structure.duration),
        "confidence": structure.expected_score,
        "tempo": structure.tempo,
        "tempoText": describe_tempo(structure),
        "hasTempoRange": find_tempo_range(structure) is not None,
        "beats": _round_values(structure.beats),
        "downbeats": _round_values(structure.downbeats),
        "edges": _round_values(structure.edges),
        "pieceBounds": structure.parts.tolist(),
        "levels": levels,
        "bestLevelIndex": int(structure.best_index),
        "namedLevels": {name: int(index) for name, index in structure.named_levels.items()},
        "references": [
            {"title": title, "sections": _describe_reference(level, structure.duration)}
            for title, level in references.items()
        ],
        "functions": FUNCTIONS,
        "functionPatterns": FUNCTION_PATTERNS,
        "noFunctionText": NO_FUNCTION_TEXT,
        "minBoundaryConfidence": MIN_BOUNDARY_CONFIDENCE,
        "minFunctionConfidence": MIN_FUNCTION_CONFIDENCE,
        "boundaryTolerance": BOUNDARY_TOLERANCE_SECONDS,
        "textColor": TEXT_COLOR,
        "colors": generate_type_colors(max(level.types for level in structure.levels) + EXTRA_COLOR_COUNT),
        "embedding": {
            "columnCount": structure.embedding.shape[1],
            "values": b64encode(structure.embedding.astype("<f4").tobytes()).decode(),
        },
        "passages": find_repeated_passages(structure.graph.repetition),
        "jukebox": _describe_jukebox(jukebox),
        "waveform": {"rate": LOUDNESS_RATE, "loudness": b64encode(loudness).decode()},
        "audio": audio.metadata,
    }


def find_repeated_passages(repetition: sparse.csr_array) -> list[tuple[int, int, int, float]]:
    """Find the diagonal runs of strong links in a repetition graph.

    Parameters
    ----------
    repetition : sparse.csr_array, shape (n, n)
        Symmetric link weights between beats.

    Returns
    -------
    list of tuple
        For each run: its first beat, the first beat of the repeat, its length in beats, and its mean link strength.
    """
    links = compute_link_strengths(repetition)
    order = np.lexsort((links.row, links.col - links.row))  # By diagonal, then along it.
    order = order[links.data[order] >= MIN_LINK_STRENGTH]
    rows = links.row[order]
    columns = links.col[order]
    strengths = links.data[order]
    starts = np.flatnonzero((np.diff([rows, columns], axis=1, prepend=-2) != 1).any(axis=0))
    lengths = np.diff(starts, append=len(order))
    return [
        (int(rows[start]), int(columns[start]), int(length), _round_values(strengths[start : start + length].mean(), 2))
        for start, length in zip(starts, lengths, strict=True)
        if length >= MIN_PASSAGE_BEATS
    ]


def _describe_level(structure: Structure, index: int, colors: list[str]) -> dict[str, Any]:
    """Describe level `index`: its sections, its types with their `colors`, and the rank of its similarity matrix."""
    level = structure.levels[index]
    sections = [
        {
            "start": _round_values(section.start),
            "label": section.label,
            "function": section.function or "",
            "confidence": section.confidence and round(section.confidence, 3),
            "functionConfidence": section.function_confidence and round(section.function_confidence, 3),
            "tempo": section.tempo and round(section.tempo, 1),
        }
        for section in structure.at_level(index).sections
    ]
    if index > structure.named_levels.get("sections", index):
        parent_level = structure.levels[structure.sections_index]
        parent_names = parent_level.names
        for section, parent_index in zip(sections, parent_level.find_section_indices(level.times[:-1]), strict=True):
            section["parent"] = parent_names[parent_index]
    # Each piece of a long recording has its own eigenvectors, and uses one for each type that occurs in it.
    piece_masks = level.compute_overlap(structure.edges[structure.parts]) > 0
    ranks = [min(len(set(level.labels[mask])), structure.embedding.shape[1]) for mask in piece_masks]
    return {"sections": sections, "types": _describe_types(level, colors), "ranks": ranks}


def _describe_types(level: Level, colors: list[str]) -> list[dict[str, str]]:
    """List each type's label, color and identity. The identity is a digest of the time that the type covers."""
    bounds = find_run_bounds(level.labels)
    run_labels = level.labels[bounds[:-1]]
    run_intervals = np.column_stack([level.times[bounds[:-1]], level.times[bounds[1:]]])
    names = dict(zip(level.labels.tolist(), level.names, strict=True))
    return [
        {"label": names[label], "color": color, "identity": _compute_key(run_intervals[run_labels == label].tobytes())}
        for label, color in enumerate(colors)
    ]


def _describe_reference(level: Level, duration: float) -> list[dict[str, Any]]:
    """List a reference's sections from 0 to `duration` seconds. Time without an annotation has the label ""."""
    rows = list(zip(_round_values(level.times), [*level.names, ""], [*get_functions(level), ""], strict=True))
    if level.times[0] > 0:
        rows.insert(0, (0, "", ""))
    return [
        {"start": start, "label": label, "function": function, "confidence": None, "functionConfidence": None}
        for start, label, function in rows
        if start < _round_values(duration)
    ]


def _describe_jukebox(jukebox: Jukebox) -> dict[str, Any]:
    """List the jumps as (first beat, second beat, shift in seconds, quality), and the circuits' beat ranges."""
    return {
        "jumps": [
            (int(jump.first), int(jump.second), _round_values(jump.shift), _round_values(jump.quality, 3))
            for jump in jukebox.jumps
        ],
        "circuits": [{"first": int(circuit.first), "last": int(circuit.last)} for circuit in jukebox.circuits],
        "reason": jukebox.reason,
        "minLoopSeconds": MIN_LOOP_SECONDS,
    }


def _round_values(values: ArrayLike, decimals: int = TIME_DECIMALS) -> Any:
    """Round a number or an array, and convert it to a float or a list."""
    return np.asarray(values, dtype=float).round(decimals).tolist()


def _compute_key(data: bytes) -> str:
    """Compute a digest of 12 hexadecimal digits, for use in a storage key."""
    return blake2s(data, digest_size=6).hexdigest()
