"""Division of a recording into rows: at its beats, at the ends of its silences, and evenly where it has no beats."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..features.beat_features import MIN_SILENCE_SECONDS, BeatActivity, find_nearest_indices
from ..features.frames import EDGE_TOLERANCE_SECONDS, FRAME_RATE, TIMBRE_FLOOR, Frames
from ..features.pooling import compute_moving_mean
from ..features.spectra import BAND_COUNT, BAND_FPS
from ..progress import report_progress
from .constant_tempo import find_grids
from .constraints import MAX_TEMPO, MIN_TEMPO, NO_CONSTRAINTS, RhythmConstraints
from .corrections import (
    align_to_kicks,
    compute_onset_strength,
    correct_metrical_level,
    is_held_chord,
    measure_loudness,
    sample_peaks,
)
from .metre import find_downbeats
from .network import Activations, compute_activations, to_probability
from .tempo_map import compute_beats_per_bar
from .tracking import find_pulse_intervals, sample_downbeat_logits, track_beats

SILENCE_LEVEL = 1e-3  # Relative to the level of the loud passages: -60 dB.
MIN_SOUND_SECONDS = 0.5  # A shorter sound between long silences is part of the silence.
DEFAULT_ROW_SECONDS = 0.5  # In a recording without beats.
TIME_TOLERANCE_SECONDS = 0.06  # A beat this close to the start of a sound, or to a given downbeat, coincides with it.
MIN_ROW_SECONDS = 0.15  # A tracked beat that is closer to the end of a sound, or to a given downbeat, is dropped.
MAX_GAP_BEATS = 8  # A longer gap between given beats is filled with tracked beats.
MAX_MUTED_BEATS = 16.5  # Longest silence that a grid continues through.
MAX_BEATLESS_BEATS = 64.5  # The same for sound without a pulse.
MAX_INTRO_VOICE_PROBABILITY = 0.3
MIN_FINAL_NOTE_INCREASE = 1.0  # In log magnitude.
RELIABLE_PROBABILITIES = (0.25, 0.75)  # Of a beat, over which its weight rises from 0 to 1.
RELIABLE_ONSET_STRENGTHS = (0.15, 0.3)  # The same for its onset strength. Sustained sound fluctuates by about 0.15.
MIN_ONSET_WEIGHT = 0.15
RETRACKED_BEAT_WEIGHT = 0.6  # Replaces the network's probability at a metrical level that it rejects.
TEMPO_VALUE_TOLERANCE = 1.12  # Factor around a single given tempo.
TEMPO_RANGE_TOLERANCE = 1.02  # Factor around a given range: one bin of the tempogram.
MIN_IN_RANGE_FRACTION = 0.95
MIN_BAR_MARGIN = 1.5  # Mean logit by which the network must prefer its own downbeats to those of the given metre.
MIN_SUBDIVISION_STRENGTH = 0.2  # Onset strength above the background of the new beats, relative to the tracked ones.
MIN_INFERRED_TEMPO = 65.0


class _Passage(NamedTuple):
    """An interval in seconds that has a pulse, its (n,) tracked beats, and their (n,) reliability from 0 to 1."""

    start: float
    stop: float
    beats: np.ndarray
    weights: np.ndarray

    @property
    def period(self) -> float:
        """Median interval between the beats in seconds."""
        return float(np.median(np.diff(self.beats)))


def build_beat_grid(
    frames: Frames,
    beats: ArrayLike | None = None,
    downbeats: ArrayLike | None = None,
    constraints: RhythmConstraints = NO_CONSTRAINTS,
) -> tuple[np.ndarray, BeatActivity]:
    """Track the beats of a recording and divide it into rows.

    Parameters
    ----------
    frames : Frames
        Frame features of the recording.
    beats, downbeats : array_like, optional
        Increasing times in seconds, which replace the tracked ones.
    constraints : RhythmConstraints
        Tempo and metre for the tracker.

    Returns
    -------
    edges : np.ndarray, shape (n + 1,)
        Row boundaries in seconds, from 0 to the duration.
    activity : BeatActivity
        Beat, downbeat, silence and voice information of the n rows.
    """
    sound_intervals = find_sound_intervals(frames)
    activations = compute_activations(frames)
    tracker = _RecordingTracker(frames, activations, constraints)
    beat_times = frames.start + tracker.track_recording(sound_intervals - frames.start)
    beat_times = beat_times[beat_times > -EDGE_TOLERANCE_SECONDS]
    if beats is not None:
        beat_times = _fill_beat_gaps(np.asarray(beats, float), beat_times, frames.duration)
    given_downbeats = np.asarray(() if downbeats is None else downbeats, float)
    given_downbeats = given_downbeats[given_downbeats < frames.duration]
    if beats is None:
        beat_times = beat_times[_measure_distances(beat_times, given_downbeats) > MIN_ROW_SECONDS]
    is_new_beat = _measure_distances(given_downbeats, beat_times) > TIME_TOLERANCE_SECONDS
    beat_times = np.union1d(beat_times, given_downbeats[is_new_beat])
    beat_times = beat_times[beat_times < frames.duration - EDGE_TOLERANCE_SECONDS]
    beat_times = np.unique(np.where(beat_times < EDGE_TOLERANCE_SECONDS, 0, beat_times))

    report_progress()
    edges = _build_edges(beat_times, sound_intervals, frames.duration)
    is_beat = np.isin(edges[:-1], beat_times)
    activity = _describe_rows(activations, edges - frames.start, is_beat, ~_is_within(edges, sound_intervals))
    if len(given_downbeats) and is_beat.any():
        is_covered = (edges[:-1] > given_downbeats[0]) & (edges[:-1] < given_downbeats[-1])
        downbeat_rows = np.flatnonzero(is_beat)[find_nearest_indices(beat_times, given_downbeats)]
        activity.downbeat_logits[is_covered] = -np.inf
        activity.downbeat_logits[downbeat_rows] = np.inf
    return edges, activity


def compute_pulse(frames: Frames, edges: np.ndarray) -> BeatActivity:
    """Describe rows that were cut elsewhere. They count as beats wherever the recording has a pulse.

    Parameters
    ----------
    frames : Frames
        Frame features of the recording.
    edges : np.ndarray, shape (n + 1,)
        Increasing row boundaries in seconds.

    Returns
    -------
    BeatActivity
    """
    sound_intervals = find_sound_intervals(frames)
    activations = compute_activations(frames)
    is_beat = _is_within(edges, frames.start + find_pulse_intervals(activations, sound_intervals - frames.start))
    return _describe_rows(activations, edges - frames.start, is_beat, ~_is_within(edges, sound_intervals))


def find_sound_intervals(frames: Frames) -> np.ndarray:
    """Find the intervals between the leading silence, long inner silences and the trailing silence.

    Parameters
    ----------
    frames : Frames
        Frame features of the recording.

    Returns
    -------
    np.ndarray, shape (k, 2)
        Starts and ends in seconds.
    """
    loudness = frames.timbre[frames.signal_rows, 0] / np.sqrt(BAND_COUNT)
    audible_frames = np.flatnonzero(loudness > np.log(SILENCE_LEVEL + TIMBRE_FLOOR))
    if not len(audible_frames):
        return np.zeros((0, 2))
    gap_indices = np.flatnonzero(np.diff(audible_frames) > MIN_SILENCE_SECONDS * FRAME_RATE)
    first_frames = audible_frames[np.append(0, gap_indices + 1)]
    last_frames = audible_frames[np.append(gap_indices, -1)]
    intervals = frames.start + np.column_stack([first_frames, last_frames + 0.5]) / FRAME_RATE
    is_long = np.diff(intervals)[:, 0] > MIN_SOUND_SECONDS
    if is_long.any():
        intervals = intervals[is_long]
    # The ends of the signal are exact to the sample, unless they include a long passage of hiss or hum.
    signal_ends = np.array([frames.start, frames.stop])
    outer_ends = intervals.flat[[0, -1]]
    intervals.flat[[0, -1]] = np.where(np.abs(outer_ends - signal_ends) < MIN_SILENCE_SECONDS, signal_ends, outer_ends)
    return intervals


class _RecordingTracker:
    """Tracks each passage that has a pulse, and then fits grids. Times are in seconds from the first frame."""

    def __init__(self, frames: Frames, activations: Activations, constraints: RhythmConstraints) -> None:
        self._frames = frames
        self._constraints = constraints
        self._activations = align_to_kicks(activations, frames)
        self._onsets = compute_onset_strength(frames)
        self._envelope = self._onsets.mean(axis=1)

    def track_recording(self, sound_intervals: np.ndarray) -> np.ndarray:
        """Return the increasing beat times within the (k, 2) `sound_intervals` and in short rests between them."""
        groups: list[list[_Passage]] = []
        for start, stop in find_pulse_intervals(self._activations, sound_intervals):
            passage = self._track_passage(start, stop)
            if passage is None:
                continue
            if not groups or not _can_bridge(groups[-1][-1], passage, sound_intervals):
                groups.append([])
            groups[-1].append(passage)
        beats = np.zeros(0)
        for group in groups:
            earliest = self._find_intro_start(group[0], sound_intervals, beats.max(initial=-np.inf))
            beats = np.append(beats, self._apply_grids(group, earliest))
        return beats

    def _track_passage(self, start: float, stop: float) -> _Passage | None:
        """Track one interval at the metrical level that the constraints imply. Return None if it has no beats."""
        activations = self._activations
        beats = self._trim_beats(track_beats(activations, start, stop), start, stop)
        if len(beats) < 2 or is_held_chord(beats, self._frames, activations, self._envelope):
            return None
        report_progress()
        beats = correct_metrical_level(beats, self._frames, activations, self._onsets)
        report_progress()
        tempo_range = self._choose_tempo_range(beats)
        if tempo_range is None:
            weights = np.interp(to_probability(sample_peaks(activations.beat, beats)), RELIABLE_PROBABILITIES, (0, 1))
        else:
            beats = self._trim_beats(
                track_beats(self._level_neutral_activations, start, stop, tempo_range), start, stop
            )
            weights = np.full(len(beats), RETRACKED_BEAT_WEIGHT)
        weights *= np.interp(sample_peaks(self._envelope, beats), RELIABLE_ONSET_STRENGTHS, (MIN_ONSET_WEIGHT, 1))
        return _Passage(start, stop, beats, weights) if len(beats) > 1 else None

    def _choose_tempo_range(self, beats: np.ndarray) -> tuple[float, float] | None:
        """Return the range in beats per minute at which to track again, or None if `beats` meet the constraints."""
        tempo_range = self._constraints.tempo_range
        if tempo_range is None:
            tempo = self._infer_tempo_from_bars(beats)
            if tempo is None:
                return None
            tempo_range = (tempo, tempo)
        tolerance = TEMPO_RANGE_TOLERANCE if tempo_range[0] < tempo_range[1] else TEMPO_VALUE_TOLERANCE
        lowest = tempo_range[0] / tolerance
        highest = tempo_range[1] * tolerance
        tempi = 60 / compute_moving_mean(np.diff(beats), 4)
        return None if np.mean((tempi > lowest) & (tempi < highest)) > MIN_IN_RANGE_FRACTION else (lowest, highest)

    def _infer_tempo_from_bars(self, beats: np.ndarray) -> float | None:
        """Return the tempo at which the bars of `beats` have `beats_per_bar` audible beats, if it is another tempo."""
        beats_per_bar = self._constraints.beats_per_bar
        if beats_per_bar is None:
            return None
        logits = sample_downbeat_logits(self._activations, beats)
        is_downbeat = find_downbeats(logits)
        bar_beats = compute_beats_per_bar(beats, beats[is_downbeat])
        if bar_beats is None or np.log2(beats_per_bar / bar_beats).is_integer():
            return None
        margin = logits[is_downbeat].mean() - logits[find_downbeats(logits, beats_per_bar)].mean()
        if beats_per_bar % bar_beats and margin < MIN_BAR_MARGIN:
            return None
        ratio = beats_per_bar / bar_beats
        tempo = 60 / np.median(np.diff(beats))
        if tempo * ratio < MIN_INFERRED_TEMPO:
            ratio *= 2
        steps = (np.flatnonzero(is_downbeat)[:-1, None] + np.arange(0, bar_beats, 1 / ratio)).ravel()
        new_beats = np.interp(steps[np.abs(steps - np.rint(steps)) > 0.01], np.arange(len(beats)), beats)
        if len(new_beats):
            background = np.median(self._envelope)
            strength = np.median(sample_peaks(self._envelope, new_beats)) - background
            if strength < MIN_SUBDIVISION_STRENGTH * (np.median(sample_peaks(self._envelope, beats)) - background):
                return None
        return tempo * ratio if MIN_TEMPO <= tempo * ratio <= MAX_TEMPO else None

    @cached_property
    def _level_neutral_activations(self) -> Activations:
        """Activations for a level that the network rejects: onsets supply missing beats, and downbeats the phase."""
        activations = self._activations
        beat = to_probability(activations.beat) * (0.25 + 0.75 * to_probability(activations.downbeat))
        envelope = np.pad(self._envelope, (0, len(beat) - len(self._envelope)))
        local_mean = compute_moving_mean(envelope, BAND_FPS) + 0.01
        onset = np.interp(envelope / local_mean, (1, 3), (0, 0.2))
        probability = np.maximum(beat, onset).clip(1e-4, 1 - 1e-4)
        return activations._replace(beat=np.log(probability / (1 - probability)).astype(np.float32))

    def _trim_beats(self, beats: np.ndarray, start: float, stop: float) -> np.ndarray:
        """Keep the beats of an interval. One at its very end must have a note, as a metronome's last click does."""
        beats = beats[(beats > start - TIME_TOLERANCE_SECONDS) & (beats < stop + TIME_TOLERANCE_SECONDS)]
        is_kept = beats < stop - MIN_ROW_SECONDS
        last_beats = beats[~is_kept]
        increases = measure_loudness(self._frames, last_beats) - measure_loudness(self._frames, last_beats - 0.1)
        is_kept[~is_kept] = increases > MIN_FINAL_NOTE_INCREASE
        return beats[is_kept]

    def _find_intro_start(self, passage: _Passage, sound_intervals: np.ndarray, previous_beat: float) -> float:
        """Return the start of the sound if only a short intro without beats or speech precedes `passage`."""
        sound_start = sound_intervals[sound_intervals[:, 0] <= passage.start, 0][-1]
        voice = to_probability(self._activations.voice[int(sound_start * BAND_FPS) : int(passage.start * BAND_FPS) + 1])
        is_short = passage.start - sound_start < MAX_BEATLESS_BEATS * passage.period
        is_intro = is_short and previous_beat < sound_start and voice.mean() < MAX_INTRO_VOICE_PROBABILITY
        return sound_start if is_intro else passage.start

    def _apply_grids(self, passages: list[_Passage], intro_start: float) -> np.ndarray:
        """Return the beats of consecutive passages, with grid beats in place of the tracked beats that grids cover."""
        beats = np.concatenate([passage.beats for passage in passages])
        weights = np.concatenate([passage.weights for passage in passages])
        bounds = np.cumsum([0, *(len(passage.beats) for passage in passages)])
        starts = dict(zip(bounds[:-1], [intro_start, *(passage.start for passage in passages[1:])], strict=True))
        stops = dict(zip(bounds[1:], (passage.stop for passage in passages), strict=True))
        is_tracked = np.ones(len(beats), dtype=bool)
        grid_beats = []
        # Only the start of the signal is known to the sample. Within EDGE_TOLERANCE_SECONDS, it is that of the file.
        signal_start = -self._frames.start if self._frames.start < EDGE_TOLERANCE_SECONDS else 0.0
        for grid in find_grids(beats, weights, bounds, self._onsets, None if intro_start else signal_start):
            start = beats[grid.start] - grid.period / 4
            stop = beats[grid.stop - 1] + grid.period / 4
            if grid.start in starts:
                start = starts[grid.start] - TIME_TOLERANCE_SECONDS
            if grid.stop in stops and grid.stop_time is None:
                times = grid.generate_beats(grid.start_time or start, stops[grid.stop] + grid.period)
                grid_beats.append(self._trim_beats(times, -np.inf, stops[grid.stop]))
            else:
                grid_beats.append(grid.generate_beats(grid.start_time or start, grid.stop_time or stop))
            is_tracked[grid.start : grid.stop] = False
        for first, passage in zip(bounds, passages, strict=False):
            if beats[first] < passage.start + TIME_TOLERANCE_SECONDS:
                beats[first] = passage.start
        return np.sort(np.concatenate([beats[is_tracked], *grid_beats]))


