import pytest
import torch

from twin.radio import inverse
from twin.radio.precoder import unit_columns


@pytest.mark.parametrize(("count", "antennas"), [(1, 4), (8, 16), (10, 2), (32, 32)])
def test_the_kernel_agrees_with_lapack_over_80_db(monkeypatch, count, antennas):
    generator = torch.Generator().manual_seed(count)
    rows = torch.randn(3, 50, count, antennas, dtype=torch.complex64, generator=generator)
    rows = rows * 10 ** (4 * torch.rand(3, 50, count, 1, generator=generator) - 2)
    loads = 30 * torch.rand(3, 50, count, generator=generator).sub(0.2).relu()
    rows[0, :, 0] = 0
    quick = inverse.regularised_inverse(rows, loads)
    monkeypatch.setattr(inverse, "FEW_ROWS", 0)
    torch.testing.assert_close(
        unit_columns(quick), unit_columns(inverse.regularised_inverse(rows, loads)), atol=1e-4, rtol=0
    )
