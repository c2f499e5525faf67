"""Jobs in real worker processes, and on a Dask cluster on loopback."""

import multiprocessing
import os
import signal
from functools import partial

import pytest

from msaf_scluster import notices
from msaf_scluster.batch.workers import run_jobs

pytestmark = pytest.mark.slow


def test_worker_warnings_are_reissued_in_the_parent():
    messages = []
    jobs = [partial(notices.emit_warning, "first"), partial(notices.emit_warning, "second")]
    with notices.redirect_warnings(messages.append):
        list(run_jobs(jobs, processes=2, ordered=True))
    assert messages == ["first", "second"]


def test_workers_ignore_sigint():
    assert dict(run_jobs([partial(signal.getsignal, signal.SIGINT)])) == {0: signal.SIG_IGN}


@pytest.mark.parametrize(("process_count", "ordered"), [(1, False), (2, False), (2, True)])
def test_job_that_kills_its_process_fails_alone(process_count, ordered):
    jobs = [partial(os._exit if index == 3 else abs, index) for index in range(8)]
    results = list(run_jobs(jobs, processes=process_count, ordered=ordered))
    assert "terminated abruptly" in str(dict(results)[3])
    other_results = [result for result in results if result[0] != 3]
    assert (other_results if ordered else sorted(other_results)) == [(index, index) for index in range(8) if index != 3]


def test_only_job_may_kill_its_process():
    [(_, error)] = run_jobs([partial(os._exit, 1)])
    assert "terminated abruptly" in str(error)


def test_daemon_process_runs_its_jobs_itself(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert list(run_jobs([os.getpid] * 2)) == [(0, os.getpid()), (1, os.getpid())]


@pytest.mark.filterwarnings("ignore:Port 8787")
@pytest.mark.parametrize("ordered", [False, True])
def test_cluster_of_one_worker_runs_jobs_and_survives_one_that_kills_it(ordered):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"allowed_failures": 0}}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        [(_, worker_pid)] = run_jobs([os.getpid], scheduler=cluster.scheduler_address)
        assert worker_pid == cluster.workers[0].pid
        jobs = [partial(os._exit, 1), partial(abs, -1)]
        results = dict(run_jobs(jobs, scheduler=cluster.scheduler_address, ordered=ordered))
        cluster.wait_for_workers(1)  # Dask cannot close a worker while it restarts.
    assert "terminated abruptly" in str(results[0])
    assert results[1] == 1
