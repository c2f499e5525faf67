"""Converting songs of which only the sung stanzas are known into a dataset with model-labelled sections.

A song is an audio file beside a .json file with its "source" and its "stanzas", each with "start", "end" and
"function". A stanza starts on its first word and not on a bar line, and time outside the stanzas may be sung too.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from msaf_scluster import FUNCTIONS, Level, Structure, analyze
from msaf_scluster.audio.decode import load_mono
from msaf_scluster.audio.discovery import is_audio
from msaf_scluster.files import prefix_errors_with_path
from msaf_scluster.level import NO_FUNCTION

from .references import write_reference

SAMPLE_RATES = (16000, 8000)  # Each song is written at the analysis rate, and as a narrowband copy.
MIN_SECTION_SECONDS = 3.5
MIN_STANZA_FRACTION = 0.4  # Of a section, for it to take the stanza's function.
UNSUNG_FUNCTIONS = ("intro", "instrumental", "outro", "silence")

type Stanzas = Sequence[dict[str, Any]]


def write_stanza_dataset(songs_directory: Path, output_directory: Path) -> None:
    """Write audio/ and references/ for every song that has stanzas. A song's source is stored as its artist.

    Parameters
    ----------
    songs_directory, output_directory : Path
    """
    for name in ("audio", "references"):
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    for path in sorted(filter(is_audio, songs_directory.iterdir())):
        with prefix_errors_with_path(path.with_suffix(".json")):
            metadata = json.loads(path.with_suffix(".json").read_bytes())
        if not metadata["stanzas"]:
            continue
        structure = analyze(path)
        sections = _label_sections(structure, metadata["stanzas"])
        artist = metadata.get("source", path.stem)
        for rate in SAMPLE_RATES:
            name = f"{path.stem}_{rate}"
            soundfile.write(output_directory / "audio" / f"{name}.wav", load_mono(path, rate=rate), rate, "FLOAT")
            write_reference(output_directory / "references" / f"{name}.jams", sections, structure, artist)


def _label_sections(structure: Structure, stanzas: Stanzas) -> Level:
    """Build a level in which the stanzas decide the sung sections, and `structure` the rest."""
    estimate = structure.levels[structure.sections_index]
    times = _find_boundaries(structure, estimate, stanzas)
    matches = estimate.compute_overlap(times).argmax(axis=1)
    limits = np.array([(stanza["start"], stanza["end"]) for stanza in stanzas])
    overlaps = np.minimum.outer(times[1:], limits[:, 1]) - np.maximum.outer(times[:-1], limits[:, 0])
    is_stanza = overlaps.max(axis=1) > MIN_STANZA_FRACTION * np.diff(times)
    sung_functions = np.where(is_stanza, np.array([stanza["function"] for stanza in stanzas])[overlaps.argmax(1)], "")
    rows = [
        (function, estimate.names[index], estimate.functions[index])
        for function, index in zip(sung_functions.tolist(), matches, strict=True)
    ]
    confirmed_types = {name: function for function, name, estimated in rows if function and function == estimated}
    labels = [function or confirmed_types.get(name, name) for function, name, _ in rows]
    functions = [function or (estimated if estimated in UNSUNG_FUNCTIONS else "") for function, _, estimated in rows]
    function_indices = np.array([FUNCTIONS.index(function) if function else NO_FUNCTION for function in functions])
    return replace(Level.from_names(times, labels), function_indices=function_indices)


def _find_boundaries(structure: Structure, estimate: Level, stanzas: Stanzas) -> np.ndarray:
    """Return boundaries in seconds: stanza starts, then estimated ones outside stanzas, then remaining stanza ends."""
    assert structure.boundary_probability is not None
    beat_times = structure.edges[:-1]
    probability = structure.boundary_probability
    times = [0.0, structure.duration]

    def add_boundary(time: float) -> None:
        if np.abs(np.array(times) - time).min() > MIN_SECTION_SECONDS:
            times.append(time)

    def snap_to_beat(time: float, seconds_before: float, seconds_after: float) -> float:
        is_near = (beat_times >= time - seconds_before) & (beat_times <= time + seconds_after)
        scores = (probability * np.exp(-0.5 * ((beat_times - time) / 2) ** 2))[is_near]
        return beat_times[is_near][scores.argmax()] if is_near.any() else time

    for stanza in stanzas:
        add_boundary(snap_to_beat(stanza["start"], 3, 3))
    for time in estimate.times[1:-1]:
        if not any(stanza["start"] - 1 < time < stanza["end"] - 2 for stanza in stanzas):
            add_boundary(time)
    for stanza in stanzas:
        if not any(stanza["end"] - 3 < time < stanza["end"] + 8 for time in times):
            add_boundary(snap_to_beat(stanza["end"], 2, 4))
    return np.sort(times)
