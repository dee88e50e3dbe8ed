"""Keeping what a controller tunes on validation episodes, so that no scenario is calibrated twice."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from agents.registry import is_own
from startwin.config.compose import Config
from startwin.runs.folder import package_versions
from startwin.users_code.sources import fingerprint
from startwin_core.code_digest import code_digest
from startwin_core.errors import InputError
from startwin_core.storage import cache_folder, read_record, write_record
from twin.scene import Scene

FORMAT = 2
Calibration = dict[str, Any]


def kept_calibration(
    controller: list[Any], code: list[str], config: Config, scene: Scene, calibrate: Callable[[], Calibration]
) -> Calibration:
    """`controller` identifies it, apart from any `code` of the user's. If that may read a file, nothing is kept."""
    addresses = [*code, *(address for _, address in config.code if address)]
    fingerprints = [fingerprint(address) if is_own(address) else None for address in addresses]
    if None in fingerprints:
        return calibrate()
    # Sums come out in another order on other devices and threads.
    machine = package_versions(), scene.device.type, torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()
    settings = config.model_dump(mode="json", exclude={"site", "more_sites"})
    terms = [code_digest(__name__), machine, controller, fingerprints, settings, scene.site.digest, scene.law_checksums]
    name = hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).hexdigest()[:32]
    path = cache_folder() / f"calibrations/{name}.json"
    with suppress(OSError, InputError):
        return read_record(path, FORMAT)
    write_record(path, FORMAT, found := calibrate())
    return found
