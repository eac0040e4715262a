"""Users' own data gives the right number with defaults, or a warning that cannot be missed."""

import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes, load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from attractor import DataWarning
from tests.data.files import as_picture, write
from tests.data.tables import patients, titanic

pytestmark = pytest.mark.filterwarnings("error::attractor.DataWarning")
DIGITS, DIGIT_LABELS = load_digits(return_X_y=True)


def quietly(lab, **spec):
    return lab.jobs.get(lab.submit(spec, wait=60).id).result


def saved(tmp_path, table, name="table.csv"):
    return write(tmp_path / name, table.to_csv(index=False).encode())


def test_a_table_of_a_few_categories_is_split_like_any_other(lab):
    data = lab.datasets.add(titanic(), "titanic", label="survived")
    results = [lab.run({"kind": "classify", "data": data, "seed": seed}).result for seed in range(10)]
    assert {result.metrics["tested"] for result in results} == {440}
    accuracies = [result.metrics["accuracy"] for result in results]
    assert min(accuracies) > 0.75 and max(accuracies) < 0.83
    assert np.mean(accuracies) == pytest.approx(0.79, abs=0.01)  # No rule gets over 1,740 of the 2,201.


def test_a_coin_s_label_for_each_patient_cannot_be_learned(lab):
    accuracies, covered = [], 0
    for seed in range(10):
        result = quietly(lab, kind="classify", data=lab.datasets.add(patients(seed=seed), "patients"))
        low, high = result.intervals["accuracy"]
        accuracies.append(result.metrics["accuracy"])
        covered += low < 0.5 < high
        assert high - low > 0.3  # As wide as 12 patients make it, and not 120 rows.
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.1) and covered >= 9
    searched = quietly(lab, kind="classify", data="patients", model="knn", search="auto")
    assert searched.metrics["cv_accuracy"] < 0.75
    network = quietly(
        lab, kind="classify", data="patients", model={"type": "mlp", "layers": [32], "patience": None}
    )
    assert network.metrics["validation_accuracy"] < 1


@pytest.mark.parametrize("leak", ["the label again", "subjects"])
def test_a_column_that_alone_gives_the_label_is_a_warning(lab, leak):
    table = patients()
    if leak == "the label again":
        table = table.assign(patient_id=np.where(table.label, "ill", "well"))
    data = lab.datasets.add(table, "leaky", groups="none")
    with pytest.warns(DataWarning, match="'patient_id' alone gives the label"):
        lab.run({"kind": "classify", "data": data})


def test_a_shuffled_index_teaches_nothing(lab, reference_data):
    data = lab.datasets.add(reference_data / "misread" / "shuffled-index.csv")
    assert [column.name for column in data.columns] == ["girth", "height"]
    with pytest.warns(DataWarning, match="not clearly better"):
        metrics = lab.run({"kind": "classify", "data": data}).result.metrics
    assert (metrics["correct"], metrics["tested"]) == (13, 32)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize("dark_on_light", [False, True])
def test_gaps_in_pictures_become_the_training_mean(lab, dtype, dark_on_light):
    x = (240 - 15 * DIGITS if dark_on_light else 15 * DIGITS).astype(dtype)
    data = lab.datasets.add(x[:1400].reshape(-1, 8, 8), "gaps", labels=DIGIT_LABELS[:1400])
    job = lab.run({"kind": "classify", "data": data, "model": "knn"})
    learned, new = np.setdiff1d(np.arange(1400), job.array("test_index")), x[1400:].astype(float)
    new[:, 24:40] = np.nan
    said = lab.models.get(job).predict(new)
    peer = KNeighborsClassifier().fit(x[learned].astype(float), DIGIT_LABELS[learned])
    assert (said == peer.predict(np.where(np.isnan(new), x[learned].mean(0), new))).mean() > 0.99
    assert (said == DIGIT_LABELS[1400:]).mean() > 0.75


