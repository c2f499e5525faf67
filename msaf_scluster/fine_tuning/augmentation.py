"""Data augmentation: a song as another beat tracker, arrangement or recording would have given it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import expit, logit

from ..features.beat_features import BeatActivity, BeatFeatures
from ..level import SILENCE_INDEX
from ..segmentation.neural.functions import SUNG_INDICES
from ..segmentation.neural.similarity import PITCH_CLASS_COUNT
from .tracks import MIN_TRACK_BEATS, AnnotatedBeats, AnnotatedTrack

# The main change of each variant, listed as often as it is drawn. All but "none" get random smaller changes too.
VARIANTS = ("none", *("order", "excerpt", "noise") * 2, "order", "octave", "metre", "loop", "extended")
EXCERPT_SECONDS = (30, 60, 90, 90, 120, 150)
MAX_EXTENDED_SECONDS = 480
MAX_EXTENDED_BEATS = 1100
FAST_BEAT_SECONDS = 0.48  # A tracker tends to halve a faster tempo, and to double a slower one.
MAX_INSTRUMENTAL_VOICE = 0.15  # A track with a lower mean voice probability has no singer.
# Probability that a section is sung, for each of `FUNCTIONS` and lastly for `NO_FUNCTION`.
SUNG_PROBABILITY = np.array([0.2, 1, 1, 0.98, 0.9, 0.15, 0.6, 0, 0.5])


def make_variant(track: AnnotatedTrack, variant: str, rng: np.random.Generator) -> AnnotatedBeats:
    """Make a random variant of a track, which is not modified.

    Parameters
    ----------
    track : AnnotatedTrack
    variant : str
        One of `VARIANTS`.
    rng : np.random.Generator

    Returns
    -------
    AnnotatedBeats
    """
    if variant == "none":
        return track.align_reference()
    edges = _change_tempo(track, variant, rng) if variant in ("octave", "metre") else None
    if rng.random() < 0.35:
        edges = _add_tracking_errors(track.beats.edges if edges is None else edges, rng)
    song = track.align_reference(edges)
    is_instrumental = song.beats.voice is None or song.beats.voice.mean() < MAX_INSTRUMENTAL_VOICE
    if np.isin(song.functions, SUNG_INDICES).any() and is_instrumental and rng.random() < 0.5:
        song = _simulate_lead_voice(song, rng)
    if variant == "extended":
        # The noise comes first, because an edit repeats passages exactly.
        return _repeat_sections(replace(song, beats=_add_noise(song.beats, rng)), rng)
    if variant == "order":
        song = _reorder_sections(song, rng)
    elif variant == "loop":
        song = _loop_harmony(song, rng)
    elif variant == "excerpt":
        song = cut_excerpt(song, float(rng.choice(EXCERPT_SECONDS)), rng)
    if rng.random() < 0.2:
        song = _change_key(song, rng)
    if rng.random() < 0.08:
        song = _insert_noisy_silence(song, rng)
    if song.by_phrase and rng.random() < 0.4:
        song = _add_voice_to_sections(song, rng)
    return replace(song, beats=_add_noise(song.beats, rng))


def cut_excerpt(song: AnnotatedBeats, seconds: float, rng: np.random.Generator) -> AnnotatedBeats:
    """Cut a random excerpt, sometimes on section boundaries.

    Parameters
    ----------
    song : AnnotatedBeats
    seconds : float
        Approximate duration.
    rng : np.random.Generator

    Returns
    -------
    AnnotatedBeats
        The whole song if the excerpt would have fewer than `MIN_TRACK_BEATS` rows.
    """
    start_time = rng.uniform(0, max(song.beats.edges[-1] - seconds, 0))
    limits = song.beats.find_nearest_edges(np.array([start_time, start_time + seconds]))
    if rng.random() < 0.3:
        limits = song.bounds[np.abs(song.bounds[:, None] - limits).argmin(axis=0)]
    rows = np.arange(*limits)
    return song.select_rows(rows) if len(rows) >= MIN_TRACK_BEATS else song


def _change_tempo(track: AnnotatedTrack, variant: str, rng: np.random.Generator) -> np.ndarray:
    """Return edges in seconds at half or double the tempo ("octave"), or at 3/4 or 3/2 of it ("metre")."""
    edges = track.beats.edges
    is_fast = np.median(np.diff(edges)) * np.exp(rng.normal(0, 0.15)) < FAST_BEAT_SECONDS
    step = 2 if is_fast else 1 / 2
    if variant == "metre":
        step = 4 / 3 if is_fast or rng.random() < 0.5 else 2 / 3
    downbeat = np.abs(edges - rng.choice(track.sections.times[1:])).argmin()
    return _interpolate_edges(edges, np.arange(downbeat % step, len(edges), step))


def _add_tracking_errors(edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return edges in seconds that gain or lose a beat, or half a beat, at a few random times."""
    indices = np.arange(len(edges))
    drift = rng.normal(0, 0.02, len(edges))
    for start in rng.integers(len(edges), size=rng.poisson(2)):
        drift += rng.choice([-1, -0.5, 0.5, 1]) * np.clip((indices - start) / 8, 0, 1)
    return _interpolate_edges(edges, indices + drift)


