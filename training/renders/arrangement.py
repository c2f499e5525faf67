"""A MIDI file as arrays in seconds: its parts, its beats and bars, and its lyrics."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import mido
import numpy as np

from msaf_scluster import InputError

START, END, PITCH, VELOCITY = range(4)  # Columns of `Part.notes`.
TIME, NUMBER, VALUE = range(3)  # Columns of `Part.controls`.
# Numbers beyond MIDI's controllers, for these two kinds of event.
PROGRAM = 128
BEND = 129
# In General MIDI, and on any channel in Yamaha's XG.
DRUM_CHANNEL = 9
DRUM_BANK = 127
BASS_PROGRAMS = range(32, 40)  # General MIDI programs.
LEAD_NAME_PATTERN = re.compile(r"melod|vocal|voice$|voix|vox$|voce|canto|chant|gesang|singer|zang", re.IGNORECASE)
BACKING_NAME_PATTERN = re.compile(r"back|harm|cor[oi]|choir|bg|counter|contro|2", re.IGNORECASE)
SYLLABLE_TOLERANCE_SECONDS = 0.12  # Between a lyric event and its note.
MIN_LEAD_NOTE_COUNT = 40


@dataclass(frozen=True, eq=False)
class Part:
    """The events of one MIDI channel, each in order of time.

    Attributes
    ----------
    name : str
    is_drum : bool
    notes : np.ndarray, shape (n, 4)
        Start and end in seconds, MIDI pitch, and velocity.
    controls : np.ndarray, shape (m, 3)
        Time in seconds, controller number or `PROGRAM` or `BEND`, and value.
    """

    name: str
    is_drum: bool
    notes: np.ndarray
    controls: np.ndarray

    @property
    def program(self) -> int:
        """The General MIDI program at the median note start."""
        changes = self.controls[self.controls[:, NUMBER] == PROGRAM]
        earlier = changes[changes[:, TIME] <= np.median(self.notes[:, START])] if len(self.notes) else changes
        return int(earlier[-1, VALUE]) if len(earlier) else 0


@dataclass(frozen=True, eq=False)
class Arrangement:
    """A piece as arrays, with times in seconds.

    Attributes
    ----------
    parts : list of Part
        The accompaniment.
    lead : Part or None
        The vocal melody.
    beats, positions : np.ndarray, shape (n,)
        Beat times, and positions in the bar from 1. In compound metre a beat is a dotted note.
    syllable_times : np.ndarray, shape (k,)
    syllables : list of str
    duration : float
    """

    parts: list[Part]
    lead: Part | None
    beats: np.ndarray
    positions: np.ndarray
    syllable_times: np.ndarray
    syllables: list[str]
    duration: float

    def map_times(self, time_map: Callable[[np.ndarray], np.ndarray]) -> Arrangement:
        """Return a copy with every time transformed.

        Parameters
        ----------
        time_map : callable
            An increasing function on arrays of times.

        Returns
        -------
        Arrangement
        """

        def retime_part(part: Part) -> Part:
            notes = np.column_stack(
                [time_map(part.notes[:, START]), time_map(part.notes[:, END]), part.notes[:, PITCH:]]
            )
            controls = np.column_stack([time_map(part.controls[:, TIME]), part.controls[:, NUMBER:]])
            return replace(part, notes=notes, controls=controls)

        return replace(
            self.map_parts(retime_part),
            beats=time_map(self.beats),
            syllable_times=time_map(self.syllable_times),
            duration=float(time_map(np.array([self.duration]))[0]),
        )

    def map_parts(self, transform: Callable[[Part], Part]) -> Arrangement:
        """Return a copy with every part transformed, including the lead.

        Parameters
        ----------
        transform : callable
            From a `Part` to a `Part`.

        Returns
        -------
        Arrangement
        """
        return replace(self, parts=list(map(transform, self.parts)), lead=self.lead and transform(self.lead))

    def extract_excerpt(self, start: float, duration: float) -> Arrangement:
        """Return a time range, moved to time 0. Notes that are held over its start have negative times.

        Parameters
        ----------
        start, duration : float
            In seconds.

        Returns
        -------
        Arrangement
        """

        def crop_part(part: Part) -> Part:
            return replace(part, notes=part.notes[(part.notes[:, END] > 0) & (part.notes[:, START] < duration)])

        shifted = self.map_times(lambda times: times - start).map_parts(crop_part)
        is_inside = (shifted.beats >= 0) & (shifted.beats < duration)
        return replace(
            shifted, beats=shifted.beats[is_inside], positions=shifted.positions[is_inside], duration=duration
        )


def read_arrangement(path: Path) -> Arrangement:
    """Read a MIDI file, and identify its lead part.

    Parameters
    ----------
    path : Path

    Returns
    -------
    Arrangement
    """
    try:
        midi = mido.MidiFile(path, clip=True)
    except (OSError, EOFError, ValueError, IndexError, mido.KeySignatureError) as error:
        raise InputError(f"{path}: is not a readable MIDI file: {error}") from None
    notes = defaultdict(list)
    controls = defaultdict(list)
    names = {}
    meta = defaultdict(list)
    for track in midi.tracks:
        tick = 0
        active_notes: dict[tuple[int, int], list[int]] = {}  # The active note on each channel and key.
        for message in track:
            tick += message.time
            if message.type in ("note_on", "note_off"):
                key = (message.channel, message.note)
                if key in active_notes:
                    active_notes.pop(key)[END] = tick
                if message.type == "note_on" and message.velocity:
                    active_notes[key] = [tick, tick + midi.ticks_per_beat, message.note, message.velocity]
                    notes[message.channel].append(active_notes[key])
                    if message.channel not in names:
                        names[message.channel] = track.name.strip()
            elif message.type == "control_change":
                controls[message.channel].append((tick, message.control, message.value))
            elif message.type == "program_change":
                controls[message.channel].append((tick, PROGRAM, message.program))
            elif message.type == "pitchwheel":
                controls[message.channel].append((tick, BEND, message.pitch))
            else:
                meta[message.type].append((tick, message))
    if not notes:
        raise InputError(f"{path}: has no notes")

    parts = []
    for channel in sorted(notes):
        channel_controls = _to_sorted_array(controls[channel], 3)
        is_drum = channel == DRUM_CHANNEL or bool(
            ((channel_controls[:, NUMBER] == 0) & (channel_controls[:, VALUE] == DRUM_BANK)).any()
        )
        parts.append(Part(names[channel], is_drum, _to_sorted_array(notes[channel], 4), channel_controls))
    end = max(part.notes[:, END].max() for part in parts)
    beats, positions = _build_beat_grid(meta["time_signature"], midi.ticks_per_beat, end)
    # Karaoke files keep their lyrics in text events.
    words = max(
        ([(t, re.sub(r"\W", "", m.text.lower())) for t, m in meta[kind]] for kind in ("lyrics", "text")), key=len
    )
    words = sorted(word for word in words if word[1])
    in_ticks = Arrangement(parts, None, beats, positions, np.array([t for t, _ in words]), [w for _, w in words], end)
    return _separate_lead(in_ticks.map_times(_build_tempo_map(meta["set_tempo"], midi.ticks_per_beat, end)))


def _to_sorted_array(rows: list, width: int) -> np.ndarray:
    """Convert `rows` to an (n, width) array, sorted by its first column."""
    array = np.array(rows, float).reshape(-1, width)
    return array[np.argsort(array[:, 0], kind="stable")]


def _build_tempo_map(changes: list, ticks_per_quarter: int, end: float) -> Callable[[np.ndarray], np.ndarray]:
    """Build the function from ticks to seconds."""
    ticks, microseconds = _to_sorted_array([(0, 500_000), *((t, m.tempo) for t, m in changes if t < end)], 2).T
    ticks = np.append(ticks, end)
    seconds = np.append(0, np.cumsum(np.diff(ticks) * microseconds / (1e6 * ticks_per_quarter)))
    return lambda times: np.interp(times, ticks, seconds)


def _build_beat_grid(signatures: list, ticks_per_quarter: int, end: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the ticks of the beats, and their positions in the bar."""
    metres = _to_sorted_array([(0, 4, 4), *((t, m.numerator, m.denominator) for t, m in signatures if m.numerator)], 3)
    ticks = []
    positions = []
    for (start, count, unit), stop in zip(metres, np.minimum([*metres[1:, 0], end], end), strict=True):
        units_per_beat = 3 if count % 3 == 0 and count > 3 and unit >= 8 else 1
        ticks.append(np.arange(start, stop, 4 * ticks_per_quarter / unit * units_per_beat))
        positions.append(np.arange(len(ticks[-1])) % int(count // units_per_beat) + 1)
    return np.concatenate(ticks), np.concatenate(positions)


def _separate_lead(piece: Arrangement) -> Arrangement:
    """Move to `lead` the part that follows the lyrics, is named for a voice, or is most melodic."""

    def score_part(part: Part) -> float:
        starts, ends, pitches = part.notes[:, :VELOCITY].T
        if part.is_drum or len(starts) < MIN_LEAD_NOTE_COUNT or np.median(pitches) < 48:
            return 0
        lyrics_agreement = 0.0
        if len(piece.syllables) >= MIN_LEAD_NOTE_COUNT:
            gaps = np.abs(piece.syllable_times[:, None] - starts)
            lyrics_agreement = (gaps.min(axis=0) < SYLLABLE_TOLERANCE_SECONDS).mean() * (
                gaps.min(axis=1) < SYLLABLE_TOLERANCE_SECONDS
            ).mean()
        is_named = bool(LEAD_NAME_PATTERN.search(part.name)) and not BACKING_NAME_PATTERN.search(part.name)
        monophonic_fraction = (starts[1:] > (starts[:-1] + ends[:-1]) / 2).mean()
        melodic_score = (
            (np.abs(np.diff(pitches)) <= 4).mean() - 0.5 * (np.diff(pitches) == 0).mean()
        ) * monophonic_fraction**2
        coverage = min(len(np.unique(starts // 2)) * 2 / piece.duration / 0.6, 1)
        rate_score = min(0.5 / max(np.median(np.diff(starts)), 1e-3), 1)
        return (
            2 * lyrics_agreement**2
            + is_named
            + melodic_score * coverage * rate_score * (part.program not in BASS_PROGRAMS)
        )

    lead = max(piece.parts, key=score_part)
    if score_part(lead) < 0.3 or len(piece.parts) == 1:
        return piece
    return replace(piece, parts=[part for part in piece.parts if part is not lead], lead=lead)