def test_a_large_offset_loses_nothing_without_scaling(lab, reference_data):
    folder, unscaled = reference_data / "misread", {"name": "offset", "scale": "none"}
    lab.datasets.add(folder / "clock-train.csv", "offset", test=folder / "clock-test.csv")
    assert lab.run({"kind": "classify", "data": unscaled, "model": "knn"}).result.metrics["correct"] == 27

    x = lab.datasets.add(folder / "offset-pca.csv", "offset").arrays()["x"]
    job = lab.run({"kind": "represent", "data": unscaled, "model": {"type": "pca", "components": 3}})
    peer = PCA(svd_solver="full").fit(np.delete(x, job.array("test_index"), 0))
    shares = json.loads(job.figure("spectrum", "json"))["series"][0]["y"]
    assert shares == pytest.approx(peer.explained_variance_ratio_, rel=1e-3)
    model = lab.models.get(job)
    np.testing.assert_allclose(model.decode(np.asarray(model.encode(x))), x, rtol=0, atol=1e-3)


def test_a_stray_zero_does_not_blur_a_clock(lab):
    draw = np.random.default_rng(0)
    x = np.c_[1.7e9 + draw.integers(0, 100, 300), draw.normal(size=300)]
    labels, x[:2, 0] = x[:, 0] > 1.7e9 + 50, 0
    data = lab.datasets.add(x[:200], "stray", labels=labels[:200], test=x[200:], test_labels=labels[200:])
    job = lab.run({"kind": "classify", "data": {"name": data.id, "scale": "none"}, "model": "knn"})
    peer = KNeighborsClassifier(algorithm="kd_tree").fit(x[:200], labels[:200])
    assert (job.array("predictions") == peer.predict(x[200:])).all()


@pytest.mark.parametrize("model", ["nearest", "softmax", "dense"])
def test_recall_gives_large_values_back(lab, model):
    x = 1.7e9 + np.random.default_rng(0).integers(0, 50, (8, 40))
    data = {"name": lab.datasets.add(x, "clocks").id, "scale": "none"}
    job = lab.run({"kind": "recall", "data": data, "model": model})
    assert job.result.metrics["exact"] == 8
    np.testing.assert_allclose(job.array("recalled"), job.array("stored"), rtol=0, atol=1e-3)
    assert model == "dense" or np.abs(job.array("recalled") - x).max() < 1e-3


@pytest.mark.parametrize("source", ["files", "colour array"])
def test_pictures_as_plain_rows_are_still_pixels(lab, source, tmp_path):
    draw = np.random.default_rng(0)
    shape = (6, 5) if source == "files" else (6, 5, 3)
    pictures = (draw.random((30, *shape)).T * draw.uniform(60, 255, 30)).T.astype("u1")
    pictures[0, 0, 0], pictures[0, 2, 2] = 0, 255
    paths = [write(tmp_path / f"{at:02}.png", as_picture(picture)) for at, picture in enumerate(pictures)]
    given = paths if source == "files" else pictures
    data, x = lab.datasets.add(given, "plain", shape="none"), pictures.reshape(30, -1)
    assert data.shape is None and (data.arrays()["x"] == x).all()
    memory = {"type": "softmax", "similarity": "dot", "beta": 1e4, "steps": 1}
    job = lab.run({"kind": "recall", "data": data, "model": memory, "damage": "none", "explain": False})
    raw = x.astype(float)
    assert job.result.metrics["exact"] == ((raw @ raw.T).argmax(1) == np.arange(30)).sum() < 15
    nearest = lab.models.get(lab.run({"kind": "recall", "data": data, "model": "nearest"}))
    assert (np.reshape(nearest.recall(given[:3]), (3, -1)) == x[:3]).all()


