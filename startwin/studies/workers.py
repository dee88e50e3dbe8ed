"""Running jobs on local processes or on Dask. Both yield each job as it ends, with its error if it failed."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait

from startwin.studies.jobs import do_job
from startwin.studies.plan import Job
from startwin.studies.store import Store
from startwin_core.errors import InputError

Outcomes = Generator[tuple[Job, BaseException | None], None, None]
CONNECT_TIMEOUT_S = 10


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def on_processes(jobs: list[Job], store: Store, count: int) -> Outcomes:
    """Each worker is a pool of its own, since a process that dies takes its whole pool with it."""
    waiting, others = deque(jobs), set(multiprocessing.active_children())
    running: dict[Future, tuple[Job, ProcessPoolExecutor]] = {}
    idle: list[ProcessPoolExecutor] = []
    try:
        while waiting or running:
            while waiting and len(running) < count:
                pool = (
                    idle.pop() if idle else ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)
                )
                job = waiting.popleft()
                running[pool.submit(do_job, job, store)] = job, pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                if future.exception():
                    pool.shutdown()
                else:
                    idle.append(pool)
                yield job, future.exception()
    finally:
        for pool in idle:
            pool.shutdown(wait=False)
        for worker in set(multiprocessing.active_children()) - others if running else ():
            worker.kill()


def on_dask(jobs: list[Job], store: Store, address: str) -> Outcomes:
    """Dask gives the job of a lost worker to another. Workers must see the study's folder under the same path."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask. In startwin's folder, run: pip install '.[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}).") from None
    with client:
        futures = {
            client.submit(_do_shared_job, job, store, pure=False, priority=-place): job
            for place, job in enumerate(jobs)
        }
        for future in as_completed(futures, loop=client.loop):
            yield (
                futures[future],
                RuntimeError("the scheduler cancelled it") if future.cancelled() else future.exception(),
            )


def _do_shared_job(job: Job, store: Store) -> None:
    if not store.folder.is_dir():
        raise InputError(f"The worker cannot see {store.folder}. Put --out on a file system that the workers share.")
    do_job(job, store)
