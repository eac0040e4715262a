"""Pairs, sequences, new versions, best matches and verdicts, through the estimators."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import attractor_models
from attractor import DataWarning
from attractor_models import Dense, Hopfield, Linear, Nearest, Softmax

pytestmark = pytest.mark.usefixtures("one_thread")
RANDOM = np.random.default_rng(0)
SPINS, VALUES = RANDOM.choice([-1, 1], (40, 120)), RANDOM.choice([-1, 1], (40, 30))
REALS = RANDOM.normal(size=(300, 48)).astype(np.float32)
UNITS = REALS / np.linalg.norm(REALS, axis=1, keepdims=True)
RULES = ["hebb", "clipped", "storkey", "projection", "max_margin"]
MEMORIES = [*(Hopfield(rule=rule, random_state=0) for rule in RULES), Dense(), Linear(), Softmax(), Nearest()]
each_memory = pytest.mark.parametrize(
    "memory", MEMORIES, ids=[*RULES, "dense", "linear", "softmax", "nearest"]
)


def halved(x):
    return np.where(np.arange(x.shape[1]) < 0.7 * x.shape[1], x, np.nan)


@each_memory
def test_a_key_recalls_its_target_also_once_saved(memory, tmp_path):
    memory.fit(SPINS[:5], targets=VALUES[:5])
    for each in memory, attractor_models.load(memory.save(tmp_path / "pairs")):
        assert np.allclose(each.recall(halved(SPINS[:5])), VALUES[:5], atol=1e-4)
    assert memory.recall(SPINS[2]).shape == (30,)


@each_memory
def test_a_sequence_replays_from_any_element(memory):
    memory.fit(SPINS[:6], sequence=True)
    assert np.allclose(memory.replay()[0], SPINS[1:6], atol=1e-4)
    assert np.allclose(memory.replay(start=3)[0], SPINS[4:6], atol=1e-4)
    assert np.allclose(memory.replay(halved(SPINS[1:3]), 2), [SPINS[2:4], SPINS[3:5]], atol=1e-4)


def test_a_sequence_stays_at_its_end_unless_it_closes_a_loop():
    assert np.allclose(Nearest().fit(REALS[:3], sequence=True).replay(length=4)[0], REALS[[1, 2, 2, 2]])
    loop = Linear().fit(REALS[[0, 1, 2, 0]], sequence=True)
    assert np.allclose(loop.replay(length=5)[0], REALS[[1, 2, 0, 1, 2]], atol=1e-4)


def test_pairs_follow_the_textbook_formulas():
    cues = RANDOM.choice([-1, 1], (9, 120))
    fields = cues @ SPINS.T @ VALUES
    assert np.array_equal(
        Hopfield(rule="hebb").fit(SPINS, targets=VALUES).recall(cues), np.where(fields > 0, 1, -1)
    )
    least_squares = cues @ np.linalg.pinv(SPINS) @ VALUES
    assert np.allclose(Linear().fit(SPINS, targets=VALUES).recall(cues), least_squares, atol=1e-4)
    assert np.array_equal(Hopfield().fit(SPINS, targets=VALUES).recall(cues), np.sign(least_squares))
    weights = np.exp(0.1 * cues @ SPINS.T)
    attention = Softmax(similarity="dot", beta=0.1).fit(SPINS, targets=REALS[:40]).recall(cues)
    assert np.allclose(attention, weights / weights.sum(1, keepdims=True) @ REALS[:40], atol=1e-4)


@each_memory
@pytest.mark.parametrize("association", ["auto", "pairs", "sequence"])
def test_a_new_version_equals_storing_afresh(memory, association):
    def given(rows):
        return {"targets": VALUES[rows]} if association == "pairs" else {}

    def afresh(rows):
        return type(memory)(**memory.get_params()).fit(
            SPINS[rows], sequence=association == "sequence", **given(rows)
        )

    first, kept = afresh(np.arange(7)), [0, 2, 3, 4, 5, 6, 7, 9]
    before = first.weights()
    grown = first.add(SPINS[7:10], **given(np.arange(7, 10)))
    for version, rows in (grown, np.arange(10)), (grown.forget([1, 8]), kept):
        expected = afresh(rows).weights()
        assert all(np.allclose(array, expected[name], atol=1e-4) for name, array in version.weights().items())
        assert version.search(SPINS[rows], 1).rows[:, 0].tolist() == list(rows)
    assert all(np.array_equal(array, before[name]) for name, array in first.weights().items())


def test_a_full_matrix_is_changed_by_the_rows_alone():
    changed = Linear().fit(REALS[:200]).add(REALS[200:]).forget(range(50))
    cues = halved(REALS[:5])
    assert np.allclose(changed.recall(cues), Linear().fit(REALS[50:]).recall(cues), atol=1e-5)


@pytest.mark.parametrize(
    ("rule", "adding", "forgetting"), [("hebb", 0, 0), ("storkey", 0, 1), ("max_margin", 1, 1)]
)
def test_a_memory_that_retrains_says_so(rule, adding, forgetting):
    memory = Hopfield(rule=rule).fit(SPINS[:4])
    assert ["retrained" in str(each.notes_) for each in (memory.add(SPINS[4]), memory.forget(0))] == [
        adding,
        forgetting,
    ]


@pytest.mark.parametrize("memory", [Softmax(similarity="cosine"), Nearest(similarity="dot")])
def test_the_best_matches_come_with_scores_and_ids(memory, tmp_path):
    ids = [f"doc-{number}" for number in range(300)]
    memory = memory.fit(UNITS[:290], ids=ids[:290]).add(UNITS[290:], ids=ids[290:]).forget(["doc-0", 1])
    cues = UNITS[:20] + 0.8 * UNITS[-20:]
    cues /= np.linalg.norm(cues, axis=1, keepdims=True)
    rows = 2 + np.argsort(-cues @ UNITS[2:].T)[:, :4]
    for each in memory, attractor_models.load(memory.save(tmp_path / "index")):
        best = each.search(cues, 4)
        assert np.array_equal(best.rows, rows) and np.array_equal(best.ids, np.array(ids)[rows])
        assert np.allclose(best.scores, np.take_along_axis(cues @ UNITS.T, rows, 1), atol=1e-6)
    with pytest.warns(UserWarning, match="already held 1 of the new ids, such as 'doc-7'"):
        memory.add(UNITS[:2], ids=["new", "doc-7"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda memory: memory.forget([2, 9]), "no row 9, so nothing was forgotten"),
        (lambda memory: memory.forget(0).forget(0), "no row 0"),
        (lambda memory: memory.forget("cat"), "no id or file 'cat'"),
        (lambda memory: memory.forget([True, False]), "neither a row number nor an id"),
        (lambda memory: memory.forget(range(3)), "nothing to recall"),
        (lambda memory: memory.add(REALS[:2]), "Give a target for each new row"),
        (lambda memory: memory.add(REALS[:2], targets=REALS[:3, :2]), "2 rows and 3 targets"),
        (lambda memory: memory.add(REALS[:2, :5], targets=REALS[:2, :2]), "features"),
        (lambda memory: memory.search(REALS, 0), "at least 1"),
        (lambda memory: memory.replay(), "holds no sequence"),
        (lambda memory: Nearest().fit(REALS[:3], targets=REALS[:4]), "3 rows and 4 targets"),
        (lambda memory: Nearest().fit(REALS[:3], ids="ab"), "3 rows and 1 ids"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    memory = Nearest().fit(REALS[:3], targets=REALS[:3, :2])
    with pytest.raises(ValueError, match=message):
        call(memory)
    assert np.allclose(memory.recall(REALS[:3]), REALS[:3, :2])


@pytest.mark.parametrize("memory", [Nearest(), Dense(binarize=True)])
@pytest.mark.parametrize("count", [10, 300])
def test_unseen_digits_are_similar_and_noisy_ones_are_copies(mnist, memory, count):
    x, random = mnist["x"][:count].reshape(-1, 28, 28), np.random.default_rng(0)
    memory.fit(x)
    copies = x[np.arange(300) % count]
    flipped = np.where(random.random(copies.shape) < 0.1, 255 - copies, copies)
    assert (memory.verdicts(flipped) == "copy").mean() >= 0.98
    unseen = memory.verdicts(mnist["test_x"][:300].reshape(-1, 28, 28))
    assert (unseen == "copy").mean() <= 0.02 and (unseen == "similar").mean() > (0.5 if count == 10 else 0.9)
    assert set(memory.verdicts(random.integers(256, size=(50, 28, 28), dtype=np.uint8))) == {"none"}


def test_most_unseen_digits_of_64_bits_are_no_copies_and_most_noisy_ones_are():
    x = np.random.default_rng(0).permutation(load_digits().images) >= 8
    memory = Dense().fit(x[:100])
    copies = x[np.arange(500) % 100]
    flipped = copies ^ (np.random.default_rng(1).random(copies.shape) < 0.03)
    assert (memory.verdicts(x[1000:]) == "copy").mean() < 0.15
    assert (memory.verdicts(flipped) == "copy").mean() > 0.9


@pytest.mark.parametrize("similarity", ["euclidean", "dot", "cosine"])
def test_a_distant_embedding_gets_its_answer_and_a_stranger_does_not(similarity):
    rows = np.random.default_rng(0).normal(size=(600, 384))
    x, noise = np.split(rows / np.linalg.norm(rows, axis=1, keepdims=True), [550])
    memory = Softmax(similarity=similarity).fit(x)
    noise -= (noise * x[:50]).sum(1, keepdims=True) * x[:50]
    assert np.allclose(memory.recall(0.39 * x[:50] + 0.92 * noise, restore=True), x[:50], atol=1e-4)
    assert (memory.verdicts(noise) == "none").sum() >= 48  # By design, one in a hundred passes.
    assert set(memory.verdicts(x[:50] + 0.2 * noise)) == {"copy"}


def test_a_key_with_two_targets_is_warned_of_whenever_it_arises():
    with pytest.warns(DataWarning, match="another target"):
        Nearest().fit(REALS[[0, 1, 0]], targets=VALUES[:3])
    film = Nearest().fit(REALS[[0, 1, 2, 0, 1, 2]], sequence=True)
    with pytest.warns(DataWarning, match="another next element"):
        film.add(REALS[5:7])
    with pytest.warns(DataWarning, match="another next element"):
        film.forget([1])


def test_targets_that_would_not_come_back_are_warned_of_or_refused():
    with pytest.warns(DataWarning, match="1700000001 comes back as 1700000000"):
        Nearest().fit(REALS[:3], targets=[17, 1700000001, 1700000002])
    with pytest.warns(DataWarning, match="ignores y"):
        Linear().fit(SPINS, VALUES)
    with pytest.raises(ValueError, match="give `ids`"):
        Nearest().fit(REALS[:2], targets=["cat", "dog"])


@pytest.mark.parametrize(("similarity", "value"), [("cosine", 0), ("euclidean", np.nan)])
def test_a_search_with_an_empty_cue_is_warned_of(similarity, value):
    with pytest.warns(DataWarning, match="ties for 1 of the 2 cues"):
        Nearest(similarity=similarity).fit(REALS).search(np.stack([REALS[0], np.full(48, value)]))


@pytest.mark.filterwarnings("error")
def test_small_values_are_in_their_own_units():
    shares = np.abs(REALS[:9]) / 1000
    assert np.allclose(Nearest().fit(shares).recall(shares), shares)


@pytest.mark.filterwarnings("error")
def test_a_cue_for_a_cosine_memory_may_have_any_length(tmp_path):
    memory = Nearest(similarity="cosine").fit(UNITS)
    for each in memory, attractor_models.load(memory.save(tmp_path / "index")):
        assert each.search(200 * UNITS[7], k=1).rows == 7
