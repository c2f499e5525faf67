"""Training a model from random weights.

Each ensemble has one member for each fold, which is trained on the other folds. So one run gives both the model and
held-out predictions for every track, on which the function network is trained and the model is scored.
"""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from msaf_scluster.fine_tuning.augmentation import make_variant
from msaf_scluster.fine_tuning.examples import (
    Example,
    ExampleGenerator,
    SegmentedSong,
    build_example,
    generate_song_examples,
    generate_track_examples,
    store_examples,
)
from msaf_scluster.fine_tuning.optimization import train_ensemble
from msaf_scluster.fine_tuning.tracks import AnnotatedTrack, assign_folds
from msaf_scluster.segmentation.neural.estimator import Estimator
from msaf_scluster.segmentation.neural.features import make_feature_source
from msaf_scluster.segmentation.neural.model import Model
from msaf_scluster.segmentation.neural.song import Song

from .config import ENSEMBLE_KINDS, SCHEDULES
from .folds import describe_folds, get_fold, select_held_out_model
from .long_recordings import generate_join_examples
from .loops import generate_homogeneous_track, generate_loop_track

NO_FOLD = -1  # Of synthetic examples, which every member is trained on.
CACHED_VARIANT_COUNT = 20  # For a track without audio. The one such corpus has the best annotations.
EXAMPLES_PER_DATASET = 1100  # The tracks with audio share these, so that a small dataset is not outweighed.
VARIANT_COUNT_RANGE = (7, 12)
LOOP_VARIANT_COUNT = 4
FUNCTION_VARIANTS = ("none", "noise", "extended")
TRACKS_PER_LOOP = 5
TRACKS_PER_HOMOGENEOUS = 7
TRACKS_PER_MIX = 2
MIX_TRACK_COUNT = 5

logger = logging.getLogger(__name__)

type FoldedGenerator = tuple[int, ExampleGenerator]


@dataclass(frozen=True)
class Trainer:
    """The options of a training run.

    Attributes
    ----------
    seed : int
    effort : float
        Factor on the number of steps.
    fold_count : int
        Also the number of members in each ensemble.
    jobs : int
        Number of processes, on which the result does not depend.
    """

    seed: int
    effort: float
    fold_count: int
    jobs: int

    def train_model(self, model: Model, tracks: list[AnnotatedTrack]) -> Model:
        """Train the networks that have no weights.

        Parameters
        ----------
        model : Model
            If any of its ensembles has weights, the tracks that its manifest lists keep their folds.
        tracks : list of AnnotatedTrack

        Returns
        -------
        Model
        """
        folds = assign_folds(tracks, self.fold_count).tolist()
        if any(model.networks[kind].layers for kind in ENSEMBLE_KINDS):
            stored_folds = [get_fold(model, track.dataset, track.name) for track in tracks]
            folds = [fold if stored is None else stored for fold, stored in zip(folds, stored_folds, strict=True)]
        kinds = [kind for kind, network in model.networks.items() if not network.layers]
        first_kinds = [kind for kind in kinds if kind != "functions"]
        if first_kinds:
            model = self._train_networks(model, first_kinds, list(self._list_generators(model, tracks, folds, kinds)))
        if "functions" in kinds:
            generators: list[FoldedGenerator] = [
                (fold, partial(generate_function_examples, track, select_held_out_model(model, fold)))
                for track, fold in zip(tracks, folds, strict=True)
            ]
            model = self._train_networks(model, ["functions"], generators)
        return replace(model, fitted_on=describe_folds(tracks, folds))

    def _train_networks(self, model: Model, kinds: Sequence[str], generators: Sequence[FoldedGenerator]) -> Model:
        """Run the generators, and train the networks of these `kinds` on their examples."""
        logger.info("Preparing examples for: %s", ", ".join(kinds))
        folds, functions = zip(*generators, strict=True)
        networks = dict(model.networks)
        with TemporaryDirectory() as directory:
            stored = store_examples(functions, Path(directory), seed=self.seed, jobs=self.jobs)
            pairs = [(fold, example) for fold, examples in zip(folds, stored, strict=True) for example in examples]
            for kind in kinds:
                logger.info("Training the network %r", kind)
                held_out_folds = range(self.fold_count) if kind in ENSEMBLE_KINDS else [None]
                examples_by_member = [
                    [example for fold, example in pairs if example.kind == kind and fold != held_out_fold]
                    for held_out_fold in held_out_folds
                ]
                networks[kind] = train_ensemble(
                    networks[kind], examples_by_member, SCHEDULES[kind], self.effort, self.seed, self.jobs
                )
        return replace(model, networks=networks)

    def _list_generators(
        self, model: Model, tracks: Sequence[AnnotatedTrack], folds: Sequence[int], kinds: Collection[str]
    ) -> Iterator[FoldedGenerator]:
        """Yield the example generators for all networks except the function network."""
        rng = np.random.default_rng(self.seed)
        track_counts = Counter(track.dataset for track in tracks)
        for index, (track, fold) in enumerate(zip(tracks, folds, strict=True)):
            variant_count = int(np.clip(EXAMPLES_PER_DATASET // track_counts[track.dataset], *VARIANT_COUNT_RANGE))
            if track.beats.voice is None:
                variant_count = CACHED_VARIANT_COUNT
            yield fold, partial(generate_track_examples, track, variant_count, model)
            if index % TRACKS_PER_LOOP == 0:
                yield NO_FOLD, partial(generate_track_examples, generate_loop_track(rng), LOOP_VARIANT_COUNT, model)
            if index % TRACKS_PER_HOMOGENEOUS == 0:
                yield NO_FOLD, partial(_generate_homogeneous_examples, model)
            if index % TRACKS_PER_MIX == 0 and "joins" in kinds:
                peers = [other for other in tracks if (other.dataset, other.feature) == (track.dataset, track.feature)]
                mixed = [peers[peer_index] for peer_index in rng.choice(len(peers), MIX_TRACK_COUNT)]
                yield NO_FOLD, partial(generate_join_examples, mixed, model)


def generate_function_examples(track: AnnotatedTrack, model: Model, rng: np.random.Generator) -> Iterator[Example]:
    """Generate examples for the function network from the sections that a model estimates.

    Parameters
    ----------
    track : AnnotatedTrack
        It gives no examples unless it has functions.
    model : Model
        Not trained on the track, so that its errors are those of unseen songs.
    rng : np.random.Generator

    Yields
    ------
    Example
    """
    if track.sections.function_indices is None:
        return
    for variant in FUNCTION_VARIANTS:
        annotated = make_variant(track, variant, rng)
        estimator = Estimator(Song(annotated.beats, model))
        bounds = estimator.find_section_bounds(np.array([0, len(annotated.beats)]))
        features = make_feature_source(estimator.collect_evidence(bounds))
        yield build_example("functions", model.networks["functions"], features, SegmentedSong(annotated, bounds), 1.0)


def _generate_homogeneous_examples(model: Model, rng: np.random.Generator) -> Iterator[Example]:
    """Generate a beat network example from a signal that has no sections."""
    examples = generate_song_examples(generate_homogeneous_track(rng).align_reference(), model, rng)
    return (example for example in examples if example.kind == "beats")
