"""Two streaming short-time Fourier transforms: a short window for band magnitudes, and a long one for pitch."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import as_strided
from scipy.fft import rfft

from ..progress import report_progress

SAMPLE_RATE = 16000  # Hz.
BAND_WINDOW = 768  # Samples: 48 ms.
BAND_FPS = 40
BAND_COUNT = 36
FLUX_BAND_COUNT = 12
BAND_RANGE = (40.0, 7200.0)  # Hz.

PITCH_SAMPLE_RATE = 4000  # Hz. Enough for notes up to A6, at a quarter of the cost.
PITCH_WINDOW = 1024  # Samples: 256 ms.
PITCH_FPS = 20
STEPS_PER_SEMITONE = 3  # Finer than a semitone, so that the tuning can be estimated afterwards.
STEPS_PER_OCTAVE = 12 * STEPS_PER_SEMITONE
NOTE_RANGE = (28, 94)  # MIDI numbers: E1 to A6.
# The weight of each note in a register, as the MIDI numbers and values of a piecewise linear function.
TREBLE_WEIGHTS = ((45, 57, 84, 96), (0, 1, 1, 0))
BASS_WEIGHTS = ((26, 33, 48, 60), (0, 1, 1, 0))
BACKGROUND_BIN_COUNT = 16  # 62 Hz. The mean magnitude over about twice this width estimates noise and drums.
MIN_PEAK_PROMINENCE = 1.5  # Ratio to that background above which a spectral peak is a partial.


class Spectra(NamedTuple):
    """Reduced spectrograms. In each, frame i is centered on i / fps seconds.

    Attributes
    ----------
    bands : ndarray, shape (frames at BAND_FPS, BAND_COUNT)
        Band magnitudes.
    flux : ndarray, shape (frames at BAND_FPS, FLUX_BAND_COUNT)
        Each bin's increase in magnitude since the previous frame, summed in wider bands.
    pitches : ndarray, shape (frames at PITCH_FPS, 2, STEPS_PER_OCTAVE)
        Strength of the partials in the treble and in the bass, by pitch class from C.
    """

    bands: np.ndarray
    flux: np.ndarray
    pitches: np.ndarray


def compute_spectra(blocks: Iterable[np.ndarray]) -> Spectra:
    """Compute both transforms in one pass.

    Parameters
    ----------
    blocks : iterable of ndarray, shape (samples,)
        Consecutive mono float32 blocks at `SAMPLE_RATE`. Their lengths do not affect the result.

    Returns
    -------
    Spectra
        Float32 arrays.
    """
    band_transform = _StreamingTransform(BAND_WINDOW, SAMPLE_RATE // BAND_FPS, _BandReducer())
    pitch_transform = _StreamingTransform(PITCH_WINDOW, PITCH_SAMPLE_RATE // PITCH_FPS, _sum_partials)
    downsampler = soxr.ResampleStream(SAMPLE_RATE, PITCH_SAMPLE_RATE, 1)
    for block in blocks:
        band_transform.add_block(block)
        pitch_transform.add_block(downsampler.resample_chunk(block))
    pitch_transform.add_block(downsampler.resample_chunk(np.zeros(0, np.float32), last=True))
    bands, flux = np.hsplit(band_transform.collect_frames(), [BAND_COUNT])
    return Spectra(bands, flux, pitch_transform.collect_frames())


def merge_bands(bands: np.ndarray) -> np.ndarray:
    """Sum neighboring bands into the wider bands of the flux.

    Parameters
    ----------
    bands : ndarray, shape (..., BAND_COUNT)
        Band magnitudes.

    Returns
    -------
    ndarray, shape (..., FLUX_BAND_COUNT)
        The sums.
    """
    return bands @ np.repeat(np.eye(FLUX_BAND_COUNT, dtype=np.float32), BAND_COUNT // FLUX_BAND_COUNT, axis=0)


class _StreamingTransform:
    """Computes magnitude spectra block by block, and stores only what `reduce` returns for (frames, bins) of them."""

    def __init__(self, window_size: int, hop_size: int, reduce: Callable[[np.ndarray], np.ndarray]) -> None:
        self._window = np.hanning(window_size + 1)[:-1].astype(np.float32)
        self._hop_size = hop_size
        self._reduce = reduce
        self._pending_samples = np.zeros(window_size // 2, np.float32)
        self._results: list[np.ndarray] = []

    def add_block(self, block: np.ndarray) -> None:
        """Transform the frames that the (samples,) `block` completes."""
        samples = np.concatenate([self._pending_samples, block])
        window_size = len(self._window)
        frame_count = max((len(samples) - window_size) // self._hop_size + 1, 0)
        if frame_count:
            strides = (self._hop_size * samples.itemsize, samples.itemsize)
            frames = as_strided(samples, (frame_count, window_size), strides)
            magnitudes = np.abs(rfft(frames * self._window, overwrite_x=True))
            self._results.append(self._reduce(magnitudes))
        self._pending_samples = samples[frame_count * self._hop_size :]

    def collect_frames(self) -> np.ndarray:
        """Pad the end of the signal, and return the reduced spectra of all frames along the first axis."""
        self.add_block(np.zeros(len(self._window) // 2, np.float32))
        stop = sum(map(len, self._results))
        frames = np.empty((stop, *self._results[0].shape[1:]), np.float32)
        while self._results:  # Each block is freed once it is copied, which bounds the peak memory.
            result = self._results.pop()
            frames[stop - len(result) : stop] = result
            stop -= len(result)
            report_progress()
        return frames


def _build_band_filters() -> np.ndarray:
    """Build (BAND_COUNT, bins) triangular filters on a mel-like scale. They omit bins 0 and 1, and so any DC offset."""
    bin_positions = np.log(300 + np.fft.rfftfreq(BAND_WINDOW, 1 / SAMPLE_RATE))
    low, high = np.log(300 + np.array(BAND_RANGE))
    centers, width = np.linspace(low, high, BAND_COUNT + 2, retstep=True)
    filters = np.maximum(0, 1 - np.abs(bin_positions - centers[1:-1, None]) / width)
    return (filters / np.sqrt(filters.sum(axis=1, keepdims=True))).astype(np.float32)


def _build_register_filters() -> np.ndarray:
    """Build the (steps + 2, 2 * STEPS_PER_OCTAVE) map to pitch classes. Its zero end rows drop out-of-range peaks."""
    steps = np.arange(NOTE_RANGE[0] * STEPS_PER_SEMITONE, NOTE_RANGE[1] * STEPS_PER_SEMITONE)
    pitch_classes = np.eye(STEPS_PER_OCTAVE)[steps % STEPS_PER_OCTAVE]
    weights = [np.interp(steps / STEPS_PER_SEMITONE, *register) for register in (TREBLE_WEIGHTS, BASS_WEIGHTS)]
    filters = np.hstack([pitch_classes * weight[:, None] for weight in weights])
    return np.pad(filters, ((1, 1), (0, 0))).astype(np.float32)


def _build_background_filters() -> tuple[np.ndarray, np.ndarray]:
    """Build (bins, k) filters that give k local means, and (k, bins) filters that give each bin's peak threshold."""
    centers = np.arange(0, PITCH_WINDOW // 2 + 1, BACKGROUND_BIN_COUNT)
    distances = np.arange(PITCH_WINDOW // 2) - centers[:, None]
    triangles = np.maximum(0, 1 - np.abs(distances) / BACKGROUND_BIN_COUNT).astype(np.float32)
    mean_filters = (triangles / triangles.sum(axis=1, keepdims=True)).T.copy()
    return mean_filters, MIN_PEAK_PROMINENCE * triangles


_BAND_FILTERS = _build_band_filters().T.copy()
_FLUX_FILTERS = merge_bands(_BAND_FILTERS)
_REGISTER_FILTERS = _build_register_filters()
_BACKGROUND_FILTERS, _THRESHOLD_FILTERS = _build_background_filters()
_STEP_ZERO_BIN = 440 * 2 ** ((NOTE_RANGE[0] - 1 / STEPS_PER_SEMITONE - 69) / 12) * PITCH_WINDOW / PITCH_SAMPLE_RATE


class _BandReducer:
    """Reduces (frames, bins) magnitudes to (frames, BAND_COUNT + FLUX_BAND_COUNT): the bands, then the flux.

    Flux is computed per bin, so it detects a new note even if its band's magnitude does not change.
    """

    def __init__(self) -> None:
        self._previous_frame = np.zeros(len(_BAND_FILTERS), np.float32)

    def __call__(self, magnitudes: np.ndarray) -> np.ndarray:
        increases = np.empty_like(magnitudes)
        np.maximum(magnitudes[0], self._previous_frame, out=increases[0])
        np.maximum(magnitudes[1:], magnitudes[:-1], out=increases[1:])
        increases[0] -= self._previous_frame
        increases[1:] -= magnitudes[:-1]
        self._previous_frame = magnitudes[-1]
        return np.hstack([magnitudes @ _BAND_FILTERS, increases @ _FLUX_FILTERS])


def _sum_partials(magnitudes: np.ndarray) -> np.ndarray:
    """Reduce (frames, bins) magnitudes to (frames, 2, STEPS_PER_OCTAVE) sums of prominent peaks, by exact pitch."""
    spectrum = np.ascontiguousarray(magnitudes[:, :-1])
    spectrum[:, :2] = spectrum[:, 2:3]
    frame_count, bin_count = spectrum.shape
    values = spectrum.ravel()
    thresholds = ((spectrum @ _BACKGROUND_FILTERS) @ _THRESHOLD_FILTERS).ravel()
    is_peak = (values[1:-1] > np.maximum(values[:-2], thresholds[1:-1])) & (values[1:-1] >= values[2:])
    left_indices = np.flatnonzero(is_peak)
    left = values.take(left_indices)
    center = values[1:].take(left_indices)
    right = values[2:].take(left_indices)

    peak_indices = left_indices.astype(np.int32) + 1
    frame_indices = peak_indices // bin_count
    bin_offsets = 2 * (right - left) / (left + 2 * center + right)  # Exact for a sinusoid under a Hann window.
    bin_positions = (peak_indices - bin_count * frame_indices).astype(np.float32) + bin_offsets
    step_count = len(_REGISTER_FILTERS)
    octaves = np.log2((np.abs(bin_positions) + 1e-6) / _STEP_ZERO_BIN)
    steps = np.rint(STEPS_PER_OCTAVE * octaves).clip(0, step_count - 1).astype(np.int32)

    strengths = np.sqrt(center - thresholds[1:].take(left_indices))  # Compression gives weight to inner voices.
    sums = np.bincount(frame_indices * step_count + steps, strengths, frame_count * step_count)
    return (sums.reshape(frame_count, step_count).astype(np.float32) @ _REGISTER_FILTERS).reshape(frame_count, 2, -1)
