"""Gradient descent on the members of one network, in PyTorch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
import torch
from joblib import Parallel, delayed

from ..segmentation.neural.model import FORWARD_FUNCTIONS, Network, split_outputs
from .examples import OUTPUTS, Example, StoredExample

WARMUP_FRACTION = 0.1  # Of the steps, over which the learning rate rises. It falls linearly to 0 over the rest.
MAX_GRADIENT_NORM = 0.5
MUON_MOMENTUM = 0.95
HIDDEN_LAYER_PREFIXES = ("in", "mix", "add", "gate")
RESIDUAL_SCALE = 0.3  # On the initial weights of residual branches, so that a deep network starts near a shallow one.


@dataclass(frozen=True)
class Schedule:
    """The hyperparameters for training one network.

    Attributes
    ----------
    epoch_count : float
        How often each example is drawn, on average.
    batch_size : int
    learning_rate, weight_decay : float
        The peak learning rate, and the decoupled weight decay.
    dropout : float
        The fraction of the hidden layers' input channels that is dropped, for a whole song at a time.
    group_dropout : float
        The fraction of the per-beat feature groups that is dropped, likewise. It keeps the beat network from
        recognizing a training song, and recalling its functions.
    min_step_count : int
    use_muon : bool
        Update the hidden layers' weight matrices with Muon (Jordan et al., 2024). AdamW updates everything else.
    """

    epoch_count: float
    batch_size: int
    learning_rate: float
    weight_decay: float
    dropout: float = 0.0
    group_dropout: float = 0.0
    min_step_count: int = 400
    use_muon: bool = False


FINE_TUNING_SCHEDULES = {
    "beats": Schedule(3, batch_size=2, learning_rate=1.5e-3, weight_decay=0.01, dropout=0.1, min_step_count=100),
    "pairs": Schedule(3, batch_size=8, learning_rate=1e-3, weight_decay=0.01, dropout=0.1, min_step_count=50),
    "piece": Schedule(3, batch_size=32, learning_rate=0.03, weight_decay=0.01, min_step_count=100),
}


def train_ensemble(
    network: Network,
    examples_by_member: Sequence[Sequence[StoredExample]],
    schedule: Schedule,
    effort: float,
    seed: int,
    jobs: int,
) -> Network:
    """Train each member from its current weights or, if the network has none, from random ones.

    Parameters
    ----------
    network : Network
    examples_by_member : sequence of sequence of StoredExample
        The training set of each member.
    schedule : Schedule
    effort : float
        Factor on the number of steps.
    seed : int
    jobs : int
        Number of processes, on which the result does not depend.

    Returns
    -------
    Network
    """
    members = Parallel(jobs)(
        delayed(_train_member)(
            replace(network, layers=network.get_member_layers(index)), examples, schedule, effort, 100 * seed + index
        )
        for index, examples in enumerate(examples_by_member)
    )
    return replace(network, layers={name: np.stack([member[name] for member in members]) for name in members[0]})


def _train_member(
    network: Network, examples: Sequence[StoredExample], schedule: Schedule, effort: float, seed: int
) -> dict[str, np.ndarray]:
    """Train a network whose layers have no member axis, and return its (inputs + 1, outputs) layers."""
    torch.set_num_threads(1)  # A song is too small to parallelize, and one thread is deterministic.
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    sampler = _BatchSampler(examples, schedule.batch_size, np.random.default_rng(seed))
    backend = _TorchBackend(examples[0].kind, network, schedule)
    backend.compute_loss(sampler.draw_batch()[0])  # Creates the layers.
    parameters = list(backend.layers.parameters())
    optimizers = _create_optimizers(backend.layers, schedule)
    full_step_count = max(schedule.epoch_count * len(examples) / schedule.batch_size, schedule.min_step_count)
    step_count = max(round(effort * full_step_count), 1)
    for step in range(step_count):
        elapsed = (step + 1) / (step_count + 1)
        factor = min(elapsed / WARMUP_FRACTION, (1 - elapsed) / (1 - WARMUP_FRACTION))
        backend.layers.zero_grad()
        for example in sampler.draw_batch():
            (backend.compute_loss(example) / schedule.batch_size).backward()
        torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = schedule.learning_rate * factor
            optimizer.step()
    torch.set_flush_denormal(False)
    state = backend.layers.state_dict()
    return {name: torch.vstack([state[f"{name}.weight"].T, state[f"{name}.bias"]]).numpy() for name in backend.layers}


def _create_optimizers(layers: torch.nn.ModuleDict, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """Create optimizers that together update each parameter of `layers` once."""
    matrices: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for name, parameter in layers.named_parameters():
        is_hidden_matrix = name.startswith(HIDDEN_LAYER_PREFIXES) and parameter.ndim == 2
        (matrices if schedule.use_muon and is_hidden_matrix else others).append(parameter)
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(others, weight_decay=schedule.weight_decay, fused=True)
    ]
    if matrices:
        optimizers.append(_BatchedMuon(matrices, {"weight_decay": schedule.weight_decay}))
    return optimizers


class _BatchedMuon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalized updates, scaled to the size of AdamW's.

    PyTorch's Muon treats one matrix at a time in bfloat16, which on a CPU takes as long as the gradients do.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        matrices_by_shape = defaultdict(list)
        for matrix in group["params"]:
            matrices_by_shape[matrix.shape].append(matrix)
        for shape, matrices in matrices_by_shape.items():
            gradients = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - MUON_MOMENTUM)
            updates = _orthogonalize_matrices(gradients.lerp(momentum, MUON_MOMENTUM)) * 0.2 * max(shape) ** 0.5
            for matrix, update in zip(matrices, updates, strict=True):
                matrix -= group["lr"] * (update + group["weight_decay"] * matrix)


def _orthogonalize_matrices(matrices: torch.Tensor) -> torch.Tensor:
    """Move the singular values of (count, rows, columns) matrices close to 1, by five Newton-Schulz iterations."""
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = result @ result.mT
        result = 3.4445 * result + (2.0315 * gram @ gram - 4.775 * gram) @ result
    return result


class _TorchBackend:
    """One member's weights, implementing `networks.Backend`. A layer is created when it is first applied."""

    xp: ModuleType = torch

    def __init__(self, kind: str, network: Network, schedule: Schedule) -> None:
        self.kind = kind
        self.network = network
        self.dropout = schedule.dropout
        self.group_dropout = schedule.group_dropout
        self.layers = torch.nn.ModuleDict()
        self.is_binary = self._repeat_per_column([width == 1 for width in network.outputs.values()])

    def compute_loss(self, example: Example) -> torch.Tensor:
        """Sum the weighted cross-entropies of all outputs."""
        target = _to_tensor(example.target)
        weight = _to_tensor(example.weight)
        inputs = list(map(_to_tensor, example.inputs))
        if self.group_dropout:
            group_widths = torch.tensor([group.width for group in self.network.inputs if group.name.startswith("beat")])
            inputs[0] = inputs[0] * (torch.rand(len(group_widths)) > self.group_dropout).repeat_interleave(group_widths)
        logits = FORWARD_FUNCTIONS[self.kind](self, self.network.architecture, len(self.is_binary), *inputs)
        binary_cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits
        loss = binary_cross_entropy(logits, target, weight * self.is_binary, reduction="sum")
        widths = self.network.outputs
        for name in (name for name, width in widths.items() if width > 1):
            log_probability = split_outputs(logits, widths)[name].log_softmax(-1)
            loss = loss - (split_outputs(weight * target, widths)[name] * log_probability).sum()
        return loss

    def apply_layer(self, name: str, x: torch.Tensor, width: int) -> torch.Tensor:
        if name not in self.layers:
            self.layers[name] = self._create_layer(name, x.shape[-1], width)
        if self.dropout and name.startswith(("in", "add")):
            x = x * ((torch.rand(x.shape[-1]) > self.dropout) / (1 - self.dropout))
        return self.layers[name](x)

    def apply_relu(self, x: torch.Tensor) -> torch.Tensor:
        return x.relu()

    def apply_attention(self, weights: torch.Tensor, rows: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        row_count, head_count, link_count = weights.shape
        bags = indices.repeat(1, head_count).reshape(-1, link_count)
        bag_weights = weights.reshape(-1, link_count)
        sums = torch.nn.functional.embedding_bag(bags, rows, mode="sum", per_sample_weights=bag_weights)
        return sums.reshape(row_count, -1)

    def _create_layer(self, name: str, input_width: int, output_width: int) -> torch.nn.Linear:
        """Create a layer with the network's weights of that name, or else with random ones."""
        layer = torch.nn.Linear(input_width, output_width)
        if name in self.network.layers:
            weights = self.network.layers[name]
            layer.weight.data = torch.tensor(weights[:-1].T.copy())
            layer.bias.data = torch.tensor(weights[-1])
        elif name.startswith("add"):
            layer.weight.data *= RESIDUAL_SCALE
        elif name == "out":
            biases = self._repeat_per_column([OUTPUTS[self.kind][key].bias for key in self.network.outputs])
            layer.bias.data = biases[:output_width]  # The function network's columns share one output unit.
        return layer

    def _repeat_per_column(self, values: Sequence[float]) -> torch.Tensor:
        """Expand one value for each output to one for each output column."""
        return _to_tensor(np.repeat(np.array(values, dtype=float), list(self.network.outputs.values())))


class _BatchSampler:
    """Draws random batches."""

    def __init__(self, examples: Sequence[StoredExample], batch_size: int, rng: np.random.Generator) -> None:
        self.examples = examples
        self.batch_size = batch_size
        self.rng = rng
        self.examples_by_shape = defaultdict(list)
        for example in examples:
            self.examples_by_shape[example.shape].append(example)

    def draw_batch(self) -> list[Example]:
        """Return separate songs for the beat network, and otherwise one stack of examples of equal shape."""
        if self.examples[0].kind == "beats":
            return self._load_sample(self.examples)
        shape = self.examples[int(self.rng.integers(len(self.examples)))].shape
        kinds, inputs, targets, weights = zip(*self._load_sample(self.examples_by_shape[shape]), strict=True)
        stacked_inputs = tuple(map(np.stack, zip(*inputs, strict=True)))
        return [Example(kinds[0], stacked_inputs, np.stack(targets), np.stack(weights))]

    def _load_sample(self, examples: Sequence[StoredExample]) -> list[Example]:
        """Load `batch_size` of `examples`, drawn with replacement."""
        return [examples[index].load_example() for index in self.rng.integers(len(examples), size=self.batch_size)]


def _to_tensor(array: np.ndarray) -> torch.Tensor:
    """Convert an array, with floating-point values as float32."""
    tensor = torch.from_numpy(np.asarray(array))
    return tensor.float() if tensor.is_floating_point() else tensor
