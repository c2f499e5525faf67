"""Jumps: pairs of downbeats at which playback can move seamlessly between a passage and its repeat.

The repetition graph proposes them, and the audio confirms and aligns them. Remixes use them once each, and the viewer's
jukebox uses those that allow endless playback.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, sparse

from ..audio.decode import read_checked_blocks, split_blocks
from ..audio.source import AudioSource
from ..features.beat_features import normalize_rows
from ..segmentation.graph import EXCLUSION_RADIUS_BEATS
from ..segmentation.hierarchy import Hierarchy

# Candidates from the graph.
LINK_REFERENCE_PERCENTILE = 90  # Of each beat's strongest link. The scale of the weights differs between methods.
MIN_LINK_WEIGHT = 0.02  # A weaker link is not a repeat, even if the song has none stronger.
CONTEXT_BEATS = 4  # On each side of a jump, over which the music must repeat at the same tempo.
MIN_CONTEXT_STRENGTH = 0.03  # Mean link strength in that context. It is low because the audio decides.
MIN_JUMP_SECONDS = 3.0
MAX_TEMPO_RATIO = 1.04  # About the smallest tempo change that is audible.

# Alignment of the audio.
SAMPLE_RATE = 11025  # Hz, of the mono audio that is compared.
ONSET_WINDOW = 512  # Samples.
ONSET_HOP = 128  # Samples.
ONSET_FPS = SAMPLE_RATE / ONSET_HOP
ONSET_BAND_EDGES = np.unique(np.geomspace(2, ONSET_WINDOW // 2, 56).astype(int))  # Bins, fine enough for melodies.
ONSET_SMOOTHING_FRAMES = 1.5  # Standard deviation that absorbs a performer's timing variation.
CONTEXT_FRAMES = 256  # Compared on each side of a time: 3 s.
MAX_LAG_FRAMES = 64
PITCH_WINDOW = 4096  # Samples, enough to resolve the semitones of a bass line.
PITCH_HOP = 1024  # Samples.
# Bins between the semitones from E2 up.
PITCH_BAND_EDGES = np.round(440 * 2 ** ((np.arange(40, 89) - 69.5) / 12) * PITCH_WINDOW / SAMPLE_RATE).astype(int)
PITCH_CONTEXT_FRAMES = 16  # Compared on each side of a time: 1.5 s.
PHASE_WINDOW_SECONDS = 0.08  # Length of the waveforms that are matched.
MAX_PHASE_SHIFT_SECONDS = 0.01
MIN_PHASE_CORRELATION = 0.3  # Below this, two waveforms have no common phase.

# Confirmation by the audio.
MAX_LOUDNESS_DIFFERENCE = 3.0  # Decibels. This also excludes jumps into fades.
MAX_SHIFT_BEATS = 0.25  # With a larger shift, the two beats have different positions in the bar.
MAX_DRIFT_SECONDS = 0.05
MIN_ONSET_CORRELATION = 0.2  # Below this, the shift is unreliable.
MIN_CHROMA_CORRELATION = 0.4  # True repeats have about 0.75, and random pairs of bars under 0.3.

# The jukebox.
MIN_LOOP_SECONDS = 10.0  # No jukebox jump is shorter, and playback avoids repeating a beat sooner.
MIN_JUKEBOX_QUALITY = 0.35  # A remix may use a worse jump once, but the jukebox would use it repeatedly.
MIN_CIRCUIT_SECONDS = 24.0
MAX_SONG_SECONDS = 480.0  # A longer part contains several songs, and a circuit need only cover most of one.
MIN_LAG_DIFFERENCE = 4  # Beats by which the lengths of two jumps differ if they lead to different repeats.


class Jump(NamedTuple):
    """The audio at ``edges[first]`` matches that at ``edges[second] + shift``, so playback can jump either way.

    Attributes
    ----------
    first, second : int
        Row indices, with ``first < second``.
    shift : float
        In seconds.
    quality : float
        From 0 to 1.
    """

    first: int
    second: int
    shift: float
    quality: float


class Circuit(NamedTuple):
    """A range of rows within which playback and jumps lead from any row to any other.

    Attributes
    ----------
    first, last : int
        Row indices.
    part : int
        Index of the part of the recording that contains the range.
    """

    first: int
    last: int
    part: int


class Jukebox(NamedTuple):
    """What the viewer needs for endless playback.

    Attributes
    ----------
    jumps : list of Jump
        The jumps inside the circuits.
    circuits : list of Circuit
        In order of time, at most one per part.
    reason : str
        If there is no circuit, a sentence that says why. Otherwise "".
    """

    jumps: list[Jump]
    circuits: list[Circuit]
    reason: str


def find_jumps_in_audio(hierarchy: Hierarchy, audio: AudioSource, sr: int | None) -> list[Jump]:
    """Find the jumps of a recording. One part of a long recording is in memory at a time.

    Parameters
    ----------
    hierarchy : Hierarchy
        The analysis of the recording.
    audio : path-like, EncodedAudio or ndarray
        The recording.
    sr : int or None
        Sample rate in Hz of an array.

    Returns
    -------
    list of Jump
        In order of time.
    """
    blocks = read_checked_blocks(audio, sr, hierarchy.duration, rate=SAMPLE_RATE, channels=1)
    part_starts = np.round(hierarchy.edges[hierarchy.parts[1:-1]] * SAMPLE_RATE).astype(int)
    signals = (np.hstack(list(part_blocks))[0] for _, part_blocks in split_blocks(blocks, part_starts))
    return find_jumps(hierarchy, signals)


def find_jumps(hierarchy: Hierarchy, signals: Iterable[np.ndarray]) -> list[Jump]:
    """Find the jumps of a recording from its decoded parts.

    Parameters
    ----------
    hierarchy : Hierarchy
        The analysis of the recording.
    signals : iterable of ndarray, shape (samples,)
        Mono audio of each part, at `SAMPLE_RATE`.

    Returns
    -------
    list of Jump
        In order of time.
    """
    edges = hierarchy.edges
    first_rows, second_rows, strengths = _find_candidates(hierarchy)
    jumps = []
    for (start, stop), signal in zip(pairwise(hierarchy.parts), signals, strict=False):
        in_part = (first_rows >= start) & (second_rows < stop)
        if not in_part.any():
            continue
        aligner = _Aligner(signal, edges[start] if start else 0.0)
        for first, second, strength in zip(first_rows[in_part], second_rows[in_part], strengths[in_part], strict=True):
            alignment = aligner.compare_times(edges[first], edges[second])
            if _is_seamless(alignment, edges[second + 1] - edges[second]):
                shift = aligner.match_phase(edges[first], edges[second] + alignment.shift) - edges[second]
                quality = min(np.cbrt(strength * alignment.onset_correlation * alignment.chroma_correlation), 1)
                jumps.append(Jump(int(first), int(second), float(shift), float(quality)))
    return sorted(jumps)


def compute_link_strengths(repetition: sparse.csr_array) -> sparse.coo_array:
    """Normalize the links of a repetition graph.

    Parameters
    ----------
    repetition : scipy.sparse.csr_array, shape (n, n)
        Symmetric link weights.

    Returns
    -------
    scipy.sparse.coo_array, shape (n, n)
        The upper triangle without negligible links, scaled and clipped so that a strong link of this song has 1.
    """
    links = sparse.triu(repetition, format="coo")
    is_kept = links.data >= MIN_LINK_WEIGHT
    links = sparse.coo_array((links.data[is_kept], (links.row[is_kept], links.col[is_kept])), shape=links.shape)
    if links.nnz:
        strongest_weights = (links + links.T).max(axis=1).data
        links.data = np.minimum(links.data / np.percentile(strongest_weights, LINK_REFERENCE_PERCENTILE), 1)
    return links


def build_jukebox(hierarchy: Hierarchy, audio: AudioSource, sr: int | None) -> Jukebox:
    """Find the jumps of a recording, and plan its jukebox.

    Parameters
    ----------
    hierarchy, audio, sr
        As for `find_jumps_in_audio`.

    Returns
    -------
    Jukebox
        From `plan_jukebox`.
    """
    return plan_jukebox(hierarchy, find_jumps_in_audio(hierarchy, audio, sr))


def plan_jukebox(hierarchy: Hierarchy, jumps: Sequence[Jump]) -> Jukebox:
    """Select each part's longest circuit, if it covers at least half of the part and has more than one loop.

    Parameters
    ----------
    hierarchy : Hierarchy
        The analysis of the recording.
    jumps : sequence of Jump
        All its jumps.

    Returns
    -------
    Jukebox
        The circuits and their jumps, or the reason that there are none.
    """
    edges = hierarchy.edges
    usable_jumps = [
        jump
        for jump in jumps
        if jump.quality >= MIN_JUKEBOX_QUALITY and edges[jump.second] - edges[jump.first] >= MIN_LOOP_SECONDS
    ]
    ranges = find_connected_ranges(usable_jumps)
    selected_jumps: list[Jump] = []
    circuits = []
    reason = "This recording has no repeats that are close enough to jump between."
    for part, (start, stop) in enumerate(pairwise(hierarchy.parts)):
        part_ranges = [(first, last) for first, last in ranges if start <= first < stop]
        if not part_ranges:
            continue
        first, last = max(part_ranges, key=lambda rows: edges[rows[1]] - edges[rows[0]])
        circuit_jumps = [jump for jump in usable_jumps if first <= jump.first < last]
        duration = edges[last] - edges[first]
        song_duration = min(edges[stop] - edges[start], MAX_SONG_SECONDS)
        if duration < max(song_duration / 2, MIN_CIRCUIT_SECONDS):
            reason = f"The repeats that match would keep the jukebox within {duration:.0f} seconds of this recording."
        elif np.ptp([jump.second - jump.first for jump in circuit_jumps]) < MIN_LAG_DIFFERENCE:
            reason = "Only one repeat matches closely enough, so the jukebox would play one loop."
        else:
            selected_jumps += circuit_jumps
            circuits.append(Circuit(first, last, part))
    return Jukebox(selected_jumps, circuits, "" if circuits else reason)


def find_connected_ranges(jumps: Sequence[Jump]) -> list[tuple[int, int]]:
    """Find the strongly connected components of the playback graph that contain jumps.

    Playback moves forward and only a jump moves back, so these are the unions of overlapping jumps.

    Parameters
    ----------
    jumps : sequence of Jump
        In any order.

    Returns
    -------
    list of (int, int)
        The first and last row of each component, in order of time.
    """
    ranges: list[tuple[int, int]] = []
    for jump in sorted(jumps):
        if ranges and jump.first <= ranges[-1][1]:
            first, last = ranges.pop()
            ranges.append((first, max(last, jump.second)))
        else:
            ranges.append((jump.first, jump.second))
    return ranges


def _is_seamless(alignment: _Alignment, beat_seconds: float) -> bool:
    """Check whether the audio confirms a candidate whose beat lasts `beat_seconds`."""
    return (
        alignment.onset_correlation >= MIN_ONSET_CORRELATION
        and alignment.chroma_correlation >= MIN_CHROMA_CORRELATION
        and abs(alignment.shift) <= MAX_SHIFT_BEATS * beat_seconds
        and alignment.drift <= MAX_DRIFT_SECONDS
        and alignment.loudness_difference <= MAX_LOUDNESS_DIFFERENCE
    )


def _find_candidates(hierarchy: Hierarchy) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the (k,) first rows, second rows and strengths of downbeat pairs in repeats at the same key and tempo."""
    edges = hierarchy.edges
    graph = hierarchy.graph
    row_count = len(edges) - 1
    untransposed_links = graph.repetition - graph.repetition * graph.transposed
    context_strengths = _average_along_diagonals(compute_link_strengths(untransposed_links))
    first, second = context_strengths.coords
    strengths = context_strengths.data
    if not len(first):
        return first, second, strengths

    # A sustained chord is also linked one beat early or late. A jump there would change the length of the bar.
    by_row = context_strengths.tocsr()
    neighbors = [
        by_row[first, (second + step).clip(0, row_count - 1)]
        for step in range(-EXCLUSION_RADIUS_BEATS, EXCLUSION_RADIUS_BEATS + 1)
    ]
    is_local_maximum = strengths >= np.max(neighbors, axis=0).clip(min=MIN_CONTEXT_STRENGTH)

    is_downbeat = np.isin(edges, hierarchy.downbeats)
    has_bars = np.logical_or.reduceat(is_downbeat[:-1], hierarchy.parts[:-1]).repeat(np.diff(hierarchy.parts))
    starts_bars = np.where(has_bars[first], is_downbeat[first] & is_downbeat[second], first % CONTEXT_BEATS == 0)

    rows = np.array([first, second])
    context_seconds = edges[(rows + CONTEXT_BEATS).clip(max=row_count)] - edges[(rows - CONTEXT_BEATS).clip(min=0)]
    has_same_tempo = context_seconds.max(axis=0) <= MAX_TEMPO_RATIO * context_seconds.min(axis=0)

    is_kept = is_local_maximum & starts_bars & has_same_tempo & (edges[second] - edges[first] >= MIN_JUMP_SECONDS)
    return first[is_kept], second[is_kept], strengths[is_kept]