@pytest.mark.parametrize("form", ["the set", "the file", "other numbers", "a copy of the model"])
def test_a_model_knows_its_own_training_rows(lab, form, tmp_path):
    table = pd.DataFrame(DIGITS[:500].astype(int)).assign(label=DIGIT_LABELS[:500])
    data = lab.datasets.add(saved(tmp_path, table), "own")
    job = lab.run({"kind": "classify", "data": data, "model": {"type": "knn", "k": 1}})
    model = lab.models.get(job)
    if form == "a copy of the model":
        model = lab.models.add(model.save(tmp_path))
    source = {"the file": tmp_path / "table.csv", "other numbers": table.astype("f4")}.get(form, data)
    with pytest.warns(DataWarning, match="trained on 400 of these 500 rows"):
        said = model.predict(source)
    assert said.metrics["unseen_accuracy"] == job.result.metrics["accuracy"]
    assert "accuracy" not in said.job.result.intervals
    assert not model.predict(DIGITS[500:600], labels=DIGIT_LABELS[500:600]).warnings


def test_a_model_knows_rounded_copies_and_its_own_subjects(lab):
    table = patients()
    rows = table.drop(columns="patient_id").iloc[::10] * 1.0
    plain = lab.submit({"kind": "classify", "data": lab.datasets.add(rows, "rounded")}, wait=60).result.model
    with pytest.warns(DataWarning, match="trained on 48 of these 60 rows"):
        lab.models.get(plain).predict(rows.astype("f4"))
    grouped = quietly(lab, kind="classify", data=lab.datasets.add(table[::2], "known")).model
    with pytest.warns(DataWarning, match="240 of these 300 rows, or on others of their 'patient_id'"):
        assert lab.models.get(grouped).predict(table[1::2].set_index("patient_id")).metrics["unseen"] == 60


def test_new_rows_that_repeat_by_chance_are_not_taken_for_training_rows(lab):
    table = titanic().sample(frac=1, random_state=0)
    data = lab.datasets.add(table[:1100], "aboard", label="survived", test=table[1100:])
    model = lab.models.get(lab.run({"kind": "classify", "data": data}))
    assert model.predict(table[1100:]).metrics["accuracy"] > 0.75
    with pytest.warns(DataWarning, match="was trained on"):
        model.predict(table[:1100])


def test_an_encoder_that_learned_the_test_rows_is_a_warning(lab):
    spec = {"kind": "classify", "data": {"rows": 300}, "model": "knn"}
    encoder = lab.run({"kind": "represent", "data": {"rows": 300}}).result.model
    lab.run(spec | {"features": encoder})
    with pytest.warns(DataWarning, match=r"learned \d\d of the 60 test rows"):
        lab.run(spec | {"features": encoder, "seed": 1})


def test_every_row_of_a_result_is_found_in_the_file(lab, reference_data, tmp_path):
    birds = pd.read_csv(reference_data / "samples" / "penguins" / "penguins.csv")
    birds.insert(0, "ring", [f"R{900 - row}" for row in range(len(birds))])
    lines = birds.to_csv(index=False).splitlines()
    lines.insert(100, "")
    path = write(tmp_path / "birds.csv", "\n".join(lines).encode())
    with pytest.warns(DataWarning, match="Left out 11 rows .* first in line 5"):
        data = lab.datasets.add(path, label="sex")
        lab.datasets.add(saved(tmp_path, birds), "the same birds on other lines", label="sex")
    assert len(data.warnings) == 1 and data.notes[0] == data.warnings[0]

    def check(table, prefix="", ring="ring"):
        assert table.rows
        for row in table.records():
            cells = dict(zip(birds.columns, lines[row[f"{prefix}line"] - 1].split(","), strict=True))
            assert cells["ring"] == row[ring] and cells["sex"] == row.get("true", cells["sex"])

    classified = lab.run({"kind": "classify", "data": "birds"})
    check(classified.table("mistakes"))
    check(classified.table("test_rows"))
    check(lab.run({"kind": "represent", "data": "birds"}).table("test_rows"))
    recalled = lab.run(
        {"kind": "recall", "data": {"name": "birds", "rows": 40, "sample": True}, "model": "nearest"}
    )
    check(recalled.table("outcomes"))
    check(recalled.table("outcomes"), "nearest_", "nearest_id")
    with warnings.catch_warnings(action="ignore"):
        check(lab.models.get(classified).predict(path).table)
        check(
            lab.run({"kind": "apply", "model": classified.result.model, "data": "birds"}).table("predictions")
        )
        matches = lab.models.get(recalled).recall(path).table
    check(matches)
    matches.rows = [row for row in matches.rows if row[matches.columns.index("match_id")]]
    check(matches, "match_", "match_id")


