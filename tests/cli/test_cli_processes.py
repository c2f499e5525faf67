"""Commands in real processes: parallel and concurrent runs, signals, pipes, a terminal, and a Dask cluster."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import pytest

from msaf_scluster import Structure, tabulate
from msaf_scluster.segmentation.neural.model_file import DEFAULT_MODEL_PATH

SONG_COUNT = 24
SEGMENT_COMMAND = [sys.executable, "-m", "msaf_scluster", "segment"]
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Port 8787")]


@pytest.fixture
def library(add_song):
    for index in range(SONG_COUNT):
        add_song(f"music/{index:02}.wav", 4 + index % 3)


def start_segment(line):
    return subprocess.Popen(
        [*SEGMENT_COMMAND, "-f", "json", *line.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # If the tests are a background job, they have inherited an ignored SIGINT.
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )


def start_cluster(worker_count, thread_count):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=worker_count, threads_per_worker=thread_count, host="127.0.0.1", dashboard_address=None
    )


def read_durations():
    return [round(Structure.load(path).duration) for path in sorted(Path("out").rglob("*.json"))]


@pytest.mark.parametrize("line", ["--version", "--help", "segment --help", "view -h", "compare --help"])
def test_help_imports_no_large_library(line):
    command = [sys.executable, "-X", "importtime", "-m", "msaf_scluster", *line.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "msaf-scluster" in result.stdout
    modules = {row.split("|")[-1].strip() for row in result.stderr.splitlines()}
    assert not modules & {"numpy", "msaf", "joblib", "rich.console"}


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_whole_results_and_resumes(library, run_cli, signal_number):
    with start_segment("music -o out -j 2") as process:
        process.stdout.readline()
        os.killpg(process.pid, signal_number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if signal_number == signal.SIGINT else -signal.SIGKILL)
    assert 0 < len(read_durations()) < SONG_COUNT
    result = run_cli("segment music -o out -f json")
    assert result.status == 0
    assert " 0 already" not in result.err
    assert read_durations() == [4, 5, 6] * (SONG_COUNT // 3)


def test_workers_exit_when_their_parent_is_killed(library):
    with start_segment("music -o out -j 2") as process:
        process.stdout.readline()
        process.kill()
        process.communicate(timeout=30)  # The pipes stay open until the workers exit.
    assert process.returncode == -signal.SIGKILL


def test_worker_and_main_process_write_identical_results(add_song, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    add_song("music/a.wav", 64)
    add_song("music/b.wav", 4)
    for process in [start_segment("music/a.wav -o serial.json"), start_segment("music -o parallel -j 2")]:
        process.communicate()
    assert Path("serial.json").read_bytes() == Path("parallel/a.json").read_bytes()


def test_concurrent_runs_get_different_result_names(add_song):
    for index in range(8):
        add_song(f"first/{index}.wav", 4)
        add_song(f"second/{index}.wav", 5)
    for process in [start_segment("first -o out -j 1"), start_segment("second -o out -j 1")]:
        process.communicate()
        assert process.returncode == 0
    assert sorted(read_durations()) == [4] * 8 + [5] * 8


def test_relative_paths_work_in_workers_after_a_change_of_directory(add_song):
    for directory in ("first", "second"):
        add_song(f"{directory}/music/a.wav", 4)
        add_song(f"{directory}/music/b.wav", 5)
        shutil.copy(DEFAULT_MODEL_PATH, f"{directory}/{directory}.npz")
        with chdir(directory):
            rows = tabulate("music", "all.csv", model=f"{directory}.npz", jobs=2)
        assert [(row["duration"], row["error"]) for row in rows] == [(4, None), (5, None)]


def test_recording_can_be_piped_to_standard_input(add_song, run_cli):
    content = add_song("a.wav", 6).read_bytes()
    result = subprocess.run([*SEGMENT_COMMAND, "-", "-f", "lab"], input=content, capture_output=True, check=True)
    assert result.stdout.decode() == run_cli("segment a.wav -f lab").out


def test_file_on_standard_input_is_not_replaced_even_with_force(add_song):
    song = add_song("a.wav", 4)
    original = song.read_bytes()
    with song.open("rb") as file:
        result = subprocess.run([*SEGMENT_COMMAND, "-", "-o", song, "--force"], stdin=file, capture_output=True)
    assert b"is an input" in result.stderr
    assert song.read_bytes() == original


@pytest.mark.parametrize(("delay_seconds", "is_shown"), [(0, True), (1000, False)])
def test_progress_bar_appears_on_a_terminal_after_a_delay(add_song, delay_seconds, is_shown):
    add_song("[red]a.wav", 64)
    code = f"from msaf_scluster import cli; cli.reporting.PROGRESS_DELAY_SECONDS = {delay_seconds}; cli.main()"
    terminal, device = pty.openpty()
    command = [sys.executable, "-c", code, "segment", "[red]a.wav", "-f", "lab"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=device, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(device)
        screen = b""
        with suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as file:  # Linux raises EIO at the end.
            for chunk in iter(partial(file.read, 4096), b""):
                screen += chunk
        assert process.stdout.read().startswith(b"0.0")
    assert (b"[red]a.wav" in screen and b"of 1:04" in screen) == is_shown


def test_cluster_finishes_after_losing_a_worker(library):
    with start_cluster(2, 1) as cluster:
        worker_pid = cluster.workers[0].pid
        with start_segment(f"music -o out --scheduler {cluster.scheduler_address}") as process:
            process.stdout.readline()
            os.kill(worker_pid, signal.SIGKILL)
            assert len(list(Path("out").glob("*.json"))) < SONG_COUNT
            _, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
        assert any("call_job" in prefix for prefix in cluster.scheduler.task_prefixes)
    assert read_durations() == [4, 5, 6] * (SONG_COUNT // 3)


def test_table_from_a_cluster_resumes_locally(add_song, run_cli):
    for seconds in (4, 5, 6):
        add_song(f"music/{seconds}.wav", seconds)
    with start_cluster(1, 2) as cluster:
        assert run_cli(f"segment music -o all.jsonl --scheduler {cluster.scheduler_address}").status == 0
    assert [json.loads(line)["duration"] for line in Path("all.jsonl").read_text().splitlines()] == [4, 5, 6]
    assert run_cli("segment music -o all.jsonl").err.startswith("0 songs done, 3 already")
