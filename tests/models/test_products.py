import pytest
import torch

from attractor_worker.models import products

SHAPES = [(1, 1, 1), (7, 5, 1), (1, 300, 40), (300, 1, 40), (0, 4, 3), (130, 70, 1500)]


@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
@pytest.mark.parametrize("layout", ["rows", "columns", "strided"])
def test_product_matches_float64_in_every_layout(m, n, k, layout, device):
    generator = torch.Generator().manual_seed(0)
    arrange = {
        "rows": lambda x: x,
        "columns": lambda x: x.T.contiguous().T,
        "strided": lambda x: x.repeat(1, 2)[:, :k],
    }[layout]
    a, b = (arrange(torch.randn(rows, k, generator=generator).to(device)) for rows in (m, n))
    bias = torch.randn(n, generator=generator).to(device)
    expected = a.double() @ b.double().T + bias
    torch.testing.assert_close(products.product(a, b, bias).double(), expected, atol=1e-3, rtol=0)


def test_product_passes_gradients():
    a, b = torch.ones(200, 200), torch.ones(200, 200, requires_grad=True)
    products.product(a, b).sum().backward()
    assert (b.grad == 200).all()


@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
@pytest.mark.parametrize("hardware", [True, False])
def test_whole_product_is_exact_on_either_route(m, n, k, hardware, device, monkeypatch):
    monkeypatch.setattr(products, "_INT8", products._INT8 and hardware)
    generator = torch.Generator().manual_seed(0)
    for low, high in [(-128, 128), (126, 128), (-128, -126)]:
        a, b = (torch.randint(low, high, (rows, k), generator=generator) for rows in (m, n))
        result = products.whole_product(a.to(device, torch.int8), b.to(device, torch.int8))
        assert torch.equal(result.cpu().long(), a @ b.T)
