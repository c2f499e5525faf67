"""Training examples: the inputs, targets and loss weights of each network, from annotated songs."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.ndimage import maximum_filter1d

from ..features.beat_features import compute_segment_means
from ..level import NO_FUNCTION
from ..segmentation.neural.boundaries import MIN_SEGMENT_BEATS
from ..segmentation.neural.features import make_feature_source
from ..segmentation.neural.features.pair import Segments
from ..segmentation.neural.model import FeatureSource, Model, Network, stack_features
from ..segmentation.neural.song import Song
from ..settings import FUNCTIONS
from ..threads import limit_blas_threads
from .augmentation import VARIANTS, make_variant
from .tracks import AnnotatedBeats, AnnotatedTrack, find_bounds

# Target values, and weights that broadcast to them. A weight is 0 where the reference does not give the value.
type Target = tuple[np.ndarray, np.ndarray | float]

BY_PHRASE_WEIGHT = 2.0  # Pieces that are described by their phrases are rare.
AUXILIARY_WEIGHT = 0.25  # For outputs that inference ignores. They teach the network to count beats.
LINKS_PER_EXAMPLE = 300
TREBLE_COLUMNS = [2, 5]  # In "piece.sound": the level of the treble, and the strength of its attacks.
TYPICAL_BEAT_COUNT = 400  # A song of this many beats has a loss weight of 1.
BOUNDARY_ERROR_RATES = (0.05, 0.4)  # One example for labelling given boundaries, and one for estimated ones.


class Output(NamedTuple):
    """How one output of a network is trained.

    Attributes
    ----------
    compute_target : callable
        Takes `SampledLinks`, `AnnotatedBeats`, `SegmentedSong` or `SampledJoins`, and returns a `Target`.
    weight : float
        Factor on the loss.
    bias : float
        Initial logit.
    width : int
        1 for binary cross-entropy, or the number of classes for categorical cross-entropy.
    """

    compute_target: Callable[[Any], Target]
    weight: float = 1.0
    bias: float = 0.0
    width: int = 1


class SampledLinks(NamedTuple):
    """A sample of m links of a song.

    Attributes
    ----------
    song : AnnotatedBeats
    sources, targets : np.ndarray of int, shape (m,)
        The row indices that each link joins.
    """

    song: AnnotatedBeats
    sources: np.ndarray
    targets: np.ndarray


class SegmentedSong(NamedTuple):
    """A song divided into s segments, which need not be its sections.

    Attributes
    ----------
    song : AnnotatedBeats
    bounds : np.ndarray of int, shape (s + 1,)
        Row indices, including 0 and the row count.
    """

    song: AnnotatedBeats
    bounds: np.ndarray

    @property
    def fractions(self) -> np.ndarray:
        """(s,) each segment's fraction of the duration."""
        durations = np.diff(self.song.beats.edges[self.bounds])
        return durations / durations.sum()

    @property
    def function_fractions(self) -> np.ndarray:
        """(s, len(FUNCTIONS)) the fraction of each segment's rows that have each function."""
        return compute_segment_means(_encode_functions(self.song).astype(float), self.bounds)


class SampledJoins(NamedTuple):
    """A sample of m beats of a long recording.

    Attributes
    ----------
    starts : np.ndarray, shape (m,)
        1 where a piece starts.
    weights : np.ndarray, shape (m,)
        The number of beats that each represents.
    """

    starts: np.ndarray
    weights: np.ndarray


