"""`fit`: fine-tune the default model on a user's annotated songs, and cross-validate the result."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from numbers import Integral, Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from ..errors import InputError
from ..evaluation.metrics import FLAT_METRICS
from ..evaluation.scores import compute_flat_scores
from ..files import check_destination
from ..formats.datasets import find_tracks
from ..level import Level, renumber_labels
from ..notices import emit_warning
from ..segmentation.neural.method import find_hierarchy, label_segments
from ..segmentation.neural.model import Model
from ..segmentation.neural.model_file import DEFAULT_MODEL_PATH, load_model, save_model
from ..settings import DEFAULT_SETTINGS
from ..threads import limit_blas_threads
from .examples import generate_track_examples, store_examples
from .tracks import MIN_TRACK_BEATS, AnnotatedTrack, assign_folds, describe_datasets, read_track

FOLD_COUNT = 3
VARIANT_COUNT = 10
MAX_NAMES_IN_MESSAGE = 10
SUFFICIENT_HELD_OUT_COUNT = 30  # Once this many songs are scored, the remaining folds are skipped.
MIN_SIGNIFICANT_GAIN = 0.005  # In the mean of the scores.

type PathLike = str | os.PathLike[str]
type ProgressWrapper = Callable[[Iterable[Any], int, str], Iterable[Any]]


@dataclass(frozen=True)
class FitReport:
    """The cross-validation scores of `fit`.

    Attributes
    ----------
    song_count, held_out_count : int
        The number of songs that were used, and of those that were scored.
    before, after : dict of str to float
        Mean "F0.5", "F3" and "pairwise" scores of the default model, and of models that were not fitted on the song.
    """

    song_count: int
    held_out_count: int
    before: dict[str, float]
    after: dict[str, float]

    @property
    def gain(self) -> float:
        """The mean change of the scores."""
        return float(np.mean([self.after[name] - self.before[name] for name in self.before]))

    @property
    def helped(self) -> bool:
        """Whether `gain` is at least 0.005."""
        return self.gain >= MIN_SIGNIFICANT_GAIN


def _skip_progress(items: Iterable[Any], _total: int, _stage: str) -> Iterable[Any]:
    """Return `items` without reporting progress."""
    return items


def fit(
    datasets: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    seed: int = 0,
    effort: float = 1.0,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: ProgressWrapper | None = None,
) -> FitReport:
    """Fine-tune the default model on annotated songs, and save it. Requires PyTorch, from the extra ``train``.

    Parameters
    ----------
    datasets : path-like or sequence of path-like
        Directories that contain audio/ and references/.
    output : path-like
        The .npz file to write, for ``model=``.
    seed : int
        The same seed and songs give the same file on one machine.
    effort : float
        Factor on the number of training steps.
    jobs : int, optional
        Number of processes. The default is one for each core.
    overwrite : bool
        Allow `output` to replace an audio file that is not an input.
    progress : callable, optional
        Takes each stage's items, their number and the stage's name, and returns the items.

    Returns
    -------
    FitReport

    Raises
    ------
    InputError
        If PyTorch is missing, a parameter is out of range, or fewer than three songs are usable.
    """
    if not find_spec("torch"):
        raise InputError("fit requires PyTorch: install this package with the extra [train]")
    if not (isinstance(effort, Real) and 0 < float(effort) < np.inf):
        raise InputError(f"effort must be a positive number; got {effort!r}")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"seed must be an integer of at least 0; got {seed!r}")
    directories = [datasets] if isinstance(datasets, str | os.PathLike) else datasets
    all_sources = [source for directory in dict.fromkeys(directories) for source in find_tracks(directory)]
    sources = [source for source in all_sources if source.references]
    _check_song_count(len(sources), [source.name for source in all_sources if not source.references], "no reference")
    reference_paths = [path for source in sources if source.references for path in source.references.paths]
    input_paths = [DEFAULT_MODEL_PATH, *reference_paths, *(source.audio for source in all_sources)]
    check_destination(Path(output), input_paths, overwrite=overwrite)
    for source in sources:
        source.read()  # Report a bad reference before the slow feature extraction.

    jobs = jobs or -1
    progress = progress or _skip_progress
    reader = Parallel(jobs, max_nbytes=None, return_as="generator")(delayed(read_track)(source) for source in sources)
    all_tracks = list(progress(reader, len(sources), "Reading"))
    tracks = [track for track in all_tracks if not track.is_too_short]
    short_names = [track.name for track in all_tracks if track not in tracks]
    _check_song_count(len(tracks), short_names, f"fewer than {MIN_TRACK_BEATS} annotated beats")
    model, report = fine_tune_model(load_model(None), tracks, seed=seed, effort=effort, jobs=jobs, progress=progress)
    save_model(model, output)
    return report


def fine_tune_model(
    model: Model,
    tracks: Sequence[AnnotatedTrack],
    *,
    seed: int = 0,
    effort: float = 1.0,
    jobs: int = -1,
    progress: ProgressWrapper = _skip_progress,
) -> tuple[Model, FitReport]:
    """Fine-tune a model on all tracks, and cross-validate the procedure.

    Parameters
    ----------
    model : Model
        The initial weights.
    tracks : sequence of AnnotatedTrack
    seed, effort, jobs, progress
        As for `fit`.

    Returns
    -------
    model : Model
    report : FitReport
    """
    from .optimization import FINE_TUNING_SCHEDULES, train_ensemble  # Imports PyTorch, which is slow.

    folds = assign_folds(tracks, FOLD_COUNT).tolist()
    needed_fold_count = int(np.searchsorted(np.bincount(folds).cumsum(), SUFFICIENT_HELD_OUT_COUNT)) + 1
    scored_folds = range(min(needed_fold_count, FOLD_COUNT))
    networks = {fold: dict(model.networks) for fold in (*scored_folds, None)}  # None holds out no fold.
    generators = [
        partial(generate_track_examples, _fill_missing_labels(track, model), VARIANT_COUNT, model) for track in tracks
    ]
    with TemporaryDirectory() as directory:
        stored = store_examples(generators, Path(directory), seed=seed, jobs=jobs)
        examples_by_track = list(progress(stored, len(tracks), "Preparing"))
        tasks = list(product(networks, FINE_TUNING_SCHEDULES))
        for held_out_fold, kind in progress(tasks, len(tasks), "Fitting"):
            examples = [
                example
                for fold, track_examples in zip(folds, examples_by_track, strict=True)
                for example in track_examples
                if fold != held_out_fold and example.kind == kind
            ]
            network = model.networks[kind]
            networks[held_out_fold][kind] = train_ensemble(
                network, [examples] * network.member_count, FINE_TUNING_SCHEDULES[kind], effort, seed, jobs
            )
    held_out = [(track, fold) for track, fold in zip(tracks, folds, strict=True) if fold in scored_folds]
    before = compute_mean_scores((track, model) for track, _ in held_out)
    after = compute_mean_scores((track, replace(model, networks=networks[fold])) for track, fold in held_out)
    tuned = replace(model, networks=networks[None], fitted_on=model.fitted_on + describe_datasets(tracks))
    return tuned, FitReport(len(tracks), len(held_out), before, after)


@limit_blas_threads()
def compute_mean_scores(pairs: Iterable[tuple[AnnotatedTrack, Model]]) -> dict[str, float]:
    """Score the best level that each model gives for its track.

    Parameters
    ----------
    pairs : iterable of (AnnotatedTrack, Model)

    Returns
    -------
    dict of str to float
        The mean of each of `FLAT_METRICS`, or 0 if no reference supports it.
    """
    rows = [
        compute_flat_scores(track.best_level, find_hierarchy(track.beats, DEFAULT_SETTINGS, model).best)
        for track, model in pairs
    ]
    return {name: float(np.mean([row[name] for row in rows if name in row] or [0])) for name in FLAT_METRICS}


def _check_song_count(usable_count: int, skipped_names: list[str], defect: str) -> None:
    """Warn about the songs that are skipped for a `defect`, or raise `InputError` if too few are usable."""
    names = ", ".join(skipped_names[:MAX_NAMES_IN_MESSAGE])
    if len(skipped_names) > MAX_NAMES_IN_MESSAGE:
        names += " and others"
    total = usable_count + len(skipped_names)
    message = f"{len(skipped_names)} of {total} songs are skipped because they have {defect}: {names}"
    if usable_count < FOLD_COUNT:
        reason = message if skipped_names else f"got {usable_count}"
        raise InputError(f"fit requires at least {FOLD_COUNT} songs for cross-validation; {reason}")
    if skipped_names:
        emit_warning(message)


@limit_blas_threads()
def _fill_missing_labels(track: AnnotatedTrack, model: Model) -> AnnotatedTrack:
    """Take the downbeats, functions and types that a reference lacks from `model`, so that it does not forget them."""
    if track.downbeats is None:
        track = replace(track, downbeats=find_hierarchy(track.beats, DEFAULT_SETTINGS, model).downbeats)
    sections = track.sections
    if sections.function_indices is not None:
        return track
    bounds = np.unique([0, *track.beats.find_nearest_edges(sections.times), len(track.beats)])
    estimate = label_segments(track.beats, bounds, DEFAULT_SETTINGS, model)
    assert estimate.function_indices is not None
    indices = estimate.find_section_indices(sections.intervals.mean(axis=1))
    if not any(sections.names):
        sections = Level(sections.times, renumber_labels(estimate.labels[indices]))
    return replace(track, sections=replace(sections, function_indices=estimate.function_indices[indices]))
