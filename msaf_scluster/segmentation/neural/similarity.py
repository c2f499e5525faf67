"""Self-similarity of a song's beats, stored as cumulative sums so that a diagonal range costs one subtraction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...features.beat_features import BeatFeatures, find_varying_columns, normalize_rows

CHANNEL_COUNT = 4
HARMONY, TIMBRE, ANY_KEY, FOREGROUND = range(CHANNEL_COUNT)
MARGIN_BEATS = 32  # Padding around the cumulative sums: the longest window.
WHITENING_RIDGE = 0.05  # Fraction of the mean variance below which whitening stops amplifying a direction.
KEY_WINDOW_BEATS = 16  # One transposition must hold over this window. A power of 2.
PITCH_CLASS_COUNT = 12
ACCOMPANIMENT_LAGS = np.array([-8, -6, -4, -2, 2, 4, 6, 8])  # Beats at which an accompaniment tends to repeat.


@dataclass(frozen=True, eq=False)
class Similarity:
    """Cosine similarities of n beats in four channels: harmony, timbre, harmony in any key, and foreground.

    Attributes
    ----------
    harmony : np.ndarray, shape (n, a)
        Whitened unit rows.
    timbre : np.ndarray, shape (n, b)
        Standardized columns.
    loudness : np.ndarray, shape (n,)
        In standard deviations from the mean.
    detail : np.ndarray, shape (n, subbeats, c)
        Standardized timbre within each beat.
    foreground : np.ndarray, shape (n, subbeats, c)
        `detail` minus its mean at `ACCOMPANIMENT_LAGS`. This is mostly the voice, so it repeats where the lyrics do.
    sums : np.ndarray, shape (CHANNEL_COUNT, n + 2 * MARGIN_BEATS + 1, n + 2 * MARGIN_BEATS + 1)
        Cumulative sums along the diagonals.
    key_gain : np.ndarray, shape (n, n)
        Similarity of two passages under their best transposition, minus that without one.
    """

    harmony: np.ndarray
    timbre: np.ndarray
    loudness: np.ndarray
    detail: np.ndarray
    foreground: np.ndarray
    sums: np.ndarray
    key_gain: np.ndarray

    @classmethod
    def from_beats(cls, beats: BeatFeatures) -> Self:
        """Compute the similarities.

        Parameters
        ----------
        beats : BeatFeatures
            Features of any width and scale.

        Returns
        -------
        Similarity
        """
        beat_count = len(beats)
        compressed = compress_harmony(beats.harmony)
        harmony = whiten_rows(compressed)
        timbre = standardize_columns(beats.timbre)
        loudness = standardize_columns(beats.loudness)
        same_key, other_key = _compute_key_similarity(compressed)
        detail = timbre[:, None] if beats.detail is None else _standardize_detail(beats.detail)
        neighbors = (np.arange(beat_count)[:, None] + ACCOMPANIMENT_LAGS).clip(0, beat_count - 1)
        foreground = detail - detail[neighbors].mean(axis=1)
        whitened_foreground = foreground @ _compute_whitening_matrix(foreground.reshape(-1, detail.shape[2]))
        unit_rows = {
            HARMONY: harmony,
            TIMBRE: whiten_rows(timbre),
            FOREGROUND: normalize_rows(whitened_foreground.reshape(beat_count, -1), 1e-3),
        }

        size = beat_count + 2 * MARGIN_BEATS + 1
        sums = np.zeros((size, CHANNEL_COUNT, size), dtype=np.float32)
        cells = sums[MARGIN_BEATS + 1 : -MARGIN_BEATS, :, MARGIN_BEATS + 1 : -MARGIN_BEATS]
        for channel, rows in unit_rows.items():
            cells[:, channel] = rows @ rows.T.copy()
        cells[:, ANY_KEY] = np.maximum(same_key, other_key)
        for previous_row, row in zip(sums[MARGIN_BEATS:-1, :, :-1], sums[MARGIN_BEATS + 1 :, :, 1:], strict=True):
            row += previous_row
        return cls(harmony, timbre, loudness, detail, foreground, sums.transpose(1, 0, 2), other_key - same_key)

    def __len__(self) -> int:
        return len(self.harmony)

    def average_window(self, channel: int, start: int, stop: int) -> np.ndarray:
        """Average the similarity of beats i + t and j + t over a range of t.

        Parameters
        ----------
        channel : int
            `HARMONY`, `TIMBRE`, `ANY_KEY` or `FOREGROUND`.
        start, stop : int
            The half-open range of t in beats, within `MARGIN_BEATS` of 0.

        Returns
        -------
        np.ndarray, shape (n, n)
        """
        first = slice(MARGIN_BEATS + start, MARGIN_BEATS + start + len(self))
        last = slice(MARGIN_BEATS + stop, MARGIN_BEATS + stop + len(self))
        return (self.sums[channel, last, last] - self.sums[channel, first, first]) / np.float32(stop - start)

    def get_diagonal_sums(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the cumulative similarity along the diagonal that ends just before beats i and j.

        Parameters
        ----------
        i, j : np.ndarray
            Beat indices, which are broadcast together.

        Returns
        -------
        np.ndarray, shape (..., CHANNEL_COUNT)
        """
        size = self.sums.shape[1]
        flat_indices = (i + MARGIN_BEATS) * (CHANNEL_COUNT * size) + j + MARGIN_BEATS
        return self.sums.transpose(1, 0, 2).ravel().take(flat_indices[..., None] + size * np.arange(CHANNEL_COUNT))


