"""Clips of unlabelled recordings, labelled by the tracker itself where its beats are steady.

The labels come from the whole, unaltered recording, and the network must reproduce them from a short, augmented crop.
That transfers what it learned from rendered MIDI to recorded sound.
"""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from msaf_scluster import InputError
from msaf_scluster.features.frames import BAND_FRAMES_PER_FRAME, FRAME_RATE, Frames, extract_frames
from msaf_scluster.features.spectra import BAND_FPS
from msaf_scluster.rhythm.metre import find_downbeats
from msaf_scluster.rhythm.network import Weights, compute_activations, to_probability
from msaf_scluster.rhythm.tracking import sample_downbeat_logits, track_beats

from .clips import CLIP_SECONDS, Clip

MAX_CLIPS_PER_RECORDING = 12
MIN_CLIP_BEATS = 16
MAX_GRID_ERROR_SECONDS = 0.03  # 90th percentile of the distance of a clip's beats from an even grid.
MAX_TEMPO_LOG_RATIO = 0.04  # Between a clip and its recording.
MIN_MEAN_PROBABILITY = 0.3  # Of a clip's beats.
MIN_DOWNBEAT_MARGIN = 1.5  # Mean logit by which the downbeats exceed every other position in the bar.
BAR_CONTEXT_BEATS = 64  # On each side of a clip.

logger = logging.getLogger(__name__)


def read_recordings(paths: Iterable[Path]) -> Iterator[Frames]:
    """Extract frame features, and log the files that cannot be read.

    Parameters
    ----------
    paths : iterable of Path

    Yields
    ------
    Frames
    """
    for path in paths:
        try:
            yield extract_frames(path)
        except InputError as error:
            logger.warning("skipped %s", error)


def label_recording(frames: Frames, weights: Weights, rng: np.random.Generator) -> list[Clip]:
    """Track a recording, and cut out the clips whose beats are steady.

    Parameters
    ----------
    frames : Frames
    weights : dict of str to np.ndarray
        The network that labels.
    rng : np.random.Generator
        Selects at most `MAX_CLIPS_PER_RECORDING` clips.

    Returns
    -------
    list of Clip
    """
    activations = compute_activations(frames, weights)
    beats = track_beats(activations, 0, frames.stop - frames.start)
    logits = sample_downbeat_logits(activations, beats)
    bar_starts = np.flatnonzero(find_downbeats(logits))
    probabilities = to_probability(activations.beat.take(np.rint(beats * BAND_FPS).astype(int), mode="clip"))

    clips = []
    for start in range(0, len(frames.bands) // BAND_FPS - CLIP_SECONDS, CLIP_SECONDS):
        indices = np.flatnonzero((beats > start - 1) & (beats < start + CLIP_SECONDS + 1))
        if len(indices) < MIN_CLIP_BEATS or probabilities[indices].mean() < MIN_MEAN_PROBABILITY:
            continue
        period, origin = np.polyfit(indices, beats[indices], 1)
        grid = origin + period * indices
        is_steady = np.percentile(np.abs(grid - beats[indices]), 90) < MAX_GRID_ERROR_SECONDS
        if is_steady and abs(np.log(period / np.median(np.diff(beats)))) < MAX_TEMPO_LOG_RATIO:
            positions = _label_positions(indices, bar_starts, logits)
            clips.append(Clip("recording", _slice_frames(frames, start), None, grid - start, positions))
    return [clips[index] for index in rng.permutation(len(clips))[:MAX_CLIPS_PER_RECORDING]]


def _label_positions(indices: np.ndarray, bar_starts: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the bar positions of the beats at `indices`, or zeros unless the bars near them are regular and clear."""
    is_near = (bar_starts > indices[0] - BAR_CONTEXT_BEATS) & (bar_starts < indices[-1] + BAR_CONTEXT_BEATS)
    near_starts = bar_starts[is_near]
    bar_lengths = np.unique(np.diff(near_starts))
    if len(bar_lengths) == 1 and bar_lengths[0] in (3, 4):
        mean_logits = logits[near_starts[:-1, None] + np.arange(bar_lengths[0])].mean(axis=0)
        if mean_logits[0] > mean_logits[1:].max() + MIN_DOWNBEAT_MARGIN:
            return (indices - near_starts[0]) % bar_lengths[0] + 1
    return np.zeros(len(indices), int)


def _slice_frames(frames: Frames, start: int) -> Frames:
    """Return `CLIP_SECONDS` of frames from `start` seconds into the signal, as a recording of its own."""
    rows = slice(start * FRAME_RATE, (start + CLIP_SECONDS) * FRAME_RATE)
    band_rows = slice(BAND_FRAMES_PER_FRAME * rows.start, BAND_FRAMES_PER_FRAME * rows.stop)
    harmony = frames.harmony[frames.signal_rows][rows]
    timbre = frames.timbre[frames.signal_rows][rows]
    return Frames(harmony, timbre, frames.bands[band_rows], frames.flux[band_rows], 0, CLIP_SECONDS, CLIP_SECONDS)
