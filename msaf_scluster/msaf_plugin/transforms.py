"""Faster equivalents of MSAF's slowest transforms: harmonic-percussive separation and `pcp`."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

FFT_SIZE = 2048  # librosa's default, in samples.
HOPS_PER_FRAME = 4
KERNEL_SIZE = 31  # Bins or frames in each median: librosa's default. The algorithm requires a power of two minus one.
CHUNK_FRAME_COUNT = 450  # Frames that are separated at once. Allocating a whole spectrogram costs more than its FFT.
TILE_BYTE_COUNT = 1 << 18  # Bytes that are filtered at once, within the CPU cache.

MSAF_SAMPLE_RATE = 22050
MSAF_HOP_LENGTH = 1024
PCP_SAMPLE_RATE = MSAF_SAMPLE_RATE // 2
PCP_HOP_LENGTH = MSAF_HOP_LENGTH // 2
PCP_FFT_SIZE = FFT_SIZE // 2
HARMONIC_BIN_COUNT = 352  # Up to 3.8 kHz: the highest filter, and the median filter's kernel above it.

FREQUENCIES = 27.5 * 2 ** (np.arange(84) / 12)  # Hz.
PCP_PARAMETERS = {
    "sr": MSAF_SAMPLE_RATE,
    "hop_length": MSAF_HOP_LENGTH,
    "n_bins": len(FREQUENCIES),
    "f_min": FREQUENCIES[0],
    "norm": np.inf,
}
QUALITY_FACTOR = (2 ** (1 / 6) + 1) / (2 ** (1 / 6) - 1)  # Periods in each filter.
SPARSITY = 0.01  # Fraction of a filter's spectral magnitude that is discarded.
# Filters that are longer than a hop are applied exactly, an octave at a time. The rest weight STFT magnitudes.
LONG_FILTER_COUNT = np.count_nonzero(QUALITY_FACTOR * MSAF_SAMPLE_RATE / FREQUENCIES > MSAF_HOP_LENGTH)
TOP_OCTAVE_DECIMATION = 8  # Relative to MSAF's sample rate. It doubles with each lower octave.
DISCARDED_BIT_COUNT = 15  # Of a non-negative float32, which leaves 8 bits of exponent and 8 of mantissa.

type MaskFunction = Callable[[np.ndarray, slice], list[np.ndarray]]


def compute_pcp(samples: np.ndarray) -> np.ndarray:
    """Compute the frames of `msaf.features.PCP` with `PCP_PARAMETERS`.

    MSAF takes the harmonic component, its hybrid constant-Q power spectrum, and librosa's chroma of that. No filter
    extends above 3.6 kHz, so this works at half of MSAF's sample rate, on the same grid of times and frequencies.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
        A mono signal at `PCP_SAMPLE_RATE` Hz, as float32.

    Returns
    -------
    np.ndarray, shape (1 + n // PCP_HOP_LENGTH, 12)
        Chroma with a maximum of 1 in each frame that is not silent.
    """
    window = signal.get_window("hann", PCP_FFT_SIZE).astype(np.float32)
    (harmonic,) = _filter_signal(samples, window, HARMONIC_BIN_COUNT, _apply_harmonic_mask)
    frame_count = 1 + len(samples) // PCP_HOP_LENGTH
    magnitudes = np.hstack([_apply_long_filters(harmonic, frame_count), _apply_short_filters(harmonic, window)])
    # MSAF leaves librosa's default of 36 bins per octave, so three adjacent bins share a column, starting at A.
    columns = ((np.arange(len(FREQUENCIES)) + 1) // 3 + 9) % 12
    chroma = np.square(magnitudes, dtype=float) @ np.eye(12)[columns]
    return chroma / np.maximum(chroma.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)


def separate_components(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Separate a signal into its harmonic and percussive components (Fitzgerald, 2010).

    Every value is rounded as in librosa, so that a near tie in its beat tracker is resolved in the same way.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
        A mono signal.

    Returns
    -------
    harmonic, percussive : np.ndarray, shape (n,)
    """
    window = signal.get_window("hann", FFT_SIZE)
    harmonic, percussive = _filter_signal(samples, window, FFT_SIZE // 2 + 1, _apply_exact_masks)
    return harmonic, percussive


def compute_running_median(values: np.ndarray) -> np.ndarray:
    """Apply a median filter of length `KERNEL_SIZE` along the first axis, with both ends reflected.

    Parameters
    ----------
    values : np.ndarray, shape (rows, columns)

    Returns
    -------
    np.ndarray, shape (rows, columns)
    """
    row_count = len(values)
    block_size = (KERNEL_SIZE + 1) // 2
    padded_rows = np.pad(np.arange(row_count), (block_size, block_size + -row_count % block_size), mode="symmetric")
    medians = np.empty_like(values)
    column_step = max(TILE_BYTE_COUNT // values.itemsize // len(padded_rows), 16)
    for start in range(0, values.shape[1], column_step):
        columns = slice(start, start + column_step)
        medians[:, columns] = _select_medians(values[padded_rows, columns])[:row_count]
    return medians


def _apply_short_filters(samples: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return the pseudo-constant-Q magnitudes of the high frequencies, of shape (frames, filters)."""
    filters = _build_filter_spectra(LONG_FILTER_COUNT, len(FREQUENCIES), 1, FFT_SIZE)
    weights = np.abs(filters[:, :HARMONIC_BIN_COUNT]).T.astype(np.float32)
    frame_count = 1 + len(samples) // PCP_HOP_LENGTH
    frames = _get_frames(samples, PCP_FFT_SIZE, PCP_HOP_LENGTH, frame_count)
    chunks = np.array_split(frames, 1 + frame_count // CHUNK_FRAME_COUNT)
    responses = [np.abs(fft.rfft(window * chunk)[:, :HARMONIC_BIN_COUNT]) @ weights for chunk in chunks]
    return MSAF_SAMPLE_RATE / PCP_SAMPLE_RATE / np.sqrt(FFT_SIZE) * np.concatenate(responses)


def _apply_long_filters(samples: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the constant-Q magnitudes of the low frequencies, of shape (frame_count, LONG_FILTER_COUNT)."""
    magnitudes = np.empty((frame_count, LONG_FILTER_COUNT))
    input_rate: float = PCP_SAMPLE_RATE
    for octave, stop in enumerate(range(LONG_FILTER_COUNT, 0, -12)):
        start = max(stop - 12, 0)
        decimation = TOP_OCTAVE_DECIMATION << octave
        samples = soxr.resample(samples, input_rate, MSAF_SAMPLE_RATE / decimation)
        input_rate = MSAF_SAMPLE_RATE / decimation
        lengths = QUALITY_FACTOR * input_rate / FREQUENCIES[start:stop]
        fft_size = 1 << int(np.ceil(np.log2(lengths[0])))
        spectra = fft.rfft(_get_frames(samples, fft_size, MSAF_HOP_LENGTH // decimation, frame_count))
        responses = spectra @ _build_filter_spectra(start, stop, decimation, fft_size).T
        # librosa preserves the energy when it resamples, and normalizes by the filter lengths at the top octave's rate.
        magnitudes[:, start:stop] = np.abs(responses) * np.sqrt(decimation / lengths)
    return magnitudes


@cache
def _build_filter_spectra(start: int, stop: int, decimation: int, fft_size: int) -> np.ndarray:
    """Return the spectra of the Hann-windowed sinusoids for FREQUENCIES[start:stop], of shape (filters, bins)."""
    filters = np.zeros((stop - start, fft_size), complex)
    for row, frequency in zip(filters, FREQUENCIES[start:stop] * decimation / MSAF_SAMPLE_RATE, strict=True):
        length = QUALITY_FACTOR / frequency
        times = np.arange(-length // 2, length // 2)
        window = signal.get_window("hann", len(times))
        offset = (fft_size - len(times)) // 2
        row[offset : offset + len(times)] = np.exp(2j * np.pi * frequency * times) * window / window.max() * length
    spectra = fft.fft(filters)[:, : fft_size // 2 + 1] / fft_size

    sorted_magnitudes = np.sort(np.abs(spectra))
    is_kept = sorted_magnitudes.cumsum(axis=1) >= SPARSITY * sorted_magnitudes.sum(axis=1, keepdims=True)
    thresholds = np.take_along_axis(sorted_magnitudes, is_kept.argmax(axis=1, keepdims=True), axis=1)
    return np.where(np.abs(spectra) >= thresholds, spectra, 0).astype(np.complex64)


def _get_frames(samples: np.ndarray, frame_length: int, hop_length: int, frame_count: int) -> np.ndarray:
    """Return a view of shape (frame_count, frame_length), in which frame i is centered on sample i * hop_length."""
    padded = np.pad(samples, (frame_length // 2, frame_length))
    return sliding_window_view(padded, frame_length)[::hop_length][:frame_count]


def _filter_signal(samples: np.ndarray, window: np.ndarray, bin_count: int, apply_masks: MaskFunction) -> np.ndarray:
    """Transform the lowest `bin_count` STFT bins with `apply_masks`, and return signals of shape (components, n)."""
    fft_size = len(window)
    hop_length = fft_size // HOPS_PER_FRAME
    frames = sliding_window_view(np.pad(samples, fft_size // 2), fft_size)[::hop_length]
    shape = (len(frames) + HOPS_PER_FRAME - 1, hop_length)
    outputs: defaultdict[int, np.ndarray] = defaultdict(lambda: np.zeros(shape, samples.dtype))
    for start in range(0, len(frames), CHUNK_FRAME_COUNT):
        context_start = max(start - KERNEL_SIZE // 2, 0)
        context_stop = start + CHUNK_FRAME_COUNT + KERNEL_SIZE // 2
        spectra = fft.rfft(window * frames[context_start:context_stop], overwrite_x=True)
        spectra = spectra[:, :bin_count].astype(np.result_type(samples, np.complex64))
        rows = slice(start - context_start, start - context_start + CHUNK_FRAME_COUNT)
        for index, masked in enumerate(apply_masks(spectra, rows)):
            _add_overlapping_frames(outputs[index][start:], window * fft.irfft(masked, fft_size, overwrite_x=True))

    window_sum = np.zeros(shape, samples.dtype)
    _add_overlapping_frames(window_sum, np.broadcast_to(window**2, frames.shape))
    unpadded = slice(fft_size // 2, fft_size // 2 + len(samples))
    return np.array([output.ravel()[unpadded] / window_sum.ravel()[unpadded] for output in outputs.values()])


def _apply_exact_masks(spectra: np.ndarray, rows: slice) -> list[np.ndarray]:
    """Return the harmonic and the percussive part of `spectra[rows]`, rounded as in librosa."""
    magnitude = np.abs(spectra)
    medians = _compute_medians(magnitude, rows)
    phase = _compute_phase(spectra[rows], magnitude[rows])
    return [magnitude[rows] * mask * phase for mask in _compute_soft_masks(*medians)]


def _apply_harmonic_mask(spectra: np.ndarray, rows: slice) -> list[np.ndarray]:
    """Return the harmonic part of complex64 `spectra[rows]`, from medians that are accurate to 0.2%."""
    # Non-negative floats are ordered like their bit patterns, and the median filter is twice as fast on 16 bits.
    keys = (np.abs(spectra).view(np.uint32) >> DISCARDED_BIT_COUNT).astype(np.uint16)
    harmonic, percussive = (
        (median.astype(np.uint32) << DISCARDED_BIT_COUNT).view(np.float32) for median in _compute_medians(keys, rows)
    )
    with np.errstate(over="ignore"):
        ratio = np.square(percussive / np.maximum(harmonic, np.finfo(np.float32).tiny))
    return [spectra[rows] * (1 / (1 + ratio))]


def _compute_medians(magnitude: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return the running medians of `magnitude[rows]` over time and over frequency. Other rows are context."""
    return compute_running_median(magnitude)[rows], compute_running_median(np.ascontiguousarray(magnitude[rows].T)).T


def _compute_phase(spectra: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
    """Divide complex `spectra` by their `magnitude`, where it is not 0."""
    divisor = magnitude + (magnitude == 0)
    phase = np.empty_like(spectra)
    phase.real = spectra.real / divisor
    phase.imag = spectra.imag / divisor
    return phase


def _compute_soft_masks(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each magnitude's fraction of the total power, or 0.5 where both are 0."""
    maximum = np.maximum(first, second)
    is_nonzero = maximum >= np.finfo(maximum.dtype).tiny
    first_power = np.square(np.divide(first, maximum, out=np.ones_like(maximum), where=is_nonzero))
    second_power = np.square(np.divide(second, maximum, out=np.ones_like(maximum), where=is_nonzero))
    total_power = first_power + second_power
    return first_power / total_power, second_power / total_power


def _add_overlapping_frames(output: np.ndarray, frames: np.ndarray) -> None:
    """Add frame i to `output`, of shape (hops, hop length), from row i, in the same order as librosa."""
    hop_length = output.shape[1]
    for offset in reversed(range(HOPS_PER_FRAME)):
        output[offset : offset + len(frames)] += frames[:, offset * hop_length : (offset + 1) * hop_length]


def _select_medians(padded: np.ndarray) -> np.ndarray:
    """Return in row t the median of rows t + 1 to t + KERNEL_SIZE, using only element-wise minima and maxima.

    A group of s adjacent windows shares all but s - 1 of its values, so only the middle s of the shared values can be
    a median. Each half of the group shares one more block of s / 2 values, which halves the candidates, until one is
    left. Arrays have the shape (rank, block or group, column).
    """
    sorted_blocks = [padded[None]]
    while 2 * len(sorted_blocks[-1]) <= KERNEL_SIZE:
        sorted_blocks.append(_merge_sorted(sorted_blocks[-1][:, ::2].copy(), sorted_blocks[-1][:, 1::2].copy()))
    candidates = sorted_blocks.pop()[:, 1:-1]
    for blocks in reversed(sorted_blocks):
        block_size = len(blocks)
        group_count = 2 * candidates.shape[1]
        halves = np.empty((block_size, group_count, padded.shape[1]), padded.dtype)
        for side, first_block in enumerate((1, (KERNEL_SIZE + 1) // block_size)):
            shared_blocks = blocks[:, first_block : first_block + group_count : 2].copy()
            halves[:, side::2] = _merge_middle_ranks(candidates, shared_blocks)
        candidates = halves
    return candidates[0]


def _merge_sorted(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Merge two arrays of equal length that are sorted along axis 0. Rank r is the least max(a[r - i], b[i - 1])."""
    merged = np.concatenate([np.minimum(a, b), np.maximum(a, b[-1])])
    for i, value in enumerate(b[:-1], 1):
        ranks = merged[i : i + len(a)]
        np.minimum(ranks, np.maximum(a, value), out=ranks)
    return merged


def _merge_middle_ranks(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the middle third of the sorted union of `a` and `b`, where `a` is twice as long as `b`."""
    size = len(b)
    middle = a[size:].copy()
    for i, value in enumerate(b, 1):
        np.minimum(middle, np.maximum(a[size - i : 2 * size - i], value), out=middle)
    return middle
