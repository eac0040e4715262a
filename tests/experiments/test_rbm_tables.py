"""RBMs of sequences and tables, through the service and the library."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import attractor
import attractor_models
from attractor.records.figure import Logo, Logos
from attractor_api.figures import draw
from attractor_models import RBM
from tests.stacks import command

pytestmark = [
    pytest.mark.usefixtures("one_thread"),
    pytest.mark.filterwarnings("ignore::attractor.DataWarning"),
]

LETTERS = list("ACGT-")
SMALL = {"type": "rbm", "hidden": 6, "epochs": 80, "steps": 2, "learning_rate": 0.05}


def family(count=400, sites=20):
    """Three branches. Every fourth sequence is the one before it with a single change."""
    draws = np.random.default_rng(0)
    codes = draws.integers(0, 4, (3, sites))[draws.integers(0, 3, count)]
    codes = np.where(draws.random(codes.shape) < 0.45, draws.integers(0, 4, codes.shape), codes)
    codes[3::4] = codes[2::4]
    codes[3::4, 0] = 4
    return codes


def text(codes):
    return ["".join(row) for row in np.array(LETTERS)[codes]]


def write_fasta(path, sequences):
    path.write_text("".join(f">s{at}\n{sequence}\n" for at, sequence in enumerate(sequences)))
    return path


def plants(count=300):
    draws = np.random.default_rng(0)
    kind = draws.integers(0, 3, count)
    height = 1000 + 50 * kind + 10 * draws.normal(size=count)
    return pd.DataFrame(
        {"kind": np.array(["elm", "oak", "yew"])[kind], "height": height, "felled": 3 + 4 * (kind == 1)}
    )


@pytest.fixture(scope="module")
def job(lab, tmp_path_factory):
    data = lab.datasets.add(
        write_fasta(tmp_path_factory.mktemp("family") / "f.fasta", text(family())), name="family"
    )
    return lab.run({"kind": "represent", "data": data.name, "name": "family-rbm", "model": SMALL})


def enumerated(weights, codes):
    """ln p of each sequence, by a sum over the hidden states."""
    w, a, b = (weights[name].astype(float) for name in ("weights", "visible_bias", "hidden_bias"))
    hidden = np.arange(2 ** len(b))[:, None] >> np.arange(len(b)) & 1
    log_z = logsumexp(hidden @ b + logsumexp((hidden @ w.T + a).reshape(len(hidden), -1, 5), 2).sum(1))
    x = np.eye(5)[np.argsort(np.argsort(LETTERS))[codes]].reshape(len(codes), -1)
    return x @ a + np.logaddexp(0, x @ w + b).sum(1) - log_z


def test_a_family_is_split_weighted_and_scored_against_independent_sites(lab, job):
    codes, index, result = family(), job.array("test_index"), job.result
    training, test = np.delete(codes, index, 0), codes[index]
    assert (training[:, None] == test).sum(2).max() < 18, "near copies stay on one side"
    weights = 1 / ((training[:, None] == training).sum(2) >= 18).sum(1)
    counts = np.einsum("n,nsl->sl", weights, np.eye(5)[training]) + 1
    sites = np.log(counts / counts.sum(1, keepdims=True))[np.arange(20), test].sum(1).mean()

    assert result.metrics["effective_rows"] == pytest.approx(weights.sum())
    assert result.baselines["independent"]["log_likelihood"] == pytest.approx(sites, abs=1e-4)
    assert job.array("log_likelihoods") == pytest.approx(
        enumerated(lab.models.get(job).weights(), test), abs=1e-3
    )
    assert result.metrics["log_likelihood"] > sites + 2 and "independent sites" in result.summary
    assert result.metrics["sample_correlation"] > 0.85 * result.baselines["real"]["sample_correlation"] > 0.5
    assert 0.3 < result.metrics["sample_adversarial_accuracy"] < 0.85
    assert result.warnings == [] and job.figure("filters").startswith(b"\x89PNG")

    bound = {"type": "likelihood", "model": "family-rbm", "method": "ais", "temperatures": 200}
    annealed = lab.run({"kind": "bound", "bound": bound}).result
    assert annealed.metrics["log_likelihood"] == pytest.approx(result.metrics["log_likelihood"], abs=0.1)
    assert annealed.baselines["independent"]["log_likelihood"] == pytest.approx(sites, abs=1e-4)


def test_a_job_s_tests_of_its_samples_agree_with_numpy(lab, job):
    codes, index, result = family(), job.array("test_index"), job.result
    training, test = np.delete(codes, index, 0), codes[index]
    samples = lab.models.get(job).sample(len(training)).table
    samples = np.array(
        [[LETTERS.index(each) for each in samples.column(f"site {at + 1}")] for at in range(20)]
    ).T
    weights, sites = 1 / ((test[:, None] == test).sum(2) >= 18).sum(1), np.arange(100) // 5

    def pairs(rows, weights=None):
        return np.cov(np.eye(5)[rows].reshape(-1, 100).T, aweights=weights)[sites[:, None] < sites]

    def adversarial(rows):
        both = np.concatenate([rows[: len(test)], test])
        apart = (both[:, None] != both).sum(2) + 99 * np.eye(len(both))
        lead = np.sign(apart[:, len(test) :].min(1) - apart[:, : len(test)].min(1))
        return 0.5 + (lead[: len(test)].mean() - lead[len(test) :].mean()) / 4

    real, drawn = (np.corrcoef(pairs(rows), pairs(test, weights))[0, 1] for rows in (training, samples))
    assert result.baselines["real"]["sample_correlation"] == pytest.approx(real, abs=1e-4)
    assert result.metrics["sample_correlation"] == pytest.approx(drawn, abs=0.05), "other samples are as good"
    assert result.metrics["sample_adversarial_accuracy"] == pytest.approx(adversarial(samples), abs=0.12)


def test_variants_get_their_log_probabilities_and_samples_are_written_as_fasta(lab, job, tmp_path):
    model, variants = lab.models.get(job), family()[:1].repeat(5, 0)
    variants[:, 7] = range(5)  # No training sequence has a gap there.
    expected = enumerated(model.weights(), variants)
    scores = model.score_samples(write_fasta(tmp_path / "variants.fasta", text(variants)))
    assert scores == pytest.approx(expected, abs=1e-3) and scores.argmin() == 4
    scores.save(tmp_path / "scores.csv")
    table = pd.read_csv(tmp_path / "scores.csv")
    assert table["log_probability"].tolist() == pytest.approx(expected, abs=1e-3) and table["id"][4] == "s4"
    loaded = attractor_models.load(model.save(tmp_path / "model"))
    assert loaded.score_samples(text(variants)) == pytest.approx(expected, abs=1e-3)

    samples = model.sample(30)
    samples.save(tmp_path / "samples.fasta")
    samples.save(tmp_path / "samples.csv")
    sequences = (tmp_path / "samples.fasta").read_text().split()[1::2]
    assert sequences == ["".join(row) for row in pd.read_csv(tmp_path / "samples.csv").to_numpy()]
    assert len(sequences) == 30 and all(len(each) == 20 and set(each) <= set(LETTERS) for each in sequences)
    with pytest.raises(attractor.InvalidInput, match="not sequences"):
        scores.save(tmp_path / "scores.fasta")


def test_a_question_mark_in_a_sequence_is_a_gap_and_its_completion_keeps_the_header(lab, job, tmp_path):
    model, rest = lab.models.get(job), text(family()[:1])[0][1:]
    path = write_fasta(tmp_path / "cues.fasta", [letter + rest for letter in ["?", *LETTERS]])
    scores = model.score_samples(path)
    assert scores[0] == pytest.approx(logsumexp(np.asarray(scores)[1:]), abs=1e-4) and not scores.warnings
    model.recall(path).save(tmp_path / "whole.fasta")
    header, whole = (tmp_path / "whole.fasta").read_text().split()[:2]
    assert header == ">s0" and whole[0] in LETTERS and whole[1:] == rest
    with pytest.raises(ValueError, match="19 sites, and the model's have 20"):
        attractor_models.load(model.save(tmp_path / "model")).score_samples([rest])


def test_a_question_mark_in_a_training_sequence_is_a_gap_too(lab, tmp_path):
    sequences = [f"{each[:3]}?{each[4:]}" if at % 2 else each for at, each in enumerate(text(family(100)))]
    data = lab.datasets.add(write_fasta(tmp_path / "gaps.fasta", sequences), name="gapped")
    assert data.columns[3].categories == sorted(LETTERS)
    job = lab.run({"kind": "represent", "data": data.name, "model": SMALL | {"epochs": 5}})
    tested = write_fasta(tmp_path / "tested.fasta", [sequences[at] for at in job.array("test_index")])
    assert job.array("log_likelihoods") == pytest.approx(lab.models.get(job).score_samples(tested), abs=1e-3)
    assert "were summed over" in " ".join(job.result.notes)


def test_the_library_answers_with_the_types_of_the_training_rows():
    frame = plants(30).assign(tall=lambda rows: rows.height > 1050, plot=pd.Categorical([10, 20, 30] * 10))
    rbm = RBM(hidden=2, epochs=1).fit(frame)
    for rows in rbm.sample(5), rbm.recall(frame[:5]):
        assert [set(map(type, column)) for column in rows.T] == [{str}, {float}, {int}, {bool}, {int}]
    assert np.isfinite(rbm.score_samples(pd.DataFrame(rbm.sample(5), columns=frame.columns))).all()
    assert RBM(hidden=2, epochs=1, visible="categorical").fit(family(20)).sample(2).dtype == np.int64


def test_variants_of_one_sequence_are_still_split(lab, tmp_path):
    variants = family()[:1].repeat(100, 0)
    variants[np.arange(100), np.arange(100) // 5] = np.arange(100) % 5
    data = lab.datasets.add(write_fasta(tmp_path / "scan.fasta", text(variants)), name="scan")
    result = lab.run({"kind": "represent", "data": data.name, "model": SMALL | {"epochs": 1}}).result
    assert result.metrics["tested"] >= 15 and "link most of this set" in " ".join(result.notes)


def test_training_goes_on_from_a_saved_rbm(lab, job):
    def continued(model, **fields):
        return lab.run({"kind": "represent", "data": "family", "model": {"type": "rbm"} | model, **fields})

    again = continued({"start_from": "family-rbm", "epochs": 1})
    assert again.result.metrics["log_likelihood"] == pytest.approx(
        job.result.metrics["log_likelihood"], abs=0.3
    )
    assert again.result.warnings == [] and lab.models.get(again).spec["hidden"] == 6
    resplit = continued({"start_from": "family-rbm", "epochs": 1}, seed=1)
    assert "`start_from` was trained on" in resplit.result.warnings[0]
    for model, fields, message in (
        ({"hidden": 7}, {}, "has 6 hidden units"),
        ({}, {"data": "digits"}, "differs from 'digits'"),
        ({}, {"kind": "recall"}, "Only a `represent` job"),
    ):
        with pytest.raises(attractor.InvalidInput, match=message):
            continued({"start_from": "family-rbm"} | model, **fields)


def test_a_table_s_columns_choose_their_units_in_every_kind_of_job(lab):
    table = plants()
    table.loc[::25, "kind"] = None
    data = lab.datasets.add(table, label="none", name="plants")
    job = lab.run({"kind": "represent", "data": data.name, "model": SMALL})
    model = lab.models.get(job)
    assert model.weights()["kinds"].tolist() == [0, 0, 0, -2, -1]
    assert job.result.metrics["log_likelihood"] > job.result.baselines["independent"]["log_likelihood"] + 0.5
    drawn = model.sample(200).table
    assert set(drawn.column("kind")) == {"elm", "oak", "yew"} and set(drawn.column("felled")) == {3, 7}
    completed = model.recall([{"kind": None, "height": 1050, "felled": 7}], restore=False)
    assert completed.job.table("recalled").column("kind") == ["oak"]
    assert "least likely" in " ".join(
        model.score_samples([{"kind": "ash", "height": 1000, "felled": 3}]).warnings
    )
    stored = lab.run(
        {"kind": "recall", "data": {"name": "plants", "rows": [1, 2, 3]}, "model": SMALL, "explain": False}
    )
    assert "kinds" in lab.models.get(stored).weights()


def test_the_library_takes_frames_sequences_and_whole_numbers(tmp_path):
    fields = {name: value for name, value in SMALL.items() if name != "type"}
    table = plants()
    rbm = RBM(**fields).fit(table)
    assert set(rbm.sample(100)[:, 0]) == {"elm", "oak", "yew"} and rbm.transform(table).shape == (300, 6)
    assert rbm.recall(pd.DataFrame({"kind": [None], "height": [1050], "felled": [7]}))[0, 0] == "oak"
    grid = pd.MultiIndex.from_product([["elm", "oak", "yew"], range(800, 1300), [3, 7]], names=table.columns)
    assert np.exp(rbm.score_samples(grid.to_frame(index=False))).sum() == pytest.approx(1, abs=1e-3)

    codes = family()
    of_text, of_numbers = RBM(**fields).fit(text(codes)), RBM(visible="categorical", **fields).fit(codes)
    assert of_text.score_samples(text(codes)) == pytest.approx(enumerated(of_text.weights(), codes), abs=1e-3)
    assert of_numbers.score(codes) == pytest.approx(of_text.score(text(codes)), abs=1)
    assert set(np.unique(of_numbers.sample(50))) <= {0, 1, 2, 3, 4} and len(of_text.sample(2)[0]) == 20
    for parent in of_text, of_text.save(tmp_path / "parent"):
        child = RBM(start_from=parent, epochs=1).fit(text(codes))
        assert child.score(text(codes)) == pytest.approx(of_text.score(text(codes)), abs=0.3)
    with pytest.raises(ValueError, match="not aligned"):
        RBM().fit(["ACG", "AC"])
    with pytest.raises(ValueError, match="whole numbers"):
        RBM(visible="categorical").fit(codes / 3)


def test_scoring_sums_over_a_gap_in_any_kind_of_column():
    draw = np.random.default_rng(0)
    is_big = draw.random(200) < 0.3
    mass = np.where(is_big, 5000, 3000) + 500 * draw.normal(size=200)
    frame = pd.DataFrame({"size": np.where(is_big, "big", "small"), "mass": mass, "legs": 2 + 2 * is_big})
    rbm, grid = RBM(hidden=3, epochs=20).fit(frame), np.arange(-4000, 12000, 20.0)
    for size, legs in ("big", 4), ("small", 2):
        whole = rbm.score_samples(pd.DataFrame({"size": size, "mass": grid, "legs": legs}))
        gap = rbm.score_samples(pd.DataFrame({"size": size, "mass": [np.nan], "legs": legs}))[0]
        assert gap == pytest.approx(logsumexp(whole) + np.log(20), abs=0.03)

    with pytest.warns(attractor.DataWarning, match="in 1 row. .* least likely"):
        rbm.score_samples(frame[:1].assign(size="huge"))
    with pytest.warns(attractor.DataWarning, match="'legs' has 3, but .* 2 or 4"):
        third, *usual = rbm.score_samples(frame.iloc[[0, 0, 0]].assign(legs=[3, 2, 4]))
    assert third == pytest.approx(min(usual))


def test_samples_saved_as_csv_are_read_back_with_their_categories(lab, tmp_path):
    frame = pd.DataFrame({"age": [">=65", "=other", "@home"] * 10, "car": ["yes", "no"] * 15})
    model = lab.models.add(RBM(hidden=2, epochs=1).fit(frame).save(tmp_path / "survey.safetensors"))
    model.sample(30).save(path := tmp_path / "samples.csv")
    assert "'=other" in path.read_text() and not model.score_samples(path).warnings


def test_a_saved_binary_rbm_sums_over_a_gap(lab, tmp_path):
    bits = np.random.default_rng(0).random((100, 5)) < 0.5
    path = RBM(hidden=2, epochs=2).fit(bits).save(tmp_path / "bits.safetensors")
    rows = np.array([[first, 1, 0, 1, 0] for first in (np.nan, 0, 1)])
    for model in attractor_models.load(path), lab.models.add(path):
        gap, *whole = model.score_samples(rows)
        assert gap == pytest.approx(logsumexp(whole), abs=1e-5)


def test_a_search_shows_held_out_likelihood_and_never_ends_under_its_start():
    bits = family() == 0
    parent = RBM(hidden=6, epochs=30, validation=0.2, steps=1, learning_rate=0.05).fit(bits)
    curve = parent.curves_["learning"]
    assert curve.y_label == "log-likelihood" and curve.x[-1] == 30
    assert curve.series["validation"][0] + 0.3 < curve.series["validation"][-1]
    assert curve.series["validation"][-1] == pytest.approx(parent.metrics_["validation_log_likelihood"])
    wrecked = RBM(start_from=parent, epochs=2, validation=0.2, learning_rate=2, weight_decay=0).fit(bits)
    assert wrecked.score(bits) == pytest.approx(parent.score(bits))


@pytest.mark.parametrize("heights", [[], [[0, 0]], [[1e300, -1e-300]], [[0.5]]], ids=str)
def test_a_logo_of_any_weights_can_be_drawn(heights):
    logo = Logo(label="$unit$ <0>", sites=[3], heights=heights)
    assert b"<svg" in draw(Logos(title="t", letters=["A", " "], logos=[logo]), "svg")


def test_the_command_line_samples_and_scores(job, tmp_path):
    samples, scores = tmp_path / "new.fasta", tmp_path / "scores.csv"
    assert command("models", "sample", "family-rbm", "--count", "3", "--out", samples).returncode == 0
    assert command("models", "score-samples", "family-rbm", samples, "--out", scores).returncode == 0
    assert pd.read_csv(scores)["id"].tolist() == ["samples_1", "samples_2", "samples_3"]
