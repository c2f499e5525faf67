"""The `python -m training beats` commands. They import PyTorch and FluidSynth only when they need them."""

from pathlib import Path

import click

from msaf_scluster.files import check_destination
from msaf_scluster.formats.datasets import find_tracks

from ..reporting import print_mean_table

DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.group("beats")
def beats() -> None:
    """Train or score the beat tracker."""


@beats.command("fit")
@click.argument("arrangements", type=DIRECTORY)
@click.option("--leave-out", multiple=True, type=DIRECTORY, help="A dataset whose artists are excluded.")
@click.option("--speech", multiple=True, type=DIRECTORY, help="Recordings of speech.")
@click.option("--recordings", multiple=True, type=DIRECTORY, help="Recordings of music, without annotations.")
@click.option("--seed", type=click.IntRange(min=0), default=0)
@click.option("--effort", type=click.FloatRange(min=0, min_open=True), default=1.0, help="Scales the step count.")
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Number of rendering processes.")
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, metavar="TRACKER.npz")
def fit_tracker(
    arrangements: Path,
    leave_out: tuple[Path, ...],
    speech: tuple[Path, ...],
    recordings: tuple[Path, ...],
    seed: int,
    effort: float,
    jobs: int,
    output: Path,
) -> None:
    """Train the network on the MIDI files ARRANGEMENTS/ARTIST/SONG.mid, and then on unlabelled recordings too."""
    from . import pipeline, sources

    check_destination(output, [])
    artists = {track.read().artist for dataset in leave_out for track in find_tracks(dataset, audio=False)}
    midi_paths = sources.find_midi_files(arrangements, artists)
    speech_paths = sources.find_speech_files(speech)
    music_paths = sources.find_music_files(recordings)
    weights, manifest = pipeline.train_tracker(midi_paths, speech_paths, music_paths, seed, effort, jobs)
    pipeline.save_weights(output, weights, manifest)


@beats.command("score")
@click.argument("dataset", type=DIRECTORY)
@click.option("--every", type=click.IntRange(min=1), default=1, metavar="N", help="Score every N-th track.")
def score_tracker(dataset: Path, every: int) -> None:
    """Score beats, downbeats and tempo against the annotated beats of DATASET, for our tracker and librosa's."""
    from .evaluation import METRICS, score_dataset

    scores = score_dataset(dataset, every)
    print_mean_table(f"{dataset.name}, {len(scores['librosa'])} tracks", METRICS, scores)
