import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from startwin import demo
from tests.conftest import TINY, TINY_LIVE
from tests.towns import Town
from tests.twins import FIRST_URBAN

METRICS = ("secrecy_mbps", "delay_slots", "sop", "ssr", "energy_j", "dropped_packets", "reward")


def recompute(log, own_side):
    """The paper's equations in NumPy, from the log alone."""
    users = log["queue"].shape[-1]
    active, side = log["active"], log["reflect_side"]
    paths = log["h_air"].conj().astype(complex) * log["h_feeder"][:, :, None]
    reflected, transmitted = (
        np.abs(log["h_direct"] + (paths * log[name][:, :, None]).sum(-1)) ** 2
        for name in ("coeff_reflect", "coeff_transmit")
    )
    own = np.where(side, reflected, transmitted)
    heard = np.where(side[..., :users, None], reflected[..., None, users:], transmitted[..., None, users:])
    heard = own[..., None, users:] if own_side else heard
    power = log["power_w"].astype(float)[..., None]

    def rate(gain):
        return 1e7 * np.log2(1 + power * gain / ((power.sum(axis=-2, keepdims=True) - power) * gain + 10**-12.4))

    rates = rate(own[..., :users, None])[..., 0]
    secrecy = (rates - (rate(heard) * active[..., None, users:]).max(axis=-1)).clip(min=0)
    queue = ((log["queue"] - rates / 1.2e5).clip(min=0) + log["arrivals"])[:, :-1] * active[:, 1:, :users]
    speed = np.linalg.norm(np.diff(log["uav_xyz_m"], axis=1), axis=-1).astype(float)
    induced = np.sqrt(np.sqrt(1 + speed**4 / (4 * 4.03**4)) - speed**2 / (2 * 4.03**2))
    energy = 79.86 * (1 + 3 * speed**2 / 120**2) + 88.63 * induced + 0.5 * 0.6 * 1.225 * 0.05 * 0.503 * speed**3
    return rates, secrecy, queue, energy


@pytest.mark.parametrize("preset", ["urban", "paper"])
def test_every_result_can_be_recomputed_from_the_log(cli, tiny_run, tmp_path, preset):
    Town().build(tmp_path, size=300)
    faults = ["--set=radio.csi_error=0.1", "--set=surface.phase_bits=2", "--set=surface.reflect_efficiency=0.8"]
    faults += [f"--set={key}={json.dumps(value)}" for key, value in FIRST_URBAN.items()]
    result = cli(
        "eval", tiny_run, "--preset", preset, "--site=site", "--episodes=3", "--log=log.npz", "--json", *faults
    ).json
    log = dict(np.load(tmp_path / "log.npz"))
    rates, secrecy, queue, energy = recompute(log, own_side=preset == "urban")
    assert log["h_air"].shape == (3, 30, 8, 64)
    assert log["bs_xyz_m"][2] == (10 if preset == "urban" else 0)
    np.testing.assert_allclose(log["rate_bps"], rates, rtol=1e-3, atol=5)
    np.testing.assert_allclose(log["secrecy_bps"], secrecy, rtol=1e-3, atol=50)
    np.testing.assert_allclose(log["queue"][:, 1:], queue, atol=1e-2)
    np.testing.assert_allclose(log["energy_j"], energy, rtol=1e-4)
    active, delay = log["active"][..., :6], log["queue"] / 2
    each = {
        "secrecy_mbps": secrecy / 1e6,
        "delay_slots": delay,
        "sop": secrecy < 1e5,
        "ssr": (rates >= 1e6) & (delay <= 12),
    }
    for name, values in each.items():
        assert result[name]["mean"] == pytest.approx(values.mean(axis=(1, 2), where=active).mean(), rel=1e-3)
    terms = 0.5 * secrecy / 1e6 - 0.3 * delay + 2 * (rates >= 1e6) - 3 * each["sop"]
    rewards = (terms.mean(axis=-1, where=active) - 0.001 * energy).mean(axis=1)
    assert result["reward"] == pytest.approx(
        {"mean": rewards.mean(), "ci95": 4.3027 * rewards.std(ddof=1) / 3**0.5}, rel=1e-3
    )


