"""One study with `--jobs 1` and with `--jobs 2`, each from an empty trace cache."""

from pathlib import Path
from tempfile import TemporaryDirectory

from timing import STARTWIN, measure

STUDY = """
schemes = ["hcsac"]
seeds = [0, 1]
episodes = 50
set.learner = { episodes = 320, updates = 900, validation_episodes = 48, validations = 2 }
"""

if __name__ == "__main__":
    seconds = {}
    for jobs in (1, 2):
        with TemporaryDirectory() as scratch:
            (Path(scratch) / "study.toml").write_text(STUDY)
            command = [*STARTWIN, "study", "study.toml", "--out=out", f"--jobs={jobs}"]
            seconds[jobs], _ = measure(*command, cwd=Path(scratch), variables={"STARTWIN_CACHE": f"{scratch}/cache"})
    print(f"--jobs 2 is {seconds[1] / seconds[2]:.2f} times as fast as --jobs 1")
