"""The networks: their forward functions, their fitted weights, and inference in NumPy.

Each forward function is written once, for NumPy (inference) and PyTorch (training).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ...progress import report_progress

Array = Any  # A NumPy array or a PyTorch tensor.

# In place of a dilation, these select a layer that does not convolve. Its context is:
LINK_ATTENTION = 0  # Each beat's repeats, and the mean of the song.
RUNNING_MEANS = -1  # The means of all earlier and of all later beats.
GATED_LINK_ATTENTION = -2  # Each beat's repeats, and for each channel the mean of the beats that a gate selects.
RUNNING_MEAN_PADDING = 32  # Zero rows in either mean, so that it is small near an end of the song.
LINK_WIDTH = 16  # Width of the beat network's encoding of a link.
HEAD_COUNT = 4  # Half of the attention heads gather link encodings, and half the states of the linked beats.

FeatureSource = Callable[[str], np.ndarray]  # Returns a feature group by its name, such as "beat.change".


class Architecture(NamedTuple):
    """The size of a network.

    Attributes
    ----------
    width : int
        Width of the hidden state.
    dilations : tuple of int
        For each residual layer, the offset of its context on either side, or a constant such as
        `LINK_ATTENTION`.
    """

    width: int = 0
    dilations: tuple[int, ...] = ()


class Backend(Protocol):
    """One member's weights in the array library `xp`, with the operations that differ between libraries."""

    xp: ModuleType

    def apply_layer(self, name: str, x: Array, width: int) -> Array:
        """Apply the affine layer `name` to the last axis of `x`, giving shape (..., width)."""

    def apply_relu(self, x: Array) -> Array:
        """Return max(x, 0), possibly in place."""

    def apply_attention(self, weights: Array, rows: Array, indices: Array) -> Array:
        """Sum the `rows` at (n, k) `indices` by (n, heads, k) `weights`, giving shape (n, heads * columns)."""


def apply_perceptron(backend: Backend, architecture: Architecture, output_width: int, features: Array) -> Array:
    """Apply one hidden layer or, if the width is 0, logistic regression.

    Parameters
    ----------
    backend : Backend
    architecture : Architecture
    output_width : int
    features : Array, shape (..., f)

    Returns
    -------
    Array, shape (..., output_width)
        Logits.
    """
    hidden = (
        backend.apply_relu(backend.apply_layer("in", features, architecture.width)) if architecture.width else features
    )
    return backend.apply_layer("out", hidden, output_width)


def apply_function_network(backend: Backend, architecture: Architecture, _output_width: int, features: Array) -> Array:
    """Score each function of each section with one perceptron, whose weights all functions share.

    Parameters
    ----------
    backend : Backend
    architecture : Architecture
    _output_width : int
        The number of functions, which is also an axis of `features`.
    features : Array, shape (..., functions, f)

    Returns
    -------
    Array, shape (..., functions)
        Logits.
    """
    return apply_perceptron(backend, architecture, 1, features)[..., 0]


