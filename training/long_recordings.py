"""Tracks joined into long recordings, as on an album or in a DJ mix: examples and scores for the join network."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from mir_eval.util import match_events
from scipy.ndimage import uniform_filter1d

from msaf_scluster import Level, analyze
from msaf_scluster.audio.decode import load_mono
from msaf_scluster.evaluation.metrics import FLAT_METRICS
from msaf_scluster.evaluation.scores import compute_flat_scores
from msaf_scluster.features.beat_features import BeatFeatures
from msaf_scluster.features.spectra import SAMPLE_RATE
from msaf_scluster.fine_tuning.augmentation import cut_excerpt
from msaf_scluster.fine_tuning.examples import Example, SampledJoins, build_example
from msaf_scluster.fine_tuning.tracks import AnnotatedTrack
from msaf_scluster.formats.datasets import Track
from msaf_scluster.segmentation.neural.features import make_feature_source
from msaf_scluster.segmentation.neural.features.join import JoinContext
from msaf_scluster.segmentation.neural.model import Model

from .reporting import ScoreRows

BEATS_PER_EXAMPLE = 1000
JOIN_RADIUS_BEATS = 16  # All beats this close to a join are in the example.
CROSSFADE_BEATS = (0, 0, 8, 16, 16, 32)
JOIN_WINDOW_SECONDS = 8.0  # A cut this close to a join is a hit. A fade-out and its silence last about as long.
EDGE_SECONDS = 0.5  # A boundary this close to a song's start or end is that start or end.
ENDING_SECONDS = 15.0  # Dropped from each song before a crossfade, as a DJ drops the ending.


def generate_join_examples(
    tracks: Sequence[AnnotatedTrack], model: Model, rng: np.random.Generator
) -> Iterator[Example]:
    """Join the features of some tracks, and sample the beats around the joins and a weighted subset of the others.

    Parameters
    ----------
    tracks : sequence of AnnotatedTrack
        With features of equal width.
    model : Model
        Describes the network's inputs and outputs.
    rng : np.random.Generator

    Yields
    ------
    Example
        One, or none if every beat is near a join.
    """
    songs = [track.align_reference() for track in tracks]
    if rng.random() < 0.5:
        songs = [cut_excerpt(song, rng.uniform(0.5, 0.9) * song.beats.edges[-1], rng) for song in songs]
    # A track's first and last rows are partial beats, which would reveal the joins.
    pieces = [song.beats.slice_rows(1, len(song.beats) - 1) for song in songs]
    overlap = min(int(rng.choice(CROSSFADE_BEATS)), *(len(piece) // 3 for piece in pieces))
    joins = np.cumsum([len(piece) - overlap for piece in pieces[:-1]]) + overlap // 2
    harmony = _crossfade_rows([piece.harmony for piece in pieces], overlap)
    timbre = _crossfade_rows([piece.timbre for piece in pieces], overlap)
    periods = _crossfade_rows([np.diff(piece.edges)[:, None] for piece in pieces], overlap)[:, 0]
    periods = uniform_filter1d(periods, rng.choice([1, 5, 13]))  # A beat tracker drifts from one tempo to the next.
    features = make_feature_source(JoinContext(BeatFeatures(harmony, timbre, np.append(0, periods.cumsum()))))

    distances = np.abs(np.arange(len(periods))[:, None] - joins).min(axis=1)
    near_rows = np.flatnonzero(distances < JOIN_RADIUS_BEATS)
    far_rows = np.flatnonzero(distances >= JOIN_RADIUS_BEATS)
    if not len(far_rows):
        return
    far_count = BEATS_PER_EXAMPLE - len(near_rows)
    rows = np.append(near_rows, rng.choice(far_rows, far_count))
    weights = np.repeat([1, len(far_rows) / far_count], [len(near_rows), far_count])
    sample = SampledJoins((distances[rows] <= overlap // 8).astype(float), weights)
    yield build_example("joins", model.networks["joins"], lambda name: features(name)[rows], sample, 1 / len(rows))


def score_joined_tracks(
    tracks: Sequence[Track], model_path: Path | None, crossfade_seconds: float
) -> tuple[list[int], ScoreRows]:
    """Analyze the audio of some tracks as one recording.

    Parameters
    ----------
    tracks : sequence of Track
    model_path : Path or None
        None is the default model.
    crossfade_seconds : float
        0 joins the tracks end to end.

    Returns
    -------
    counts : list of int
        The numbers of joins, of detected joins, and of false cuts.
    rows : ScoreRows
        Each track's `FLAT_METRICS`, "Alone" and "Joined". The lists are empty if there is a crossfade.
    """
    songs = [load_mono(str(track.audio), rate=SAMPLE_RATE) for track in tracks]
    mix, start_times = _mix_songs(songs, crossfade_seconds)
    structure = analyze(mix, sr=SAMPLE_RATE, model=model_path)
    cut_times = structure.edges[structure.parts[1:-1]]
    hit_count = len(match_events(start_times[1:] + crossfade_seconds / 2, cut_times, JOIN_WINDOW_SECONDS))
    rows: ScoreRows = {"Alone": [], "Joined": []}
    if not crossfade_seconds:
        for track, song, start_time in zip(tracks, songs, start_times, strict=True):
            reference = track.read(len(song) / SAMPLE_RATE).get_main_layer().level
            rows["Alone"].append(_score_song(reference, analyze(song, sr=SAMPLE_RATE, model=model_path).best, 0))
            rows["Joined"].append(_score_song(reference, structure.best, start_time))
    return [len(tracks) - 1, hit_count, len(cut_times) - hit_count], rows


def _crossfade_rows(pieces: list[np.ndarray], overlap: int) -> np.ndarray:
    """Concatenate (rows, columns) arrays, blending the last `overlap` rows of each into the first of the next."""
    rows = pieces[0]
    fade_in = np.linspace(0, 1, overlap + 2)[1:-1, None]
    for piece in pieces[1:]:
        start = len(rows) - overlap
        rows = np.concatenate([rows[:start], (1 - fade_in) * rows[start:] + fade_in * piece[:overlap], piece[overlap:]])
    return rows


def _mix_songs(songs: list[np.ndarray], crossfade_seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples of mono `songs` in sequence, and the time in seconds at which each starts."""
    overlap = round(crossfade_seconds * SAMPLE_RATE)
    if overlap:
        songs = [song[: -round(ENDING_SECONDS * SAMPLE_RATE)] / song.std() for song in songs]
        fade_in = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32))
        for song in songs:
            song[:overlap] *= fade_in
            song[-overlap:] *= fade_in[::-1]
    starts = np.cumsum([0, *(len(song) - overlap for song in songs[:-1])])
    mix = np.zeros(starts[-1] + len(songs[-1]), np.float32)
    for start, song in zip(starts, songs, strict=True):
        mix[start : start + len(song)] += song
    return mix, starts / SAMPLE_RATE


def _score_song(reference: Level, estimate: Level, start_time: float) -> list[float]:
    """Compute `FLAT_METRICS` for the range of `estimate` that covers a song starting at `start_time` seconds."""
    duration = reference.times[-1]
    times = estimate.times - start_time
    starts = np.append(0, times[(times > EDGE_SECONDS) & (times < duration - EDGE_SECONDS)])
    labels = estimate.labels[estimate.find_section_indices(start_time + starts + EDGE_SECONDS)]
    scores = compute_flat_scores(reference, Level(np.append(starts, duration), labels))
    return [scores[name] for name in FLAT_METRICS]