def test_one_seed_gives_the_same_episodes_live_and_recorded(cli, tmp_path):
    for traffic in ("live", "recorded"):
        cli("eval", "random-phase", "--seed=11", "--episodes=3", "--traffic", traffic, "--log", f"{traffic}.npz")
    live, recorded = np.load(tmp_path / "live.npz"), np.load(tmp_path / "recorded.npz")
    for name in ("vehicle_xyz_m", "arrivals", "blocked_air"):
        assert np.array_equal(live[name], recorded[name])
    for name in ("h_air", "rate_bps"):
        np.testing.assert_allclose(live[name], recorded[name], rtol=2e-3, atol=1e-3 * np.abs(live[name]).mean())


def test_json_has_every_metric_even_for_one_episode(cli):
    result = cli("eval", "no-surface", "--episodes=1", "--json").json
    assert all(result[name]["ci95"] is None for name in METRICS)
    assert result["energy_j"]["mean"] == pytest.approx(30 * 168.49)
    assert min(result["decision_ms"], result["slots_per_s"]) > 0


def test_a_run_records_itself_and_can_be_moved(cli, tmp_path):
    Town().build(tmp_path)
    cli("train", "--site=site", "--preset=paper", "--seed=4", "--set=vehicles.users=3", "--out=run", *TINY)
    before = cli("eval", "run", "--episodes=2", "--json").json
    shutil.rmtree(tmp_path / "site")
    shutil.move(tmp_path / "run", tmp_path / "élse where")
    after = cli("eval", "élse where", "--episodes=2", "--json").json
    assert (after["reward"], after["preset"], after["seed"]) == (before["reward"], "paper", 4)
    record = json.loads((tmp_path / "élse where/run.json").read_text())
    assert (record["finished"], record["config"]["vehicles"]["users"], record["versions"]["libsumo"]) == (
        True,
        3,
        "1.28.0",
    )
    board = EventAccumulator(str(tmp_path / "élse where/tensorboard")).Reload()
    assert [event.step for event in board.Scalars("validation/reward")] == [6, 12]


def test_runs_may_be_kept_inside_their_site(cli, tmp_path):
    Town().build(tmp_path)
    for name in ("first", "second"):
        cli("train", "--site=site", f"--out=site/{name}", *TINY, "--set=episode.slots=2")
    assert all(path.is_file() for path in (tmp_path / "site/second/site").iterdir())
    assert cli("eval", "site/second", "--episodes=1", "--json").json["site"] == "site"


def test_training_live_into_the_empty_present_folder(cli):
    assert "Kept the policy" in cli("train", "--traffic=live", "--out=.", *TINY_LIVE, "--set=learner.episodes=2").out


def test_training_over_several_sites_and_ranges(cli, tmp_path):
    Town().build(tmp_path)
    ranges = [
        "--vary=vehicles.users=2:7",
        "--vary=surface.elements=16:36",
        "--set=episode.slots=3",
        "--set=learner.episodes=48",
    ]
    cli("train", "--site=intersection", "--site=site", "--out=run", *TINY, *ranges)
    assert (
        cli(
            "eval",
            "run",
            "--episodes=2",
            "--set=vehicles.users=12",
            "--refine=2",
            "--set=optimiser.max_price=0",
            "--json",
        ).json["episodes"]
        == 2
    )
    assert "cannot be varied" in cli("train", "--vary=learner.width=8:9", "--out=other", status=2).err


def test_a_limit_out_of_reach_is_reported(cli):
    assert "NOT MET" in cli("train", "--set=limits.energy_j=1000", "--out=run", *TINY).out
    assert not cli("eval", "run", "--episodes=2", "--json").json["limits"]["energy_j"]["kept"]


def test_training_from_cached_traces_imports_neither_sumo_nor_geopandas(tiny_run, tmp_path):
    banned = ("libsumo", "traci", "sumolib", "sumo", "geopandas")
    script = f"import sys; sys.modules.update(dict.fromkeys({banned})); from startwin.cli import main; main()"
    subprocess.run(
        [sys.executable, "-c", script, "train", "--out", tmp_path / "run", *TINY], check=True, capture_output=True
    )
    assert (tmp_path / "run/policy.safetensors").read_bytes() == (tiny_run / "policy.safetensors").read_bytes()


def test_a_second_eval_records_and_compiles_nothing():
    command = [sys.executable, "-m", "startwin", "eval", "beams", "--traffic=recorded", "--episodes=2", "--seed=77"]
    subprocess.run(command, check=True, capture_output=True)
    script = "import sys; sys.modules.update(libsumo=None, traci=None); from startwin.cli import main; main()"
    variables = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    log = subprocess.check_output([sys.executable, "-c", script, *command[3:]], env=variables, text=True)
    assert "data loaded" in log
    assert "data saved" not in log


