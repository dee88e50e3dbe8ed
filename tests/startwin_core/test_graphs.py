import numpy as np
import pytest
import torch

from startwin_core.gaussians import fill_gaussians
from startwin_core.graphs.graphed import WARM_UP_CALLS, Graphed
from startwin_core.tensors import tensor_record

CALLS = WARM_UP_CALLS + 5


@tensor_record
class Pair:
    values: torch.Tensor
    count: int


def counted(function):
    """The graph of `function`, and a list that grows whenever Python runs it."""
    runs = []
    return Graphed(lambda *inputs: (runs.append(1), function(*inputs))[1]), runs


def padded(values):
    """Enough work to be worth a graph."""
    return (values.sin() * 2 + 1).cos().square()


def draws(*shape, **options):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(*shape, generator=generator, **options) for _ in range(CALLS)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.constant_pad_nd(x.real, (1, 2), 3.0).cumsum(-1)[:, 1:],
        lambda x: (x.mH @ x).conj(),
        lambda x: torch.zeros_like(x).add_(x).mul_(x.conj())[..., 0].expand(2, -1),
        lambda x: x.real.sort(dim=-1).indices * (x.imag > 0),
        lambda x: torch.linalg.inv_ex(x.mH @ x + torch.eye(3)).inverse,
        lambda x: 1 - x.abs()[torch.arange(2)] / 3,
        lambda x: x.T.reshape(-1).imag,
    ],
)
def test_a_graph_gives_the_same_bits_in_tensors_of_its_own(function):
    graphed, runs = counted(lambda x: function(padded(x)))
    inputs = draws(4, 3, dtype=torch.complex64)
    answers = list(map(graphed, inputs))
    assert len(runs) == WARM_UP_CALLS
    for given, answer in zip(inputs, answers, strict=True):
        assert torch.equal(answer, function(padded(given)))


def test_whole_numbers_vary_and_records_pass_through():
    graphed, runs = counted(lambda pair, wide: (pair, padded(pair.values * wide) / (pair.count + 3)))
    for count, values in enumerate(draws(5)):
        pair, answer = graphed(Pair(values, count), values[:1].expand(5))
        assert pair.values is values
        assert (pair.count, type(pair.count)) == (count, int)
        assert torch.equal(answer, padded(values * values[0]) / (count + 3))
    assert len(runs) == WARM_UP_CALLS


def test_another_shape_or_constant_has_another_graph():
    graphed = Graphed(lambda values, scale, sign: padded(values) * scale * (1 if sign else -1))
    for values in draws(6):
        for size, scale, sign in ((6, 1.5, True), (3, 1.5, True), (6, 2.5, True), (6, 1.5, False)):
            assert torch.equal(graphed(values[:size], scale, sign), padded(values[:size]) * scale * (2 * sign - 1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1 if x.sum() > 0 else x - 1,
        lambda x: x * x.tolist()[0],
        lambda x: x + float(x.numpy().max()),
        lambda x: x + x[x > 0.5].sum(),
        lambda x: x + torch.from_numpy(np.from_dlpack(x) * 2),
    ],
)
def test_a_function_that_reads_values_is_always_called(function):
    graphed, runs = counted(lambda x: function(padded(x)))
    assert all(torch.equal(graphed(values), function(padded(values))) for values in draws(3))
    assert len(runs) == CALLS


def test_an_answer_keeps_its_gradient():
    weight = torch.ones(3, requires_grad=True)
    graphed = Graphed(lambda x: padded(x * weight))
    assert all(graphed(values).requires_grad for values in draws(3))


def test_kernels_random_numbers_gradients_and_adam_are_repeated():
    def trained(wrap):
        weight, generator = torch.ones(2, requires_grad=True), torch.Generator().manual_seed(1)
        adam = torch.optim.Adam([weight], 0.1, fused=True)

        def update(keys):
            fill_gaussians(noise := torch.empty(1, 1, 4, 2), keys, 0, 1.0)
            torch.rand(3, generator=generator)
            loss = torch.nn.functional.mse_loss(noise * weight, torch.randn(noise.shape, generator=generator))
            (weight.grad,) = torch.autograd.grad(loss, weight)
            adam.step()
            return loss.detach()

        update, runs = wrap(update)
        return torch.stack([*(update(torch.tensor([key])) for key in range(CALLS)), *weight.detach()]), len(runs)

    (plain, _), (graphed, runs) = trained(lambda update: (update, [])), trained(counted)
    assert torch.equal(plain, graphed)
    assert runs == WARM_UP_CALLS