def _can_bridge(before: _Passage, after: _Passage, sound_intervals: np.ndarray) -> bool:
    """Return whether the gap between two passages is short enough to be a muted bar or a breakdown."""
    sound_seconds = np.diff(sound_intervals.clip(before.stop, after.start)).sum()
    silent_seconds = after.start - before.stop - sound_seconds
    return bool(sound_seconds < MAX_BEATLESS_BEATS * before.period and silent_seconds < MAX_MUTED_BEATS * before.period)


def _fill_beat_gaps(given: np.ndarray, tracked: np.ndarray, duration: float) -> np.ndarray:
    """Return the `given` beat times, with the `tracked` ones that lie in gaps of over `MAX_GAP_BEATS`."""
    period = np.median(np.diff(given)) if len(given) > 1 else DEFAULT_ROW_SECONDS
    bounds = np.array([0, *given[given < duration], duration])
    is_gap = np.diff(bounds) > MAX_GAP_BEATS * period
    is_in_gap = is_gap[np.searchsorted(bounds[1:-1], tracked)]
    return np.union1d(given, tracked[is_in_gap & (_measure_distances(tracked, given) > period / 2)])


def _build_edges(beat_times: np.ndarray, sound_intervals: np.ndarray, duration: float) -> np.ndarray:
    """Return row boundaries in seconds. Long rows are subdivided, since a passage in one row would get one label."""
    sound_ends = sound_intervals.ravel()
    sound_ends = sound_ends[(sound_ends >= EDGE_TOLERANCE_SECONDS) & (sound_ends <= duration - EDGE_TOLERANCE_SECONDS)]
    sound_ends = sound_ends[_measure_distances(sound_ends, beat_times) > TIME_TOLERANCE_SECONDS]
    edges = np.unique([0, *sound_ends, *beat_times, duration])

    is_beat = np.isin(edges, beat_times)
    is_between_beats = is_beat[:-1] & is_beat[1:]
    lengths = np.diff(edges)
    typical_length = np.median(lengths[is_between_beats]) if is_between_beats.any() else DEFAULT_ROW_SECONDS
    long_rows = np.flatnonzero(lengths > np.where(is_between_beats, MAX_GAP_BEATS, 1.5) * typical_length)
    cuts = [
        np.linspace(edges[row], edges[row + 1], round(lengths[row] / typical_length) + 1)[1:-1] for row in long_rows
    ]
    return np.sort(np.concatenate([edges, *cuts]))


def _describe_rows(
    activations: Activations, edges: np.ndarray, is_beat: np.ndarray, is_silent: np.ndarray
) -> BeatActivity:
    """Add the downbeat logit and mean voice probability of each row. `edges` are seconds from the first frame."""
    cumulative_voice = np.append(0, np.cumsum(to_probability(activations.voice), dtype=float))
    edge_frames = edges * BAND_FPS
    voice = np.diff(np.interp(edge_frames, np.arange(len(cumulative_voice)), cumulative_voice)) / np.diff(edge_frames)
    return BeatActivity(is_beat, sample_downbeat_logits(activations, edges[:-1]), is_silent, voice)


def _is_within(edges: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Return whether the centre of each row lies in one of the (k, 2) increasing `intervals`."""
    return np.searchsorted(intervals.ravel(), (edges[:-1] + edges[1:]) / 2) % 2 == 1


def _measure_distances(times: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the distance from each of `times` to the nearest of the increasing `targets`."""
    if not len(targets):
        return np.full(len(times), np.inf)
    return np.abs(times - targets[find_nearest_indices(targets, times)])
