"""``msaf-scluster segment``: print or save the sections of one song or of a library. `cut` shares its batch runs."""

import itertools
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from click import Choice, argument, command, option

from ..batch.job_config import STANDARD_INPUT, STANDARD_INPUT_NAME, Export, JobConfig, ResultWriter
from ..batch.library import Library, OutputDirectory, SongJob
from ..batch.table import TABLE_SUFFIXES, OutputTable
from ..errors import InputError
from ..formats import registry
from . import options
from .reporting import BatchReport, print_status, track_progress

if TYPE_CHECKING:
    from ..structure import Structure

EXPLANATION_EXPORT = Export("png", explain=True)


@command()
@argument("audio", nargs=-1, required=True, type=options.parse_path)
@option(
    "--output", "-o", type=options.parse_name, metavar="PATH", help="A file in its extension's format, or a directory."
)
@option(
    "--format",
    "-f",
    "format_names",
    multiple=True,
    metavar="NAME",
    help=f"{', '.join(registry.FORMAT_SUFFIXES)}. A directory takes several, and jams by default. "
    "Without -o, text goes to standard output.",
)
@option(
    "--labels",
    type=Choice(registry.LABEL_KINDS),
    default="types",
    help="The labels in formats that have one for each section: A and B, or verse and chorus.",
)
@option(
    "--explain",
    is_flag=True,
    help="Plot the graphs, eigenvectors and reconstructions: in the image that -o names, or in NAME.explain.png.",
)
@options.force_option
@options.add_analysis_options
@options.jobs_option
@options.scheduler_option
def segment(
    audio: Sequence[Path],
    output: str | None,
    format_names: Sequence[str],
    labels: registry.LabelKind,
    explain: bool,
    overwrite: bool,
    job_config: JobConfig,
) -> None:
    """Print or save the sections of a song, or of whole directories.

    \b
    msaf-scluster segment song.mp3
    msaf-scluster segment song.mp3 -o song.lab
    msaf-scluster segment music/ -o results/ -f jams -f png
    msaf-scluster segment music/ -o all.csv

    AUDIO is a recording, a directory, or - for standard input. A directory's results get the same tree, or go into
    one file: a table (.csv, .jsonl) or a Rekordbox collection (.xml). A second run does only what is missing or out
    of date.
    """
    formats = list(dict.fromkeys(map(registry.validate_format, format_names)))
    if labels == "functions" and job_config.settings.method == "paper" and not job_config.sections:
        raise InputError("--labels functions requires --method refined; the method 'paper' finds no functions")
    is_batch = is_batch_input(audio)
    output_path = None if output in (None, "-") else Path(output)
    is_directory = output_path is not None and (str(output).endswith(("/", os.sep)) or output_path.is_dir())
    format_option = "--explain" if explain else "--format"

    if output_path and not is_directory and _is_table_path(output_path, is_batch):
        if explain or any(Export(name).suffix != output_path.suffix.lower() for name in formats):
            raise InputError(f"{output}: is one table, so {format_option} requires a directory")
        _write_table(audio, output_path, job_config, overwrite=overwrite)
    elif output_path and (is_batch or is_directory):
        exports = [Export(name, labels=labels) for name in formats or ["jams"]]
        if explain:
            exports.append(EXPLANATION_EXPORT)
        write_directory(audio, output_path, exports, job_config, overwrite=overwrite)
    elif is_batch and (formats or explain):
        raise InputError(f"{format_option} with several songs requires -o DIRECTORY")
    elif is_batch:
        _print_library(audio, job_config)
    elif len(formats) > 1:
        raise InputError("several formats require -o DIRECTORY/")
    else:
        format_name = formats[0] if formats else None
        exports_by_path = _select_exports(audio[0], output_path, format_name, labels, explain)
        for path in exports_by_path:
            job_config.check_output(audio[0], path, overwrite=overwrite)
        structure = _get_structure(audio[0], job_config)
        if labels == "functions":
            _ = structure.best.functions  # Raises if there are none, as in a .json of version 1.
        if output_path is None and format_name:
            structure.save(sys.stdout, format_name, labels=labels)
            sys.stdout.flush()
        elif output_path is None:
            _print_structure(structure, structure.title or audio[0].name)
        for path, export in exports_by_path.items():
            export.write(structure, path, overwrite=overwrite)
            print_status(f"Wrote {path}")


def is_batch_input(paths: Sequence[Path]) -> bool:
    """Return whether a command's arguments can stand for more than one song."""
    return len(paths) > 1 or (paths[0] != STANDARD_INPUT and paths[0].is_dir())


def _find_library(paths: Sequence[Path], job_config: JobConfig) -> Library:
    """Return the songs under `paths`, after checking that the options apply to a batch run."""
    if STANDARD_INPUT in paths:
        raise InputError(
            "-: standard input has no name, so it must be the only song, and -o must name a file, not a directory"
        )
    if is_batch_input(paths) and (job_config.beats or job_config.sections):
        option = "--beats" if job_config.beats else "--sections"
        raise InputError(f"{option} applies to one song, but several were given")
    return Library(paths)


