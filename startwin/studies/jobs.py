"""Doing one job, in whichever process it lands."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from agents.registry import is_own
from startwin.playing.controllers import NamedController
from startwin.playing.evaluation import play_test
from startwin.playing.flights import FlightRecorder
from startwin.playing.world import open_world
from startwin.runs import POLICY_FILE, RUN_FILE
from startwin.runs.folder import Run
from startwin.runs.training import train
from startwin.studies.plan import Job
from startwin.studies.store import Store
from startwin.users_code.loading import forgetting_user_code
from startwin.users_code.own_policy import allow
from startwin.users_code.sources import fingerprint
from startwin_core.code_digest import code_digest
from startwin_core.errors import InputError, StartwinError
from startwin_core.storage import atomic_path


def is_finished(job: Job, store: Store) -> bool:
    trained = not job.run or store.run_folder(job.run).exists()
    return trained and all(store.result_file(name).is_file() for name in job.evaluations)


def set_damaged_aside(job: Job, store: Store) -> Iterator[InputError]:
    """Yield each fault in what the job has stored. The job is then unfinished, and makes that part again."""
    loaders: dict[Path, Callable[[], object]] = {
        store.result_file(name): partial(store.load_result, name) for name in job.evaluations
    }
    if job.run:
        folder = store.run_folder(job.run)
        loaders[folder] = lambda: Run.open(folder).check_policy()
    for path in filter(Path.exists, loaders):
        try:
            loaders[path]()
        except InputError as error:
            store.set_aside(path)
            yield error


@forgetting_user_code()
def do_job(job: Job, store: Store) -> None:
    """Whatever is stored already is skipped."""
    torch.set_num_threads(1)  # Jobs share the cores, and a result must not depend on how many there are.
    torch.set_flush_denormal(True)
    _require_planned_code(job)
    run = None
    if job.run:
        folder = store.run_folder(job.run)
        if is_own(job.config.agent):  # The plan has checked that the user named it.
            allow(job.config.agent)
        if not folder.exists():
            with atomic_path(folder) as draft:
                if job.trained:
                    draft.mkdir()
                    for name in (RUN_FILE, POLICY_FILE):
                        shutil.copyfile(job.trained / name, draft / name)
                else:
                    train(job.config, draft, device=job.device, quiet=True, checkpoints=False)
                _require_planned_code(job)
        run = Run.open(folder)
    for name, evaluation in job.evaluations.items():
        if not store.result_file(name).is_file():
            named, config = NamedController(job.controller, run, evaluation.refine), evaluation.config
            recorder = FlightRecorder()
            with open_world(config, job.device) as world:
                result = play_test(named, config, world, evaluation.episodes, "recorded", [recorder], quiet=True)
            _require_planned_code(job)
            store.save_result(name, result.metrics, config.episode_limits, recorder.flights)


def _require_planned_code(job: Job) -> None:
    """Nothing may be stored under the name of other code than made it."""
    if code_digest(__name__) != job.code:
        raise StartwinError(
            "Its worker has other startwin code than the study began with. Run the study again, on new workers."
        )
    for address, planned in job.user_code.items():
        if planned and fingerprint(address) != planned:
            raise StartwinError(f"{address} has changed since the study began. Run the study again.")
