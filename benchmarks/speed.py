"""The speed benchmark: its cases, and the measurement of each job in a new process. Requires Linux or macOS."""

import compileall
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import msaf_scluster
from msaf_scluster.batch.workers import SINGLE_THREAD_ENVIRONMENT
from msaf_scluster.hook import DISABLE_VARIABLE

from . import jobs

ANALYSIS_JOBS = ("stock", "default", "fast", "analyze", "bytes", "file", "decode")
OUTPUT_JOBS = ("to-dict", "cut", "highlight", "remix", "markers", "table")  # Not comparable with a stock job.
MAXRSS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e6 / 1024
HOOK_RUN_COUNT = 21


class InputSize(NamedTuple):
    """The duration in seconds of each generated recording, and the number of tracks in the scored dataset."""

    durations: dict[str, int]
    track_count: int


FULL_SIZE = InputSize({"warm-up": 20, "clip": 10, "song": 240, "long": 720, "longest": 7200}, 1000)
QUICK_SIZE = InputSize(FULL_SIZE.durations | {"song": 30, "long": 40, "longest": 400}, 20)


class Cost(NamedTuple):
    """CPU time in seconds, and peak resident memory in megabytes."""

    seconds: float
    megabytes: float


class JobError(Exception):
    """A job's process failed, as stock MSAF does on some clips."""


@dataclass(frozen=True)
class Case:
    """The jobs that run on one input.

    Attributes
    ----------
    name : str
        The value of `--input` that selects the case.
    title : str
        The first cell of its rows.
    input_name : str
        A path that `inputs.write_inputs` creates.
    targets : dict
        The target of each job, or "". A speed is relative to the job whose name starts with "stock".
    warm_up_name : str or None
        The input of an untimed first run. With None, the whole process is timed.
    has_empty_caches : bool
        Whether the process starts without Numba's compiled code and Matplotlib's font list.
    """

    name: str
    title: str
    input_name: str
    targets: dict[str, str]
    warm_up_name: str | None = "warm-up.mp3"
    has_empty_caches: bool = False


def build_cases(size: InputSize) -> list[Case]:
    """Return every case for inputs of the given `size`, in the order of the table."""
    minutes = {name: f"{seconds / 60:.3g} minutes" for name, seconds in size.durations.items()}
    all_jobs = dict.fromkeys([*ANALYSIS_JOBS, *OUTPUT_JOBS], "")
    song_targets = all_jobs | {"default": "35x", "fast": "60x", "analyze": "75x, 400 MB"}
    longest_jobs = dict.fromkeys(["fast", "analyze", "decode", "to-dict", "highlight", "markers", "table"], "")
    start_up_jobs = dict.fromkeys(["stock", "default", "fast", "analyze", "command"], "")
    collection_jobs = dict.fromkeys(["stock-collection", "default-collection", "fast-collection"], "")
    cases = [
        Case("clip", f"{size.durations['clip']} s clip", "clip.mp3", all_jobs),
        Case("song", "Song", "song.mp3", song_targets),
        Case("features", "Song's features", "1.npz", {"stock-analysis": "", "segment": "4x"}, "1.npz"),
        Case("features", "Ten times the beats", "10.npz", {"stock-analysis": "", "segment": "25x"}, "1.npz"),
        Case("long", minutes["long"], "long.mp3", all_jobs),
        Case("longest", minutes["longest"], "longest.mp3", longest_jobs | {"analyze": "700 MB"}),
        Case("library", f"{size.track_count // 10} clips", "library", {"table": ""}),
        Case("new", "Song, new process", "song.mp3", start_up_jobs | {"default": "9x", "fast": "12x"}, None),
        Case("first", "Song, first run after installing", "song.mp3", start_up_jobs, None, has_empty_caches=True),
        Case("collection", f"{jobs.COLLECTION_SIZE} songs, new processes", "collection", collection_jobs, None),
        Case("dataset", f"{size.track_count:,} tracks, new process", "dataset", {"compare": "60 s"}, None),
    ]
    reference = "references/0000.jams"
    for metric in ("pairwise", "l-measure", "t-measure"):
        targets = {f"stock-{metric}": "", metric: ""}
        cases.append(Case("metrics", "One track's scores", f"dataset/{reference}", targets, f"short/{reference}"))
    return cases


CASE_NAMES = tuple(dict.fromkeys(case.name for case in build_cases(FULL_SIZE)))