def write_directory(
    paths: Sequence[Path],
    output_directory: Path,
    writers: Sequence[ResultWriter],
    job_config: JobConfig,
    *,
    overwrite: bool,
) -> None:
    """Write the missing and outdated results of many songs. Exit with status 1 if any song fails.

    Parameters
    ----------
    paths : sequence of Path
        Songs and directories of songs.
    output_directory : Path
        Receives the same tree as `paths`.
    writers : sequence of ResultWriter
        The results to write for each song.
    job_config : JobConfig
        How to analyze each song.
    overwrite : bool
        The option --force.
    """
    is_file = output_directory.exists() or registry.find_format_by_suffix(output_directory)
    if is_file and not output_directory.is_dir():
        raise InputError(f"{output_directory}: -o must name a directory when there are several songs")
    library = _find_library(paths, job_config)
    output = OutputDirectory(output_directory, library, writers, job_config.disable_progress(), overwrite=overwrite)
    report = BatchReport(library)
    pending: list[tuple[Path, SongJob]] = []
    for song in library.songs:
        try:
            job = output.create_job(song)
        except InputError as error:
            report.add_failure(song, error)
            continue
        if job.result_paths:
            pending.append((song, job))
        else:
            report.up_to_date_count += 1
    results = job_config.run_jobs([job.write_results for _, job in pending])
    for index, result in track_progress(results, len(pending), "Analyzing"):
        song, job = pending[index]
        if isinstance(result, InputError):
            report.add_failure(song, result)
        else:
            first_path = next(iter(job.result_paths.values()))
            report.add_success(output_directory / first_path.relative_to(output.path), result)
    report.print_summary()
    report.exit_on_failure()


def _write_table(paths: Sequence[Path], table_path: Path, job_config: JobConfig, *, overwrite: bool) -> None:
    """Analyze the songs that have no row yet, and write `table_path`. The rest is as for `write_directory`."""
    library = _find_library(paths, job_config)
    table = OutputTable(table_path, library, job_config.disable_progress(), overwrite=overwrite)
    with table.open_rows():
        report = BatchReport(library)
        report.up_to_date_count = len(library.songs) - len(table.pending_songs)
        results = table.analyze_pending_songs()
        for song, result in track_progress(results, len(table.pending_songs), "Analyzing"):
            if isinstance(result, InputError):
                report.add_failure(song, result)
            else:
                report.add_success(song, result["sections"])
        table.write_file()
    report.print_summary()
    print_status(f"Wrote {table_path}")
    report.exit_on_failure()


def _is_table_path(output_path: Path, is_batch: bool) -> bool:
    """For one song, an extension that is also a song's format (.csv, .xml) selects that format instead."""
    if output_path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    return is_batch or not registry.find_format_by_suffix(output_path)


def _select_exports(
    song: Path,
    output_path: Path | None,
    format_name: registry.FormatName | None,
    labels: registry.LabelKind,
    explain: bool,
) -> dict[Path, Export]:
    """Return the files to write for one song."""
    if output_path is None:
        if format_name and format_name not in registry.TEXT_FORMATS:
            raise InputError(f"the format {format_name} requires -o FILE")
        return {_find_explanation_path(song): EXPLANATION_EXPORT} if explain else {}
    format_name = registry.resolve_format(output_path, format_name)
    is_image = format_name in registry.IMAGE_FORMATS
    exports = {output_path: Export(format_name, explain and is_image, labels)}
    if explain and not is_image:
        exports[output_path.with_suffix(EXPLANATION_EXPORT.suffix)] = EXPLANATION_EXPORT
    return exports


def _find_explanation_path(song: Path) -> Path:
    """Return an unused name in the working directory. The user did not choose it, so it must replace nothing."""
    stem = STANDARD_INPUT_NAME if song == STANDARD_INPUT else song.stem
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    paths = (Path(each + EXPLANATION_EXPORT.suffix) for each in stems)
    return next(path for path in paths if not os.path.lexists(path))


def _get_structure(song: Path, job_config: JobConfig) -> Structure:
    """Analyze one song in this process, or on the cluster."""
    if not job_config.scheduler:
        return job_config.get_structure(song)
    if song == STANDARD_INPUT:
        raise InputError("--scheduler requires a file that the workers can read, not standard input")
    job = partial(job_config.disable_progress().get_structure, song.absolute())
    [(_, result)] = job_config.run_jobs([job])
    if isinstance(result, InputError):
        raise result
    return result


def _print_library(paths: Sequence[Path], job_config: JobConfig) -> None:
    library = _find_library(paths, job_config)
    report = BatchReport(library)
    song_jobs = [partial(job_config.disable_progress().get_structure, song.absolute()) for song in library.songs]
    for index, result in job_config.run_jobs(song_jobs, ordered=True):
        if isinstance(result, InputError):
            report.add_failure(library.songs[index], result)
        else:
            _print_structure(result, str(library.songs[index]))
            print()
    report.print_skipped_files()
    report.exit_on_failure()


def _print_structure(structure: Structure, title: str) -> None:
    from rich.console import Console

    from ..terminal import print_structure

    print_structure(Console(highlight=False), structure, title)
