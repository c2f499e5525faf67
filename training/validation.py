"""Scoring a trained model, always with members that did not see the track."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed

from msaf_scluster import InputError, Level
from msaf_scluster.evaluation.algorithms import Algorithm
from msaf_scluster.evaluation.comparison import Comparison, Evaluation
from msaf_scluster.evaluation.metrics import FLAT_METRICS
from msaf_scluster.evaluation.scores import compute_flat_scores, compute_function_accuracy
from msaf_scluster.evaluation.tables import format_markdown
from msaf_scluster.fine_tuning.api import compute_mean_scores, fine_tune_model
from msaf_scluster.fine_tuning.tracks import AnnotatedTrack, get_song_name, read_track
from msaf_scluster.formats.datasets import Track
from msaf_scluster.level import find_run_bounds
from msaf_scluster.segmentation.neural.method import find_hierarchy
from msaf_scluster.segmentation.neural.model import Model
from msaf_scluster.segmentation.neural.model_file import save_model
from msaf_scluster.settings import DEFAULT_SETTINGS
from msaf_scluster.threads import limit_blas_threads

from .folds import get_fold, select_held_out_model
from .long_recordings import score_joined_tracks
from .reporting import print_mean_table

TRACK_METRICS = (*FLAT_METRICS, "Functions")
FINE_TUNING_SONG_COUNT = 25


def disable_feature_group(model: Model, group_name: str) -> Model:
    """Zero the input weights of a feature group, as dropout does to single columns during training.

    Parameters
    ----------
    model : Model
    group_name : str
        An input of at least one of its networks.

    Returns
    -------
    Model
    """
    names = [group.name for network in model.networks.values() for group in network.inputs]
    if group_name not in names:
        raise InputError(f"--without must be one of {', '.join(dict.fromkeys(names))}; got {group_name!r}")
    scope = group_name.partition(".")[0]
    networks = dict(model.networks)
    for kind, network in model.networks.items():
        groups = [group for group in network.inputs if group.name.startswith(scope)]
        is_disabled = [group.name == group_name for group in groups for _ in range(group.width)]
        if any(is_disabled):
            layer = "links" if (kind, scope) == ("beats", "link") else "in" if network.architecture.width else "out"
            weights = network.layers[layer].copy()
            weights[:, np.flatnonzero(is_disabled)] = 0
            networks[kind] = replace(network, layers=network.layers | {layer: weights})
    return replace(model, networks=networks)


@limit_blas_threads()
def score_held_out_track(track: AnnotatedTrack, model: Model) -> list[float]:
    """Score the best level.

    Parameters
    ----------
    track : AnnotatedTrack
    model : Model

    Returns
    -------
    list of float
        The `TRACK_METRICS`, with NaN for those that the reference does not support.
    """
    held_out_model = select_held_out_model(model, get_fold(model, track.dataset, track.name))
    estimate = find_hierarchy(track.beats, DEFAULT_SETTINGS, held_out_model).best
    scores = compute_flat_scores(track.best_level, estimate)
    if track.sections.function_indices is not None:
        scores["Functions"] = compute_function_accuracy(track.sections, estimate)
    return [scores.get(name, np.nan) for name in TRACK_METRICS]


def print_comparison(sources: Sequence[Track], model: Model, specs: Sequence[str], jobs: int) -> None:
    """Print the tables of ``msaf-scluster compare``.

    Parameters
    ----------
    sources : sequence of Track
        The tracks of one dataset.
    model : Model
    specs : sequence of str
        Algorithms, as for ``compare --algorithm``.
    jobs : int
    """

    def build_evaluation(path: Path | None) -> Evaluation:
        return Evaluation([Algorithm.from_spec(spec, {"lap_model": path and str(path)}) for spec in specs])

    evaluation = build_evaluation(None)
    with _write_held_out_models(sources, model) as sources_by_path:
        pairs = [(source, path) for path, group in sources_by_path.items() for source in group]
        results = Parallel(jobs)(delayed(build_evaluation(path).score_track)(source) for source, path in pairs)
    print(format_markdown(Comparison(sources[0].dataset.name, evaluation, [source for source, _ in pairs], results)))


def print_join_scores(sources: Sequence[Track], model: Model, crossfade_seconds: float) -> None:
    """Join the tracks of each fold into one recording, and print how well it is divided.

    Parameters
    ----------
    sources : sequence of Track
        With audio.
    model : Model
    crossfade_seconds : float
    """
    with _write_held_out_models(sources, model) as sources_by_path:
        results = [score_joined_tracks(group, path, crossfade_seconds) for path, group in sources_by_path.items()]
    counts, tables = zip(*results, strict=True)
    print("Joins: {}. Detected: {}. False cuts: {}.\n".format(*np.sum(counts, axis=0)))
    if not crossfade_seconds:
        rows = {name: [scores for table in tables for scores in table[name]] for name in tables[0]}
        print_mean_table("Songs", FLAT_METRICS, rows)


def print_fine_tuning_gain(sources: Sequence[Track], model: Model, style: str, jobs: int) -> None:
    """Fine-tune the largest fold's members on 25 of its songs in another annotation style, and score the rest.

    Parameters
    ----------
    sources : sequence of Track
    model : Model
    style : {"phrases", "merged"}
        Every phrase is a section, or adjacent sections of one type are one.
    jobs : int
    """
    fold, unseen = max(_group_by_fold(sources, model).items(), key=lambda item: len(item[1]))
    tracks = [_restyle_track(read_track(source), style) for source in unseen]
    training_tracks = [tracks[index] for index in np.random.default_rng(0).permutation(len(tracks))]
    training_tracks = training_tracks[:FINE_TUNING_SONG_COUNT]
    artists = {track.artist for track in training_tracks}
    test_tracks = [track for track in tracks if track.artist not in artists]
    if not test_tracks:
        raise InputError(f"the largest fold has {len(tracks)} songs, which leaves none by other artists to score")
    initial = select_held_out_model(model, fold)
    tuned, _ = fine_tune_model(initial, training_tracks, jobs=jobs)
    rows = {
        name: [list(compute_mean_scores((track, scored) for track in test_tracks).values())]
        for name, scored in (("Before", initial), ("After", tuned))
    }
    print_mean_table(f"{len(test_tracks)} other songs", FLAT_METRICS, rows)


def _restyle_track(track: AnnotatedTrack, style: str) -> AnnotatedTrack:
    """Rewrite a track's reference in the `style` "phrases" or "merged"."""
    if style == "merged":
        bounds = find_run_bounds(track.sections.labels)
        sections = Level(track.sections.times[bounds], track.sections.labels[bounds[:-1]])
    elif track.phrases is None:
        raise InputError(f"{track.name}: has no phrases, which style='phrases' requires")
    else:
        sections = replace(track.phrases, function_indices=None)
    return replace(track, sections=sections, phrases=None, downbeats=None)


def _group_by_fold(sources: Sequence[Track], model: Model) -> dict[int | None, list[Track]]:
    """Group tracks by their fold in `model`, which is None for those that it was not trained on."""
    sources_by_fold = defaultdict(list)
    for source in sources:
        sources_by_fold[get_fold(model, source.dataset.name, get_song_name(source))].append(source)
    return sources_by_fold


@contextmanager
def _write_held_out_models(sources: Sequence[Track], model: Model) -> Iterator[dict[Path, list[Track]]]:
    """Yield the tracks of each fold, by the path of a temporary model file that was not trained on them."""
    sources_by_path = {}
    with TemporaryDirectory() as directory:
        for fold, group in _group_by_fold(sources, model).items():
            path = Path(directory, f"{fold}.npz")
            save_model(select_held_out_model(model, fold), path)
            sources_by_path[path] = group
        yield sources_by_path
