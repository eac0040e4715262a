import pytest
import torch

from attractor_models.accel import products
from attractor_models.accel.quantize import lossless_codes, quantize


@pytest.fixture(autouse=True)
def int8_everywhere(monkeypatch):
    monkeypatch.setattr(products, "_INT8", True)


def levels(count):
    return torch.randint(count, (4000, 50), generator=torch.Generator().manual_seed(0)).float()


@pytest.mark.parametrize("rows", [levels(256) / 255, levels(17) / 16, 2 * levels(2) - 1, levels(200) + 1e6])
def test_even_levels_become_codes(rows):
    codes, centre, step, *_ = lossless_codes(rows)
    torch.testing.assert_close(centre + step * codes.double(), rows.double(), atol=1e-7, rtol=0)


@pytest.mark.parametrize(("value", "fits"), [(200.0, True), (0.001, False), (300.0, False), (-1e30, False)])
def test_one_value_that_the_sample_misses_is_still_judged(value, fits):
    rows = levels(17)
    rows[1, 1] = value
    found = lossless_codes(rows)
    assert (found is not None) == fits
    if fits:
        assert torch.equal(found.centre + found.step * found.codes.float(), rows)


def test_values_are_clipped_to_the_range_and_only_their_rounding_counts_as_error():
    found = quantize(torch.tensor([[1.6, 10.8], [-500, 500], [3, 8]]), torch.tensor([1.0, 10]), 2.0)
    assert found.codes.tolist() == [[0, 0], [-128, 127], [1, -1]] and not found.is_lossless
    assert found.errors.tolist() == pytest.approx([0.5, 0, 0], abs=1e-6)


def test_with_no_tolerance_the_last_bit_counts():
    grey = torch.arange(256.0)[None] / 255
    assert quantize(grey, 128 * (1 / 255), 1 / 255).is_lossless
    for changed in grey[0, 254].nextafter(torch.ones(())), torch.nan:
        grey[0, 254] = changed
        assert not quantize(grey, 128 * (1 / 255), 1 / 255).is_lossless