def test_new_rows_keep_ids_that_the_training_rows_lacked(lab):
    table = pd.DataFrame({"size": np.arange(40) / 7, "class": np.arange(40) // 20})
    model = lab.models.get(lab.run({"kind": "classify", "data": lab.datasets.add(table, "sizes")}))
    said = model.predict(pd.DataFrame({"Order ID": [71, 15, 33], "size": [0.1, 5.1, 0.2]}))
    assert said.table.records()[1] == {
        "row": 1,
        "Order ID": "15",
        "prediction": 1,
        "score": pytest.approx(1, abs=0.5),
    }


def test_a_warning_shows_wherever_a_result_does(lab):
    spec = {"kind": "classify", "data": {"rows": 100}, "model": {"C": 0.001, "gamma": 100}}
    with pytest.warns(DataWarning) as raised:
        job = lab.run(spec)
        job.wait().outcome()
    (warning,) = job.result.warnings
    assert [(str(each.message), each.filename) for each in raised] == [(warning, __file__)]
    assert job.result.notes[0] == warning and warning in repr(job)
    for page in job.report(), job._repr_html_(), job.result._repr_html_():
        before_any_table = page[: page.index("<table")]
        assert 'class="warning"' in before_any_table and page.count("not clearly better") == 1
    assert "succeeded, 1 warning" in lab.transport.request("GET", "/").text

    def command(*words):
        return subprocess.run([sys.executable, "-m", "attractor", *words], capture_output=True, text=True)

    shown, as_json = command("show", job.id), command("show", job.id, "--json")
    assert f"Warning: {warning}" in shown.stdout and not shown.stderr
    assert json.loads(as_json.stdout)["result"]["warnings"] == [warning]
    assert as_json.stderr == f"Warning: {warning}\n"


def test_the_census_s_equal_rows_are_no_leak(lab, reference_data):
    tables = reference_data / "tables"
    data = lab.datasets.add(tables / "a9a.gz", test=tables / "a9a.t.gz")
    x, test_x = data.arrays()["x"], data.arrays()["test_x"]
    known = set(map(bytes, x))
    assert sum(bytes(row) in known for row in test_x) > 3000 and not data.warnings
    assert (
        lab.run({"kind": "classify", "data": {"name": data.id, "rows": 3000}}).result.metrics["accuracy"]
        > 0.83
    )


def test_the_default_code_of_a_narrow_table_is_shorter_than_its_rows(lab):
    data = lab.datasets.add(load_diabetes().data, "narrow")
    job = lab.run({"kind": "represent", "data": data, "model": {"type": "autoencoder", "epochs": 5}})
    assert job.result.metrics["code_size"] == 5 and lab.models.get(job).encode(data).shape == (442, 5)


def test_a_measurement_as_the_label_is_a_warning(lab):
    x, y = load_diabetes(return_X_y=True)
    result = quietly(lab, kind="classify", data=lab.datasets.add(x, "diabetes", labels=y), model="knn")
    assert any("as a measurement would" in warning for warning in result.warnings)


def test_the_errors_of_a_mean_count_subjects(lab):
    table, model = patients(), {"type": "rbm", "hidden": 4, "epochs": 5}
    job = lab.submit({"kind": "represent", "data": lab.datasets.add(table, "means"), "model": model}, wait=60)
    bound = lab.submit({"kind": "bound", "bound": {"type": "likelihood", "model": job.result.model}}, wait=60)
    subjects = table.patient_id[job.array("test_index")].to_numpy()
    means = pd.Series(bound.array("log_likelihoods")).groupby(subjects).mean()
    assert bound.result.metrics["row_standard_error"] == pytest.approx(means.sem())
    means = pd.Series(job.array("squared_errors")).groupby(subjects).mean()
    expected = stats.t.interval(0.95, 11, means.mean(), means.sem())
    assert job.result.intervals["squared_error"] == pytest.approx(expected)