def test_help_and_import_load_nothing_heavy():
    script = "import sys, startwin.cli; print(list({'torch', 'agents', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_users_own_controller(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch, startwin\n"
        "class East(startwin.Controller):\n"
        "    def act(self, seen):\n"
        "        count = len(seen.queue)\n"
        "        return startwin.Action(torch.tensor([[5.0, 0]] * count), torch.ones(count), None, seen.queue)\n"
    )
    assert cli("eval", "mine.py:East", "--episodes=1", "--json").json["energy_j"]["mean"] == pytest.approx(
        30 * 143.6135
    )
    assert "named 'West'" in cli("eval", "mine.py:West", status=2).err


def test_a_recording_has_a_frame_for_each_slot(cli, tmp_path):
    cli("run", "max-weight", "--slots=5", "--record=flight.gif", "--picture=flight.png")
    with Image.open(tmp_path / "flight.gif") as gif:
        assert gif.n_frames == 5
        first = np.array(gif.convert("RGB"))
        gif.seek(4)
        assert (np.array(gif.convert("RGB")) != first).mean() > 0.005
    assert (first == (0xB5, 0x40, 0x8C)).all(axis=-1).sum() > 100  # The eavesdroppers.
    assert Image.open(tmp_path / "flight.png").width > 1000


def test_maps_for_a_chosen_slot(cli, tmp_path):
    for slot in (1, 3):
        cli("map", "beams", "--slot", slot, "--out", f"{slot}.png")
    assert (tmp_path / "1.png").read_bytes() != (tmp_path / "3.png").read_bytes()


def test_the_demo_ends_with_a_table_a_picture_and_a_page(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(demo, "BRIEF_TRAINING", {"episodes": 6, "updates": 5, "validation_episodes": 3})
    monkeypatch.setattr(demo, "EPISODES", 2)
    (tmp_path / "runs/demo").mkdir(parents=True)
    out = cli("demo").out
    assert all(name in out for name in ("hcsac-untrained", "lyapunov-no-surface", "beams", "Secure delivery"))
    assert {"flight.png", "report.html"} < {path.name for path in (tmp_path / "runs/demo-2").iterdir()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval beam", "one of no-surface"),
        ("eval hcsac", "must learn first"),
        ("eval .", "not a run"),
        ("eval beams --site=nowhere", "not a site"),
        ("eval beams --preset=rural", "urban, paper, 3gpp"),
        ("eval beams --set=vehicles.user=3", "did you mean 'users'"),
        ("eval beams --set=radio.power_dbm=nan", "finite"),
        ("eval beams --set=vehicles.users=true", "takes a number"),
        ("eval beams --set=surface.elements=9999999", "16384"),
        ("eval beams --set=vehicles.users=257", "256"),
        ("eval beams --set=surface.mode=split", "mode-switching"),
        ("eval beams --preset=paper --set=channel.law=umi", "above 1 m"),
        ("eval beams --set=surface.mount=building --set=surface.place_m=[50,50,5]", "inside a building"),
        ("eval beams --set=code.reward=none.py:mine", "none.py does not exist"),
        ("eval beams --set=users", "KEY=VALUE"),
        ("eval beams --config=none.toml", "none.toml"),
        ("eval beams --device=abacus", "cannot use the device"),
        ("eval beams --log=kept.gif", "already exists"),
        ("run beams --record=kept.gif", "already exists"),
        ("run beams --record=film.mp4", "must end in .gif"),
        ("map beams --slot=31 --out=map.png", "has 30 slots"),
        ("train --out=.", "already exists"),
        ("train --agent=dqn --out=run", "not one of hcsac"),
    ],
)
def test_a_mistake_gets_a_short_message_and_nothing_is_lost(cli, tmp_path, arguments, message):
    (tmp_path / "kept.gif").write_text("mine")
    error = cli(*arguments.split(), status=2).err
    assert message in error
    assert len(error.splitlines()) <= 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept.gif", "mine")]


def test_a_damaged_policy_is_named(cli, tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "run")
    (tmp_path / "run/policy.safetensors").write_bytes(b"half")
    assert "policy.safetensors is damaged" in cli("eval", "run", status=2).err