def apply_beat_network(
    backend: Backend,
    architecture: Architecture,
    output_width: int,
    features: Array,
    link_features: Array,
    targets: Array,
    is_link: Array,
) -> Array:
    """Apply dilated convolutions over the beats, and attention over their links.

    The convolutions count bars and phrases. The attention lets the repeats of a passage share their boundaries,
    downbeats and functions. The means over the song compare a passage with the others, and tell what came before it.

    Parameters
    ----------
    backend : Backend
    architecture : Architecture
    output_width : int
    features : Array, shape (n, f)
    link_features : Array, shape (n, k, g)
    targets : Array, shape (n, k)
        The beat index that each link leads to.
    is_link : Array, shape (n, k)
        False for padding.

    Returns
    -------
    Array, shape (n, output_width)
        Logits.
    """
    xp = backend.xp
    width = architecture.width
    n, k = targets.shape
    links = backend.apply_relu(backend.apply_layer("links", link_features, LINK_WIDTH))
    scores = backend.apply_layer("attention", links, HEAD_COUNT).clip(-10, 10)
    attention = (xp.exp(2 * scores) * is_link[..., None]).swapaxes(1, 2)
    attention = attention / (attention.sum(axis=2, keepdims=True) + 1)  # The 1 lets a beat attend to no link.
    link_attention = attention[:, : HEAD_COUNT // 2]
    repeat_attention = attention[:, HEAD_COUNT // 2 :]
    link_summary = backend.apply_attention(
        link_attention, links.reshape(n * k, LINK_WIDTH), xp.arange(n * k).reshape(n, k)
    )
    state = backend.apply_layer("in", xp.concatenate([features, link_summary], axis=1), width)
    for layer, dilation in enumerate(architecture.dilations):
        normalized = state * ((state * state).sum(axis=1, keepdims=True) / width + 1e-4) ** -0.5
        if dilation in (LINK_ATTENTION, GATED_LINK_ATTENTION):
            is_gated = dilation == GATED_LINK_ATTENTION
            song_mean = _compute_gated_mean(backend, layer, normalized) if is_gated else normalized.mean(axis=0)
            repeats = backend.apply_attention(repeat_attention, normalized, targets)
            context = [repeats, xp.broadcast_to(song_mean, normalized.shape)]
        elif dilation == RUNNING_MEANS:
            context = _compute_running_means(xp, normalized)
        else:
            padding = xp.zeros((dilation, width), dtype=normalized.dtype)
            padded = xp.concatenate([padding, normalized, padding])
            context = [padded[:n], padded[-n:]]
        state = state + _compute_residual(backend, layer, xp.concatenate([normalized, *context], axis=1), width)
    return backend.apply_layer("out", state, output_width)


def apply_pair_network(
    backend: Backend, architecture: Architecture, output_width: int, features: Array, fractions: Array
) -> Array:
    """Apply a network to every pair of segments.

    A pair's context is whether both segments match a third, their best other matches, and the pairs before and after.

    Parameters
    ----------
    backend : Backend
    architecture : Architecture
    output_width : int
    features : Array, shape (songs, s, s, f)
    fractions : Array, shape (songs, s)
        Each segment's fraction of the song's duration.

    Returns
    -------
    Array, shape (songs, s, s, output_width)
        Symmetric logits. Outputs that describe one segment are on the diagonal.
    """
    xp = backend.xp
    width = architecture.width
    segment_count = fractions.shape[1]
    state = backend.apply_relu(backend.apply_layer("in", features, width))
    off_diagonal = 1 - xp.eye(segment_count, dtype=state.dtype)[..., None]
    for layer, dilation in enumerate(architecture.dilations):
        gates = xp.moveaxis((1 + xp.tanh(backend.apply_layer(f"gate{layer}", state, width))) * off_diagonal / 2, 3, 1)
        weighted = gates * fractions[:, None, None]
        degrees = weighted.sum(axis=3)
        triangles = xp.moveaxis(4 * (weighted @ gates) / (degrees[..., None] + degrees[:, :, None] + 0.05), 1, 3)
        best_match = xp.amax(state * off_diagonal, 2)
        context = [triangles, best_match[:, None] + best_match[:, :, None]]
        for shift in (-dilation, dilation):
            # The indices wrap around, because a song's start and end are often similar.
            shifted = (xp.arange(segment_count) + shift) % segment_count
            context.append(state[:, shifted][:, :, shifted])
        state = state + _compute_residual(backend, layer, xp.concatenate([state, *context], axis=3), width)
    logits = backend.apply_layer("out", state, output_width)
    return (logits + logits.swapaxes(1, 2)) / 2


def _compute_gated_mean(backend: Backend, layer: int, rows: Array) -> Array:
    """Average (n, width) `rows` over axis 0, with a learned weight for each value."""
    gates = (1 + backend.xp.tanh(backend.apply_layer(f"gate{layer}", rows, rows.shape[1]))) / 2
    return (gates * rows).mean(axis=0) / (gates.mean(axis=0) + 0.02)


def _compute_running_means(xp: ModuleType, rows: Array) -> list[Array]:
    """Compute the (n, width) means of the `rows` before each row, and of those from it on."""
    earlier_counts = xp.arange(len(rows), dtype=rows.dtype)[:, None]
    earlier_sums = rows.cumsum(axis=0) - rows
    later_sums = rows.sum(axis=0) - earlier_sums
    return [
        earlier_sums / (earlier_counts + RUNNING_MEAN_PADDING),
        later_sums / (len(rows) - earlier_counts + RUNNING_MEAN_PADDING),
    ]


def _compute_residual(backend: Backend, layer: int, inputs: Array, width: int) -> Array:
    """Compute the (..., width) update of residual block number `layer`."""
    hidden = backend.apply_relu(backend.apply_layer(f"mix{layer}", inputs, width))
    return backend.apply_layer(f"add{layer}", hidden, width)


FORWARD_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "links": apply_perceptron,
    "beats": apply_beat_network,
    "pairs": apply_pair_network,
    "functions": apply_function_network,
    "piece": apply_perceptron,
    "joins": apply_perceptron,
}


class FeatureGroup(NamedTuple):
    """A named range of columns in a network's input.

    Attributes
    ----------
    name : str
        The scope and the group, such as "beat.change".
    version : int
        Incremented whenever the meaning of the columns changes.
    width : int
        Number of columns.
    """

    name: str
    version: int
    width: int


@dataclass(frozen=True, eq=False)
class Network:
    """An ensemble of networks with one architecture.

    Attributes
    ----------
    inputs : tuple of FeatureGroup
        In the order of the input columns.
    outputs : dict of str to int
        The width of each output, in the order of the output columns.
    architecture : Architecture
    layers : dict of str to np.ndarray, shape (members, inputs + 1, outputs)
        The weights of each affine layer, with the bias as the last row.
    """

    inputs: tuple[FeatureGroup, ...]
    outputs: dict[str, int]
    architecture: Architecture
    layers: dict[str, np.ndarray]

    @property
    def member_count(self) -> int:
        """Number of networks in the ensemble."""
        return len(self.layers["out"])

    def compute_logits(self, kind: str, *arrays: np.ndarray) -> np.ndarray:
        """Average the outputs of the members.

        Parameters
        ----------
        kind : str
            A key of `FORWARD_FUNCTIONS`.
        *arrays : np.ndarray
            The array arguments of that forward function.

        Returns
        -------
        np.ndarray, shape (..., total output width)
        """
        forward = FORWARD_FUNCTIONS[kind]
        output_width = sum(self.outputs.values())
        backends = (_NumPyBackend(self.get_member_layers(index)) for index in range(self.member_count))
        return np.mean([forward(backend, self.architecture, output_width, *arrays) for backend in backends], axis=0)

    def get_member_layers(self, index: int) -> dict[str, np.ndarray]:
        """Return the layers of one member.

        Parameters
        ----------
        index : int
            From 0 to ``member_count - 1``.

        Returns
        -------
        dict of str to np.ndarray, shape (inputs + 1, outputs)
        """
        return {name: weights[index] for name, weights in self.layers.items()}


@dataclass
class _NumPyBackend:
    """One member's weights, implementing `networks.Backend`."""

    layers: dict[str, np.ndarray]
    xp: ModuleType = np

    def apply_layer(self, name: str, x: np.ndarray, width: int) -> np.ndarray:
        weights = self.layers[name]
        result = x.reshape(-1, x.shape[-1]) @ weights[:-1]
        result += weights[-1]
        return result.reshape(*x.shape[:-1], width)

    def apply_relu(self, x: np.ndarray) -> np.ndarray:
        return x.clip(0, np.inf, out=x)  # Twice as fast as np.maximum.

    def apply_attention(self, weights: np.ndarray, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return (weights @ rows.take(indices, axis=0)).reshape(len(indices), -1)


class FormPrior(NamedTuple):
    """Statistics of song forms, for f functions.

    Attributes
    ----------
    transitions : np.ndarray, shape (chorus counts, f + 1, f + 1)
        Given the number of choruses so far, and the last function or the start: the next function or the end.
    frequencies : np.ndarray, shape (f,)
        The fraction of all sections that have each function.
    """

    transitions: np.ndarray
    frequencies: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """All fitted and tuned parameters of the refined method.

    Attributes
    ----------
    networks : dict of str to Network
        By the keys of `FORWARD_FUNCTIONS`.
    thresholds : dict of str to float
        The decoding parameters, tuned for these networks.
    fitted_on : tuple of dict
        A description of each training dataset.
    form_prior : FormPrior or None
    fallback : Model or None
        Supplies the networks and outputs that this model lacks.
    """

    networks: dict[str, Network]
    thresholds: dict[str, float] = field(default_factory=dict)
    fitted_on: tuple[dict[str, Any], ...] = ()
    form_prior: FormPrior | None = None
    fallback: Model | None = None

    def with_fallback(self, fallback: Model) -> Self:
        """Return a copy that takes missing thresholds, networks, outputs and form prior from another model.

        Parameters
        ----------
        fallback : Model

        Returns
        -------
        Model
        """
        thresholds = fallback.thresholds | self.thresholds
        form_prior = self.form_prior or fallback.form_prior
        return replace(self, thresholds=thresholds, form_prior=form_prior, fallback=fallback)

    def predict(self, kind: str, features: FeatureSource, *arrays: np.ndarray) -> dict[str, np.ndarray]:
        """Run one network.

        Parameters
        ----------
        kind : str
            A key of `FORWARD_FUNCTIONS`.
        features : FeatureSource
            Supplies the network's input groups.
        *arrays : np.ndarray
            The forward function's arguments after the features.

        Returns
        -------
        dict of str to np.ndarray
            The logits of each output.
        """
        logits = {}
        if kind in self.networks:
            network = self.networks[kind]
            inputs = stack_features([group.name for group in network.inputs], features)
            logits = split_outputs(network.compute_logits(kind, *inputs, *arrays), network.outputs)
        if self.fallback and not self.fallback.networks[kind].outputs.keys() <= logits.keys():
            return self.fallback.predict(kind, features, *arrays) | logits
        return logits


def stack_features(names: list[str], features: FeatureSource) -> list[np.ndarray]:
    """Concatenate feature groups into a network's inputs.

    Parameters
    ----------
    names : list of str
        Group names, in the order of the input columns.
    features : FeatureSource

    Returns
    -------
    list of np.ndarray of float32
        One array for each scope, such as "beat" or "link", with its groups on the last axis.
    """
    by_scope: dict[str, list[np.ndarray]] = {}
    for name in names:
        report_progress()
        by_scope.setdefault(name.partition(".")[0], []).append(features(name))
    return [np.concatenate(groups, axis=-1, dtype=np.float32) for groups in by_scope.values()]


def split_outputs(logits: Any, widths: Mapping[str, int]) -> dict[str, Any]:
    """Split a network's output columns by name.

    Parameters
    ----------
    logits : np.ndarray or torch.Tensor, shape (..., total output width)
    widths : Mapping[str, int]
        The width of each output, in column order.

    Returns
    -------
    dict
        The columns of each output. An output of width 1 loses the last axis.
    """
    outputs = {}
    start = 0
    for name, width in widths.items():
        outputs[name] = logits[..., start] if width == 1 else logits[..., start : start + width]
        start += width
    return outputs
