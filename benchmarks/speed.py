"""Every speed benchmark beside its peer, in one run, as a Markdown table. Run it on a quiet machine."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import commands
import learning
import radio
import scaling
import stepping
import torch
from timing import Row

from sumo_networks.site import BUILT_IN, load_site

if __name__ == "__main__":
    with TemporaryDirectory() as name:
        scratch = Path(name)
        groups = {
            "slots": stepping.slots,
            "frames": stepping.frames,
            "rays": lambda: stepping.rays(site),
            "radio": lambda: [*radio.zero_forcing(), *radio.best_phases()],
            "release": lambda: learning.beside_the_release(scratch),
            "paper": lambda: learning.papers_training(scratch),
            "target": learning.time_to_target,
            "scaling": lambda: [*scaling.evaluation(scratch), *scaling.buildings(site)],
            "memory": lambda: learning.default_training(scratch, "cpu"),
            "commands": lambda: [
                *commands.second_evaluation(scratch),
                *commands.long_scenario(scratch),
                *commands.large_surface(scratch),
            ],
            "jobs": lambda: scaling.study_jobs(scratch),
            "gpu": lambda: [*stepping.gpu_slots(), *learning.default_training(scratch, "cuda")],
        }
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--site", default=BUILT_IN, help="whose buildings the rays meet")
        parser.add_argument("--only", nargs="+", choices=groups, help="default: all, and gpu if there is one")
        options = parser.parse_args()
        site = load_site(options.site)
        print("|", " | ".join(map(str.capitalize, Row._fields)), "|\n" + "|---" * len(Row._fields) + "|")
        for group in options.only or [group for group in groups if group != "gpu" or torch.cuda.is_available()]:
            for row in groups[group]():
                print("|", " | ".join(row), "|", flush=True)
