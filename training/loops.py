"""Synthetic tracks that no annotated corpus has: forms made of exact chord loops, and signals without any form."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from msaf_scluster.features.beat_features import BeatFeatures
from msaf_scluster.features.pooling import pool_frames
from msaf_scluster.fine_tuning.tracks import MIN_TRACK_BEATS, AnnotatedTrack
from msaf_scluster.level import Level, renumber_labels

FRAMES_PER_BEAT = 6  # Enough to pool the features at other tempi.
MAX_TYPE_COUNT = 5
MAX_LOOP_BEATS = 64
MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
TRIAD_DEGREES = [0, 2, 4]


@dataclass(frozen=True)
class Loops:
    """A form of n beats in which each section type loops its own chords.

    Attributes
    ----------
    period : float
        Seconds per beat.
    metre : int
        Beats per bar.
    starts : np.ndarray, shape (sections,)
        The beat index at which each section starts.
    types, loop_indices : np.ndarray, shape (n,)
        Each beat's section type, and its index within the loop.
    chords : np.ndarray, shape (n, 3)
        Pitches in semitones.
    """

    period: float
    metre: int
    starts: np.ndarray
    types: np.ndarray
    loop_indices: np.ndarray
    chords: np.ndarray

    @classmethod
    def draw_form(cls, rng: np.random.Generator, *, is_looped: bool = True) -> Self:
        """Draw a random form. A type follows itself only if it plays its loop once, so that the form is unambiguous.

        Parameters
        ----------
        rng : np.random.Generator
        is_looped : bool
            If false, every bar of a section has its own chord.

        Returns
        -------
        Loops
        """
        period = 60 / rng.uniform(75, 160)
        metre = int(rng.choice([4, 4, 4, 4, 3]))
        usual_bar_count = rng.choice([4, 4, 6, 8, 8, 8, 8, 12, 16])
        has_one_key = rng.random() < 0.4
        has_equal_lengths = rng.random() < 0.65
        chord_beats = int(rng.choice([1, 2, metre, metre, metre]))
        usual_chord_count = rng.choice([1, 2, 3, 4, 4, 4, 4, 8])
        sections = []
        may_repeat = []
        for _ in range(rng.choice([2, 3, 3, 3, 4, MAX_TYPE_COUNT])):
            beat_count = metre * (usual_bar_count if has_equal_lengths else rng.choice([4, 6, 8, 8, 12, 16]))
            chord_count = usual_chord_count if rng.random() < 0.8 else rng.choice([1, 2, 4, 8])
            roots = np.resize(rng.permutation(len(MAJOR_SCALE)), chord_count)
            if not is_looped:
                chord_count = beat_count // metre
                chord_beats = metre
                roots = rng.integers(len(MAJOR_SCALE), size=chord_count)
            triads = MAJOR_SCALE[np.add.outer(roots, TRIAD_DEGREES) % len(MAJOR_SCALE)]
            triads += 0 if has_one_key else rng.integers(12)
            loop_indices = np.arange(beat_count) % (chord_count * chord_beats)
            sections.append((loop_indices, triads[loop_indices // chord_beats]))
            may_repeat.append(chord_count > 3 and chord_count * chord_beats == beat_count)
        form = [0]
        for _ in range(rng.integers(2, 10)):
            available = range(min(max(form) + 2, len(sections)))
            form.append(int(rng.choice([label for label in available if label != form[-1] or may_repeat[label]])))
        lengths = [len(sections[label][0]) for label in form]
        loop_indices, chords = (np.concatenate(rows) for rows in zip(*(sections[label] for label in form), strict=True))
        return cls(period, metre, np.cumsum([0, *lengths[:-1]]), np.repeat(form, lengths), loop_indices, chords)

    @property
    def sections(self) -> Level:
        """The reference segmentation."""
        return Level(np.append(self.starts, len(self.types)) * self.period, renumber_labels(self.types[self.starts]))


def generate_loop_track(rng: np.random.Generator) -> AnnotatedTrack:
    """Generate the features of a random form directly: chroma or arbitrary vectors, with noise.

    Parameters
    ----------
    rng : np.random.Generator

    Returns
    -------
    AnnotatedTrack
    """
    loops = Loops.draw_form(rng, is_looped=rng.random() < 0.55)
    types = loops.types
    table_shape = (MAX_TYPE_COUNT, MAX_LOOP_BEATS)
    if rng.random() < 0.5:
        melody = np.eye(12)[rng.integers(12, size=table_shape)[types, loops.loop_indices]]
        harmony = np.eye(12)[loops.chords % 12].sum(axis=1) / 2 + melody * rng.choice([0, 0.25])
    else:
        width = rng.choice([12, 12, 16, 24])
        harmony = rng.random((*table_shape, width))[types, loops.loop_indices] * rng.random()
        harmony += rng.random((MAX_TYPE_COUNT, width))[types] * rng.random()
    timbre = rng.normal(size=(MAX_TYPE_COUNT, 13))[types] * rng.choice([0, 0.3, 1, 1, 1])
    timbre += harmony @ rng.normal(size=(harmony.shape[1], 13)) * rng.choice([0, 0, 0.1, 0.5])
    timbre += rng.normal(size=(*table_shape, 13))[types, loops.loop_indices] * rng.choice([0, 0.3])
    harmony += rng.normal(0, 0.2 * 10 ** rng.uniform(-2, 0), harmony.shape)
    timbre += rng.normal(0, 10 ** rng.uniform(-2, 0), timbre.shape)
    timbre *= rng.random() > 0.4  # A caller of `segment` may have no timbre.
    frames = BeatFeatures(
        np.repeat(harmony, FRAMES_PER_BEAT, axis=0),
        np.repeat(timbre, FRAMES_PER_BEAT, axis=0),
        np.arange(FRAMES_PER_BEAT * len(types) + 1) * loops.period / FRAMES_PER_BEAT,
    )
    beats = frames.pool_rows(np.arange(0, len(frames) + 1, FRAMES_PER_BEAT))
    downbeats = beats.edges[: -1 : loops.metre]
    return AnnotatedTrack(beats, partial(pool_frames, frames), loops.sections, downbeats=downbeats)


def generate_homogeneous_track(rng: np.random.Generator) -> AnnotatedTrack:
    """Generate noise, a drone or a short loop. It is one section, although standardizing magnifies its fluctuations.

    Parameters
    ----------
    rng : np.random.Generator

    Returns
    -------
    AnnotatedTrack
    """
    beat_count = int(rng.integers(MIN_TRACK_BEATS, 500))
    noise = rng.normal(size=(beat_count + 1, 26))
    rows = noise[1:] + rng.uniform(0, 1) * noise[:-1]
    if rng.random() < 0.5:
        loop = rows[: rng.choice([1, 2, 3, 4, 8])]
        rows = np.resize(loop, rows.shape) + rows[::-1] * 10 ** rng.uniform(-4, -0.5) * (rng.random() < 0.8)
    harmony, timbre = np.hsplit(rows, [12])
    timbre[[0, -1], 0] -= rng.choice([0, 0, 5, 30], 2)  # The analysis windows at either end are half empty.
    periods = rng.uniform(0.35, 0.7) * np.exp(rng.normal(0, rng.choice([0, 0.02, 0.1]), beat_count))
    detail = timbre[:, None] + rng.normal(0, timbre[:, 1].std(), (beat_count, 4, 14)) if rng.random() < 0.5 else None
    beats = BeatFeatures(harmony, timbre, np.append(0, periods.cumsum()), detail)
    single_section = Level(beats.edges[[0, -1]], np.zeros(1, dtype=int))
    return AnnotatedTrack(beats, partial(pool_frames, beats), single_section, single_section)
