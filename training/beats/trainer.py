"""Gradient descent on the beat network."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import torch
from torch.nn import functional

from msaf_scluster.features.beat_features import find_nearest_indices
from msaf_scluster.features.frames import BAND_FRAMES_PER_FRAME
from msaf_scluster.features.spectra import BAND_COUNT, BAND_FPS
from msaf_scluster.rhythm.network import COARSE_STRIDE, TEMPO_CLASSES, Weights, apply_network, compute_network_inputs

from .clips import Clip

BATCH_SIZE = 16
CROP_FRAMES = 15 * BAND_FPS
BEAT_TARGET_SECONDS = 0.024  # Standard deviation of the beat target around each beat.
DOWNBEAT_TARGET_SECONDS = 0.08  # Radius of the downbeat target.
MAX_LOG_SPEED = 0.1  # Of the time-stretch augmentation.
SPLICE_PROBABILITY = 0.08
WARMUP_STEPS = 50
LOG_INTERVAL_STEPS = 250
LOSS_WEIGHTS = {"beat": 1.0, "downbeat": 0.8, "voice": 0.1, "pulse": 0.05, "tempo": 0.03}

type Crop = tuple[np.ndarray, ...]  # Spectral inputs, tonal inputs, frame targets, frame weights and tempo targets.

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    """The network inputs and labels of a `Clip`. `beats` are in seconds from the first frame."""

    spectral: np.ndarray
    tonal: np.ndarray
    beats: np.ndarray
    positions: np.ndarray
    is_sung: np.ndarray | None

    @classmethod
    def from_clip(cls, clip: Clip) -> Self:
        """Compute the network inputs of a clip.

        Parameters
        ----------
        clip : Clip

        Returns
        -------
        Example
        """
        spectral, tonal = compute_network_inputs(clip.frames)
        return cls(spectral, tonal, clip.beats - clip.frames.start, clip.positions, clip.is_sung)


class BeatNetwork(torch.nn.Module):
    """`apply_network` with trainable layers.

    Parameters
    ----------
    example : Example
        Determines the input widths.
    weights : dict of str to np.ndarray
        Initial weights. Layers that are not in it are random.
    """

    def __init__(self, example: Example, weights: Weights) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleDict()
        self(torch.from_numpy(example.spectral)[None], torch.from_numpy(example.tonal)[None])  # Creates the layers.
        for name, array in weights.items():
            matrix = torch.from_numpy(array.astype(np.float32))
            self.layers[name].load_state_dict({"weight": matrix[:-1].T, "bias": matrix[-1]})

    def forward(self, spectral: torch.Tensor, tonal: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the outputs of `apply_network` for inputs of shape (batch, frames, channels)."""
        return apply_network(self._apply_layer, spectral, tonal)

    def export_weights(self) -> Weights:
        """Return each layer as an array of shape (inputs + 1, outputs), with the bias in the last row."""
        state = self.layers.state_dict()
        return {name: torch.vstack([state[f"{name}.weight"].T, state[f"{name}.bias"]]).numpy() for name in self.layers}

    def _apply_layer(self, name: str, x: torch.Tensor, width: int, dilation: int) -> torch.Tensor:
        """Map (batch, frames, channels) to (batch, frames, width), and create the layer at its first use."""
        if name not in self.layers:
            self.layers[name] = torch.nn.Linear(x.shape[-1] * (3 if dilation else 1), width)
        if not name.startswith("input"):
            x = x.relu()
        if not dilation:
            return self.layers[name](x)
        # PyTorch convolves fastest on an image of height 1 in channels-last layout.
        kernel = self.layers.get_parameter(f"{name}.weight").view(width, 1, 3, -1).permute(0, 3, 1, 2)
        bias = self.layers.get_parameter(f"{name}.bias")
        image = functional.conv2d(x[:, None].permute(0, 3, 1, 2), kernel, bias, 1, (0, dilation), (1, dilation))
        return image.permute(0, 2, 3, 1)[:, 0]