def _locate_rows(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's offset in its segment and that segment's length, in rows, from an (n,) mask of starts."""
    bounds = find_bounds(starts)
    lengths = np.diff(bounds)
    return np.arange(len(starts)) - np.repeat(bounds[:-1], lengths), np.repeat(lengths, lengths)


def _encode_functions(song: AnnotatedBeats) -> np.ndarray:
    """Return (n, len(FUNCTIONS)) one-hot rows, which are all false for no function."""
    return song.functions[:, None] == np.arange(len(FUNCTIONS))


def _mask_first_row(song: AnnotatedBeats) -> np.ndarray:
    """Return (n,) weights that exclude the first row, which starts a segment on every level."""
    return np.arange(len(song.beats)) > 0


def _compute_link_type_target(links: SampledLinks) -> Target:
    """Whether a link joins sections of one type."""
    return links.song.labels[links.sources] == links.song.labels[links.targets], 1.0


def _compute_link_offset_target(links: SampledLinks) -> Target:
    """Whether a link also keeps its distance from the start or from the end of its section."""
    offsets, lengths = _locate_rows(links.song.section_starts)
    from_start, from_end = (rows[links.sources] == rows[links.targets] for rows in (offsets, lengths - offsets))
    is_same_type, _ = _compute_link_type_target(links)
    return is_same_type & (from_start | from_end), 1.0


def _compute_phrase_start_target(song: AnnotatedBeats) -> Target:
    """Whether a phrase starts. Without annotated phrases, that is known only at and near section starts."""
    if song.phrase_starts is not None:
        return song.phrase_starts, _mask_first_row(song)
    is_near_start = maximum_filter1d(song.section_starts, 2 * MIN_SEGMENT_BEATS - 1)
    return song.section_starts, _mask_first_row(song) & is_near_start


def _compute_downbeat_target(song: AnnotatedBeats) -> Target:
    """Whether a bar starts."""
    return (song.section_starts, 0.0) if song.downbeats is None else (song.downbeats, 1.0)


def _compute_phrase_progress_target(song: AnnotatedBeats) -> Target:
    """The elapsed fraction of the phrase."""
    offsets, lengths = _locate_rows(song.section_starts if song.phrase_starts is None else song.phrase_starts)
    return (offsets + 0.5) / lengths, float(song.phrase_starts is not None)


def _compute_by_phrase_target(song: AnnotatedBeats) -> Target:
    """On every row, whether the best level is the phrases."""
    return np.full(len(song.beats), song.by_phrase), BY_PHRASE_WEIGHT if song.by_phrase else 1.0


def _compute_pair_type_target(segmented: SegmentedSong) -> Target:
    """The probability that rows of two segments have one type, weighted by the segments' durations."""
    labels = segmented.song.labels
    type_fractions = compute_segment_means(np.eye(labels.max() + 1)[labels], segmented.bounds)
    weights = np.outer(segmented.fractions, segmented.fractions) * (1 - np.eye(len(type_fractions)))
    return (type_fractions @ type_fractions.T).clip(max=1), weights / (weights.sum() or 1)


def _compute_section_function_target(segmented: SegmentedSong) -> Target:
    """Each segment's functions. Short segments weigh more than their duration."""
    weights = (segmented.fractions + 1 / len(segmented.fractions)) / 2
    return segmented.function_fractions, weights[:, None]


def _compute_pair_function_target(segmented: SegmentedSong) -> Target:
    """The same on the diagonal of the pair matrix."""
    fractions, weights = _compute_section_function_target(segmented)
    diagonal = np.eye(len(fractions))[..., None]
    return diagonal * fractions, diagonal * weights


def _make_position_output(transform: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Output:
    """Make an auxiliary output from a function of the section's elapsed fraction and its length in rows."""

    def compute_target(song: AnnotatedBeats) -> Target:
        offsets, lengths = _locate_rows(song.section_starts)
        return transform((offsets + 0.5) / lengths, lengths), 1.0

    return Output(compute_target, AUXILIARY_WEIGHT)


OUTPUTS: dict[str, dict[str, Output]] = {
    "links": {
        "same_type": Output(_compute_link_type_target),
        "same_place": Output(_compute_link_offset_target),
    },
    "beats": {
        "section_start": Output(lambda song: (song.section_starts, _mask_first_row(song)), bias=-3.5),
        "phrase_start": Output(_compute_phrase_start_target, bias=-3.0),
        "type_change": Output(lambda song: (np.diff(song.labels, prepend=0) != 0, _mask_first_row(song)), 0.5, -3.5),
        "downbeat": Output(_compute_downbeat_target, 0.15, -1.0),
        "function": Output(
            lambda song: (_encode_functions(song), song.functions[:, None] != NO_FUNCTION), 0.5, width=len(FUNCTIONS)
        ),
        "by_phrase": Output(_compute_by_phrase_target, 0.04),
        "section_progress": _make_position_output(lambda elapsed, _: elapsed),
        "second_half": _make_position_output(lambda elapsed, _: elapsed > 0.5),
        "section_edge": _make_position_output(lambda elapsed, _: np.cos(np.pi * elapsed) ** 2),
        "section_length": _make_position_output(lambda _, lengths: (np.log2(lengths / 8) / 4).clip(0, 1)),
        "phrase_progress": Output(_compute_phrase_progress_target, AUXILIARY_WEIGHT),
    },
    "pairs": {
        "same_type": Output(_compute_pair_type_target),
        "function": Output(_compute_pair_function_target, 0.3, width=len(FUNCTIONS)),
    },
    "functions": {
        "function": Output(_compute_section_function_target, width=len(FUNCTIONS)),
    },
    "piece": {
        "by_phrase": Output(lambda song: (np.array(song.by_phrase), 1.0)),
    },
    "joins": {
        "piece_start": Output(lambda joins: (joins.starts, joins.weights), bias=-5.0),
    },
}


class Example(NamedTuple):
    """A training example for one network.

    Attributes
    ----------
    kind : str
        A key of `FORWARD_FUNCTIONS`.
    inputs : tuple of np.ndarray
        The array arguments of that forward function.
    target, weight : np.ndarray
        Both have the shape of the network's output.
    """

    kind: str
    inputs: tuple[np.ndarray, ...]
    target: np.ndarray
    weight: np.ndarray


class StoredExample(NamedTuple):
    """An example in a temporary file. Those of a thousand tracks take gigabytes, and every worker reads them all.

    Attributes
    ----------
    path : Path
    kind : str
    shape : tuple of int
        The shape of the target.
    """

    path: Path
    kind: str
    shape: tuple[int, ...]

    def load_example(self) -> Example:
        """Read the file.

        Returns
        -------
        Example
        """
        return pickle.loads(self.path.read_bytes())


type ExampleGenerator = Callable[[np.random.Generator], Iterator[Example]]


def store_examples(
    generators: Sequence[ExampleGenerator], directory: Path, *, seed: int, jobs: int
) -> Iterator[list[StoredExample]]:
    """Run example generators in parallel, and write their examples to files.

    Parameters
    ----------
    generators : sequence of callable
        Each takes its own random generator, so the result does not depend on `jobs`.
    directory : Path
        An empty directory.
    seed, jobs : int

    Yields
    ------
    list of StoredExample
        The examples of each generator, in order.
    """

    def run_generator(index: int, generate: ExampleGenerator) -> list[StoredExample]:
        stored: list[StoredExample] = []
        with limit_blas_threads():
            for example in generate(np.random.default_rng([seed, index])):
                path = directory / f"{index}.{len(stored)}"
                path.write_bytes(pickle.dumps(example))
                stored.append(StoredExample(path, example.kind, example.target.shape))
        return stored

    tasks = (delayed(run_generator)(index, generate) for index, generate in enumerate(generators))
    return Parallel(jobs, max_nbytes=None, return_as="generator")(tasks)


def generate_track_examples(
    track: AnnotatedTrack, variant_count: int, model: Model, rng: np.random.Generator
) -> Iterator[Example]:
    """Generate examples from a track and its variants.

    Parameters
    ----------
    track : AnnotatedTrack
    variant_count : int
        Including the unchanged track.
    model : Model
        Describes the networks' inputs and outputs.
    rng : np.random.Generator

    Yields
    ------
    Example
    """
    for variant in ("none", *np.resize(rng.permutation(VARIANTS[1:]), variant_count - 1)):
        yield from generate_song_examples(make_variant(track, variant, rng), model, rng)


def generate_song_examples(annotated: AnnotatedBeats, model: Model, rng: np.random.Generator) -> Iterator[Example]:
    """Generate examples for the link, beat, piece and pair networks.

    Parameters
    ----------
    annotated : AnnotatedBeats
    model : Model
        Describes the networks' inputs and outputs.
    rng : np.random.Generator

    Yields
    ------
    Example
    """
    song = Song(annotated.beats, model)
    features = make_feature_source(song)
    links = song.links
    networks = model.networks
    if links.is_link.any():
        rows, ranks = rng.choice(np.argwhere(links.is_link), LINKS_PER_EXAMPLE).T
        sample = SampledLinks(annotated, rows, links.targets[rows, ranks])
        yield build_example("links", networks["links"], lambda name: features(name)[rows, ranks], sample, 1 / len(rows))
    yield build_example(
        "beats", networks["beats"], features, annotated, 1 / TYPICAL_BEAT_COUNT, links.targets, links.is_link
    )
    for piece_features in (features, _remove_treble(features, rng)):
        yield build_example("piece", networks["piece"], piece_features, annotated, 1.0)
    for error_rate in BOUNDARY_ERROR_RATES:
        segmented = SegmentedSong(annotated, _perturb_bounds(annotated, error_rate, rng))
        pair_features = make_feature_source(Segments(song, segmented.bounds, features))
        yield build_example("pairs", networks["pairs"], pair_features, segmented, 1.0, segmented.fractions)


def build_example(
    kind: str, network: Network, features: FeatureSource, subject: object, weight: float, *arrays: np.ndarray
) -> Example:
    """Build one example for a network.

    Parameters
    ----------
    kind : str
        A key of `OUTPUTS`.
    network : Network
    features : FeatureSource
    subject : object
        The argument of each output's `compute_target`.
    weight : float
        Factor on the loss.
    *arrays : np.ndarray
        The forward function's arguments after the features.

    Returns
    -------
    Example
    """
    targets = []
    weights = []
    for name in network.outputs:
        output = OUTPUTS[kind][name]
        values, value_weights = output.compute_target(subject)
        value_weights = np.broadcast_to(weight * output.weight * value_weights, values.shape)
        targets.append(values if output.width > 1 else values[..., None])
        weights.append(value_weights if output.width > 1 else value_weights[..., None])
    inputs = stack_features([group.name for group in network.inputs], features)
    return Example(
        kind,
        inputs=(*(array.astype(np.float16) for array in inputs), *arrays),
        target=np.concatenate(targets, axis=-1, dtype=np.float32),
        weight=np.concatenate(weights, axis=-1, dtype=np.float32),
    )


def _remove_treble(features: FeatureSource, rng: np.random.Generator) -> FeatureSource:
    """Give "piece.sound" the values of a narrowband copy, so that missing treble is no evidence of style."""
    sound = features("piece.sound").copy()
    if sound.any():
        sound[TREBLE_COLUMNS] = -5, rng.uniform(0.1, 0.5)
    return lambda name: sound if name == "piece.sound" else features(name)


def _perturb_bounds(song: AnnotatedBeats, error_rate: float, rng: np.random.Generator) -> np.ndarray:
    """Return the section boundaries as row indices, with about `error_rate` of them deleted, moved or added."""
    bounds = song.bounds
    row_count = len(song.beats)
    kept = bounds[rng.random(len(bounds)) > error_rate * rng.random()]
    moved = kept + (rng.random(len(kept)) < error_rate / 2) * rng.integers(-4, 5, len(kept))
    candidates = (bounds[:-1] + bounds[1:]) // 2 if song.phrase_starts is None else find_bounds(song.phrase_starts)
    added = candidates[rng.random(len(candidates)) < 1.5 * error_rate * rng.random()]
    return np.unique(np.clip([0, *moved, *added, row_count], 0, row_count))
