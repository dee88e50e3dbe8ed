"""Running a study to its end."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from startwin.playing.world import usable_device
from startwin.runs.folder import package_versions
from startwin.studies.jobs import is_finished, set_damaged_aside
from startwin.studies.outputs.files import write_outputs
from startwin.studies.plan import plan, shortened
from startwin.studies.schema import read_study, study_path
from startwin.studies.store import STUDY_FILE, Manifest, Store
from startwin.studies.workers import on_dask, on_processes
from startwin.text.terminal import progress, tell
from startwin_core.errors import InputError, StartwinError
from startwin_core.helper import usable_cores
from startwin_core.storage import DamagedError, claim, require_unused
from startwin_core.trees import flatten
from sumo_networks.site import load_site


def run_study(
    name: str,
    out: Path,
    quick: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
) -> bool:
    """Do whatever `out` does not hold yet, and write the outputs. Returns whether every job succeeded."""
    if jobs and scheduler:
        raise InputError("--jobs counts local processes; with --scheduler, the cluster decides. Give one of them.")
    if not scheduler:
        usable_device(device)
    path = study_path(name)
    study = shortened(read_study(path)) if quick else read_study(path)
    rows, all_jobs = plan(study, path, quick, device)
    sites = {site for job in all_jobs for site in (job.config.site, *job.config.more_sites)}
    credits = " ".join(sorted({load_site(site).info.attribution for site in sites}))
    first = next(job.evaluations[rows[0].result].config for job in all_jobs if rows[0].result in job.evaluations)
    settings = flatten(first.model_dump(mode="json", exclude={"site", "more_sites", "agent", "seed"}))
    manifest, store = Manifest(study, quick, rows, credits, package_versions(), {}, settings), Store(out.resolve())
    if not (out / STUDY_FILE).is_file():
        require_unused(out)
    with claim(out):
        earlier = _begin(store, manifest)
        for fault in (fault for job in all_jobs for fault in set_damaged_aside(job, store)):
            tell(f"{fault} It is made again.")
        todo, failures = [job for job in all_jobs if not is_finished(job, store)], {}
        tell(f"{len(all_jobs)} jobs, of which {len(all_jobs) - len(todo)} are finished already.")
        for address in sorted({name for job in all_jobs for name, known in job.user_code.items() if not known}):
            tell(f"{address} may read other files, so nothing that it made before is reused.")
        cores = usable_cores()
        if jobs and jobs > cores:
            tell(f"Running {cores} jobs at a time, since there are only that many cores.")
        outcomes = (
            on_dask(todo, store, scheduler) if scheduler else on_processes(todo, store, min(jobs or cores, cores))
        )
        with closing(outcomes), progress("Jobs", len(todo)) as advance:
            for job, error in outcomes:
                if error and not is_finished(job, store):
                    failures[job.title] = (
                        str(error) if isinstance(error, StartwinError) else f"{type(error).__name__}: {error}"
                    )
                    tell(f"Failed: {job.title}. {failures[job.title]}")
                advance(note=job.title)
        store.remove_drafts()
        if {row.result for row in earlier.rows} - {row.result for row in rows}:
            tell(f"The outputs of the study as it was are kept in {store.keep_earlier()}.")
        for site in study.sites:
            store.save_map(load_site(site))
        store.save_manifest(replace(manifest, failures=failures))
        with store.replacing_outputs():
            print(write_outputs(out))
    return not failures


def _begin(store: Store, manifest: Manifest) -> Manifest:
    """The folder's manifest. One that is there already stays until the jobs end, as its outputs do."""
    if (store.folder / STUDY_FILE).is_file():
        try:
            earlier = store.load_manifest()
        except DamagedError as error:
            tell(f"{error} It is made again, and the outputs so far are kept in {store.keep_earlier()}.")
        else:
            if manifest.quick and not earlier.quick:
                raise InputError(
                    f"{store.folder} holds a full study, whose tables a smoke run would replace. Choose another --out."
                )
            return earlier
    store.save_manifest(manifest)
    return manifest
