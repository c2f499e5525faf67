"""The beat network: dilated convolutions over time (Davies and Böck, 2019), at three frame rates.

`apply_network` is written once, over arrays of shape (..., frames, channels). It runs on NumPy here, and on PyTorch in
training.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import sgemm

from ..features.beat_features import normalize_rows
from ..features.frames import BAND_FRAMES_PER_FRAME, FRAME_RATE, Frames
from ..features.pooling import compute_moving_mean
from ..features.spectra import BAND_FPS
from ..progress import report_progress
from ..threads import limit_blas_threads

WEIGHTS_FILE = Path(__file__).with_name("tracker.npz")
MANIFEST_KEY = "manifest"  # The one entry of that file that is not a layer: JSON that describes the training run.
CHUNK_FRAMES = 300 * BAND_FPS  # Frames in one forward pass, which bounds the memory.
MARGIN_FRAMES = 12 * BAND_FPS  # Context on each side of a chunk. It covers the receptive field.

COARSE_STRIDE = 4  # Band frames in one frame at the lowest rate.
TEMPO_CLASSES = 48 * 2 ** (np.arange(24) / 10)  # Beats per minute.
NORMALIZATION_RADIUS_SECONDS = 2  # The mean spectrum within this radius is subtracted, which removes equalization.
CHORD_WINDOW_FRAMES = (2, 5, 10, 20)  # Lengths of the windows before and after a frame whose chroma is compared.
KEY_RADIUS_SECONDS = 4

type Weights = dict[str, np.ndarray]  # Each layer has shape (inputs + 1, outputs), with the bias in the last row.
type Layer = Callable[[str, Any, int, int], Any]


class NetworkInputs(NamedTuple):
    """Input features, which are invariant to gain and key.

    Attributes
    ----------
    spectral : np.ndarray, shape (m, 84)
        At `BAND_FPS`. m is a multiple of `COARSE_STRIDE`.
    tonal : np.ndarray, shape (m / BAND_FRAMES_PER_FRAME, 16)
        At `FRAME_RATE`.
    """

    spectral: np.ndarray
    tonal: np.ndarray


class Activations(NamedTuple):
    """The network's logits, from the start of the signal.

    Attributes
    ----------
    beat : np.ndarray, shape (m,)
        That a beat falls on each row of `Frames.bands`.
    downbeat : np.ndarray, shape (m,)
        That a beat on the row would start a bar.
    voice : np.ndarray, shape (m,)
        That someone sings or speaks.
    pulse : np.ndarray, shape (m / COARSE_STRIDE,)
        That the signal has beats at all.
    tempo : np.ndarray, shape (m / COARSE_STRIDE, len(TEMPO_CLASSES))
        Of each tempo class, up to a constant in each row.
    """

    beat: np.ndarray
    downbeat: np.ndarray
    voice: np.ndarray
    pulse: np.ndarray
    tempo: np.ndarray


@cache
def load_default_weights() -> Weights:
    """Load the weights that are distributed with the package.

    Returns
    -------
    dict of str to np.ndarray
        One float32 matrix for each layer.
    """
    with np.load(WEIGHTS_FILE, allow_pickle=False) as archive:
        return {name: archive[name].astype(np.float32, order="C") for name in archive.files if name != MANIFEST_KEY}


@limit_blas_threads()
def compute_activations(frames: Frames, weights: Weights | None = None) -> Activations:
    """Run the network on a recording, in chunks.

    Parameters
    ----------
    frames : Frames
        Frame features of the recording.
    weights : dict of str to np.ndarray, optional
        Replaces the default weights.

    Returns
    -------
    Activations
    """
    apply_layer = partial(_apply_layer, weights or load_default_weights())
    fine_chunks = []
    coarse_chunks = []
    for start in range(0, len(frames.bands), CHUNK_FRAMES):
        report_progress()
        margin = min(start, MARGIN_FRAMES)
        inputs = compute_network_inputs(frames, start - margin, start + CHUNK_FRAMES + MARGIN_FRAMES)
        fine, coarse = apply_network(apply_layer, *inputs)
        fine_chunks.append(fine[margin : margin + CHUNK_FRAMES])
        coarse_chunks.append(coarse[margin // COARSE_STRIDE : (margin + CHUNK_FRAMES) // COARSE_STRIDE])
    report_progress()
    beat, downbeat, voice = np.concatenate(fine_chunks).T.copy()
    coarse = np.concatenate(coarse_chunks)
    return Activations(beat, downbeat, voice, coarse[:, 0], coarse[:, 1:])


def to_probability(logits: np.ndarray) -> np.ndarray:
    """Apply the logistic function, without the import time of scipy.special.

    Parameters
    ----------
    logits : np.ndarray

    Returns
    -------
    np.ndarray
        Probabilities of the same shape.
    """
    return 0.5 + 0.5 * np.tanh(logits / 2)


def apply_network(apply_layer: Layer, spectral: Any, tonal: Any) -> tuple[Any, Any]:
    """Compute the forward pass.

    Parameters
    ----------
    apply_layer : callable
        ``apply_layer(name, x, width, dilation)`` rectifies `x`, unless `name` starts with "input", and maps it to
        `width` channels. It maps each frame alone if `dilation` is 0, and otherwise together with the frames that are
        `dilation` before and after it.
    spectral, tonal : array or tensor
        As in `NetworkInputs`, with any leading batch dimensions.

    Returns
    -------
    fine : array or tensor, shape (..., m, 3)
        Beat, downbeat and voice logits.
    coarse : array or tensor, shape (..., m / COARSE_STRIDE, 1 + len(TEMPO_CLASSES))
        Pulse and tempo logits.
    """

    def apply_residual_blocks(name: str, x: Any, dilations: tuple[int, ...]) -> Any:
        for index, dilation in enumerate(dilations):
            x = x + apply_layer(f"{name}{index}", x, x.shape[-1], dilation)
        return x

    def downsample_frames(name: str, x: Any, width: int) -> Any:
        frame_pairs = x.reshape(*x.shape[:-2], -1, 2 * x.shape[-1])
        return apply_layer(name, frame_pairs, width, 0)

    def add_upsampled(name: str, x: Any, skip: Any) -> Any:
        return skip + apply_layer(name, x, 2 * skip.shape[-1], 0).reshape(skip.shape)

    fine = apply_layer("input_spectral", spectral, 48, 0)
    fine = apply_residual_blocks("fine", fine, (1, 2))
    middle = downsample_frames("to_middle", fine, 64) + apply_layer("input_tonal", tonal, 64, 0)
    middle = apply_residual_blocks("middle", middle, (1, 2, 4))
    coarse = downsample_frames("to_coarse", middle, 80)
    coarse = apply_residual_blocks("coarse", coarse, (1, 3, 5, 8, 13, 20, 2))
    middle = add_upsampled("from_coarse", coarse, middle)
    middle = apply_residual_blocks("middle_up", middle, (7, 3))
    fine = add_upsampled("from_middle", middle, fine)
    fine = apply_residual_blocks("fine_up", fine, (1,))
    return apply_layer("output_fine", fine, 3, 0), apply_layer("output_coarse", coarse, 1 + len(TEMPO_CLASSES), 0)


def compute_network_inputs(frames: Frames, start: int = 0, stop: int | None = None) -> NetworkInputs:
    """Compute the input features of a range of frames.

    Parameters
    ----------
    frames : Frames
        Frame features of the recording.
    start, stop : int
        Rows of `frames.bands`. `start` is a multiple of `COARSE_STRIDE`.

    Returns
    -------
    NetworkInputs
    """
    bands = _pad_to_multiple(frames.bands[start:stop].astype(np.float32), COARSE_STRIDE)
    flux = _pad_to_multiple(frames.flux[start:stop].astype(np.float32), COARSE_STRIDE)
    grouped_bands = bands.reshape(-1, COARSE_STRIDE, bands.shape[1])
    coarse_bands = np.einsum("ijk->ik", grouped_bands) / COARSE_STRIDE
    local_mean = compute_moving_mean(coarse_bands, NORMALIZATION_RADIUS_SECONDS * BAND_FPS // COARSE_STRIDE)
    normalized_bands = (grouped_bands - local_mean[:, None]).reshape(bands.shape)
    increases = np.maximum(np.diff(bands, axis=0, prepend=local_mean[:1]), 0)
    spectral = np.hstack([normalized_bands, 2 * increases, 4 * flux - 1])

    chroma_rows = slice(start // BAND_FRAMES_PER_FRAME, stop and stop // BAND_FRAMES_PER_FRAME)
    chroma = frames.harmony[frames.signal_rows][chroma_rows]
    chroma = _pad_to_multiple(chroma, COARSE_STRIDE // BAND_FRAMES_PER_FRAME)
    return NetworkInputs(spectral, _compute_tonal_features(chroma.reshape(-1, 2, 12)))


def _compute_tonal_features(chroma: np.ndarray) -> np.ndarray:
    """Map (n, 2, 12) treble and bass chroma to (n, 16) chord changes, note onsets, strength, and key and chord fit."""
    frame_count = len(chroma)
    margin = KEY_RADIUS_SECONDS * FRAME_RATE
    cumulative = np.cumsum(np.pad(chroma, ((margin + 1, margin), (0, 0), (0, 0)), "symmetric"), axis=0)

    def average_windows(length: int) -> np.ndarray:
        """Return the unit chroma of each window of `length` frames. Row ``margin + i`` starts at frame i."""
        return normalize_rows(cumulative[length:] - cumulative[:-length], 0.03 * length)

    def compute_dot_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("...i,...i", first, second)

    windows = {length: average_windows(length) for length in CHORD_WINDOW_FRAMES}
    chord_changes = []
    for length, means in windows.items():
        difference = means[margin:][:frame_count] - means[margin - length :][:frame_count]
        chord_changes.append(2 * np.sqrt(compute_dot_products(difference, difference)) - 1)

    ones = np.ones(12, np.float32)
    strength = chroma @ ones
    local_strength = compute_moving_mean(strength, NORMALIZATION_RADIUS_SECONDS * FRAME_RATE) + 0.05
    note_onsets = np.maximum(np.diff(chroma, axis=0, prepend=chroma[:1]), 0) @ ones

    next_chord = windows[CHORD_WINDOW_FRAMES[1]][margin:][:frame_count]
    key_fit = compute_dot_products(next_chord, average_windows(2 * margin)[:frame_count])
    treble = next_chord[:, 0]
    bass = next_chord[:, 1]
    # A bass on the chord's root has its fifth above it, and a bass on the fifth has the root a fourth above it.
    fifth_minus_fourth = np.roll(treble, -7, 1) - np.roll(treble, -5, 1)
    chord_fit = np.column_stack([compute_dot_products(bass, treble), compute_dot_products(bass, fifth_minus_fourth)])
    dynamics = [4 * note_onsets / local_strength - 1, strength / local_strength - 1]
    return np.hstack([*chord_changes, *dynamics, 3 * key_fit - 2, 2 * chord_fit])


def _pad_to_multiple(rows: np.ndarray, multiple: int) -> np.ndarray:
    """Repeat the last row until the number of rows is a multiple of `multiple`."""
    missing_count = -len(rows) % multiple
    return np.concatenate([rows, rows[[-1] * missing_count]]) if missing_count else rows


def _apply_layer(weights: Weights, name: str, x: np.ndarray, width: int, dilation: int) -> np.ndarray:
    """Map (frames, channels) to (frames, width), as `apply_network` specifies."""
    parameters = np.ascontiguousarray(weights[name], np.float32)
    matrix = parameters[:-1]
    output = np.tile(parameters[-1], (len(x), 1))
    if not name.startswith("input"):
        x = x.clip(0, np.inf)
    if dilation:
        previous_matrix, matrix, next_matrix = matrix.reshape(3, -1, width)
        _add_product(output[dilation:], x[:-dilation], previous_matrix)
        _add_product(output[:-dilation], x[dilation:], next_matrix)
    _add_product(output, x, matrix)
    return output


def _add_product(total: np.ndarray, x: np.ndarray, matrix: np.ndarray) -> None:
    """Compute ``total += x @ matrix`` on contiguous float32, without a temporary array that costs a third more."""
    if len(x):
        sgemm(1, matrix.T, x.T, beta=1, c=total.T, overwrite_c=True)
