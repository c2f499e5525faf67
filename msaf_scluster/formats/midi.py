"""Standard MIDI Files without notes: a tempo map, time signatures and section markers. A beat is a quarter note."""

import io
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from mido import KeySignatureError, MetaMessage, MidiFile, MidiTrack

from ..errors import InputError
from ..rhythm.constraints import MAX_BEATS_PER_BAR
from ..text_formatting import get_chapter_titles
from .annotations import Annotations
from .parsing import Entry, build_marker_annotations, clean_label, decode_text, read_bytes, reject_malformed
from .registry import DEFAULT_BEATS_PER_BAR, ExportOptions

if TYPE_CHECKING:
    from ..structure import Structure

QUARTER_TICKS = 960
SIXTEENTH_TICKS = QUARTER_TICKS // 4
DEFAULT_BEAT_SECONDS = 0.5  # MIDI's default, for music without beats.
MAX_BEAT_SECONDS = 4.0  # A longer beat is written as several quarter notes.
TEMPO_TOLERANCE_SECONDS = 0.0005  # Largest timing error that is accepted in order to omit a tempo event.
MAX_MEGABYTES = 4


def write_midi(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write a file of format 0, which the specification recommends for tempo maps.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    times, ticks, beat_ticks = _build_timeline(structure)
    *marker_ticks, end_tick = np.interp(structure.best.times, times, ticks).round().astype(int).tolist()
    downbeat_ticks = beat_ticks[np.isin(structure.beats[: len(beat_ticks)], structure.downbeats)]
    events = [(0, MetaMessage("track_name", name=_encode_text(structure.title)))]
    events += _build_time_signatures(downbeat_ticks, structure.beats_per_bar or DEFAULT_BEATS_PER_BAR)
    events += _build_tempo_events(times, ticks)
    for tick, title in zip(marker_ticks, get_chapter_titles(structure, options.labels), strict=True):
        events.append((tick, MetaMessage("marker", text=_encode_text(title))))
    events.append((end_tick, MetaMessage("end_of_track")))
    track = MidiTrack()
    previous_tick = 0
    for tick, message in sorted(events, key=lambda event: event[0]):
        if tick <= end_tick:
            track.append(message.copy(time=tick - previous_tick))
            previous_tick = tick
    MidiFile(type=0, ticks_per_beat=QUARTER_TICKS, tracks=[track]).save(file=file)


def read_midi(path: Path, duration: float) -> Annotations:
    """Read the markers of a MIDI file as sections.

    Parameters
    ----------
    path : Path
        Input file.
    duration : float
        Duration of the song in seconds, or infinity for that of the MIDI file. The last section ends there.

    Returns
    -------
    Annotations
    """
    data = read_bytes(path, MAX_MEGABYTES)
    markers: list[Entry] = []
    time = 0.0
    with reject_malformed("a MIDI file"):
        try:
            messages = list(MidiFile(file=io.BytesIO(data), clip=True))
        except (EOFError, KeySignatureError, OSError) as error:
            raise InputError(f"is not a MIDI file: {str(error) or 'it is truncated'}") from None
    for message in messages:
        time += message.time
        if message.type == "marker":
            label = clean_label(decode_text(message.text.encode("latin-1")))
            markers.append(Entry(time, time, label, f"marker {len(markers) + 1}"))
    return build_marker_annotations(markers, time if duration == np.inf else duration, duration)


def _encode_text(text: str) -> str:
    """Encode as UTF-8 within mido's default Latin-1. Its `charset` option is global state, and not thread-safe."""
    return text.encode().decode("latin-1")


def _build_timeline(structure: Structure) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Map seconds to ticks by the tempo map.

    Returns the (k,) seconds and (k,) ticks of the points between which the tempo is constant, from 0 to past the end,
    and the tick of each beat. The time before the first beat lasts a whole number of sixteenth notes, and a gap in the
    pulse a whole number of quarter notes.
    """
    points = [(0.0, 0)]
    beat_ticks: list[int] = []
    quarter_seconds = DEFAULT_BEAT_SECONDS
    for segment in structure.tempo_map:
        period = 60 / segment.tempo
        quarter_count = 1 if period <= MAX_BEAT_SECONDS else round(period / DEFAULT_BEAT_SECONDS)
        time, tick = points[-1]
        if beat_ticks:
            tick += QUARTER_TICKS * max(round((segment.start - time) / quarter_seconds), 1)
        else:
            tick = SIXTEENTH_TICKS * round(4 * segment.start * quarter_count / period)
        quarter_seconds = period / quarter_count
        beat_ticks += [tick + QUARTER_TICKS * quarter_count * index for index in range(segment.beat_count)]
        # A first beat that rounds to tick 0 moves to time 0, and the second beat is the first exact one.
        for index in sorted({0 if tick else 1, segment.beat_count - 1}):
            point = (segment.start + index * period, tick + QUARTER_TICKS * quarter_count * index)
            if index < segment.beat_count and point[1] > 0:
                points.append(point)
    time, tick = points[-1]
    quarter_count = int(max(structure.duration - time, 0) / quarter_seconds) + 1
    points.append((time + quarter_count * quarter_seconds, tick + quarter_count * QUARTER_TICKS))
    times, ticks = zip(*points, strict=True)
    return np.array(times), np.array(ticks), np.array(beat_ticks, dtype=int)


def _build_tempo_events(times: np.ndarray, ticks: np.ndarray) -> Iterator[tuple[int, MetaMessage]]:
    """Yield the tick and message of each tempo change that is needed to reach the (k,) `ticks` at the (k,) `times`."""
    elapsed_seconds = 0.0
    tempo = 0  # Microseconds per quarter note.
    for (tick, next_tick), next_time in zip(pairwise(ticks.tolist()), times[1:].tolist(), strict=True):
        quarter_count = (next_tick - tick) / QUARTER_TICKS
        if not tempo or abs(elapsed_seconds + quarter_count * tempo / 1e6 - next_time) > TEMPO_TOLERANCE_SECONDS:
            tempo = max(round(1e6 * (next_time - elapsed_seconds) / quarter_count), 1)
            yield tick, MetaMessage("set_tempo", tempo=tempo)
        elapsed_seconds += quarter_count * tempo / 1e6


def _build_time_signatures(downbeat_ticks: np.ndarray, beats_per_bar: int) -> Iterator[tuple[int, MetaMessage]]:
    """Yield the tick and message of each change of bar length, such that every downbeat is a bar line."""
    default_length = QUARTER_TICKS * beats_per_bar
    bar_lines = np.union1d([0], downbeat_ticks).tolist()
    downbeats = set(downbeat_ticks.tolist())
    bars = []
    for start, stop in pairwise(bar_lines):
        length = stop - start
        if start in downbeats and length % QUARTER_TICKS == 0 and length <= MAX_BEATS_PER_BAR * QUARTER_TICKS:
            bars.append((start, length))
            continue
        # Before the first downbeat, or where there are no bars: one short bar, and then bars of the default length.
        remainder = length % default_length
        if remainder:
            bars.append((start, remainder))
        if length >= default_length:
            bars.append((start + remainder, default_length))
    previous_length = None
    for tick, length in [*bars, (bar_lines[-1], default_length)]:
        if length != previous_length:
            denominator = 16 if length % QUARTER_TICKS else 4
            numerator = length * denominator // (4 * QUARTER_TICKS)
            yield tick, MetaMessage("time_signature", numerator=numerator, denominator=denominator)
        previous_length = length
