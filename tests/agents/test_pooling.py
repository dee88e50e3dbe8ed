import numpy as np
import pytest
import torch

from agents.networks.layers import Exchange, Groups
from startwin_core.kernels import Kernel


def plain(exchange, hidden, groups):
    reflect, transmit, eavesdroppers = (groups.means @ hidden).unbind(dim=-2)
    top = (hidden * groups.users).max(dim=-2).values
    context = torch.cat([reflect, transmit, eavesdroppers, top, transmit, reflect, eavesdroppers, top], dim=-1)
    return hidden + (exchange.own(hidden) + groups.sides @ exchange.context(context.unflatten(-1, (2, -1)))).relu()


def as_a_gpus_threads(kernel, out, *arguments):
    out.fill_(np.nan)
    for worker in range(128):
        kernel._function(worker, 128, *(each.numpy() for each in (out, *arguments)))


@pytest.mark.parametrize("many_workers", [False, True])
def test_the_kernels_give_the_values_and_gradients_of_plain_pytorch(monkeypatch, many_workers):
    if many_workers:
        monkeypatch.setattr(Kernel, "__call__", as_a_gpus_threads)
    generator = torch.Generator().manual_seed(0)
    exchange, (side, active) = Exchange(2, 11, generator), torch.rand(2, 40, 5, generator=generator) < 0.6
    inputs, slope = torch.randn(2, 2, 40, 5, 11, generator=generator)
    found = []
    for layer in (Exchange.forward, plain):
        outputs = layer(exchange, inputs.requires_grad_().relu(), Groups.of(side, active, users=3))
        found.append([outputs, *torch.autograd.grad(outputs, [inputs, *exchange.parameters()], slope)])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
