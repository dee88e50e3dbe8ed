"""One slot's rates for an action (eqs. 24-33). Differentiable in the action."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from startwin_core.tensors import constant, phasor, tensor_record
from twin.radio.link import own_side, strongest_listeners, via_surface
from twin.radio.matrix import Rows
from twin.radio.modes import SurfaceMode
from twin.radio.precoder import Streams
from twin.radio.rates import Received, Reception, secrecy_rate_bps
from twin.radio.state import SlotState
from twin.radio.surface import applied_phases, coefficients, side_amplitudes
from twin.service.queues import backlog
from twin.settings import TwinSettings


def applied_coefficients(beta: Tensor, phases: Tensor | None, settings: TwinSettings) -> Tensor:
    if phases is None:
        return beta.new_zeros((*beta.shape, 2, settings.surface.elements), dtype=torch.complex64)
    return coefficients(beta, phases, settings.surface)


def receive(
    state: SlotState, beta: Tensor, phases: Tensor | None, settings: TwinSettings, streams: Streams | None = None
) -> Received:
    """What this setting of the surface delivers. All but `state` may have further leading axes, of options to compare.

    One antenna's answer holds for any split of the power. The matrix is that of `streams`, by default equal shares.
    """
    if state.links is not None:
        rows, streams = Rows(state, beta, phases, settings), streams or equal_streams(state, settings)
        return rows.expected(rows.precode(streams), streams.margins_db)
    if phases is None:
        return hear(state, beta, state.direct.new_zeros((*beta.shape, 2, 1)), settings)
    turns, amplitudes = phasor(applied_phases(beta, phases, settings.surface)), side_amplitudes(beta, settings.surface)
    return hear(state, beta, via_surface(state.cascaded, turns, amplitudes), settings)


def receive_truly(
    truth: SlotState, beta: Tensor, phases: Tensor | None, shares: Tensor, expected: Received, settings: TwinSettings
) -> Received:
    """The same on the true channels, with the precoder of what was `expected`."""
    if isinstance(expected, Reception) or expected.precoder is None:
        return receive(truth, beta, phases, settings)
    return Rows(truth, beta, phases, settings).powers(replace(expected.precoder, shares=shares))


def equal_streams(state: SlotState, settings: TwinSettings) -> Streams:
    """Among the seated users or, where frames are short, among those with packets."""
    active = state.queue > 0 if settings.has_short_frames else state.active_users
    return Streams(active * (settings.radio.power_w / active.sum(dim=-1, keepdim=True).clamp(min=1)))


def hear(state: SlotState, beta: Tensor, reflected: Tensor, settings: TwinSettings) -> Reception:
    """`reflected` is [..., sides, cars]: the amplitude that would reach each car by way of either side."""
    radio, users, protocol = settings.radio, settings.vehicles.users, settings.surface.protocol
    snrs = strongest_listeners(_gains(state, reflected, protocol), state.reflect_side.unsqueeze(-2), users, radio)
    snrs = snrs * radio.power_over_noise
    if len(protocol.lit) == 1:
        return Reception(snrs)
    lit = own_side(_lit(protocol, beta.device), state.reflect_side[..., None, :users]).float()
    return Reception(snrs, protocol.time_shares(beta).unsqueeze(-1), lit.expand_as(snrs[..., 0, :]))


def lit_share(beta: Tensor, reflect_side: Tensor, protocol: SurfaceMode) -> Tensor:
    """The share of the slot in which the surface radiates to each car: [...] and [..., cars] -> [..., cars]."""
    return own_side((protocol.time_shares(beta) @ _lit(protocol, beta.device)[..., 0].float())[..., None], reflect_side)


def _lit(protocol: SurfaceMode, device: torch.device) -> Tensor:
    """[parts, sides, 1]."""
    return constant(protocol.lit, device).unsqueeze(-1)


def _gains(state: SlotState, reflected: Tensor, protocol: SurfaceMode) -> Tensor:
    """Each car's power gain through either side, in each part of the slot: [..., parts, sides, cars]."""
    gains = state.gain_with(reflected).unsqueeze(-3)
    if protocol.lit == SurfaceMode.lit:
        return gains
    return torch.where(_lit(protocol, gains.device), gains, state.direct_gain[..., None, None, :])


@tensor_record
class Service:
    """What each user gets: [..., users]."""

    rate_bps: Tensor
    leak_bps: Tensor
    """The rate at which the strongest eavesdropper decodes the user's signal."""
    backlog: Tensor
    fates: tuple[Tensor, Tensor] | None = None
    """Under chosen rates: the packets that were delivered in secret, and those that leaked."""

    @property
    def secrecy_bps(self) -> Tensor:
        return secrecy_rate_bps(self.rate_bps, self.leak_bps)


def share_out(
    reception: Received, share: Tensor, queue: Tensor, settings: TwinSettings, apart: bool = False
) -> Service:
    """Serve the queues at these shares of P_max, which may have further leading axes of options to compare."""
    rate, leak = reception.rates_bps(share, settings.radio, apart)
    drain_bps = secrecy_rate_bps(rate, leak) if settings.service.secure_only or settings.radio.chooses_rates else rate
    return Service(rate, leak, backlog(queue, drain_bps, settings.frame_s, settings.service))


def send_at(
    code_bps: Tensor,
    data_bps: Tensor,
    true: Service,
    queue: Tensor,
    settings: TwinSettings,
    within: Callable[[Tensor, Tensor], Tensor] = torch.le,
) -> Service:
    """Serve the queues at chosen rates. What neither leaks nor is decoded stays. A learner may smooth `within`."""
    packets = queue.minimum(data_bps / settings.packet_bps)
    unheard = packets * within(true.leak_bps, code_bps - data_bps)
    secret, leaked = unheard * within(code_bps, true.rate_bps), packets - unheard
    return Service(true.rate_bps, true.leak_bps, (queue - secret - leaked).relu(), (secret, leaked))