def _average_along_diagonals(links: sparse.coo_array) -> sparse.coo_array:
    """Average (n, n) link strengths over `CONTEXT_BEATS` before and after each pair of rows."""
    steps = np.arange(1 - CONTEXT_BEATS, CONTEXT_BEATS + 1)[:, None]
    first = links.row + steps
    second = links.col + steps
    has_context = (first >= CONTEXT_BEATS) & (second <= links.shape[0] - CONTEXT_BEATS)
    weights = np.broadcast_to(links.data / len(steps), has_context.shape)
    means = sparse.coo_array((weights[has_context], (first[has_context], second[has_context])), shape=links.shape)
    means.sum_duplicates()
    return means


class _Alignment(NamedTuple):
    """The comparison of the audio around a second time with that around a first.

    Attributes
    ----------
    shift : float
        Seconds to add to the second time to align the onsets.
    onset_correlation : float
        Correlation of the onsets after that shift, at most 1.
    drift : float
        Absolute difference, in seconds, between the best shifts before and after the two times.
    chroma_correlation : float
        Correlation of the chroma around the two times.
    loudness_difference : float
        Absolute difference in level, in decibels.
    """

    shift: float
    onset_correlation: float
    drift: float
    chroma_correlation: float
    loudness_difference: float


class _Aligner:
    """Compares pairs of times within one signal.

    Parameters
    ----------
    samples : ndarray, shape (n,)
        Mono audio at `SAMPLE_RATE`.
    start_time : float
        Time of the first sample, in seconds.
    """

    def __init__(self, samples: np.ndarray, start_time: float = 0.0) -> None:
        self._samples = samples
        self._start_time = start_time
        self._onsets = np.pad(_compute_onset_strength(samples), ((0, 0), (CONTEXT_FRAMES, CONTEXT_FRAMES + 1)))
        self._chroma = _compute_chroma(samples)
        self._get_context_spectra = lru_cache(maxsize=256)(self._compute_context_spectra)

    def compare_times(self, first: float, second: float) -> _Alignment:
        """Cross-correlate the onsets of each band before and after two times.

        Parameters
        ----------
        first, second : float
            Times in seconds.

        Returns
        -------
        _Alignment
            The shift and the measures of similarity.
        """
        positions = (np.array([first, second]) - self._start_time) * ONSET_FPS
        frames = positions.round().astype(int).clip(0, self._onsets.shape[1] - 2 * CONTEXT_FRAMES)
        rounding_error = np.diff(frames - positions).item()
        first_spectra = self._get_context_spectra(frames[0])
        second_spectra = self._get_context_spectra(frames[1])
        cross_spectra = np.einsum("sbf,sbf->sf", first_spectra.conj(), second_spectra)
        before, after = fft.irfft(cross_spectra)[:, np.arange(-MAX_LAG_FRAMES, MAX_LAG_FRAMES + 1)]
        lag, correlation = _find_peak((before + after) / 2)
        nearby_lags = slice(max(round(lag) - MAX_LAG_FRAMES // 4, 0), round(lag) + MAX_LAG_FRAMES // 4 + 1)
        lag_before, _ = _find_peak(before[nearby_lags])
        lag_after, _ = _find_peak(after[nearby_lags])
        quieter, louder = sorted(self._get_samples(time - 1, 2).std() for time in (first, second))
        return _Alignment(
            shift=(lag - MAX_LAG_FRAMES + rounding_error) / ONSET_FPS,
            onset_correlation=correlation,
            drift=abs(lag_after - lag_before) / ONSET_FPS,
            chroma_correlation=float(self._get_chroma_context(first) @ self._get_chroma_context(second)),
            loudness_difference=20 * np.log10(louder / quieter) if quieter else np.inf,
        )

    def match_phase(self, first: float, second: float) -> float:
        """Adjust a time so that the waveform before it is in phase with that before another.

        Parameters
        ----------
        first, second : float
            The fixed time and the time to adjust, in seconds.

        Returns
        -------
        float
            Within `MAX_PHASE_SHIFT_SECONDS` of `second`, and equal to it if the waveforms are uncorrelated.
        """
        target_start = first - PHASE_WINDOW_SECONDS
        search_start = second - PHASE_WINDOW_SECONDS - MAX_PHASE_SHIFT_SECONDS
        target = self._get_samples(target_start, PHASE_WINDOW_SECONDS)
        search_range = self._get_samples(search_start, PHASE_WINDOW_SECONDS + 2 * MAX_PHASE_SHIFT_SECONDS)
        candidates = sliding_window_view(search_range, len(target))
        norms = np.sqrt(np.einsum("ij,ij->i", candidates, candidates) * (target @ target))
        # A sustained note also matches one period later, so small shifts are preferred.
        weights = 1 - np.linspace(-1, 1, len(norms)) ** 2 / 2
        lag, correlation = _find_peak(weights * (candidates @ target) / (norms + 1e-20))
        offset = self._get_sample_index(search_start) + lag - self._get_sample_index(target_start)
        return first + offset / SAMPLE_RATE if correlation > MIN_PHASE_CORRELATION else second

    def _compute_context_spectra(self, frame: int) -> np.ndarray:
        """Compute the (2, bands, frequencies) spectra of the unit-norm onsets before and after `frame`."""
        sides = np.stack(np.hsplit(self._onsets[:, frame : frame + 2 * CONTEXT_FRAMES], 2))
        sides = sides - sides.mean(axis=2, keepdims=True)
        norms = np.linalg.norm(sides, axis=(1, 2), keepdims=True)
        return fft.rfft(sides / (norms + 1e-9), CONTEXT_FRAMES + MAX_LAG_FRAMES)

    def _get_chroma_context(self, time: float) -> np.ndarray:
        """Get the chroma frames around `time` seconds as one unit vector."""
        center = round(self._get_sample_index(time) / PITCH_HOP)
        frames = center + np.arange(-PITCH_CONTEXT_FRAMES, PITCH_CONTEXT_FRAMES + 1)
        return normalize_rows(self._chroma.take(frames, axis=0, mode="clip").reshape(1, -1))[0]

    def _get_sample_index(self, time: float) -> int:
        """Get the index of the sample nearest to `time` seconds."""
        return round((time - self._start_time) * SAMPLE_RATE)

    def _get_samples(self, start: float, duration: float) -> np.ndarray:
        """Get `duration` seconds of samples from `start` seconds, repeating the end samples outside the signal."""
        first_index = self._get_sample_index(start)
        return self._samples.take(np.arange(first_index, first_index + round(duration * SAMPLE_RATE)), mode="clip")


def _compute_onset_strength(samples: np.ndarray) -> np.ndarray:
    """Compute the (bands, frames) increase in log magnitude, independently of the signal's gain."""
    bands = _compute_band_magnitudes(samples, ONSET_WINDOW, ONSET_HOP, ONSET_BAND_EDGES).T
    levels = np.log1p(bands / (0.3 * bands.mean(axis=1, keepdims=True) + 0.03 * bands.mean() + 1e-20))
    increases = np.diff(levels, axis=1, prepend=levels[:, :1]).clip(min=0)
    return ndimage.gaussian_filter1d(increases, ONSET_SMOOTHING_FRAMES)


def _compute_chroma(samples: np.ndarray) -> np.ndarray:
    """Compute (frames, 12) unit rows. The mean is subtracted, so that two chords of one key differ."""
    semitones = _compute_band_magnitudes(samples, PITCH_WINDOW, PITCH_HOP, PITCH_BAND_EDGES)
    chroma = normalize_rows(semitones.reshape(len(semitones), -1, 12).sum(axis=1))
    return normalize_rows(chroma - chroma.mean(axis=0))


def _compute_band_magnitudes(samples: np.ndarray, window_size: int, hop_size: int, edges: np.ndarray) -> np.ndarray:
    """Compute (frames, bands) sums of the magnitude spectrum between the bins `edges`, with centered frames."""
    frames = sliding_window_view(np.pad(samples, window_size // 2), window_size)[::hop_size]
    window = np.hanning(window_size).astype(np.float32)
    chunks = np.array_split(frames, 1 + frames.size // 2**20)
    return np.vstack([np.add.reduceat(np.abs(fft.rfft(chunk * window)), edges, axis=1)[:, :-1] for chunk in chunks])


def _find_peak(curve: np.ndarray) -> tuple[float, float]:
    """Find the fractional index of a curve's maximum by parabolic interpolation, and the maximum."""
    index = int(curve.argmax())
    if not 0 < index < len(curve) - 1:
        return index, float(curve[index])
    left, center, right = curve[index - 1 : index + 2].tolist()
    return index + (right - left) / (2 * (2 * center - left - right)), center
