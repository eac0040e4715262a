import itertools

import pytest
import torch

from attractor_models.accel import products, short_sums, tuning, wide_sums

SHAPES = [(1, 1, 1), (7, 5, 1), (1, 1, 9), (1, 300, 40), (300, 1, 40), (0, 4, 3), (3, 4, 0), (13, 7, 1500)]


def with_stride(stride):
    """torch calls a tensor contiguous whatever the stride of an axis of length one."""

    def arrange(x):
        strides = [stride if length == 1 else own for length, own in zip(x.shape, x.stride(), strict=True)]
        return x.as_strided(x.shape, strides)

    return arrange


LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: x.T.contiguous().T,
    "part of wider rows": lambda x: x.repeat(1, 3)[:, x.shape[1] : 2 * x.shape[1]],
    "every other column": lambda x: x.repeat_interleave(2, 1)[:, ::2],
    "one row repeated": lambda x: x[:1].expand_as(x),
    "a new axis": with_stride(0),
    "a transposed column": with_stride(1),
    "a long stride": with_stride(10**6),
}


def pairs(a, b):
    """The two matrices in every pair of layouts."""
    return [(left(a), right(b)) for left, right in itertools.product(LAYOUTS.values(), repeat=2)]


def is_row_major(matrix):
    return matrix.stride() == (matrix.shape[1], 1)


@pytest.fixture
def int8_calls(monkeypatch):
    """Takes the int8 route on any processor, and lists the arguments that reach `torch._int_mm`."""
    calls, multiply = [], torch._int_mm
    monkeypatch.setattr(products, "_INT8", True)
    monkeypatch.setattr(torch, "_int_mm", lambda a, b: calls.append((a, b)) or multiply(a, b))
    return calls


def check_product(m, n, k, device):
    generator = torch.Generator().manual_seed(0)
    matrices = (torch.randn(rows, k, generator=generator).to(device) for rows in (m, n))
    bias = torch.randn(2 * n, generator=generator).to(device)[::2]
    for a, b in pairs(*matrices):
        expected = a.double() @ b.double().T + bias
        torch.testing.assert_close(products.product(a, b, bias).double(), expected, atol=1e-3, rtol=0)


def check_whole_product(m, n, k, device):
    generator = torch.Generator().manual_seed(0)
    for low, high in [(-128, 128), (126, 128), (-128, -126)]:
        matrices = (torch.randint(low, high, (rows, k), generator=generator) for rows in (m, n))
        for a, b in pairs(*(matrix.to(device, torch.int8) for matrix in matrices)):
            assert torch.equal(products.whole_product(a, b).cpu().long(), a.cpu().long() @ b.cpu().long().T)


@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_the_plain_product_matches_float64_in_every_layout(m, n, k, device, monkeypatch):
    monkeypatch.setattr(products, "_ONEDNN", False)
    check_product(m, n, k, device)


@pytest.mark.skipif(not products._ONEDNN, reason="this processor does not take the oneDNN route")
@pytest.mark.parametrize(("m", "n", "k"), [shape for shape in SHAPES if all(shape)])
def test_onednn_gets_dense_strides_and_matches_float64_in_every_layout(m, n, k, monkeypatch):
    calls, multiply = [], torch.ops.mkldnn._linear_pointwise
    monkeypatch.setattr(tuning, "ONEDNN_FROM", 1)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", lambda *a: calls.append(a) or multiply(*a))
    check_product(m, n, k, "cpu")
    assert len(calls) == len(LAYOUTS) ** 2
    for a, b, bias, *_ in calls:
        assert is_row_major(a) and (is_row_major(b) or is_row_major(b.T)) and bias.stride() == (1,)


def test_product_passes_gradients():
    a, b = torch.ones(200, 200), torch.ones(200, 200, requires_grad=True)
    products.product(a, b).sum().backward()
    assert (b.grad == 200).all()


@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_whole_product_is_exact_in_float32_in_every_layout(m, n, k, device, int8_calls, monkeypatch):
    monkeypatch.setattr(products, "int8_is_fast", lambda _: False)
    monkeypatch.setattr(short_sums, "AVAILABLE", False)
    check_whole_product(m, n, k, device)
    assert not int8_calls


@pytest.mark.skipif(not short_sums.AVAILABLE, reason="this processor has no AVX2")
@pytest.mark.parametrize(("m", "n", "k"), [*SHAPES, (1061, 70, 513), (6, 16, 512), (5, 17, 17_000)])
def test_sixteen_bit_products_are_exact_across_tiles_bands_and_threads(m, n, k):
    generator = torch.Generator().manual_seed(0)
    for low, high in (-128, 128), (-128, -127):
        a, b = (torch.randint(low, high, (rows, k), generator=generator, dtype=torch.int8) for rows in (m, n))
        for left in a, a.masked_fill(torch.rand(m, k, generator=generator) < 0.9, 127):
            assert torch.equal(wide_sums.products(left, b).double(), left.double() @ b.double().T)


@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_whole_product_is_exact_by_the_device_s_own_route(m, n, k, device):
    check_whole_product(m, n, k, device)


@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_whole_product_is_exact_in_int8_in_every_layout(m, n, k, int8_calls):
    """Only a processor with VNNI goes wrong on other strides, so the strides are checked as well."""
    check_whole_product(m, n, k, "cpu")
    assert bool(int8_calls) == (k > 1)
    assert all(is_row_major(a) and is_row_major(b.T) for a, b in int8_calls)


def test_one_row_from_numpy_is_multiplied_where_it_lies(int8_calls):
    row = torch.from_numpy(torch.arange(1, 5, dtype=torch.int8).numpy()[None])
    assert row.stride() == (0, 1)
    assert products.whole_product(row, row).tolist() == [[30]]
    ((a, b),) = int8_calls
    assert (a.stride(), b.stride()) == ((4, 1), (1, 4))
    assert a.data_ptr() == b.data_ptr() == row.data_ptr()