def standardize_columns(rows: np.ndarray) -> np.ndarray:
    """Give each column mean 0 and variance 1. A column that varies only by rounding becomes zeros.

    Parameters
    ----------
    rows : np.ndarray, shape (n,) or (n, columns)

    Returns
    -------
    np.ndarray of float32
        Of the same shape.
    """
    scale = np.where(find_varying_columns(rows), rows.std(axis=0), np.inf)
    return ((rows - rows.mean(axis=0)) / scale).astype(np.float32)


def compress_harmony(harmony: np.ndarray) -> np.ndarray:
    """Scale to the range 0 to 1 and take the square root, after removing the offset of any outlying column.

    Parameters
    ----------
    harmony : np.ndarray, shape (n, a)

    Returns
    -------
    np.ndarray of float32, shape (n, a)
    """
    minima = harmony.min(axis=0)
    offsets = minima - np.percentile(minima, 50, method="lower")
    harmony = harmony - offsets * (np.abs(offsets) > np.ptp(harmony, axis=0).max())
    return np.sqrt((harmony - harmony.min()) / (np.ptp(harmony) or 1)).astype(np.float32)


def whiten_rows(rows: np.ndarray) -> np.ndarray:
    """Center and decorrelate the columns, so that no one direction dominates, and normalize the rows.

    Parameters
    ----------
    rows : np.ndarray of float32, shape (n, columns)

    Returns
    -------
    np.ndarray of float32, shape (n, columns)
    """
    centered = rows - rows.mean(axis=0, dtype=float).astype(np.float32)
    return normalize_rows(centered @ _compute_whitening_matrix(centered))


def compute_joint_features(beats: BeatFeatures) -> np.ndarray:
    """Concatenate harmony and timbre, each as whitened unit rows.

    Parameters
    ----------
    beats : BeatFeatures

    Returns
    -------
    np.ndarray of float32, shape (n, a + b)
    """
    return np.hstack([whiten_rows(compress_harmony(beats.harmony)), whiten_rows(standardize_columns(beats.timbre))])


def _compute_whitening_matrix(centered: np.ndarray) -> np.ndarray:
    """Compute the (columns, columns) regularized PCA whitening matrix of centered rows."""
    variances, axes = np.linalg.eigh(centered.T @ centered)
    return axes / np.sqrt(np.abs(variances) + WHITENING_RIDGE * variances.mean() + 1e-9)


def _standardize_detail(detail: np.ndarray) -> np.ndarray:
    """Standardize each column of (n, subbeats, c) `detail`, and clip to 5 standard deviations."""
    rows = detail.reshape(-1, detail.shape[2]).astype(np.float32)
    return standardize_columns(rows).reshape(detail.shape).clip(-5, 5)


def _compute_key_similarity(harmony: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the (n, n) similarity of the passages around two beats, untransposed and under the best transposition.

    Features whose width is no multiple of 12 are not pitch classes, and get zeros for the second.
    """
    beat_count, width = harmony.shape
    padding = ((KEY_WINDOW_BEATS // 2, KEY_WINDOW_BEATS // 2 - 1), (0, 0))
    # Subtracting the song's mean would favor its main key. A local mean follows the key.
    local_mean = _average_key_window(np.pad(harmony, padding, mode="edge"), lambda x, step: x[step:] + x[:-step])
    rows = harmony - 0.8 * local_mean
    rows = np.pad(normalize_rows(rows - rows.mean(axis=1, keepdims=True)), padding)

    def compare_passages(others: np.ndarray) -> np.ndarray:
        return _average_key_window(rows @ others.T.copy(), lambda x, step: x[step:, step:] + x[:-step, :-step])

    best = np.zeros((beat_count, beat_count), dtype=np.float32)
    if width % PITCH_CLASS_COUNT == 0:
        octaves = rows.reshape(len(rows), -1, PITCH_CLASS_COUNT)
        for semitones in range(1, PITCH_CLASS_COUNT // 2 + 1):  # Each matrix's transpose is the opposite shift.
            np.maximum(best, compare_passages(np.roll(octaves, semitones, axis=2).reshape(rows.shape)), out=best)
    return compare_passages(rows), np.maximum(best, best.T)


def _average_key_window(array: np.ndarray, add_shifted: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
    """Compute the moving mean over `KEY_WINDOW_BEATS` by repeatedly doubling the window."""
    for power in range(KEY_WINDOW_BEATS.bit_length() - 1):
        array = add_shifted(array, 1 << power)
    return array / np.float32(KEY_WINDOW_BEATS)
