"""Performance variation: tempo, rubato, swing, timing errors and metre."""

from dataclasses import replace

import numpy as np

from .arrangement import END, PITCH, START, VELOCITY, Arrangement, Part
from .voice import make_smooth_noise


def move_beats(piece: Arrangement, times: np.ndarray, swing: float = 0.5) -> Arrangement:
    """Warp a piece so that its beats fall at new times.

    Parameters
    ----------
    piece : Arrangement
    times : np.ndarray
        The new time of each beat in seconds.
    swing : float
        The fraction of a beat that its midpoint moves to.

    Returns
    -------
    Arrangement
    """

    def build_knots(beats: np.ndarray, middle: float) -> np.ndarray:
        inner = np.column_stack([beats[:-1], beats[:-1] + middle * np.diff(beats)]).ravel()
        return np.array([beats[0] - 1e4, *inner, beats[-1], beats[-1] + 1e4])

    old = build_knots(piece.beats, 0.5)
    new = build_knots(times, swing)
    return piece.map_times(lambda onsets: np.interp(onsets, old, new))


def vary_tempo(piece: Arrangement, speed: float, rubato: float, swing: float, rng: np.random.Generator) -> Arrangement:
    """Change the tempo, and add drift and a ritardando before some bars.

    Parameters
    ----------
    piece : Arrangement
    speed : float
        The tempo ratio.
    rubato : float
        The approximate relative deviation of beat durations.
    swing : float
        See `move_beats`.
    rng : np.random.Generator

    Returns
    -------
    Arrangement
    """
    interval_count = len(piece.beats) - 1
    stretch = rubato * (
        0.7 * make_smooth_noise(interval_count, 5, rng)
        + 0.4 * make_smooth_noise(interval_count, 1.2, rng)
        + 0.25 * rng.standard_normal(interval_count)
    )
    ends_phrase = (piece.positions[1:] == 1) & (rng.random(interval_count) < 0.15)
    stretch += rubato * np.convolve(ends_phrase * rng.uniform(0, 3, interval_count), [0.2, 0.5, 1, 0.2, 0], "same")
    lengths = np.diff(piece.beats) * np.exp(stretch) / speed
    return move_beats(piece, piece.beats[0] + np.append(0, np.cumsum(lengths)), swing)


def humanize_notes(piece: Arrangement, seconds: float, rng: np.random.Generator) -> Arrangement:
    """Perturb note times and velocities, and transpose at random.

    Parameters
    ----------
    piece : Arrangement
    seconds : float
        Standard deviation of the timing error.
    rng : np.random.Generator

    Returns
    -------
    Arrangement
    """
    semitones = rng.integers(-4, 5)
    velocity_deviation = rng.uniform(0, 0.18)

    def humanize_part(part: Part) -> Part:
        notes = part.notes.copy()
        # The notes of a chord share most of their offset.
        onsets, chord = np.unique(np.round(notes[:, START] / 0.03), return_inverse=True)
        offsets = seconds * (rng.standard_normal(len(onsets))[chord] + 0.4 * rng.standard_normal(len(notes)))
        offsets = (offsets + rng.normal(0, seconds / 2)) * (0.5 if part.is_drum else 1)
        notes[:, START] += offsets
        notes[:, END] += offsets - 2 * seconds  # A late release would silence the next note on that key.
        notes[:, VELOCITY] = (notes[:, VELOCITY] * np.exp(rng.normal(0, velocity_deviation, len(notes)))).clip(1, 127)
        notes[:, PITCH] = (notes[:, PITCH] + semitones * (not part.is_drum)).clip(0, 127)
        return replace(part, notes=notes[np.argsort(notes[:, START], kind="stable")])

    return piece.map_parts(humanize_part)


def convert_to_triple_metre(piece: Arrangement, rng: np.random.Generator) -> Arrangement:
    """Remove the third or the fourth beat from every bar of four.

    Parameters
    ----------
    piece : Arrangement
    rng : np.random.Generator

    Returns
    -------
    Arrangement
    """
    removed_position = rng.choice([3, 4])
    is_cut = piece.positions == removed_position
    new_beats = piece.beats[0] + np.append(0, np.cumsum(np.diff(piece.beats) * ~is_cut[:-1]))

    def drop_notes(part: Part) -> Part:
        beat = (np.searchsorted(piece.beats, part.notes[:, START] + 0.04) - 1).clip(0)
        return replace(part, notes=part.notes[~is_cut[beat]])

    shortened = move_beats(piece.map_parts(drop_notes), new_beats)
    return replace(
        shortened, beats=new_beats[~is_cut], positions=(piece.positions - (piece.positions > removed_position))[~is_cut]
    )
