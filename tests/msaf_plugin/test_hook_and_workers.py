"""The start-up hook, workers, concurrent processes and kills."""

import json
import pickle
import re
import shutil
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import jams
import joblib
import msaf
import numpy as np
import pytest
from distributed import Client

from msaf_scluster.segmentation.neural.model_file import DEFAULT_MODEL_PATH

pytestmark = pytest.mark.slow

LAPLACIAN_IDS = {"boundaries_id": "laplacian", "labels_id": "laplacian"}
PRINT_REGISTRATION_COUNTS = (
    "print(msaf.get_all_boundary_algorithms().count('laplacian'), msaf.get_all_label_algorithms().count('laplacian'))"
)
ASSERT_PATCHED = "assert msaf.process.__wrapped__ and msaf.features.Features.select_features.__wrapped__"


def test_hook_imports_only_three_modules(python):
    code = "import sys; print(*sys.modules)"
    expected = {"msaf_scluster", "msaf_scluster.hook", "msaf_scluster.version"}
    assert expected <= set(python(code).split())
    root = Path(sys.modules["msaf_scluster"].__file__).parents[1]
    code = "import os, sys; before = set(sys.modules); import msaf_scluster; print(*set(sys.modules) - before)"
    assert set(python(code, options=["-S"], cwd=root).split()) == expected


def test_importing_msaf_registers_algorithm_without_loading_analysis(python):
    loaded = "print({'numba', 'av', 'msaf_scluster.segmentation'} & set(sys.modules))"
    code = f"import importlib, sys, msaf; importlib.reload(msaf); {PRINT_REGISTRATION_COUNTS}; {loaded}"
    assert python(code).splitlines() == ["1 1", "set()"]


@pytest.mark.parametrize(
    "module", ["msaf_scluster.boundaries", "msaf_scluster.msaf_plugin.features", "msaf.algorithms.laplacian"]
)
def test_registration_is_independent_of_import_order(python, module):
    assert (
        python(
            f"import {module}, msaf; msaf.algorithms.laplacian.Segmenter; {PRINT_REGISTRATION_COUNTS}; {ASSERT_PATCHED}"
        )
        == "1 1"
    )


def test_environment_variable_disables_hook(python):
    """Importing the modules that contain the patches applies none of them."""
    code = f"""
import scipy
scipy.inf = 0
import msaf, msaf_scluster.boundaries, msaf_scluster.msaf_plugin.patches.run
{PRINT_REGISTRATION_COUNTS}
print(hasattr(msaf.process, "__wrapped__"), hasattr(msaf.io.save_estimations, "__wrapped__"))
"""
    assert python(code, MSAF_SCLUSTER_NO_HOOK="1").splitlines() == ["0 0", "False False"]


def test_id_is_accepted_as_msaf_default(write_audio, python):
    write_audio("song.wav", 8)
    Path("msafrc").write_text("[global]\ndefault_label_id = laplacian\n")
    python(
        "import msaf; msaf.process('song.wav', feature='laplacian')",
        MSAF_FLAGS="default_bound_id=laplacian",
        MSAFRC="msafrc",
    )
    sandbox = jams.load("estimations/song.jams").annotations[0].sandbox
    assert (sandbox.boundaries_id, sandbox.labels_id) == ("laplacian", "laplacian")


def test_msaf_runs_when_its_private_names_change(dataset, python):
    """A copy of MSAF, in which the private names that we use are renamed, and one algorithm is removed."""
    ignored = shutil.ignore_patterns("__pycache__", "foote")
    copy = shutil.copytree(Path(msaf.__file__).parent, Path("changed/msaf"), ignore=ignored)
    private = r"(?<=[. ])_(?=get_dataset_file|compute_|preprocess|audio|(framesync|est_beat|ann_beat)\w*_\w)"
    for path in copy.rglob("*.py"):
        path.write_text(re.sub(private, "_new_", path.read_text("utf-8")), "utf-8")
    code = """
import sys
sys.path.insert(0, "changed")
import msaf
assert hasattr(msaf.features.Features, "_new_compute_all_features")
for id, feature in (("sf", "pcp"), ("laplacian", "laplacian")):
    print(msaf.process("dataset", boundaries_id=id, feature=feature, n_jobs=1)[0][0][-1])
"""
    assert python(code).split() == ["96.0", "96.0"]


@pytest.mark.parametrize(
    "name", ["process", "eval.process", "run.process_track", "io.save_estimations", "features.Features.select_features"]
)
def test_patched_functions_are_picklable(name):
    function = attrgetter(name)(msaf)
    assert pickle.loads(pickle.dumps(function)) == function


def test_unpickling_worker_function_installs_hook(python):
    paths = [str(Path(sys.modules["msaf_scluster"].__file__).parents[1]), *sys.path]
    code = f"""
import pickle, sys
sys.path[:] = {paths}
pickle.loads({pickle.dumps(msaf.run.process_track)})
import msaf
{PRINT_REGISTRATION_COUNTS}
"""
    assert python(code, options=["-S"]) == "1 1"