def select_cases(size: InputSize, case_names: Collection[str], job_names: Collection[str]) -> list[Case]:
    """Return the cases in `case_names` with only the jobs in `job_names`. An empty collection selects all."""
    selected = []
    for case in build_cases(size):
        targets = {name: target for name, target in case.targets.items() if name in job_names or not job_names}
        if targets and (case.name in case_names or not case_names):
            selected.append(replace(case, targets=targets))
    return selected


def print_report(cases: list[Case], size: InputSize, song_path: Path | None) -> None:
    """Create the inputs, run the cases and print a Markdown table.

    Parameters
    ----------
    cases : list of Case
    size : InputSize
    song_path : Path or None
        An MP3 that replaces the generated music.
    """
    libraries = ", ".join(f"{name} {version(name)}" for name in ("msaf", "librosa", "numpy", "scipy", "av"))
    print(f"Python {platform.python_version()} on {platform.machine()}, {libraries}\n", flush=True)
    compileall.compile_dir(Path(msaf_scluster.__file__).parent, quiet=2)  # As pip does, except for editable installs.
    input_names = {Path(name).parts[0] for case in cases for name in (case.input_name, case.warm_up_name) if name}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "audio")
        directory.mkdir()
        # A child's peak memory includes its parent's at the fork, so this process must stay small.
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            pool.submit(_write_inputs, directory, input_names, song_path, size).result()
        _print_row("Input", "Job", "Seconds", "Speed", "Peak MB", "Target")
        _print_row("---", "---", "--:", "--:", "--:", "---")
        costs = {case.name: _run_case(case, directory) for case in cases}
    print()
    if all("analyze" in costs.get(name, {}) for name in ("long", "longest")):
        ratio = costs["longest"]["analyze"].seconds / costs["long"]["analyze"].seconds
        print(f"Ten times the duration takes `analyze` {ratio:.1f} times as long (target: 20).")
    hook_seconds = statistics.median(_measure_hook_import() for _ in range(HOOK_RUN_COUNT))
    print(f"The start-up hook takes {1000 * hook_seconds:.2f} ms (target: 2).")


def _write_inputs(directory: Path, input_names: set[str], song_path: Path | None, size: InputSize) -> None:
    from . import inputs

    inputs.write_inputs(directory, input_names, song_path, size.durations, size.track_count)


def _run_case(case: Case, directory: Path) -> dict[str, Cost]:
    """Print a row for each job of `case`, whose input is in `directory`, and return the costs by job name."""
    costs: dict[str, Cost] = {}
    baseline_cost = None
    for job_name, target in case.targets.items():
        title = jobs.JOBS[job_name].title
        try:
            cost = _measure_job(job_name, case, directory)
        except JobError as error:
            _print_row(case.title, title, f"fails: {error}", "", "", target)
            continue
        costs[job_name] = cost
        if job_name.startswith("stock"):
            baseline_cost = cost
        ratio = f"{baseline_cost.seconds / cost.seconds:.1f}x" if baseline_cost and job_name not in OUTPUT_JOBS else ""
        decimals = 3 if cost.seconds > 0.01 else 5
        _print_row(case.title, title, f"{cost.seconds:.{decimals}f}", ratio, f"{cost.megabytes:.0f}", target)
    return costs


def _measure_job(job_name: str, case: Case, directory: Path) -> Cost:
    """Run a job in a new single-threaded process. The time is of a warm run, or else of the process and its workers."""
    paths = [str(directory / name) for name in (case.input_name, case.warm_up_name) if name]
    environment = os.environ | SINGLE_THREAD_ENVIRONMENT | {"PYTHONWARNINGS": "ignore"}
    environment[DISABLE_VARIABLE] = "1" if job_name.startswith("stock") else "0"
    with tempfile.TemporaryDirectory() as working_directory, tempfile.TemporaryFile("w+") as log:
        if case.has_empty_caches:
            environment |= {"NUMBA_CACHE_DIR": working_directory, "MPLCONFIGDIR": working_directory}
        command = [sys.executable, jobs.__file__, job_name, *paths]
        process = subprocess.Popen(command, cwd=working_directory, env=environment, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        log.seek(0)
        last_line = log.read().strip().rpartition("\n")[2]
    if process.returncode:
        raise JobError(last_line or "killed")
    seconds = float(last_line) if case.warm_up_name else usage.ru_utime + usage.ru_stime
    return Cost(seconds, usage.ru_maxrss / MAXRSS_PER_MEGABYTE)


def _measure_hook_import() -> float:
    """Return the seconds that the start-up hook adds to a Python process, as `-X importtime` reports them."""
    command = [sys.executable, "-X", "importtime", "-c", ""]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return next(int(line.split("|")[1]) for line in lines if line.endswith(" msaf_scluster")) / 1e6


def _print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
