"""The peer of the stepping benchmarks: `beams` under `urban`, as a competent user would write it without startwin.

It polls SUMO over TraCI for the seated cars only, asks shapely about each link through an STRtree, and does the radio
in NumPy. It borrows startwin's site and demand, so that both drive the same traffic.
"""

import time
from contextlib import closing

import numpy as np
import shapely

from bridge.episodes import episode_range
from bridge.live.generated import GeneratedDemand
from bridge.live.sumo import Sumo
from sumo_networks.site import Site
from twin.settings import TwinSettings
from twin.settings.radio import LinkSettings


class PlainLoop:
    def __init__(self, site: Site, settings: TwinSettings) -> None:
        self.site, self.settings, self.rng = site, settings, np.random.default_rng(0)
        self.tree = shapely.STRtree(site.buildings.footprints)
        self.bs = np.array([*site.info.bs_xy_m, settings.radio.bs_height_m])
        self.uav = np.array([*site.info.uav_start_xy_m, settings.uav.altitude_m])
        side = round(settings.surface.elements**0.5)
        self.panel = np.pi * np.array([[0, i, j] for i in range(side) for j in range(side)]).T

    def blocked(self, low: np.ndarray, high: np.ndarray) -> bool:
        """A rising ray is blocked if it is still under a roof where it first meets that footprint."""
        track, foot = shapely.LineString([low[:2], high[:2]]), shapely.Point(low[:2])
        for index in self.tree.query(track, predicate="intersects"):
            reach_m = foot.distance(track.intersection(self.tree.geometries[index]))
            if low[2] + (high[2] - low[2]) * reach_m / track.length <= self.site.buildings.top_m[index]:
                return True
        return False

    def fade(self, link: LinkSettings, lows: np.ndarray, high: np.ndarray, phase: np.ndarray) -> np.ndarray:
        laws = [link.blocked if self.blocked(low, high) else link.clear for low in lows]
        exponent, factor, extra_db = np.array([(law.exponent, law.rician, law.extra_loss_db) for law in laws]).T
        gain = 10 ** (-3 - extra_db / 10) * np.linalg.norm(lows - high, axis=1) ** -exponent
        scatter = (self.rng.standard_normal(phase.shape) + 1j * self.rng.standard_normal(phase.shape)) / 2**0.5
        return np.sqrt(gain / (1 + factor))[:, None] * (np.sqrt(factor)[:, None] * np.exp(1j * phase) + scatter)

    def slot(self, cars: np.ndarray, queue: np.ndarray) -> tuple[np.ndarray, float]:
        """The next queues, [ages, users] with the youngest first, and the reward."""
        channel, radio, users = self.settings.channel, self.settings.radio, queue.shape[1]
        rays = np.vstack([self.bs, cars]) - self.uav
        steering = rays / np.linalg.norm(rays, axis=1, keepdims=True) @ self.panel
        length_phase = -2 * np.pi * np.linalg.norm(cars - self.bs, axis=1, keepdims=True) / radio.wavelength_m
        direct = self.fade(channel.direct, cars, self.bs, length_phase)[:, 0]
        feeder = self.fade(channel.feeder, self.bs[None], self.uav, steering[:1])
        paths = self.fade(channel.air, cars, self.uav, -steering[1:]).conj() * feeder
        side = ((rays[1:, 0] > 0) != (rays[0, 0] > 0)).astype(int)
        beams = np.exp(1j * (np.angle(direct[:users, None]) - np.angle(paths[:users])))
        surface = 0.5**0.5 * np.exp(1j * np.angle([beams[side[:users] == each].sum(axis=0) for each in (0, 1)]))
        snr = np.abs(direct + (paths * surface[side]).sum(axis=1)) ** 2 * radio.power_over_noise
        rates = radio.bandwidth_mhz * np.log2(1 + snr / (snr * (users - 1) + users))
        secrecy = (rates[:users] - rates[users:].max()).clip(min=0)
        sent = np.minimum(queue.sum(axis=0), secrecy / 0.12)
        left = np.clip(queue.sum(axis=0) - sent - (queue.cumsum(axis=0) - queue), 0, queue)
        return np.vstack([self.rng.poisson(2, users), left[:-1]]), 5 * sent.mean() / 2 - 0.16849

    def run(self, episodes: int) -> tuple[float, float]:
        """Slots a second, without SUMO's reloads and warm-ups, and the mean reward. No car may leave the site."""
        settings, vehicles = self.settings, self.settings.vehicles
        demand, seconds, rewards = GeneratedDemand(self.site, vehicles, settings.episode), 0.0, []
        with closing(Sumo("traci")) as sumo:
            for episode in episode_range("test", 0, 0, episodes):
                demand.begin(sumo, episode)
                queue = np.zeros((settings.deadline_slots, vehicles.users))
                traci, started = sumo.api, time.perf_counter()
                seated = self.rng.choice(traci.vehicle.getIDList(), vehicles.seats, replace=False).tolist()
                for _ in range(settings.episode.slots):
                    traci.simulationStep()
                    cars = np.array([(*traci.vehicle.getPosition(name), vehicles.height_m) for name in seated])
                    queue, reward = self.slot(cars, queue)
                    rewards.append(reward)
                seconds += time.perf_counter() - started
        return len(rewards) / seconds, float(np.mean(rewards))