@contextmanager
def _flush_denormals() -> Iterator[None]:
    """Flush denormal floats, which are slow, to zero. The setting affects all code in the thread, so it is undone."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_flush_denormals()
def train_network(
    groups: Sequence[tuple[float, Sequence[Example]]],
    step_count: int,
    learning_rate: float,
    seed: int,
    weights: Weights,
) -> Weights:
    """Run one round of training.

    Parameters
    ----------
    groups : sequence of (float, sequence of Example)
        Sampling weight and examples of each group. The first group is not empty.
    step_count : int
    learning_rate : float
        Peak of a schedule with linear warm-up and decay.
    seed : int
    weights : dict of str to np.ndarray
        Initial weights, or empty for random ones.

    Returns
    -------
    dict of str to np.ndarray
    """
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = BeatNetwork(groups[0][1][0], weights)
    optimizers = _create_optimizers(network, learning_rate)
    group_weights = np.array([weight for weight, _ in groups])

    def sample_crop() -> Crop:
        _, examples = groups[rng.choice(len(groups), p=group_weights / group_weights.sum())]
        return _crop_example(examples[int(rng.integers(len(examples)))], rng)

    loss_sums = np.zeros(len(LOSS_WEIGHTS))
    for step in range(step_count):
        crops = [
            _splice_crops(sample_crop(), sample_crop(), rng) if rng.random() < SPLICE_PROBABILITY else sample_crop()
            for _ in range(BATCH_SIZE)
        ]
        spectral, tonal, *targets = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*crops, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            fine, coarse = network(spectral, tonal)
        losses = _compute_losses(fine.float(), coarse.float(), *targets)
        (losses @ torch.tensor(list(LOSS_WEIGHTS.values()))).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        schedule = min((step + 1) / WARMUP_STEPS, 1, (step_count - step) / (0.7 * step_count))
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate * schedule
            optimizer.step()
            optimizer.zero_grad()
        loss_sums += losses.detach().numpy()
        if (step + 1) % LOG_INTERVAL_STEPS == 0:
            mean_losses = (loss_sums / LOG_INTERVAL_STEPS).round(4).tolist()
            logger.info("step %d: %s", step + 1, dict(zip(LOSS_WEIGHTS, mean_losses, strict=True)))
            loss_sums[:] = 0
    return network.export_weights()


def _create_optimizers(network: BeatNetwork, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Use Muon (Jordan et al., 2024) for the hidden matrices, where it converges in fewer steps than Adam."""
    parameters = dict(network.named_parameters())
    hidden = {name: matrix for name, matrix in parameters.items() if matrix.ndim == 2 and "output" not in name}
    others = [parameter for name, parameter in parameters.items() if name not in hidden]
    return [
        torch.optim.Muon(list(hidden.values()), learning_rate, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, learning_rate, weight_decay=0, fused=True),
    ]


def _compute_losses(
    fine: torch.Tensor, coarse: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor, tempo_targets: torch.Tensor
) -> torch.Tensor:
    """Return the five losses in the order of `LOSS_WEIGHTS`."""
    cross_entropy = functional.binary_cross_entropy_with_logits
    frame_losses = cross_entropy(fine, targets, weights, reduction="none").mean(dim=(0, 1))
    pulse_loss = cross_entropy(coarse[..., 0], tempo_targets.sum(dim=-1).round())
    tempo_loss = -(tempo_targets * coarse[..., 1:].log_softmax(dim=-1)).sum(dim=-1).mean()
    return torch.cat([frame_losses, torch.stack([pulse_loss, tempo_loss])])


def _crop_example(example: Example, rng: np.random.Generator) -> Crop:
    """Return `CROP_FRAMES` at a random offset and speed, with augmented inputs."""
    last_frame = len(example.spectral) - 1
    speed = np.exp(rng.uniform(-MAX_LOG_SPEED, MAX_LOG_SPEED)) if rng.random() < 0.7 else 1
    offset = rng.integers(max(last_frame - speed * CROP_FRAMES, 1))
    frames = np.minimum(offset + speed * np.arange(CROP_FRAMES), last_frame)
    spectral = _augment_spectrum(_interpolate_rows(example.spectral, frames), rng)
    tonal = _interpolate_rows(example.tonal, frames[::BAND_FRAMES_PER_FRAME] / BAND_FRAMES_PER_FRAME)
    tonal = tonal * np.exp(rng.normal(0, 0.15, tonal.shape[1]) + rng.normal(0, 0.12)).astype(np.float32)
    return spectral, tonal, *_build_targets(example, frames, speed)


