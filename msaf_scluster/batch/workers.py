"""Run jobs in local worker processes or on a Dask cluster, isolating each job's failure from the others."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, as_completed
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from .. import notices
from ..errors import InputError

if TYPE_CHECKING:
    from distributed import Client

# A song's matrices are too small to gain from threads, which on a busy machine cost several times the work itself.
# With one thread, sums are also rounded identically in every process, so results do not depend on --jobs.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
PARENT_POLL_SECONDS = 0.25
CONNECT_TIMEOUT_SECONDS = 10
FIRST_WORKER_TIMEOUT_SECONDS = 60

type Job[Result] = Callable[[], Result]
# A job's index and its return value, or None if the job terminated its process.
type Outcomes[Result] = Generator[tuple[int, Result | None]]


def run_jobs[Result](
    jobs: Sequence[Job[Result]],
    *,
    processes: int | None = None,
    scheduler: str | None = None,
    ordered: bool = False,
) -> Iterator[tuple[int, Result | InputError]]:
    """Run jobs in other processes, and reissue their warnings in this one.

    Parameters
    ----------
    jobs : sequence of callable
        Picklable functions without arguments. Their paths must be absolute, since a cluster's workers have their own
        working directories.
    processes : int, optional
        Number of local worker processes. By default, one for each core.
    scheduler : str, optional
        Address of a Dask scheduler to use instead of local processes.
    ordered : bool
        Yield in the order of `jobs` instead of the order of completion.

    Yields
    ------
    index : int
        Index into `jobs`.
    result : object or InputError
        The job's return value, or an error if it raised or terminated its process.
    """
    if not jobs:
        return
    guarded_jobs = [partial(_run_job, job) for job in jobs]
    if scheduler:
        outcomes = _run_on_cluster(guarded_jobs, scheduler, ordered)
    else:
        outcomes = _run_locally(guarded_jobs, processes, ordered)
    with closing(outcomes):
        for index, outcome in outcomes:
            if outcome is None:
                yield index, InputError("the worker process terminated abruptly, possibly for lack of memory")
                continue
            result, warnings = outcome
            for warning in warnings:
                notices.emit_warning(warning)
            yield index, result


def _run_job[Result](job: Job[Result]) -> tuple[Result | InputError, list[str]]:
    """Return the job's result or error, and its warnings."""
    warnings: list[str] = []
    try:
        with notices.redirect_warnings(warnings.append):
            return job(), warnings
    except InputError as error:
        return error, warnings
    except Exception as error:  # No failure of one song may stop the thousands after it.
        return InputError(f"{type(error).__name__}: {error}"), warnings


def _run_locally[Result](jobs: Sequence[Job[Result]], process_count: int | None, ordered: bool) -> Outcomes[Result]:
    """Run jobs in a process pool, and in a new one whenever a worker terminates."""
    from joblib import cpu_count

    if multiprocessing.current_process().daemon:  # A task queue's worker, for example, may not start processes.
        yield from enumerate(job() for job in jobs)
        return
    process_count = min(process_count or cpu_count(), len(jobs))
    pending = dict(enumerate(jobs))
    while pending:
        with suppress(BrokenExecutor):
            yield from _run_in_pool(pending, list(pending), process_count, ordered)
        # Jobs remain only if a worker terminated. Those that were running are retried alone, to identify the cause.
        for index in list(pending)[:process_count]:
            try:
                yield from _run_in_pool(pending, [index], 1, ordered)
            except BrokenExecutor:
                del pending[index]
                yield index, None


def _run_in_pool[Result](
    pending: dict[int, Job[Result]], indices: list[int], process_count: int, ordered: bool
) -> Outcomes[Result]:
    """Run the jobs at `indices`, removing each from `pending` as it is yielded.

    `joblib.Parallel` would run a single worker's jobs in this process, and the standard library's pool would import
    the caller's main module again. The pool that joblib is built on does neither.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        process_count, initializer=_initialize_worker, initargs=(os.getpid(),), env=SINGLE_THREAD_ENVIRONMENT
    )
    try:
        futures = {pool.submit(pending[index]): index for index in indices}
        for future in list(futures) if ordered else as_completed(futures):
            result = future.result()
            index = futures.pop(future)
            del pending[index]
            yield index, result
    finally:
        pool.shutdown(kill_workers=True)


def _initialize_worker(parent_pid: int) -> None:
    """Ignore Ctrl-C, which reaches the whole process group: the parent stops the workers, without tracebacks."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent does. A killed parent cannot stop its workers, which would continue to write results."""
    parent = multiprocessing.parent_process()
    if os.name == "nt" and parent:  # On Windows, an orphan's parent pid does not change.
        parent.join()
    else:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)


def _run_on_cluster[Result](jobs: Sequence[Job[Result]], address: str, ordered: bool) -> Outcomes[Result]:
    """Connect to the Dask scheduler at `address`, and run the jobs there."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler requires Dask: pip install 'msaf-scluster[dask]'") from None

    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It also logs the errors raised here.
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: cannot connect to a Dask scheduler: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            message = f"{address}: no worker joined the Dask cluster within {FIRST_WORKER_TIMEOUT_SECONDS} s"
            raise InputError(message) from None
        try:
            yield from _gather_cluster_outcomes(client, jobs, ordered)
        except CancelledError, OSError:
            raise InputError(f"{address}: the Dask scheduler stopped or cancelled the jobs") from None


def _gather_cluster_outcomes[Result](client: Client, jobs: Sequence[Job[Result]], ordered: bool) -> Outcomes[Result]:
    """Dask fails every job that a terminated worker held. Each is retried alone, to identify the cause."""
    import distributed

    def retry_job(index: int) -> tuple[int, Result | None]:
        try:
            return index, client.submit(_call_job, jobs[index], pure=False).result()
        except distributed.KilledWorker:
            return index, None

    pending = {future: index for index, future in enumerate(client.map(_call_job, jobs, pure=False))}
    retry_indices = []
    for future in list(pending) if ordered else distributed.as_completed(pending, loop=client.loop):
        index = pending.pop(future)
        try:
            result = future.result()
        except distributed.KilledWorker:
            if ordered:
                with client.as_current():
                    distributed.wait(list(pending))
                yield retry_job(index)
            else:
                retry_indices.append(index)
        else:
            future.release()
            yield index, result
    yield from map(retry_job, retry_indices)


def _call_job[Result](job: Job[Result]) -> Result:
    """Call `job`. Dask names its tasks after this function."""
    return job()
