import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from attractor_models.accel import sparse, tuning
from attractor_models.accel.bernoulli import flip_coins, softplus_sums
from tests.models.boltzmann import tiny_machine


@given(
    count=st.integers(1, 600),
    depth=st.integers(1, 300),
    width=st.integers(1, 200),
    density=st.sampled_from([0, 0.1, 1]),
    turned=st.tuples(st.booleans(), st.booleans()),
)
def test_summing_rows_is_the_dense_product(count, depth, width, density, turned):
    torch.manual_seed(count)
    rows = torch.randn(count, depth) * (torch.rand(count, depth) < density)
    values, bias = torch.randn(depth, width), torch.randn(width)
    rows, values = (x.T.contiguous().T if turn else x for x, turn in zip((rows, values), turned, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "SPARSE_FROM_WEIGHTS", 0)
        result = sparse.Matrix(values).times(rows, bias)
    torch.testing.assert_close(result.double(), rows.double() @ values.double() + bias, atol=2e-4, rtol=0)


def test_a_product_of_the_wrong_shapes_is_refused_rather_than_read_out_of_bounds():
    with pytest.raises(ValueError, match="Cannot multiply"):
        sparse.Matrix(torch.ones(200, 200)).times(torch.ones(200, 300))


def test_the_thread_count_changes_no_bit_and_is_left_alone():
    rows, values = torch.rand(301, 200).round(), torch.randn(200, 150)
    before, answers = torch.get_num_threads(), []
    machine = tiny_machine(200, 150)
    try:
        for threads in 1, 2:
            torch.set_num_threads(threads)
            fields, generator = sparse.Matrix(values).times(rows), torch.Generator().manual_seed(0)
            answers.append(
                (
                    fields,
                    flip_coins(fields, generator),
                    softplus_sums(fields),
                    *machine.gibbs(fields, 3, generator),
                )
            )
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(one, two) for one, two in zip(*answers, strict=True))


def test_coins_have_their_probabilities_and_are_independent(device):
    fields = torch.tensor([-torch.inf, -200, -8, -2, -0.1, 0, 0.7, 3, 9, 200], device=device).expand(
        200_000, -1
    )
    generator = torch.Generator(device).manual_seed(0)
    coins, again = flip_coins(fields, generator), flip_coins(fields, generator)
    for heads, chance in zip(coins.sum(0).tolist(), fields[0].double().sigmoid().tolist(), strict=True):
        assert stats.binomtest(int(heads), len(coins), chance).pvalue > 1e-4
    columns = torch.cat([coins[1:, 3:8], coins[:-1, 3:8], again[1:, 3:8]], 1)
    assert (columns.T.corrcoef().cpu() - torch.eye(15)).abs().max() < 0.01


@given(width=st.integers(1, 3000), scale=st.sampled_from([0, 0.01, 1, 30, 1e4]))
def test_softplus_sums_match_float64(width, scale):
    fields = scale * torch.randn(3, width, generator=torch.Generator().manual_seed(width))
    expected = torch.logaddexp(fields.double(), torch.zeros(())).sum(1)
    torch.testing.assert_close(softplus_sums(fields), expected, atol=1e-7 * width, rtol=1e-9)


@given(visible=st.integers(1, 200), hidden=st.integers(1, 200), chains=st.integers(1, 300))
def test_fields_that_follow_the_changes_stay_those_of_the_states(visible, hidden, chains):
    machine, generator = tiny_machine(visible, hidden, scale=0.3), torch.Generator().manual_seed(0)
    states, fields = machine.gibbs(torch.zeros(chains, hidden), 4, generator)
    assert ((states == 0) | (states == 1)).all()
    torch.testing.assert_close(fields, states @ machine.weights + machine.hidden_bias, atol=1e-4, rtol=0)
