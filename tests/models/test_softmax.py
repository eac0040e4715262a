"""The continuous memory, the nearest pattern, and the search beneath both."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from attractor_models.accel import tuning
from attractor_models.memories.nearest import Nearest
from attractor_models.memories.separations import sparsemax
from attractor_models.memories.softmax import Softmax
from attractor_models.run import Cues, Run
from attractor_models.search import Patterns
from tests.models.spins import erased, exact, random_spins, stored, top_half

SEEDS = st.integers(0, 10**6)
SIMILARITIES = ["dot", "euclidean", "manhattan"]
SEPARATIONS = ["softmax", "sparsemax", "max"]
DAMAGE = [Cues, top_half, lambda x: erased(x, 0.4)]


def smooth(count, width, seed=0):
    """Rows near a few dimensions, as images are, so that the screen has something to cut."""
    generator = torch.Generator().manual_seed(seed)
    mixing = torch.randn(8, width, generator=torch.Generator().manual_seed(0))
    signal = torch.randn(count, 8, generator=generator) @ mixing
    return (signal + 0.1 * torch.randn(count, width, generator=generator)).sigmoid()


def similarities(cues, patterns, similarity):
    q, x = cues.values.double()[:, None], patterns.double()
    if similarity == "cosine":
        known = 1 if cues.known is None else cues.known[:, None]
        return torch.cosine_similarity(q * known, x * known, dim=2, eps=1e-30)
    terms = {"dot": q * x, "euclidean": -((q - x) ** 2) / 2, "manhattan": -(q - x).abs()}[similarity]
    return (terms if cues.known is None else terms * cues.known[:, None]).sum(2)


def one_step(cues, patterns, beta, similarity, separation):
    logits = beta * similarities(cues, patterns, similarity)
    if separation == "max":
        return patterns[logits.argmax(1)]
    return ((logits.softmax(1) if separation == "softmax" else sparsemax(logits)) @ patterns.double()).float()


@given(SEEDS)
def test_sparsemax_is_the_nearest_point_of_the_simplex(seed):
    logits = torch.randn(5, 9, generator=torch.Generator().manual_seed(seed))
    p = sparsemax(logits)
    assert (p >= 0).all() and torch.allclose(p.sum(1), torch.ones(5))
    # No corner of the simplex lies at an acute angle to the way back.
    assert ((logits - p) - ((logits - p) * p).sum(1, keepdim=True) <= 1e-5).all()


@given(*map(st.sampled_from, [SIMILARITIES, SEPARATIONS, DAMAGE, [0.1, 3.0]]), st.booleans(), SEEDS)
def test_a_step_matches_the_formula(similarity, separation, damage, beta, clamp, seed):
    patterns, cues = smooth(30, 12, seed), damage(smooth(7, 12, seed + 1))
    memory = stored(Softmax(beta=beta, similarity=similarity, separation=separation, steps=1), patterns)
    expected = one_step(cues, patterns, beta, similarity, separation)
    if clamp and cues.known is not None:
        expected = torch.where(cues.known, cues.values, expected)
    assert torch.allclose(memory.recall(cues, Run(), clamp=clamp).states, expected, atol=1e-4)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("clamp", [True, False])
@pytest.mark.parametrize("steps", [1, 10])
def test_a_search_in_place_of_the_first_step_changes_no_recall(damage, clamp, steps, device, monkeypatch):
    patterns = smooth(200, 70)
    patterns[:20] = patterns[20:40] + 0.01 * smooth(20, 70, 2)  # Cues of these twins get a blend of both.
    cues = damage(torch.cat([patterns[10:50], smooth(10, 70, 1)]))
    cues = Cues(*(part if part is None else part.to(device) for part in cues))
    memory = stored(Softmax(beta=100.0, steps=steps), patterns.to(device))
    stepped = memory.recall(cues, Run(device=device), clamp=clamp, watch=2)
    monkeypatch.setattr(tuning, "SCREEN_FROM_PATTERNS", 0)
    assert memory.search.is_selective(cues, memory._window())
    searched = memory.recall(cues, Run(device=device), clamp=clamp, watch=2)
    assert torch.allclose(searched.states, stepped.states, atol=1e-4)
    assert torch.allclose(searched.path[:2], stepped.path[:2], atol=1e-4)
    assert torch.equal(searched.endings, stepped.endings)


@pytest.mark.parametrize(("count", "apart"), [(300, 100), (3000, 1e4), (5000, 1e4)])
@pytest.mark.parametrize("damage", DAMAGE)
def test_the_default_beta_singles_out_a_pattern_in_a_tight_group(count, apart, damage):
    patterns = torch.randn(count, 70, generator=torch.Generator().manual_seed(0))
    patterns[::2] += apart
    recalled = stored(Softmax(), patterns).recall(damage(patterns[:45]), Run(), clamp=True)
    assert torch.allclose(recalled.states, patterns[:45], rtol=0, atol=0.01)


def test_the_same_values_under_another_mask_are_ranked_again():
    search, values = Patterns(torch.tensor([[0.0, 9], [9, 0]])), torch.zeros(1, 2)
    for column in 0, 1, 0:
        assert search.nearest(Cues(values, torch.arange(2)[None] == column), Run()) == column


@pytest.mark.parametrize("separation", SEPARATIONS)
@pytest.mark.parametrize(("similarity", "beta"), [("euclidean", 30.0), ("euclidean", 0.01), ("dot", 30.0)])
def test_the_screen_changes_no_answer(similarity, beta, separation):
    patterns, cues = smooth(4100, 260), top_half(smooth(10, 260, 1))
    memory = stored(Softmax(beta=beta, similarity=similarity, separation=separation, steps=1), patterns)
    screened = memory.search.by_scores(
        cues, memory._window(), lambda _, s: torch.tensor([s.indices is not None])
    )
    assert screened == (beta > 1 or separation == "max")
    expected = one_step(cues, patterns, beta, similarity, separation)
    assert torch.allclose(memory.recall(cues, Run(), clamp=False).states, expected, atol=1e-3)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_tiles_of_patterns_add_up_to_the_whole(similarity, damage, device):
    patterns, cues = smooth(4500, 6), damage(smooth(300, 6, 1))
    memory = stored(Softmax(beta=20, similarity=similarity, steps=1), patterns.to(device))
    there = Cues(*(part if part is None else part.to(device) for part in cues))
    states = memory.recall(there, Run(device=device), clamp=False).states.cpu()
    assert torch.allclose(states, one_step(cues, patterns, 20, similarity, "softmax"), atol=1e-5)


def test_with_the_dot_product_a_step_is_attention():
    patterns, cues = smooth(50, 16), smooth(5, 16, 1)
    memory = stored(Softmax(beta=0.7, similarity="dot", steps=1), patterns)
    attention = torch.nn.functional.scaled_dot_product_attention(
        cues[None], patterns[None], patterns[None], scale=0.7
    )
    assert torch.allclose(memory.recall(Cues(cues), Run(), clamp=False).states, attention[0], atol=1e-5)


@given(st.sampled_from(SIMILARITIES[:2]), st.sampled_from(SEPARATIONS), st.floats(0.1, 20), SEEDS)
def test_no_step_raises_the_energy(similarity, separation, beta, seed):
    memory = stored(Softmax(beta=beta, similarity=similarity, separation=separation), smooth(20, 10, seed))
    found = memory.recall(Cues(smooth(5, 10, seed + 1)), Run(), clamp=False, watch=5)
    assert (found.energy.diff(dim=0) <= 1e-4).all()


@pytest.mark.parametrize("memory", [Softmax, Nearest])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (255, 0), (0.01, 0), (1, 1000)])
def test_defaults_recall_in_any_units(memory, scale, shift, device):
    patterns = (smooth(300, 40) * scale + shift).to(device)
    states = stored(memory(), patterns).recall(top_half(patterns), Run(device=device), clamp=True).states
    assert (states - patterns).abs().max() <= scale / 255


@pytest.mark.parametrize("memory", [Softmax, Nearest])
def test_eight_bit_images_are_saved_small_and_unchanged(memory):
    patterns = (smooth(40, 30) * 255).round() / 255
    state, loaded = stored(memory(), patterns).state(), memory()
    loaded.load(state)
    assert [part.dtype for part in state.values()] == [torch.uint8]
    assert torch.equal(loaded.search.rows, patterns) and exact(loaded, top_half(patterns), patterns) == 40


@pytest.mark.parametrize("stray", [0.5, -1 / 255, 256 / 255])
def test_one_value_off_the_grey_levels_is_saved_too(stray):
    patterns = (smooth(40, 30) * 255).round() / 255
    patterns[-1, -1] = stray
    assert torch.equal(stored(Nearest(), patterns).state()["patterns"], patterns)


@given(st.sampled_from([1, 5, 256, 600]), st.sampled_from([1, 31, 33, 70]), st.sampled_from(DAMAGE), SEEDS)
def test_two_valued_search_finds_the_first_nearest(count, width, damage, seed):
    patterns, cues = random_spins(count, width, seed), damage(random_spins(40, width, seed + 1))
    found = Patterns(patterns).nearest(cues, Run())
    assert torch.equal(found, similarities(cues, patterns, "euclidean").argmax(1))


@pytest.mark.parametrize("damage", DAMAGE)
def test_skipping_tiles_by_their_ink_loses_no_pattern(damage):
    draws = torch.Generator().manual_seed(0)
    rows = (torch.rand(3100, 24, generator=draws) < torch.rand(3100, 1, generator=draws)) * 2.0 - 1
    patterns, cues = rows[:3000], damage(rows[2900:])
    expected = similarities(cues, patterns, "euclidean").argmax(1)
    assert torch.equal(Patterns(patterns).nearest(cues, Run()), expected)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("count", [50, 4100])
def test_search_tells_near_twins_apart(count, damage):
    patterns = smooth(count, 260)
    patterns[-5:] = patterns[:5] + 1e-4
    chosen = torch.tensor([0, 3, count - 5, count - 1])
    assert torch.equal(Patterns(patterns).nearest(damage(patterns[chosen]), Run()), chosen)


@given(
    st.sampled_from([2, 70, 257, 4100]), st.sampled_from([20, 260]), st.sampled_from(DAMAGE), st.booleans()
)
def test_a_search_can_pass_over_one_pattern(count, width, damage, binary):
    rows = random_spins(count + 20, width) if binary else smooth(count + 20, width)
    patterns, cues = rows[:count], damage(rows[-22:])
    scores = similarities(cues, patterns, "euclidean")
    besides = scores.argmax(1)
    besides[-5:] = count - 1
    expected = scores.scatter(1, besides[:, None], -torch.inf).argmax(1)
    assert torch.equal(Patterns(patterns).nearest(cues, Run(), besides), expected)


def test_grey_cues_against_two_valued_patterns():
    patterns, cues = random_spins(30, 20), Cues(smooth(9, 20) * 2 - 1)
    expected = similarities(cues, patterns, "euclidean").argmax(1)
    assert torch.equal(Patterns(patterns).nearest(cues, Run()), expected)


def test_the_view_through_a_mask_outlasts_a_search_without_one():
    search, cues = Patterns(smooth(30, 200)), smooth(3, 200, 1)
    masked = search._view(top_half(cues))[0]
    search.nearest(Cues(cues), Run())
    assert search._view(top_half(cues))[0] is masked


@pytest.mark.parametrize("damage", [*DAMAGE, lambda x: Cues(x * 0.99)])
@pytest.mark.parametrize("separation", ["softmax", "max"])
def test_attention_on_eight_bit_images_matches_the_formula(damage, separation):
    rows = (smooth(2105, 260) * 255).round() / 255
    patterns, cues = rows[5:], damage(rows[:5])
    memory = stored(Softmax(beta=1, similarity="dot", separation=separation, steps=1), patterns)
    expected = one_step(cues, patterns, 1, "dot", separation)
    assert torch.allclose(memory.recall(cues, Run(), clamp=False).states, expected, atol=2e-5)


def test_blocks_that_the_screen_cannot_thin_are_scored_in_full():
    patterns = smooth(4100, 130)
    cues = Cues(torch.cat([patterns[:1023], 30 * smooth(20, 130, 1)]))
    assert torch.equal(
        Patterns(patterns).nearest(cues, Run()),
        torch.cdist(cues.values.double(), patterns.double()).argmin(1),
    )
