"""``msaf-scluster fit``: fine-tune the model on annotated songs."""

from collections.abc import Sequence
from pathlib import Path

from click import FloatRange, IntRange, argument, command, echo, option

from ..text_formatting import format_count
from . import options
from .reporting import print_status, print_warning, track_progress


@command()
@argument("datasets", nargs=-1, required=True, type=options.parse_path, metavar="DATASET...")
@option("--output", "-o", required=True, type=options.parse_path, metavar="MODEL.npz", help="The model file to write.")
@option("--effort", type=FloatRange(0, min_open=True), default=1.0, metavar="X", help="Scales the number of steps.")
@option("--seed", type=IntRange(0), default=0, metavar="N", help="The same seed and songs give the same model.")
@options.jobs_option
@options.force_option
def fit(datasets: Sequence[Path], output: Path, effort: float, seed: int, jobs: int | None, overwrite: bool) -> None:
    """Fine-tune the model on your repertoire or your annotation style.

    \b
    msaf-scluster fit my_songs/ -o my_model.npz
    msaf-scluster segment song.mp3 --model my_model.npz

    DATASET is a directory with audio/ and references/, as for compare. About 25 songs are enough. This requires the
    extra [train].
    """
    from ..fine_tuning import api

    report = api.fit(
        datasets, output, seed=seed, effort=effort, jobs=jobs, overwrite=overwrite, progress=track_progress
    )
    echo(f"Cross-validation scores on {report.held_out_count} of {format_count(report.song_count, 'song')}:\n")
    echo(" " * 8 + "".join(f"{name:>10}" for name in report.before))
    for heading, scores in (("Before", report.before), ("After", report.after)):
        echo(f"{heading:8}" + "".join(f"{score:10.3f}" for score in scores.values()))
    echo(f"\nMean change: {report.gain:+.3f}")
    print_status(f"Wrote {output}")
    if not report.helped:
        print_warning("fitting did not help on the held-out songs: use the default model, or add songs")
