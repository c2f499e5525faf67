"""Rekordbox XML: a library of tracks, each with a beat grid and a named memory cue per section."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np

from ..errors import InputError
from ..settings import MAX_DURATION_SECONDS
from ..text_formatting import sanitize_text
from ..version import __version__
from .annotations import Annotations, BeatGrid
from .jams import TOOL_NAME
from .parsing import Entry, build_marker_annotations, clean_label, parse_time, read_bytes, reject_malformed
from .registry import DEFAULT_BEATS_PER_BAR, ExportOptions, get_audio_name

if TYPE_CHECKING:
    from ..structure import Structure

CUE_TYPE = "0"  # As opposed to a fade, a load point or a loop.
MEMORY_CUE_NUMBER = "-1"  # Hot cues count from 0, and there are only eight.
MAX_TEMPO = 1000  # Of a grid that is read, in beats per minute.

_GENERATED_LABEL = re.compile(r"[A-Z]{1,2}\d*|silence")


def write_rekordbox(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write a library of one track.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    file.write(serialize_library([build_track(structure, labels=options.labels, directory=options.directory)]))


def build_track(structure: Structure, *, labels: str = "types", directory: Path = Path()) -> dict[str, Any]:
    """Describe one track of a library.

    Parameters
    ----------
    structure : Structure
    labels : {"types", "functions"}
        A cue has its section's numbered name. With "types", a label that the user typed takes precedence.
    directory : Path
        Where the audio file is assumed to be if the structure has no path for it.

    Returns
    -------
    dict
        The XML attributes of the track, its grid and its cues. It can be serialized as JSON.
    """
    audio_path = structure.audio
    if not isinstance(audio_path, Path):
        audio_path = directory / get_audio_name(structure.title)
    attributes = {
        **describe_location(audio_path),
        "TotalTime": str(round(structure.duration)),
        "AverageBpm": f"{structure.tempo or 0:.2f}",
    }
    grid = [
        {
            "Inizio": f"{segment.start:.3f}",
            "Bpm": re.sub("0{1,2}$", "", f"{segment.tempo:.4f}"),
            "Metro": f"{segment.beats_per_bar or DEFAULT_BEATS_PER_BAR}/4",
            "Battito": str(segment.beat_position or 1),
        }
        for segment in structure.tempo_map
    ]
    cues = []
    for section in structure.sections:
        is_typed = labels == "types" and not _GENERATED_LABEL.fullmatch(section.label)
        name = sanitize_text(section.label if is_typed else section.name)
        cues.append({"Name": name, "Type": CUE_TYPE, "Start": f"{section.start:.3f}", "Num": MEMORY_CUE_NUMBER})
    return {"attributes": attributes, "grid": grid, "cues": cues}


def describe_location(audio_path: Path) -> dict[str, str]:
    """Compute the attributes of a track that depend on the path of its audio file.

    Parameters
    ----------
    audio_path : Path
        The file, which need not exist.

    Returns
    -------
    dict
        The XML attributes Name and Location.
    """
    location = quote(Path(os.path.normpath(audio_path.absolute())).as_posix(), safe="/:", errors="surrogateescape")
    return {"Name": sanitize_text(audio_path.stem), "Location": f"file://localhost/{location.removeprefix('/')}"}


def serialize_library(tracks: Iterable[dict[str, Any]]) -> bytes:
    """Serialize a library, with one playlist that holds every track.

    Parameters
    ----------
    tracks : iterable of dict
        Results of `build_track`.

    Returns
    -------
    bytes
        The XML document in UTF-8.
    """
    tracks = list(tracks)
    track_count = str(len(tracks))
    root = ElementTree.Element("DJ_PLAYLISTS", Version="1.0.0")
    ElementTree.SubElement(root, "PRODUCT", Name=TOOL_NAME, Version=__version__, Company="")
    collection = ElementTree.SubElement(root, "COLLECTION", Entries=track_count)
    playlists = ElementTree.SubElement(root, "PLAYLISTS")
    root_node = ElementTree.SubElement(playlists, "NODE", Type="0", Name="ROOT", Count="1")
    playlist = ElementTree.SubElement(root_node, "NODE", Type="1", Name=TOOL_NAME, KeyType="0", Entries=track_count)
    for track_id, track in enumerate(tracks, 1):
        element = ElementTree.SubElement(collection, "TRACK", {"TrackID": str(track_id), **track["attributes"]})
        element.extend([ElementTree.Element("TEMPO", attributes) for attributes in track["grid"]])
        element.extend([ElementTree.Element("POSITION_MARK", attributes) for attributes in track["cues"]])
        ElementTree.SubElement(playlist, "TRACK", Key=str(track_id))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"


def read_rekordbox(path: Path, duration: float) -> Annotations:
    """Read the grid and the cues of a library that has one track.

    Parameters
    ----------
    path : Path
        Input file.
    duration : float
        Duration of the song in seconds, or infinity for the track's `TotalTime`.

    Returns
    -------
    Annotations
        The sections start at the memory cues, or at the hot cues if there are none.
    """
    try:
        tracks = ElementTree.fromstring(read_bytes(path)).findall("COLLECTION/TRACK")
    except (ElementTree.ParseError, LookupError) as error:
        raise InputError(f"is not Rekordbox XML: {error}") from None
    if len(tracks) != 1:
        raise InputError(f"must be Rekordbox XML with one track, but has {len(tracks)}")
    with reject_malformed("Rekordbox XML"):
        end = parse_time(tracks[0].attrib["TotalTime"], "TotalTime") if duration == math.inf else duration
        cues = tracks[0].findall(f"POSITION_MARK[@Type='{CUE_TYPE}']")
        cues = [cue for cue in cues if cue.get("Num") == MEMORY_CUE_NUMBER] or cues
        markers = []
        for number, cue in enumerate(cues, 1):
            start = parse_time(cue.attrib["Start"], f"cue {number}")
            markers.append(Entry(start, start, clean_label(cue.get("Name")), f"cue {number}"))
        beats = _expand_grid(tracks[0].findall("TEMPO"), end)
    return build_marker_annotations(markers, end, duration, beats)


def _expand_grid(elements: list[ElementTree.Element], duration: float) -> BeatGrid | None:
    """Compute the beats of the TEMPO elements up to `duration` seconds. Each element lasts until the next."""
    if not elements:
        return None
    starts = [parse_time(element.attrib["Inizio"], "Inizio") for element in elements]
    if starts != sorted(set(starts)) or max(starts[-1], duration) > MAX_DURATION_SECONDS:
        raise InputError(f"the values of Inizio must increase, and the track must end within {MAX_DURATION_SECONDS} s")
    times = []
    positions = []
    for element, start, end in zip(elements, starts, [*starts[1:], duration], strict=True):
        tempo = float(element.attrib["Bpm"])
        beats_per_bar = int(element.attrib["Metro"].split("/")[0])
        if not (0 < tempo <= MAX_TEMPO and beats_per_bar > 0):
            raise InputError(f"Bpm must be over 0 and at most {MAX_TEMPO}, and Metro positive, not {element.attrib}")
        indices = np.arange(max(round((end - start) * tempo / 60), 1))
        times.append(start + indices * 60 / tempo)
        positions.append((indices + int(element.attrib["Battito"]) - 1) % beats_per_bar + 1)
    return BeatGrid(np.concatenate(times), np.concatenate(positions))
