"""From a study to its jobs. Every training and result is named by a hash of all that it depends on."""

import hashlib
import json
import uuid
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import product
from pathlib import Path
from typing import Any

from agents.registry import is_own, short_name
from startwin.config.compose import Config, compose, located
from startwin.config.refusals import Usage, meant_keys, refuse_faults
from startwin.playing.controllers import idle_in_play
from startwin.runs.folder import package_versions
from startwin.studies.schema import REFERENCE, Study, Variation
from startwin.studies.schemes import Contender
from startwin.users_code.sources import fingerprint
from startwin_core.code_digest import code_digest
from startwin_core.errors import InputError
from startwin_core.trees import flatten, merge
from sumo_networks.site import load_site
from twin.scene import Scene

QUICK_EPISODES = 8
QUICK_SETTINGS = {
    "learner": {
        "episodes": 42,
        "updates": 150,
        "side_by_side": 7,
        "warm_up_slots": 0,
        "validation_episodes": 12,
        "validations": 3,
    },
    "optimiser": {"steps": 5, "calibration_episodes": 12},
}
_NOT_SWEPT = {
    "site": "the study's 'sites'",
    "seed": "the study's 'seeds'",
    "agent": "the study's 'schemes'",
    **dict.fromkeys(("learner", "vary", "preset", "more_sites"), "[[variations]], since a sweep only evaluates"),
}
"""Keys that a row has a column for, or that only a training reads, and what to use instead."""


@dataclass(frozen=True)
class Row:
    """One line of results.csv, before its numbers."""

    site: str
    variation: str
    scheme: str
    seed: int
    sweep: str
    value: int | float | str
    result: str
    """The name of the stored metrics."""
    run: str | None
    """The name of the training, if the scheme learns."""


@dataclass(frozen=True)
class Evaluation:
    result: str
    config: Config
    refine: int
    episodes: int


@dataclass
class Job:
    """One controller under one seed: its training if it learns, then its evaluations."""

    title: str
    controller: str
    config: Config
    device: str
    run: str | None
    code: str
    """The hash of our code that its names hold."""
    trained: Path | None = None
    """A run that takes the place of its training."""
    user_code: dict[str, str | None] = field(default_factory=dict)
    """The fingerprint of each FILE.py:NAME that it uses; None where nothing that it made can be reused."""
    evaluations: dict[str, Evaluation] = field(default_factory=dict)


def shortened(study: Study) -> Study:
    return study.model_copy(update={"seeds": study.seeds[:1], "episodes": QUICK_EPISODES})


def plan(study: Study, path: Path, quick: bool, device: str = "cpu") -> tuple[list[Row], list[Job]]:
    """Every setting is validated here, before anything runs."""
    site_digest = cache(lambda site: load_site(site).digest)
    traces_under = cache(lambda site, settings: Scene(load_site(site), settings).law_checksums)
    our_code, versions, this_once = code_digest(__name__), package_versions(), uuid.uuid4().hex
    user_code = cache(fingerprint)
    names = [load_site(site).info.name for site in study.sites]
    if len(set(names)) < len(names):
        raise InputError(f"{path}: two sites have the same name. Build one again with another --name.")

    def identity(name: str | None) -> str | None:
        """What identifies a controller, reward or law. One that may read any file is new every time."""
        return (user_code(name) or this_once + name) if name and is_own(name) else name

    def traces(site: str, config: Config) -> list[str]:
        return traces_under(site, config.twin) if config.reads_trace else []

    def digest(config: Config, *more: Any, ignoring: str) -> str:
        content = config.model_dump(mode="json", exclude={"site", "more_sites", "code", "agent", ignoring})
        sites = [site_digest(site) for site in (config.site, *config.more_sites)]
        sites += [checksum for site in (config.site, *config.more_sites) for checksum in traces(site, config)]
        code = [identity(address) for _, address in config.code]
        terms = [our_code, versions, device.partition(":")[0], content, sites, code, more]
        return hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).hexdigest()[:20]

    rows: list[Row] = []
    jobs: dict[str, Job] = {}
    usage, contenders = Usage(), {scheme: Contender.of(scheme, path) for scheme in study.schemes}
    for (site, site_name), variation, scheme, seed in product(
        zip(study.sites, names, strict=True), study.all_variations, study.schemes, study.seeds
    ):
        if not variation.covers(scheme):
            continue
        contender = contenders[scheme]
        controller, refine, learns = contender.controller, contender.refine, bool(contender.agent)
        layers = [
            {"preset": study.preset},
            study.set,
            *(item.set for item in study.adjust if item.covers(scheme)),
            variation.set,
        ]
        own = {"site": site, "seed": seed, "agent": contender.agent or "hcsac"}
        asked = reduce(merge, (located(layer, path) for layer in layers))
        if fixed := asked.keys() & own.keys():
            raise InputError(
                f"{path}: '{fixed.pop()}' comes from the study's sites, seeds and schemes, and cannot be set."
            )
        config = compose(merge(asked | own, QUICK_SETTINGS if quick else {}), source=str(path))
        refuse_faults(config, bool(config.code.channel_law), source=str(path))
        meant = meant_keys(asked, compose({"preset": config.preset}))
        key = digest(
            config,
            identity(contender.code),
            contender.run.digest if contender.run else short_name(controller),
            ignoring="optimiser",
        )
        title = f"{scheme.removesuffix(f'+refine{refine}')}, seed {seed}, {variation.name}, on {site_name}"
        trained = contender.run.folder if contender.run else None
        job = jobs.setdefault(key, Job(title, controller, config, device, key if learns else None, our_code, trained))
        for sweep, value, changes in _points(study, variation, scheme, path):
            point = config.swept(changes, source := f"{path}, sweep '{sweep}'")
            swept = flatten(changes)
            usage.note(str(path), meant, point.idle(meant))
            usage.note(
                source, swept, point.idle(swept) | idle_in_play(swept, point, contender.agent or controller, refine)
            )
            result = digest(point, key, refine, study.episodes, ignoring="learner")
            job.evaluations[result] = Evaluation(result, point, refine, study.episodes)
            job.user_code |= {name: user_code(name) for name in _addresses(contender, config, point)}
            rows.append(Row(site_name, variation.name, scheme, seed, sweep, value, result, job.run))
        try:
            contender.require_fit(config, [each.config for each in job.evaluations.values()])
        except InputError as error:
            raise InputError(f"{path}, scheme '{scheme}': {error}") from None
    usage.refuse_unused()
    # The longest first, so that no core idles at the end.
    return rows, sorted(jobs.values(), key=lambda job: -job.config.learner.updates * bool(job.run and not job.trained))


def _addresses(contender: Contender, *configs: Config) -> list[str]:
    """The user's code that these name."""
    return [name for name in (contender.code, *(name for config in configs for _, name in config.code)) if name]


def _points(
    study: Study, variation: Variation, scheme: str, path: Path
) -> list[tuple[str, int | float | str, dict[str, Any]]]:
    points: list[tuple[str, int | float | str, dict[str, Any]]] = [(REFERENCE, "", {})]
    for sweep in (sweep for sweep in study.sweeps if sweep.applies(variation, scheme)):
        for key in (*sweep.keys, *sweep.along):
            if instead := _NOT_SWEPT.get(key.split(".")[0]):
                raise InputError(f"{path}: a sweep cannot change '{key}'. Use {instead}.")
        points += [(sweep.name, value, located(sweep.changes_at(at), path)) for at, value in enumerate(sweep.values)]
    return points
