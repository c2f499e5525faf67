"""The jobs that are timed. As a script, `jobs.py JOB INPUT [WARM_UP_INPUT]` runs one of them.

Each job takes the path of its input, and imports only what it uses, since a new process is charged for that. Jobs whose
names start with "stock" require the hook to be disabled.
"""

import json
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

MIN_TOTAL_SECONDS = 4  # A warm job is repeated until its runs add up to this, or until MAX_RUN_COUNT.
MAX_RUN_COUNT = 7
COLLECTION_SIZE = 6
WORKER_COUNT = 2


class Job(NamedTuple):
    """The title of a row, the function that is timed, and an untimed function that runs first on the same input."""

    title: str
    run: Callable[[str], object]
    prepare: Callable[[str], object] | None = None


def _import_msaf() -> Any:
    import scipy

    vars(scipy).setdefault("inf", float("inf"))  # Stock MSAF imports this name, which SciPy has removed.
    import msaf

    return msaf


def _process_file(path: str, algorithm_id: str, feature: str) -> None:
    msaf = _import_msaf()
    for output_path in (msaf.config.features_tmp_file, msaf.io.FileStruct(path).est_file):
        Path(output_path).unlink(missing_ok=True)
    msaf.process(path, boundaries_id=algorithm_id, labels_id=algorithm_id, feature=feature, hier=True)


def _process_collection(path: str, algorithm_id: str, feature: str) -> None:
    import joblib

    msaf = _import_msaf()
    for name in ("features", "estimations"):
        shutil.rmtree(Path(path, name), ignore_errors=True)
    ids = {"boundaries_id": algorithm_id, "labels_id": algorithm_id}
    with joblib.parallel_config("loky", initializer=_import_msaf):
        msaf.process(path, feature=feature, hier=True, n_jobs=WORKER_COUNT, **ids)


def _analyze_source(source: Any) -> Any:
    import msaf_scluster

    return msaf_scluster.analyze(source)


def _analyze_bytes(path: str) -> None:
    _analyze_source(Path(path).read_bytes())


def _analyze_file_object(path: str) -> None:
    with Path(path).open("rb") as file:
        _analyze_source(file)


def _decode_file(path: str) -> None:
    from msaf_scluster.audio.decode import AudioReader
    from msaf_scluster.features.spectra import SAMPLE_RATE

    for _ in AudioReader(path, None).read_feature_blocks(SAMPLE_RATE):
        pass


def _run_command(*arguments: str) -> None:
    from msaf_scluster import cli

    exit_status = cli.run_command(list(arguments))
    if exit_status:
        raise RuntimeError(f"{arguments[0]} exited with status {exit_status}")


def _segment_features(path: str) -> None:
    import numpy as np

    import msaf_scluster

    msaf_scluster.segment(**np.load(path))


def _run_scluster_analysis(path: str) -> None:
    import numpy as np

    scluster = _import_msaf().algorithms.scluster
    arrays = np.load(path)
    scluster.main2.do_segmentation(arrays["harmony"].T, arrays["timbre"].T, scluster.config | {"hier": True})


_get_structure = cache(_analyze_source)


def _serialize_structure(path: str) -> None:
    json.dumps(_get_structure(path).at_level(None).to_dict())


def _cut_sections(path: str) -> None:
    with TemporaryDirectory() as directory:
        _get_structure(path).cut(directory)


def _save_highlight(path: str) -> None:
    _get_structure(path).save_highlight("highlight.wav", 30, overwrite=True)


def _save_remix(path: str) -> None:
    structure = _get_structure(path)
    structure.remix("remix.wav", structure.duration * 2 / 3, overwrite=True)


def _save_markers(path: str) -> None:
    for suffix, level in (("mid", None), ("cue", "parts"), ("vtt", None)):  # A cue sheet has at most 99 tracks.
        _get_structure(path).save(f"markers.{suffix}", level=level)


def _write_table(path: str) -> None:
    import msaf_scluster

    with TemporaryDirectory() as directory:
        msaf_scluster.tabulate(path, Path(directory, "table.csv"), jobs=1)


def _compare_estimates(path: str) -> None:
    _run_command("compare", path, "-e", f"{path}/estimates", "--layer", "upper", "--jobs", "1", "-o", "scores.csv")


@cache
def _read_hierarchies(path: str) -> list[Any]:
    """Return the levels of the reference at `path`, and those of its estimate."""
    from msaf_scluster.formats.reading import read_annotations

    reference_path = Path(path)
    estimate_path = reference_path.parents[1] / "estimates" / reference_path.name
    return [read_annotations(reference_path).get_hierarchy(), read_annotations(estimate_path).get_hierarchy()]


