"""The `python -m training` commands. Each imports its dependencies when it runs, because PyTorch and MSAF are slow."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from joblib import Parallel, delayed

from msaf_scluster import InputError
from msaf_scluster.files import check_destination
from msaf_scluster.fine_tuning.tracks import MIN_TRACK_BEATS, AnnotatedTrack, read_track
from msaf_scluster.formats.datasets import find_tracks
from msaf_scluster.segmentation.neural.model_file import load_model, save_model

from .beats.commands import beats
from .reporting import print_mean_table

PATH = click.Path(path_type=Path)

datasets_argument = click.argument("datasets", nargs=-1, required=True, type=PATH, metavar="DATASET...")
model_option = click.option("--model", type=PATH, metavar="MODEL.npz", help="By default, the packaged model.")
jobs_option = click.option("--jobs", type=click.IntRange(min=1), help="Number of processes; by default one per core.")
seed_option = click.option("--seed", type=click.IntRange(min=0), default=0)
effort_option = click.option(
    "--effort", type=click.FloatRange(min=0, min_open=True), default=1.0, help="Scales the number of steps."
)


class TrainingGroup(click.Group):
    """A command group that reports an `InputError` in one line."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and convert an `InputError` to click's error type."""
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=TrainingGroup, commands=[beats])
def main() -> None:
    """Prepare data for, train and validate the packaged models."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("training").setLevel(logging.INFO)


@main.command("studies")
@click.argument("output_directory", type=PATH)
@click.option("--pieces", type=click.IntRange(min=0), default=126, help="Number of composed pieces.")
@click.option("--loops", type=click.IntRange(min=0), default=30, help="Number of forms made of looped chords.")
def write_studies(output_directory: Path, pieces: int, loops: int) -> None:
    """Compose and render a dataset of rags, jazz, dances, classical pieces, pop and loops. Requires FluidSynth."""
    from .studies.dataset import write_dataset

    write_dataset(output_directory, pieces, loops)


@main.command("stanzas")
@click.argument("songs_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output_directory", type=PATH)
def convert_stanzas(songs_directory: Path, output_directory: Path) -> None:
    """Convert songs with timed stanzas into a dataset, with a narrowband copy of each."""
    from .stanzas import write_stanza_dataset

    write_stanza_dataset(songs_directory, output_directory)


@main.command("karaoke")
@click.argument("midi_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output_directory", type=PATH)
@jobs_option
def convert_karaoke(midi_directory: Path, output_directory: Path, jobs: int | None) -> None:
    """Render the files ARTIST/SONG.mid that have lyrics, and label their sections. Requires FluidSynth."""
    from .beats.sources import find_midi_files
    from .karaoke import write_karaoke_dataset

    paths = find_midi_files(midi_directory, excluded_artists=[])
    track_count = write_karaoke_dataset(paths, output_directory, jobs or -1)
    click.echo(f"{track_count} of {len(paths)} files have usable lyrics")


@main.command("fit")
@datasets_argument
@click.option("-o", "--output", type=PATH, required=True, metavar="MODEL.npz")
@click.option("--forms", type=PATH, metavar="FORMS.jsonl", help="Song forms; by default the packaged prior is kept.")
@click.option("--reuse", multiple=True, metavar="NETWORK", help="Copy this network from the packaged model.")
@click.option("--folds", type=click.IntRange(min=2), default=6, help="Number of folds, and of ensemble members.")
@seed_option
@effort_option
@jobs_option
def fit_model(
    datasets: Sequence[Path],
    output: Path,
    forms: Path | None,
    reuse: Sequence[str],
    folds: int,
    seed: int,
    effort: float,
    jobs: int | None,
) -> None:
    """Train a model from random weights. The same seed and data give the same file."""
    from .config import build_initial_model
    from .forms import estimate_form_prior
    from .trainer import Trainer

    check_destination(output, [forms])
    model = build_initial_model(load_model(None), reuse, estimate_form_prior(forms) if forms else None)
    tracks = _read_tracks(datasets, jobs)
    save_model(Trainer(seed, effort, folds, jobs or -1).train_model(model, tracks), output)


@main.command("score")
@datasets_argument
@click.option("-a", "--algorithm", multiple=True, default=["laplacian"], help="As for `msaf-scluster compare`.")
@model_option
@jobs_option
def score_model(datasets: Sequence[Path], algorithm: Sequence[str], model: Path | None, jobs: int | None) -> None:
    """Score each track with the ensemble members that were not trained on it."""
    from .validation import print_comparison

    for dataset in datasets:
        print_comparison(find_tracks(dataset), load_model(model), algorithm, jobs or -1)


@main.command("ablate")
@datasets_argument
@click.option("--without", multiple=True, required=True, metavar="GROUP", help="A feature group, such as beat.lag.")
@model_option
@jobs_option
def ablate_features(datasets: Sequence[Path], without: Sequence[str], model: Path | None, jobs: int | None) -> None:
    """Score each track with its held-out members, with each feature group disabled in turn."""
    from .validation import TRACK_METRICS, disable_feature_group, score_held_out_track

    full_model = load_model(model)
    models = {"All features": full_model}
    models |= {f"without {group}": disable_feature_group(full_model, group) for group in without}
    tracks = _read_tracks(datasets, jobs)
    rows = {name: [score_held_out_track(track, scored) for track in tracks] for name, scored in models.items()}
    print_mean_table("Features", TRACK_METRICS, rows)


@main.command("joins")
@click.argument("dataset", type=PATH)
@click.option("--crossfade", type=click.FloatRange(min=0), default=0, metavar="SECONDS")
@model_option
def score_joins(dataset: Path, crossfade: float, model: Path | None) -> None:
    """Join a dataset's songs into long recordings, and score the cuts and the sections."""
    from .validation import print_join_scores

    print_join_scores(find_tracks(dataset), load_model(model), crossfade)


@main.command("restyle")
@click.argument("dataset", type=PATH)
@click.option("--style", type=click.Choice(["phrases", "merged"]), default="phrases")
@model_option
@jobs_option
def score_fine_tuning(dataset: Path, style: str, model: Path | None, jobs: int | None) -> None:
    """Measure what `msaf-scluster fit` gains on 25 songs in another annotation style."""
    from .validation import print_fine_tuning_gain

    print_fine_tuning_gain(find_tracks(dataset), load_model(model), style, jobs or -1)


def _read_tracks(datasets: Sequence[Path], jobs: int | None) -> list[AnnotatedTrack]:
    """Read every track of the datasets, or raise `InputError` if one is too short."""
    sources = [source for dataset in datasets for source in find_tracks(dataset)]
    tracks = Parallel(jobs or -1, max_nbytes=None)(delayed(read_track)(source) for source in sources)
    for track in tracks:
        if track.is_too_short:
            raise InputError(f"{track.name}: has fewer than {MIN_TRACK_BEATS} annotated beats")
    return tracks


if __name__ == "__main__":
    main(prog_name="python -m training")
