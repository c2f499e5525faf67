"""Options and argument parsers that several commands share."""

import re
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click import option

from ..batch.job_config import STANDARD_INPUT, JobConfig, format_option_name
from ..errors import InputError
from ..settings import DEFAULT_SETTINGS, LEVEL_NAMES, METHODS, Settings, validate_setting
from .reporting import show_analysis_progress

jobs_option = option(
    "--jobs", "-j", type=click.IntRange(min=1), metavar="N", help="Worker processes; by default one for each core."
)
scheduler_option = option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers must see the same files."
)
force_option = option(
    "--force", "overwrite", is_flag=True, help="Replace output files that are protected otherwise. Never an input."
)


def parse_name(text: str) -> str:
    """Return `text` unless it is empty: an unset shell variable must not select the working directory."""
    if not text:
        raise click.BadParameter("the name is empty")
    return text


def parse_path(text: str) -> Path:
    """Return `text` as a path, without checking that it exists: the code that opens it reports that."""
    path = Path(parse_name(text))
    if path == STANDARD_INPUT and text != "-":  # Path drops the "./" that distinguishes a file called "-".
        return path.absolute()
    return path


def add_analysis_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the analysis options to a click command, which receives them as one `JobConfig` named `job_config`.

    If the command has --jobs and --scheduler, they are in it too.
    """

    @option(
        "--level",
        type=_parse_level,
        metavar="NAME|N",
        help=f"Report this level: {', '.join(LEVEL_NAMES)}, or an index from 0, the whole song. By default automatic.",
    )
    @option("--sections", type=parse_path, metavar="FILE", help="Use these sections: an annotation, or a saved .json.")
    @option("--beats", type=parse_path, metavar="FILE", help="Use these beats: JAMS, or times and bar positions.")
    @option("--tempo", type=_parse_tempo, metavar="BPM|MIN-MAX", help="The approximate tempo, or its range.")
    @option("--beats-per-bar", type=int, metavar="N", help="The meter; by default automatic.")
    @option("--types", type=int, metavar="M", help="Number of section types; by default automatic.")
    @option("--levels", default=DEFAULT_SETTINGS.levels, metavar="N", help="Maximum number of levels in the hierarchy.")
    @option("--model", metavar="FILE", help="A model that `fit` wrote.")
    @option(
        "--method",
        default=DEFAULT_SETTINGS.method,
        metavar="|".join(METHODS),
        help="The fitted method, or McFee and Ellis (2014) as published.",
    )
    @option("--neighbor-count", type=int, metavar="K", help="For paper: nearest neighbors; by default automatic.")
    @option("--vote-width", default=DEFAULT_SETTINGS.vote_width, metavar="BEATS", help="For paper: the majority vote.")
    @option("--balance", type=float, metavar="MU", help="For paper: weight of repetition; by default automatic.")
    @wraps(command)
    def call_command(**arguments: Any) -> None:
        settings = {}
        for name in asdict(DEFAULT_SETTINGS):
            settings[name] = validate_setting(name, arguments.pop(name), key=format_option_name(name))
        inputs = {name: arguments.pop(name) for name in ("level", "beats", "sections", "tempo", "beats_per_bar")}
        workers = {name: arguments.pop(name, None) for name in ("jobs", "scheduler")}
        try:
            job_config = JobConfig(Settings(**settings), progress_display=show_analysis_progress, **inputs, **workers)
        except InputError as error:  # It names Python keywords, as in "balance=0.5" or "tempo must be".
            keyword = rf"(?<![\w/-])({'|'.join([*settings, *inputs])})(=| (?=must))"
            raise InputError(re.sub(keyword, lambda match: f"{format_option_name(match[1])} ", str(error))) from None
        command(job_config=job_config, **arguments)

    return call_command


def _parse_level(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text.lower()


def _parse_tempo(text: str) -> float | tuple[float, float]:
    """Parse "128" or "110-140", in beats per minute. A comma is rejected: it could separate decimals or bounds."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?)(?: *[-:\N{EN DASH}] *(\d+(?:\.\d*)?))?", text.strip())
    if match is None:
        raise click.BadParameter(f"expected beats per minute, such as 127.5, or a range, such as 110-140; got {text!r}")
    if match[2] is None:
        return float(match[1])
    if float(match[1]) > float(match[2]):
        raise click.BadParameter(f"the minimum comes first, as in {match[2]}-{match[1]}; got {text!r}")
    return float(match[1]), float(match[2])
