import pytest
import torch

from attractor_models.accel import products
from attractor_models.accel.quantize import find_lattice


@pytest.fixture(autouse=True)
def int8_everywhere(monkeypatch):
    monkeypatch.setattr(products, "_INT8", True)


def levels(count):
    return torch.randint(count, (4000, 50), generator=torch.Generator().manual_seed(0)).float()


@pytest.mark.parametrize("rows", [levels(256) / 255, levels(17) / 16, 2 * levels(2) - 1, levels(200) + 1e6])
def test_even_levels_become_codes(rows):
    codes, centre, step = find_lattice(rows)
    torch.testing.assert_close(centre + step * codes.double(), rows.double(), atol=1e-7, rtol=0)


@pytest.mark.parametrize(("value", "fits"), [(200.0, True), (0.001, False), (300.0, False), (-1e30, False)])
def test_one_value_that_the_sample_misses_is_still_judged(value, fits):
    rows = levels(17)
    rows[1, 1] = value
    lattice = find_lattice(rows)
    assert (lattice is not None) == fits
    if fits:
        assert torch.equal(lattice.centre + lattice.step * lattice.codes.float(), rows)
