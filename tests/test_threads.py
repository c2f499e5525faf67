"""The BLAS thread limit in a program that uses threads and forks."""

import os

import pytest

FORK_SCRIPT = """
import os, signal, threading, numpy, threadpoolctl
from msaf_scluster import threads

def get_thread_counts():
    return {{pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}}

def hold_limit():
    with threads.limit_blas_threads(), {lock}:
        limit_entered.set()
        fork_finished.wait(1)

threadpoolctl.threadpool_limits(2, "blas")
limit_entered = threading.Event()
fork_finished = threading.Event()
threading.Thread(target=hold_limit).start()
limit_entered.wait()
child_pid = os.fork()
if not child_pid:
    signal.alarm(10)
    with threads.limit_blas_threads():
        limited_counts = get_thread_counts()
    os._exit((limited_counts, get_thread_counts()) != ({{1}}, {{2}}))
fork_finished.set()
print(os.waitpid(child_pid, 0)[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("lock", ["threads._lock", "threading.Lock()"], ids=["lock held", "limit held"])
def test_forked_child_can_set_and_lift_limit_held_by_another_thread(python, lock):
    assert python(FORK_SCRIPT.format(lock=lock)) == "0"
