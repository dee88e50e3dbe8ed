"""Deadlines, each packet's fate, and the reward that they give."""

import json
from collections import deque
from dataclasses import replace

import numpy as np
import pytest
import torch

import startwin
from agents.classical.fixed import Beams
from tests.towns import Town
from tests.twins import config_of, means_of, steps_of, tally_of

FATES = ("secret", "leaked", "expired")


def fates_of(log, service, slot_s):
    """Follows each seat's packets through a plain first-in, first-out queue, from the rates and arrivals alone."""
    fates = np.zeros((3, *log["arrivals"].shape))
    deadline, (episodes, slots, users) = int(service["deadline_s"] / slot_s), log["arrivals"].shape
    for episode, user in np.ndindex(episodes, users):
        waiting = deque()
        for slot in range(slots):
            at = episode, slot, user
            if not log["active"][at]:
                waiting.clear()
                continue
            can_send, in_secret = (
                float(log[name][at]) * slot_s / service["packet_bits"] for name in ("rate_bps", "secrecy_bps")
            )
            left = can_send = in_secret if service["secure_only"] else can_send
            while waiting and left > 0:
                born, packets = waiting.popleft()
                if packets > left:
                    waiting.appendleft((born, packets - left))
                left -= min(packets, left)
            fates[(0, *at)] = min(can_send - left, in_secret)
            fates[(1, *at)] = can_send - left - fates[(0, *at)]
            if deadline and waiting and waiting[0][0] + deadline == slot:
                fates[(2, *at)] = waiting.popleft()[1]
            waiting.append((slot, float(log["arrivals"][at])))
        if not deadline:
            fates[(2, *at)] = sum(packets for _, packets in waiting)
    return fates


@pytest.mark.parametrize(
    "sets",
    [
        [],
        ["service.secure_only=false", "service.deadline_s=1"],
        ["episode.slot_s=0.5", "service.deadline_s=2.2"],
        ["preset=paper"],
    ],
    ids=str,
)
def test_every_packets_fate_can_be_recomputed_from_the_log(cli, tmp_path, sets):
    Town().build(tmp_path, size=300)  # Cars leave this site.
    options = [f"--set={each}" for each in sets]
    result = cli("eval", "hcsac-untrained", "--site=site", "--episodes=3", "--log=log.npz", "--json", *options).json
    log = dict(np.load("log.npz"))
    config, seated = json.loads(str(log["config_json"])), log["active"][..., :6]
    service, slot_s = config["service"], config["episode"]["slot_s"]
    fates = fates_of(log, service, slot_s)
    assert not seated.all()
    assert (fates.sum(axis=(1, 2, 3)) > 1).tolist() == [True, not service["secure_only"], True]
    np.testing.assert_allclose([log[f"{fate}_packets"] for fate in FATES], fates, atol=1e-3)

    by_user = fates.sum(axis=2)
    shares, secret = by_user.sum(axis=-1) / by_user.sum(axis=(0, -1)), by_user[0].sum(axis=-1)
    expected = dict(zip(("secure_delivery", "leaked_share", "expired_share"), shares, strict=True)) | {
        "worst_user_delivery": (by_user[0] / by_user.sum(axis=0)).min(axis=-1),
        "secure_goodput_mbps": secret / seated.sum(axis=(1, 2)) * 0.12 / slot_s,
    }
    if "preset=paper" not in sets:
        per_slot = 5 * fates[0].mean(axis=-1, where=seated) / (2 * slot_s) - 0.001 * log["energy_j"] / slot_s
        expected["reward"] = per_slot.mean(axis=1)
        accounted = by_user.sum(axis=(0, -1)).mean() + result["dropped_packets"]["mean"]
        assert accounted + result["final_backlog_packets"]["mean"] == pytest.approx(log["arrivals"].sum() / 3, rel=1e-4)
    assert {name: result[name]["mean"] for name in expected} == pytest.approx(
        {name: values.mean() for name, values in expected.items()}, abs=1e-3
    )


class Silent(Beams):
    def act(self, observation):
        return replace(super().act(observation), power_w=0 * observation.queue)


def test_an_unserved_packet_ages_then_expires_and_counts_as_late():
    steps = steps_of(Silent, {"episode.slots": 12})
    assert torch.equal(steps[5].truth.queue_by_age, torch.stack([steps[slot].arrivals for slot in (4, 3, 2)], dim=-1))
    assert torch.equal(steps[5].expired_packets, steps[2].arrivals)
    metrics = tally_of(steps)
    assert (metrics["expired_share"].tolist(), metrics["delay_p50_slots"].tolist()) == ([1] * 4, [4] * 4)


def test_capacity_without_data_earns_nothing():
    """All the power to the strongest direct link reports far more secrecy capacity, and must earn less."""

    class Strongest(Beams):
        def act(self, observation):
            strongest = observation.channels.direct[:, :6].abs().argmax(dim=-1)
            return replace(super().act(observation), phases=None, power_w=torch.eye(6)[strongest])

    farmer, beams = means_of(Strongest, episodes=64), means_of(Beams, episodes=64)
    assert farmer["secrecy_mbps"] > 10 * beams["secrecy_mbps"]
    assert farmer["reward"] < beams["reward"] - 0.2
    assert farmer["secure_delivery"] < 1 / 6 + 0.05


def test_leaking_or_waiting_for_cars_to_leave_earns_nothing(tmp_path):
    """The queue can be emptied in the clear, or by a car's leaving. Only secret packets pay."""
    scenario = {"site": str(Town().build(tmp_path, size=300).folder), "reward.energy": 0}

    class Bursts(Beams):
        def act(self, observation):
            action = super().act(observation)
            return replace(action, power_w=action.power_w * (observation.slot % 6 == 5))

    steady, dumping = (means_of(Beams, scenario | {"service.secure_only": on}, 16) for on in (True, False))
    waiting = means_of(Bursts, scenario, 16)
    assert dumping["leaked_share"] > 0.05
    assert max(dumping["reward"], waiting["reward"]) < steady["reward"] + 1e-6
    assert max(dumping["secure_delivery"], waiting["secure_delivery"]) < steady["secure_delivery"]
    assert means_of(Silent, scenario, 16)["reward"] == 0


def test_a_deadline_lasts_at_least_a_slot():
    assert config_of({"episode.slot_s": 5}).deadline_slots == 1
    with pytest.raises(startwin.InputError, match="deadline_s must be 0, or last 1 to"):
        config_of({"service.deadline_s": 0.5})
