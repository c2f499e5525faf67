"""Features at a fixed frame rate, computed before beat tracking."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.fft import dct

from ..audio.decode import AudioReader
from ..audio.source import AudioSource
from ..progress import iterate_chunks, report_progress
from ..settings import MAX_DURATION_SECONDS
from ..threads import limit_blas_threads
from .pooling import compute_moving_mean
from .spectra import (
    BAND_COUNT,
    BAND_FPS,
    PITCH_FPS,
    SAMPLE_RATE,
    STEPS_PER_OCTAVE,
    STEPS_PER_SEMITONE,
    compute_spectra,
    merge_bands,
)

FRAME_RATE = PITCH_FPS
BAND_FRAMES_PER_FRAME = BAND_FPS // FRAME_RATE
TIMBRE_COLUMNS = 14
REFERENCE_PERCENTILE = 95  # Of the audible frames. All floors are relative to this level, so gain has no effect.
TIMBRE_FLOOR = 10 ** (-55 / 20)  # Relative to the reference level. Dither and coding noise are below it.
TUNING_WINDOW_SECONDS = 30
EDGE_TOLERANCE_SECONDS = 0.005  # A shorter silence at either end is resampler ringing or a zero crossing.
AUDIBLE_FRACTION = 3e-3  # Of the peak sample: 50 dB below it, and above dither.
LOOKAHEAD_SECONDS = 60  # The peak in this time after the signal's start defines what is audible there.

_DCT_MATRIX = dct(np.eye(BAND_COUNT, dtype=np.float32), norm="ortho")


@dataclass(frozen=True, eq=False)
class Frames:
    """Frame features of a recording. Row i of `harmony` and `timbre` is centered on ``times[i]``.

    One frame is centered on `start`, so leading silence adds frames and changes none.

    Attributes
    ----------
    harmony : ndarray, shape (n, 24)
        Chroma of the treble, then of the bass, each from C.
    timbre : ndarray, shape (n, TIMBRE_COLUMNS)
        Log loudness, which is 0 at the recording's reference level, then cepstral coefficients.
    bands : ndarray of float16, shape (m, BAND_COUNT)
        Log magnitudes, 0 at the reference level, from `start` to `stop`. Row j is centered on ``start + j / BAND_FPS``.
    flux : ndarray of float16, shape (m, FLUX_BAND_COUNT)
        In the same rows, the fraction of each wider band's magnitude that is new since the previous row.
    start, stop : float
        Times in seconds of the first and last audible samples.
    duration : float
        Duration of the recording in seconds.
    """

    harmony: np.ndarray
    timbre: np.ndarray
    bands: np.ndarray
    flux: np.ndarray
    start: float
    stop: float
    duration: float

    @property
    def times(self) -> np.ndarray:
        """The (n,) frame centers in seconds, from 0 to less than the duration."""
        times = self.start + (np.arange(len(self.harmony)) - self.signal_rows.start) / FRAME_RATE
        return np.append(0, times[1:])

    @property
    def signal_rows(self) -> slice:
        """The rows of `harmony` and `timbre` from `start` to `stop`, one per `BAND_FRAMES_PER_FRAME` of `bands`."""
        first_row = _count_frames(self.start - EDGE_TOLERANCE_SECONDS)
        return slice(first_row, first_row + len(self.bands) // BAND_FRAMES_PER_FRAME)


@limit_blas_threads()
def extract_frames(
    source: AudioSource,
    *,
    sr: float | None = None,
    max_duration: float = MAX_DURATION_SECONDS,
    on_block: Callable[[np.ndarray], object] | None = None,
) -> Frames:
    """Decode a recording block by block, and compute its frame features.

    Parameters
    ----------
    source : path-like, EncodedAudio or ndarray
        The audio.
    sr : float, optional
        Sample rate in Hz of an array.
    max_duration : float
        Limit in seconds, above which `InputError` is raised.
    on_block : callable, optional
        Receives each (samples,) mono float32 block at `SAMPLE_RATE`, so that other features need no second decoding.

    Returns
    -------
    Frames
        At least one frame.
    """
    reader = AudioReader(source, sr, max_duration=max_duration)
    trimmer = SilenceTrimmer(SAMPLE_RATE)

    def read_mono_blocks() -> Iterator[np.ndarray]:
        for [block] in reader.read_feature_blocks(SAMPLE_RATE):
            if on_block:
                on_block(block)
            yield block

    spectra = compute_spectra(trimmer.trim_blocks(read_mono_blocks()))
    has_signal = trimmer.start < trimmer.stop
    start = trimmer.start if has_signal else 0
    stop = min(trimmer.stop, reader.duration) if has_signal else reader.duration

    frame_count = max(_count_frames(stop - start), 1)
    leading_count = _count_frames(start - EDGE_TOLERANCE_SECONDS)
    trailing_count = max(_count_frames(reader.duration - start) - frame_count, 0)
    padding = ((leading_count, trailing_count), (0, 0))
    harmony = np.pad(_compute_chroma(_resize_rows(spectra.pitches, frame_count)), padding)

    bands = _resize_rows(spectra.bands, BAND_FRAMES_PER_FRAME * frame_count)
    flux = _resize_rows(spectra.flux, BAND_FRAMES_PER_FRAME * frame_count)
    reference_level = _compute_reference_level(bands.mean(axis=1))
    log_bands = np.empty(bands.shape, np.float16)
    relative_flux = np.empty(flux.shape, np.float16)
    for rows in iterate_chunks(len(bands)):
        bands[rows] /= reference_level
        floored_bands = bands[rows] + TIMBRE_FLOOR
        relative_flux[rows] = flux[rows] / (reference_level * merge_bands(floored_bands))
        log_bands[rows] = np.log(floored_bands)
    timbre = compute_cepstra(np.pad(_downsample_frames(bands), padding), TIMBRE_COLUMNS)
    return Frames(harmony, timbre, log_bands, relative_flux, start, stop, reader.duration)


def compute_cepstra(bands: np.ndarray, column_count: int) -> np.ndarray:
    """Compute cepstral coefficients.

    Parameters
    ----------
    bands : ndarray, shape (n, BAND_COUNT)
        Magnitudes relative to the reference level.
    column_count : int
        Number of coefficients.

    Returns
    -------
    ndarray, shape (n, column_count)
        Column 0 is the log of the mean magnitude, on the scale of the coefficient that it replaces.
    """
    coefficients = np.empty((len(bands), column_count), bands.dtype)
    for rows in iterate_chunks(len(bands)):
        coefficients[rows] = np.log(bands[rows] + TIMBRE_FLOOR) @ _DCT_MATRIX[:, :column_count]
        coefficients[rows, 0] = np.sqrt(BAND_COUNT) * np.log(bands[rows].mean(axis=1) + TIMBRE_FLOOR)
    return coefficients


class SilenceTrimmer:
    """Removes the leading silence of a stream and locates its trailing silence, so that neither affects the features.

    Parameters
    ----------
    rate : int
        Sample rate in Hz.

    Attributes
    ----------
    start, stop : float
        After `trim_blocks`, the extent of the audible signal in seconds. Both are 0 if all samples are 0.
    """

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self.start = 0.0
        self.stop = 0.0

    def trim_blocks(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass a stream through from its first audible sample on.

        Parameters
        ----------
        blocks : iterable of ndarray, shape (samples,)
            Consecutive mono blocks.

        Yields
        ------
        ndarray, shape (samples,)
            The remaining blocks, including any trailing silence.
        """
        peak = 0.0
        offset = 0
        last_audible_block = np.zeros(0, np.float32)
        last_audible_offset = 0
        for block in self._skip_leading_silence(iter(blocks)):
            block_peak = _compute_peak(block)
            peak = max(peak, block_peak)
            if block_peak > AUDIBLE_FRACTION * peak:
                last_audible_block = block
                last_audible_offset = offset
            offset += len(block)
            yield block
        if peak:
            last_index = np.flatnonzero(np.abs(last_audible_block) > AUDIBLE_FRACTION * peak)[-1]
            self.stop = self.start + (last_audible_offset + last_index + 1) / self._rate

    def _skip_leading_silence(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Buffer blocks until the first sample is audible relative to the peak of the next `LOOKAHEAD_SECONDS`."""
        buffered: list[np.ndarray] = []
        skipped_count = 0
        peak = 0.0
        lookahead = LOOKAHEAD_SECONDS * self._rate
        for block in blocks:
            buffered.append(block)
            while True:  # A higher peak moves the start, which brings more of the last block into the lookahead.
                remaining_lookahead = max(lookahead - sum(map(len, buffered[:-1])), 0)
                new_peak = _compute_peak(buffered[-1][:remaining_lookahead])
                if new_peak <= peak:
                    break
                peak = new_peak
                while _compute_peak(buffered[0]) <= AUDIBLE_FRACTION * peak:
                    skipped_count += len(buffered.pop(0))
                first_index = int(np.argmax(np.abs(buffered[0]) > AUDIBLE_FRACTION * peak))
                buffered[0] = buffered[0][first_index:]
                skipped_count += first_index
            if not peak:
                skipped_count += len(buffered.pop())
            if sum(map(len, buffered)) >= lookahead:
                break
        self.start = skipped_count / self._rate if peak else 0.0
        yield from buffered
        yield from blocks


def _compute_peak(block: np.ndarray) -> float:
    """Compute the largest absolute sample value, which is 0 for an empty block."""
    return max(float(block.max(initial=0)), -float(block.min(initial=0)))


def _count_frames(seconds: float) -> int:
    """Count the frame centers in an interval of `seconds` that starts on one."""
    return ceil(seconds * FRAME_RATE - 1e-6)


def _resize_rows(rows: np.ndarray, row_count: int) -> np.ndarray:
    """Truncate or zero-pad the first axis to `row_count`."""
    if len(rows) >= row_count:
        return rows[:row_count]
    return np.concatenate([rows, np.zeros((row_count - len(rows), *rows.shape[1:]), rows.dtype)])


def _downsample_frames(bands: np.ndarray) -> np.ndarray:
    """Reduce (2 n, BAND_COUNT) rows to n, with weights 1/4, 1/2 and 1/4 around every second row."""
    centers = bands[::2]
    following = bands[1::2]
    preceding = np.concatenate([centers[:1], following[:-1]])
    report_progress()
    return centers / 2 + (following + preceding) / 4


def _compute_reference_level(levels: np.ndarray) -> float:
    """Compute the level of the loud passages from (n,) frame levels, independently of the amount of silence."""
    audible_levels = levels[levels > 1e-3 * levels.max()]
    return float(np.percentile(audible_levels, REFERENCE_PERCENTILE)) if len(audible_levels) else 1.0


def _estimate_tuning(pitches: np.ndarray) -> np.ndarray:
    """Estimate the (n,) tuning offsets, in steps, from `Spectra.pitches`. They can drift, or change between songs."""
    angles = 2 * np.pi * np.arange(STEPS_PER_SEMITONE) / STEPS_PER_SEMITONE
    step_phasors = np.tile(np.exp(1j * angles), 12).astype(np.complex64)
    phasors = np.concatenate([pitches[rows, 0] @ step_phasors for rows in iterate_chunks(len(pitches))])
    radius = TUNING_WINDOW_SECONDS * FRAME_RATE // 2
    smoothed = compute_moving_mean(compute_moving_mean(phasors, radius), radius)
    # Unwrapping keeps a recording that is a quarter tone flat in one of its two possible keys.
    return np.unwrap(np.angle(smoothed + 0.1 * phasors.mean())) * STEPS_PER_SEMITONE / (2 * np.pi)


def _compute_chroma(pitches: np.ndarray) -> np.ndarray:
    """Reduce `Spectra.pitches` to (n, 24) tuned chroma, scaled to the reference level."""
    tuning = _estimate_tuning(pitches)
    nearest_steps = np.rint(tuning).astype(int)
    chroma = np.zeros((len(pitches), 2, 12), np.float32)
    for chunk in iterate_chunks(len(pitches)):
        for center_step in np.unique(nearest_steps[chunk]):
            rows = chunk.start + np.flatnonzero(nearest_steps[chunk] == center_step)
            row_pitches = pitches[rows]
            offsets = (tuning[rows] - center_step).astype(np.float32)
            for step in (-1, 0, 1):
                weights = np.cos(np.pi * (step - offsets) / STEPS_PER_SEMITONE) ** 2
                columns = (STEPS_PER_SEMITONE * np.arange(12) + center_step + step) % STEPS_PER_OCTAVE
                chroma[rows] += weights[:, None, None] * row_pitches[:, :, columns]
    return chroma.reshape(-1, 24) / _compute_reference_level(np.linalg.norm(chroma, axis=(1, 2)))
