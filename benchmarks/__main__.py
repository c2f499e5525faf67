"""The command group of the benchmarks."""

from pathlib import Path

import click

from msaf_scluster import InputError

from . import speed
from .jobs import JOBS


@click.group()
def root_command() -> None:
    """Measure speed and memory, or score an algorithm on real songs."""


@root_command.command("speed")
@click.argument("song", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--input", "case_names", multiple=True, type=click.Choice(speed.CASE_NAMES), help="Only this input.")
@click.option("--job", "job_names", multiple=True, type=click.Choice(list(JOBS)), help="Only this job.")
@click.option("--headline", is_flag=True, help="Only the analyses of the song, warm and in a new process.")
@click.option("--quick", is_flag=True, help="Use small inputs, to check that everything runs.")
def measure_speed(
    song: Path | None, case_names: tuple[str, ...], job_names: tuple[str, ...], headline: bool, quick: bool
) -> None:
    """Print the CPU time and peak memory of each entry point, beside stock MSAF's, as a Markdown table.

    SONG is an MP3 of about four minutes, which replaces the generated music. --input and --job can be repeated.
    Times are for a hierarchical result on one thread, with no cached features. Stock MSAF runs with the hook disabled.
    The full run takes about 20 minutes and 3 GB.
    """
    if song and song.suffix.lower() != ".mp3":
        raise click.BadParameter(f"{song} is not an MP3 file", param_hint="SONG")
    size = speed.QUICK_SIZE if quick else speed.FULL_SIZE
    if headline:
        case_names = case_names or ("song", "new")
        job_names = job_names or (*speed.ANALYSIS_JOBS, "command")
    cases = speed.select_cases(size, case_names, job_names)
    if not cases:
        raise click.UsageError("none of these jobs runs on these inputs")
    speed.print_report(cases, size, song)


@root_command.command("songs")
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-a", "--algorithm", "spec", default="analyze", metavar="SPEC", help="As for `msaf-scluster compare`.")
@click.option("--steady", is_flag=True, help="Also analyze four modified copies of each song.")
def score_songs(directory: Path, spec: str, steady: bool) -> None:
    """Score an algorithm on songs of which only the stanzas are known.

    Beside each song in DIRECTORY is a .json file with the same stem:
    {"stanzas": [{"start": 8.3, "end": 35.7, "function": "verse"}, ...]}, optionally with "beats" and their "positions"
    in the bar. The module benchmarks.songs defines the metrics.
    """
    from msaf_scluster.evaluation.algorithms import Algorithm

    from . import songs

    try:
        songs.print_report(directory, Algorithm.from_spec(spec, {}), with_stability=steady)
    except InputError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    root_command()
