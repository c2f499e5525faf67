"""``msaf-scluster compare``: score algorithms, and the estimates of other systems, on a dataset."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from click import BadParameter, UsageError, argument, command, option
from click.exceptions import Exit

from ..batch.workers import run_jobs
from ..errors import InputError
from ..evaluation.metrics import METRIC_HEADINGS
from ..files import check_destination, write_atomically
from ..formats.registry import IMAGE_FORMATS
from ..text_formatting import format_count
from . import options
from .reporting import print_error, print_status, track_progress

if TYPE_CHECKING:
    from ..evaluation.algorithms import Algorithm
    from ..evaluation.comparison import Comparison, Evaluation, TrackResults
    from ..evaluation.estimates import EstimateDirectory
    from ..evaluation.tables import TableOptions
    from ..formats.datasets import Track

OUTPUT_FORMATS = ("csv", "md", "tex", *IMAGE_FORMATS)
DEFAULT_ALGORITHMS = ("laplacian", "scluster")
ALL_ANNOTATORS = "all"


def _parse_named_directory(text: str) -> tuple[str, Path]:
    """Parse ``NAME=DIRECTORY``, or a directory alone, whose own name is then used."""
    name, separator, directory = text.partition("=")
    if not separator:
        return options.parse_path(text).resolve().name, Path(text)
    # Not every shell expands ~ after an equals sign.
    return options.parse_name(name.strip()), options.parse_path(directory).expanduser()


def _parse_annotator(text: str) -> str:
    if not (text == ALL_ANNOTATORS or text.isdecimal()):
        raise BadParameter(f"expected an index from 0, or {ALL_ANNOTATORS!r}; got {text!r}")
    return text


def _parse_metrics(text: str) -> list[str]:
    metrics = {name.lower(): name for name in METRIC_HEADINGS}
    try:
        return [metrics[name.strip().lower()] for name in text.split(",")]
    except KeyError as error:
        raise BadParameter(f"{error} is not one of {', '.join(METRIC_HEADINGS)}") from None


@command()
@argument("dataset", type=options.parse_path)
@option(
    "--algorithm",
    "-a",
    "specs",
    multiple=True,
    metavar="SPEC",
    help="Run BOUNDARIES[+LABELS][:KEY=VALUE,...]. Can be repeated. Without -a or -e: laplacian and scluster.",
)
@option(
    "--estimates",
    "-e",
    "named_directories",
    multiple=True,
    type=_parse_named_directory,
    metavar="NAME=DIRECTORY",
    help="Score another system's files, which are named after the tracks. Can be repeated.",
)
@option(
    "--output",
    "-o",
    "output_paths",
    multiple=True,
    type=options.parse_path,
    metavar="FILE",
    help="Save each track's scores (.csv), the tables (.md, .tex) or a plot (.png, .svg, .pdf). Can be repeated.",
)
@option("--config", type=options.parse_path, metavar="FILE", help="A Python file whose dict `config` holds settings.")
@option(
    "--annotator",
    type=_parse_annotator,
    metavar=f"N|{ALL_ANNOTATORS}",
    help="The reference annotation to use, counted from 0 as in MSAF; or the mean over all annotators.",
)
@option(
    "--layer",
    type=options.parse_name,
    metavar="NAMESPACE",
    help="Score against this layer, such as upper, lower or function: the mean over its annotators.",
)
@option(
    "--metrics",
    type=_parse_metrics,
    metavar="NAME,...",
    help=f"The first table's columns, of: {', '.join(METRIC_HEADINGS)}.",
)
@option("--oracle", is_flag=True, help="Add a table with the best level for each track.")
@option("--per-level", is_flag=True, help="Add a table with each fixed level.")
@option("--trim", is_flag=True, help="Do not count the start and end of a track as boundaries.")
@option("--flat", is_flag=True, help="Skip the hierarchies.")
@options.force_option
@options.jobs_option
@options.scheduler_option
def compare(
    dataset: Path,
    specs: Sequence[str],
    named_directories: Sequence[tuple[str, Path]],
    output_paths: Sequence[Path],
    config: Path | None,
    annotator: str | None,
    layer: str | None,
    metrics: Sequence[str] | None,
    oracle: bool,
    per_level: bool,
    trim: bool,
    flat: bool,
    overwrite: bool,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Score algorithms, and other systems' estimates, against a dataset's references.

    \b
    msaf-scluster compare dataset/ -a laplacian -a scluster -a sf+fmc2d
    msaf-scluster compare dataset/ -a laplacian -e allin1=struct/ -o scores.csv -o tables.tex
    msaf-scluster compare salami/ -e mine=results/ --layer upper

    DATASET is a directory with references/ and, to run algorithms, audio/. Every system is also compared with the
    first, track by track.
    """
    from rich.console import Console

    from ..evaluation.comparison import Comparison, Evaluation, LayerSelector
    from ..evaluation.estimates import EstimateDirectory
    from ..evaluation.tables import TableOptions, print_tables
    from ..formats.datasets import find_tracks

    if flat and (oracle or per_level):
        raise UsageError("--oracle and --per-level require the hierarchies, which --flat skips")
    specs = list(dict.fromkeys(specs or ([] if named_directories else DEFAULT_ALGORITHMS)))
    tracks = find_tracks(dataset, audio=bool(specs))
    directories = [EstimateDirectory.from_path(name, path, tracks) for name, path in dict.fromkeys(named_directories)]
    uses_all_annotators = annotator == ALL_ANNOTATORS or (annotator is None and layer is not None)
    evaluation = Evaluation(
        _parse_algorithms(specs, config),
        [directory.name for directory in directories],
        LayerSelector(layer, None if uses_all_annotators else int(annotator or 0)),
        trim=trim,
        hierarchies=not flat,
    )
    for name in evaluation.systems:
        if evaluation.systems.count(name) > 1:
            raise InputError(f"two systems are called {name}: give each -e a unique NAME")
    _check_output_paths(output_paths, config, tracks, directories, overwrite)

    track_results = _score_tracks(evaluation, tracks, directories, jobs, scheduler)
    comparison = Comparison(dataset.resolve().name, evaluation, tracks, track_results)
    table_options = TableOptions(metrics or (), oracle, per_level)
    print_tables(Console(highlight=False), comparison, table_options)
    _print_unscored_tracks(comparison, directories)
    for path in output_paths:
        _save_comparison(comparison, path, table_options)
        print_status(f"Wrote {path}")
    failure_count = sum(any(result.error for result in row.results) for row in track_results)
    if failure_count:
        track_count = format_count(len(tracks), "track")
        print_status(f"{failure_count} of {track_count} failed. Each system's means exclude its own failures.")
        raise Exit(1)