def _interpolate_edges(edges: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the first and last of `edges`, and between them the times at the fractional indices `positions`."""
    inner_positions = positions[(positions >= 1) & (positions <= len(edges) - 2)]
    return np.union1d(edges[[0, -1]], np.interp(inner_positions, np.arange(len(edges)), edges))


def _reorder_sections(song: AnnotatedBeats, rng: np.random.Generator) -> AnnotatedBeats:
    """Move or delete up to three inner sections."""
    sections = np.split(np.arange(len(song.beats)), song.bounds[1:-1])
    for _ in range(rng.integers(1, 4)):
        if len(sections) > 5:
            source, target = rng.integers(1, len(sections) - 1, 2)
            moved = sections.pop(source)
            if rng.random() < 0.7:
                sections.insert(target, moved)
    return song.select_rows(np.concatenate(sections))


def _repeat_sections(song: AnnotatedBeats, rng: np.random.Generator) -> AnnotatedBeats:
    """Lengthen a song as a remix does, by jumping back from the start of a section to an earlier one of its type."""
    starts = song.bounds[1:-2]
    labels = song.labels[starts]
    jumps = starts[np.argwhere(np.triu(labels[:, None] == labels, 1))]
    if not len(jumps):
        return song
    durations = np.diff(song.beats.edges)
    max_seconds = min(rng.uniform(1.3, 2.6) * durations.sum(), MAX_EXTENDED_SECONDS)
    rows = np.arange(len(song.beats))
    for start, stop in rng.choice(jumps, 8):
        longer = np.insert(rows, rng.choice(np.flatnonzero(rows == stop)), np.arange(start, stop))
        if durations[longer].sum() <= max_seconds and len(longer) <= MAX_EXTENDED_BEATS:
            rows = longer
    return song.select_rows(rows)


def _loop_harmony(song: AnnotatedBeats, rng: np.random.Generator) -> AnnotatedBeats:
    """Mix one chord loop into every section, as in dance music and rap, where only melody and timbre differ."""
    starts = song.bounds[:-1]
    lengths = np.diff(song.bounds)
    source = rng.choice(len(lengths), p=lengths / lengths.sum())
    period = min(rng.choice([8, 16, 16, 32]), lengths[source])
    offsets = np.arange(len(song.beats)) - np.repeat(starts, lengths)
    loop = song.beats.harmony[starts[source] + offsets % period]
    original_weight = rng.uniform(0.1, 0.45)
    harmony = original_weight * song.beats.harmony + (1 - original_weight) * loop
    return replace(song, beats=replace(song.beats, harmony=harmony))


def _change_key(song: AnnotatedBeats, rng: np.random.Generator) -> AnnotatedBeats:
    """Transpose the harmony upward from a boundary in the second half."""
    harmony = song.beats.harmony.copy()
    if harmony.shape[1] % PITCH_CLASS_COUNT:
        return song
    tail = harmony[rng.choice(song.bounds[len(song.bounds) // 2 :]) :]
    chroma = tail.reshape(len(tail), harmony.shape[1] // PITCH_CLASS_COUNT, PITCH_CLASS_COUNT)
    tail[:] = np.roll(chroma, rng.choice([1, 1, 2, 2, 3, 5, 7]), axis=2).reshape(tail.shape)
    return replace(song, beats=replace(song.beats, harmony=harmony))


def _insert_noisy_silence(song: AnnotatedBeats, rng: np.random.Generator) -> AnnotatedBeats:
    """Insert a silence that is too noisy to be detected, at either end or between two sections."""
    row_count = len(song.beats)
    length = int(rng.integers(4, 60))
    start = rng.choice([0, row_count, rng.choice(song.bounds)])
    song = song.select_rows(np.insert(np.arange(row_count), start, np.full(length, row_count // 2)))
    inserted = slice(start, start + length)
    beats = song.beats
    beats.harmony[inserted] = rng.uniform(beats.harmony.min(), beats.harmony.mean(), beats.harmony[inserted].shape)
    loudness_offset = -rng.uniform(4, 12)  # Standard deviations.
    for rows in (beats.timbre, beats.detail):
        if rows is not None:
            columns = rows.reshape(-1, rows.shape[-1])
            offsets = np.append(loudness_offset, rng.normal(0, 2, rows.shape[-1] - 1))
            rows[inserted] = columns.mean(axis=0) + offsets * columns.std(axis=0)
    if beats.voice is not None:
        beats.voice[inserted] = 0
    song.labels[inserted] = song.labels.max() + 1
    song.functions[inserted] = SILENCE_INDEX
    for starts in (song.section_starts, song.phrase_starts):
        if starts is not None:
            starts[inserted] = np.arange(length) == 0
            starts[inserted.stop : inserted.stop + 1] = True
    return replace(song, downbeats=None)


def _simulate_lead_voice(song: AnnotatedBeats, rng: np.random.Generator) -> AnnotatedBeats:
    """Simulate the voice detector's output from the functions, for a song that has no audio or no singer.

    Singing starts and stops a few beats off the boundaries, so that it does not reveal them.
    """
    row_count = len(song.beats)
    is_sung = np.zeros(row_count, dtype=bool)
    for start, stop in pairwise(song.bounds):
        if rng.random() < SUNG_PROBABILITY[song.functions[start]]:
            is_sung[max(start + rng.integers(-2, 3), 0) : max(stop - rng.choice([0, 0, 1, 2, 4, 8]), 0)] = True
    is_sung &= rng.random(row_count) > rng.uniform(0, 0.2)
    noise = rng.normal(0, 0.9, row_count + 1)
    logits = np.where(is_sung, rng.uniform(0.5, 2.5), rng.uniform(-4, -1)) + noise[1:] + noise[:-1]
    every_row = np.ones(row_count, dtype=bool)
    pulse = song.beats.pulse or BeatActivity(every_row, np.zeros(row_count), ~every_row)
    return replace(song, beats=replace(song.beats, pulse=pulse).with_voice(expit(logits)))


def _add_voice_to_sections(song: AnnotatedBeats, rng: np.random.Generator) -> AnnotatedBeats:
    """Add a voice to random sections. Early jazz is described by its phrases even if it is sung."""
    if song.beats.voice is None:
        return song
    lengths = np.diff(song.bounds)
    is_sung = np.repeat(rng.random(len(lengths)) < rng.uniform(0.3, 1), lengths)
    voice = np.maximum(song.beats.voice, is_sung * rng.beta(rng.uniform(1, 4), 1, len(is_sung)))
    return replace(song, beats=song.beats.with_voice(voice))


def _add_noise(beats: BeatFeatures, rng: np.random.Generator) -> BeatFeatures:
    """Change the harmony's dynamics, add noise to every feature, and sometimes drop `detail`, as `segment` does."""

    def perturb_timbre(rows: np.ndarray, strength: float) -> np.ndarray:
        scales = strength * rows.reshape(-1, rows.shape[-1]).std(axis=0)
        scales[0] *= 0.4  # Loudness is the most stable column.
        return rows + scales * rng.standard_normal(rows.shape, dtype=np.float32)

    harmony = beats.harmony - beats.harmony.min()
    if harmony.shape[1] % (2 * PITCH_CLASS_COUNT) == 0 and rng.random() < 0.25:
        # Merge pairs of chroma blocks, as in MSAF's chroma, which has no separate bass.
        harmony = harmony.reshape(len(harmony), -1, 2, PITCH_CLASS_COUNT).sum(axis=2).reshape(len(harmony), -1)
    harmony = harmony ** np.exp(rng.normal(0, 0.3))
    harmony = np.abs(harmony + rng.normal(0, harmony.std() * rng.uniform(0, 0.6), harmony.shape))
    strength = rng.uniform(0, 0.7)
    detail = None if beats.detail is None or rng.random() < 0.12 else perturb_timbre(beats.detail, strength)
    beats = replace(beats, harmony=harmony, timbre=perturb_timbre(beats.timbre, strength), detail=detail)
    return beats if beats.voice is None else beats.with_voice(_perturb_voice(beats.voice, rng))


def _perturb_voice(voice: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add slow and fast noise to (n,) voice probabilities: the detector can be wrong for several bars."""
    row_count = len(voice)
    strength = rng.uniform(0, 2)
    knots = rng.normal(0, strength, row_count // 24 + 2)
    drift = np.interp(np.arange(row_count) / 24, np.arange(len(knots)), knots)
    logits = rng.uniform(0.5, 1) * logit(voice.clip(0.01, 0.99)) + drift + rng.normal(0, strength / 2, row_count)
    return expit(logits + rng.normal(-0.5, 0.5))