@pytest.fixture
def collection(dataset, add_track):
    add_track(dataset, "another.flac", "AB")
    return dataset.resolve()


def test_parallel_results_equal_serial_results(collection):
    options = LAPLACIAN_IDS | {"feature": "laplacian"}
    for hier, score in ((False, "PWF"), (True, "t_measure10")):
        parallel, serial = (msaf.process(collection, hier=hier, n_jobs=n, **options) for n in (2, 1))
        np.testing.assert_equal(parallel, serial)
        scores = msaf.eval.process(collection, hier=hier, n_jobs=2, **options)
        assert scores.track_id.tolist() == ["another", "song"]
        assert scores[score][1] > 0.3


def test_dask_results_equal_serial_results(collection):
    options = LAPLACIAN_IDS | {"feature": "laplacian"}
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None), joblib.parallel_config("dask"):
        remote = msaf.process(collection, **options)
    np.testing.assert_equal(remote, msaf.process(collection, n_jobs=1, **options))


def test_concurrent_processes_keep_separate_results(write_audio):
    """Both songs have one name, so the runs contend for the cache and for the estimations."""
    code = """
import sys, msaf
seconds = int(sys.argv[1])
def run(levels):
    config = {"lap_levels": levels, "lap_types": seconds}
    times, _ = msaf.process(f"{seconds}/song.wav", False, "mfcc", boundaries_id="laplacian", config=config)
    assert times[-1] == seconds
run(1)
print(flush=True)
input()
for levels in range(1, 7):
    run(levels)
"""
    processes = []
    for seconds in (7, 8):
        write_audio(f"{seconds}/song.wav", seconds)
        command = [sys.executable, "-c", code, str(seconds)]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    for child in processes:
        child.stdout.readline()
    for child in processes:
        child.stdin.write(b"\n")
        child.stdin.flush()
    for child in processes:
        child.communicate()
        assert child.returncode == 0
    for seconds in (7, 8):
        saved = jams.load(msaf.io.FileStruct(f"{seconds}/song.wav").est_file)
        assert [annotation.sandbox.lap_types for annotation in saved.annotations] == [seconds] * 6
    assert "mfcc" in json.loads(Path(msaf.config.features_tmp_file).read_text())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(
    ("feature", "output_name"), [("tempogram", "features/song.json"), ("pcp", "estimations/song.jams")]
)
def test_kill_during_write_preserves_previous_file(dataset, run_process, feature, output_name):
    previous_result = run_process(dataset)
    before = (dataset / output_name).read_bytes()
    code = f"""
import resource, signal, sys, msaf
def limit_file_size(event, arguments):  # The kernel kills a process whose file exceeds this size.
    if event == "open" and ".partial" in str(arguments[0]):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
sys.addaudithook(limit_file_size)
msaf.process("dataset", feature={feature!r}, hier=True, n_jobs=1, **{LAPLACIAN_IDS})
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode < 0
    assert [path.stat().st_size for path in (dataset / output_name).parent.glob(".partial*")] == [500]
    assert (dataset / output_name).read_bytes() == before
    np.testing.assert_equal(run_process(dataset), previous_result)


@pytest.mark.parametrize("removed_name", ["features_tmp_file", "FeatureParamsError", "AddConfigVar"])
def test_hook_failure_does_not_stop_import(python, removed_name):
    """MSAF 1.0.0 has another configuration system, no feature cache and none of the cache's exceptions."""
    copy = shutil.copytree(Path(msaf.__file__).parent, Path("changed/msaf"), ignore=shutil.ignore_patterns("*.pyc"))
    for path in copy.rglob("*.py"):
        path.write_text(path.read_text("utf-8").replace(removed_name, "renamed"), "utf-8")
    code = """
import logging, sys
logging.basicConfig(stream=sys.stdout)
sys.path.insert(0, "changed")
import msaf
print("laplacian" in msaf.algorithms.__all__, hasattr(msaf.process, "__wrapped__"))
"""
    output = python(code)
    is_supported = removed_name == "AddConfigVar"
    assert output.endswith(f"{is_supported} {is_supported}")
    assert ("does not support this version" in output) != is_supported


def test_default_features_of_one_file_load_no_numba(write_audio, python):
    write_audio("song.wav", 20)
    code = f"import msaf, sys; msaf.process('song.wav', **{LAPLACIAN_IDS}); print('numba' in sys.modules)"
    assert python(code) == "False"


def test_reused_workers_resolve_relative_paths_in_current_directory(write_audio, monkeypatch):
    for directory, duration in ((Path("first").absolute(), 4), (Path("second").absolute(), 5)):
        write_audio(directory / "dataset/audio/song.wav", duration)
        monkeypatch.chdir(directory)
        config = {"lap_model": shutil.copy(DEFAULT_MODEL_PATH, f"{duration}.npz"), "feature": "laplacian"}
        ((times, _),) = msaf.process("dataset", n_jobs=2, config=config, **LAPLACIAN_IDS)
        assert times[-1] == duration
        sandbox = jams.load("dataset/estimations/song.jams").annotations[0].sandbox
        assert sandbox.lap_model == f"{duration}.npz"