def _parse_algorithms(specs: Sequence[str], config_path: Path | None) -> list[Algorithm]:
    if not specs:
        return []  # Without importing MSAF.
    from ..evaluation.algorithms import Algorithm, read_config

    shared_config = read_config(config_path) if config_path else {}
    return [Algorithm.from_spec(spec, shared_config) for spec in specs]


def _check_output_paths(
    paths: Sequence[Path],
    config_path: Path | None,
    tracks: Sequence[Track],
    directories: Sequence[EstimateDirectory],
    overwrite: bool,
) -> None:
    """Raise if a path has an unknown extension, cannot be written, or is an input."""
    file_groups = [track.references for track in tracks if track.references]
    for directory in directories:
        file_groups += [group for files in directory.files_by_track.values() for group in files.candidates]
    input_paths = [config_path, *(path for group in file_groups for path in group.paths)]
    for path in paths:
        if _get_output_format(path) not in OUTPUT_FORMATS:
            raise InputError(f"{path}: the extension must be one of .{', .'.join(OUTPUT_FORMATS)}")
        check_destination(path, input_paths, overwrite=overwrite)


def _score_tracks(
    evaluation: Evaluation,
    tracks: Sequence[Track],
    directories: Sequence[EstimateDirectory],
    jobs: int | None,
    scheduler: str | None,
) -> list[TrackResults]:
    """Return the results of each of `tracks`, in their order."""
    track_jobs = []
    for track in tracks:
        estimate_files = [directory.files_by_track.get(track.key) for directory in directories]
        track_jobs.append(partial(evaluation.score_track, track, estimate_files))
    outcomes = dict(track_progress(run_jobs(track_jobs, processes=jobs, scheduler=scheduler), len(tracks), "Comparing"))
    results = [outcomes[index] for index in range(len(tracks))]
    return [evaluation.make_failed_results(each) if isinstance(each, InputError) else each for each in results]


def _print_unscored_tracks(comparison: Comparison, directories: Sequence[EstimateDirectory]) -> None:
    for line in comparison.describe_failures():
        print_error(line)
    for line in comparison.describe_missing_estimates():
        print_status(line)
    for directory in directories:
        names = directory.unmatched_names
        if names:
            file_count = format_count(len(names), "file")
            print_status(f"{directory.name} has {file_count} matched to no track: {', '.join(names)}")


def _get_output_format(path: Path) -> str:
    return path.suffix.lower().lstrip(".")


def _save_comparison(comparison: Comparison, path: Path, table_options: TableOptions) -> None:
    from ..evaluation.tables import format_latex, format_markdown

    output_format = _get_output_format(path)
    with write_atomically(path) as file:
        if output_format in IMAGE_FORMATS:
            from ..evaluation.chart import draw_comparison
            from ..plotting.figures import write_figure

            write_figure(partial(draw_comparison, comparison=comparison, options=table_options), file, output_format)
        elif output_format == "csv":
            file.write(comparison.format_csv().encode())
        elif output_format == "md":
            file.write(format_markdown(comparison, table_options).encode())
        else:
            file.write(format_latex(comparison, table_options).encode())