def _build_targets(example: Example, frames: np.ndarray, speed: float) -> Crop:
    """Return the (CROP_FRAMES, 3) targets and weights at the fractional `frames`, and the tempo targets."""
    targets = np.zeros((CROP_FRAMES, 3), np.float32)
    weights = np.ones((CROP_FRAMES, 3), np.float32)
    weights[:, 1] = 0.1
    tempo_targets = np.zeros((CROP_FRAMES // COARSE_STRIDE, len(TEMPO_CLASSES)), np.float32)
    beats = example.beats
    if len(beats) > 1:
        times = frames / BAND_FPS
        nearest = find_nearest_indices(beats, times)
        distances = np.abs(times - beats[nearest]) / speed
        is_near = distances < DOWNBEAT_TARGET_SECONDS
        targets[:, 0] = np.exp(-0.5 * (distances / BEAT_TARGET_SECONDS) ** 2)
        targets[:, 1] = is_near & (example.positions[nearest] == 1)
        weights[:, 1] = np.where(is_near, 1, 0.1) * (example.positions[nearest] > 0)
        periods = np.interp(times[::COARSE_STRIDE], beats[1:], np.diff(beats)) / speed
        octaves = np.log2((60 / periods).clip(TEMPO_CLASSES[0], TEMPO_CLASSES[-1])[:, None] / TEMPO_CLASSES)
        tempo_targets[:] = np.exp(-0.5 * (octaves / 0.07) ** 2)
        tempo_targets /= tempo_targets.sum(axis=1, keepdims=True)
    if example.is_sung is None:
        weights[:, 2] = 0
    else:
        targets[:, 2] = example.is_sung.take(np.rint(frames).astype(int), mode="clip")
    return targets, weights, tempo_targets


def _splice_crops(first: Crop, second: Crop, rng: np.random.Generator) -> Crop:
    """Switch from `first` to `second` at a random frame, as pieces do in a long recording."""
    cut_frame = rng.integers(CROP_FRAMES // COARSE_STRIDE) * COARSE_STRIDE
    arrays = []
    for head, tail in zip(first, second, strict=True):
        cut_row = cut_frame * len(head) // CROP_FRAMES
        arrays.append(np.vstack([head[:cut_row], tail[cut_row:]]))
    return tuple(arrays)


def _interpolate_rows(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the rows of `values` at fractional `indices`."""
    lower_indices = indices.astype(int)
    lower_rows = values.take(lower_indices, axis=0, mode="clip")
    fractions = (indices - lower_indices).astype(np.float32)[:, None]
    if not fractions.any():
        return lower_rows
    return lower_rows + fractions * (values.take(lower_indices + 1, axis=0, mode="clip") - lower_rows)


def _augment_spectrum(spectral: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shift the bands of (frames, 84) inputs, scale their contrast, and sometimes mask a range of them."""
    bands = np.arange(BAND_COUNT)
    shifted = np.rint(bands * rng.uniform(0.9, 1.1) + rng.normal(0, 0.6)).astype(int).clip(0, BAND_COUNT - 1)
    contrast = np.exp(np.interp(bands, np.linspace(0, BAND_COUNT, 6), rng.normal(0, 0.2, 6)) + rng.normal(0, 0.15))
    if rng.random() < 0.4:
        contrast[np.abs(bands - rng.uniform(0, BAND_COUNT)) < rng.uniform(1, 6)] *= rng.uniform(0, 0.4)
    columns = np.concatenate([shifted, BAND_COUNT + shifted, np.arange(2 * BAND_COUNT, spectral.shape[1])])
    gains = np.concatenate([contrast, contrast, contrast[1::3]]).astype(np.float32)
    return spectral[:, columns] * gains
