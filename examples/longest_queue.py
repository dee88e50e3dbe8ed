"""A controller of your own: startwin eval examples/longest_queue.py:LongestQueue"""

import torch

import startwin


class LongestQueue(startwin.Controller):
    """Flies to the BS, and gives the user with the longest queue all the power and a perfect beam."""

    def act(self, observation: startwin.Observation) -> startwin.Action:
        state, user = observation.state, observation.queue.argmax(dim=-1)
        chosen = torch.arange(len(user), device=user.device), user
        phases = state.direct[chosen].angle()[:, None] - state.cascaded[chosen].angle()
        power_w = torch.zeros_like(observation.queue)
        power_w[chosen] = self.settings.radio.power_w
        return startwin.Action(
            move_m=(self.scene.bs_xyz_m - observation.uav_xyz_m)[:, :2],
            beta=state.reflect_side[chosen].float(),
            phases=torch.stack([phases, phases], dim=1),
            power_w=power_w,
        )