def _compute_metric(path: str, metric: str, use_mir_eval: bool) -> object:
    import mir_eval

    from msaf_scluster.evaluation import scores

    reference, estimate = _read_hierarchies(path)
    if metric == "pairwise":
        levels = (reference[0], estimate[4])  # Both have twelve sections.
        if use_mir_eval:
            return mir_eval.segment.pairwise(levels[0].intervals, levels[0].names, levels[1].intervals, levels[1].names)
        return scores.compute_pairwise_scores(*levels)
    if not use_mir_eval:
        return (scores.compute_l_measure if metric == "l" else scores.compute_t_measure)(reference, estimate)
    intervals = [[level.intervals for level in levels] for levels in (reference, estimate)]
    names = [[level.names for level in levels] for levels in (reference, estimate)]
    if metric == "l":
        return mir_eval.hierarchy.lmeasure(intervals[0], names[0], intervals[1], names[1])
    return mir_eval.hierarchy.tmeasure(*intervals, window=scores.T_WINDOW_SECONDS)


def _make_metric_job(title: str, metric: str, *, use_mir_eval: bool) -> Job:
    return Job(title, partial(_compute_metric, metric=metric, use_mir_eval=use_mir_eval), _read_hierarchies)


def _make_msaf_jobs(suffix: str, run: Callable[..., None]) -> dict[str, Job]:
    return {
        f"stock{suffix}": Job("Stock `scluster`", partial(run, algorithm_id="scluster", feature="pcp")),
        f"default{suffix}": Job(
            "`msaf.process`, default features", partial(run, algorithm_id="laplacian", feature="pcp")
        ),
        f"fast{suffix}": Job(
            '`msaf.process`, `feature="laplacian"`', partial(run, algorithm_id="laplacian", feature="laplacian")
        ),
    }


JOBS = {
    **_make_msaf_jobs("", _process_file),
    **_make_msaf_jobs("-collection", _process_collection),
    "analyze": Job("`analyze`", _analyze_source),
    "bytes": Job("`analyze`, from bytes", _analyze_bytes),
    "file": Job("`analyze`, from a file object", _analyze_file_object),
    "decode": Job("Decoding alone", _decode_file),
    "command": Job("`msaf-scluster segment`", partial(_run_command, "segment")),
    "stock-analysis": Job("Stock `scluster`'s analysis", _run_scluster_analysis),
    "segment": Job("`segment`", _segment_features),
    "to-dict": Job("`to_dict` and `json.dumps`, after the analysis", _serialize_structure, _get_structure),
    "cut": Job("`cut` into WAVs, after the analysis", _cut_sections, _get_structure),
    "highlight": Job("A highlight of 30 s, after the analysis", _save_highlight, _get_structure),
    "remix": Job("`remix` to two thirds, after the analysis", _save_remix, _get_structure),
    "markers": Job("MIDI, CUE and WebVTT, after the analysis", _save_markers, _get_structure),
    "table": Job("The library table, with the analysis", _write_table),
    "compare": Job("`msaf-scluster compare -e`", _compare_estimates),
    "stock-pairwise": _make_metric_job("Pairwise F, mir_eval", "pairwise", use_mir_eval=True),
    "pairwise": _make_metric_job("Pairwise F, this package", "pairwise", use_mir_eval=False),
    "stock-l-measure": _make_metric_job("L-measure, mir_eval", "l", use_mir_eval=True),
    "l-measure": _make_metric_job("L-measure, this package", "l", use_mir_eval=False),
    "stock-t-measure": _make_metric_job("T-measure, mir_eval", "t", use_mir_eval=True),
    "t-measure": _make_metric_job("T-measure, this package", "t", use_mir_eval=False),
}


def _get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its terminated workers."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _measure_warm_seconds(job: Job, path: str, warm_up_path: str) -> float:
    """Return the median CPU time of `job` on `path`, after a run on `warm_up_path` has loaded and compiled its code."""
    job.run(warm_up_path)
    if job.prepare:
        job.prepare(path)
    durations: list[float] = []
    while sum(durations) < MIN_TOTAL_SECONDS and len(durations) < MAX_RUN_COUNT:
        start_time = _get_cpu_seconds()
        job.run(path)
        durations.append(_get_cpu_seconds() - start_time)
    return statistics.median_low(durations)


if __name__ == "__main__":
    job_name, *paths = sys.argv[1:]
    if len(paths) == 1:
        JOBS[job_name].run(*paths)
    else:
        print(_measure_warm_seconds(JOBS[job_name], *paths))
