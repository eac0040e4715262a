"""Model files between the library and a real service."""

import json
import re
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.numpy
from PIL import Image

from attractor import DataWarning
from attractor_models import KNN, load
from tests.library.small import SMALL, small

pytestmark = pytest.mark.filterwarnings("ignore::attractor.DataWarning")
ROOT = Path(__file__).parents[2]


@pytest.fixture
def both(lab, tmp_path):
    """Runs a job, and gives its model in the service and in the library."""

    def trained(**spec):
        served = lab.models.get(lab.run(spec))
        return served, load(served.save(tmp_path))

    return trained


@pytest.mark.parametrize("name", SMALL)
def test_a_saved_estimator_answers_alike_in_the_service(name, lab, digits, tmp_path):
    x = pd.DataFrame(255 * (digits[0][:40] > 8)).add_prefix("pixel ")
    ours = small(name).fit(x, np.array(list("abcdefghij"))[digits[1][:40]])
    path = ours.save(tmp_path / "new folder" / "model.safetensors")
    served, loaded, new = lab.models.add(path), load(path), x[:5]
    assert type(loaded) is type(ours) and loaded.spec_.model_dump() == ours.spec_.model_dump()
    for method in {"predict", "encode", "recall"} & set(served.actions):
        expected = getattr(ours, method)(new)
        for model in served, loaded:
            answer = np.asarray(getattr(model, method)(new[new.columns[::-1]]))
            assert answer.tolist() == expected.tolist() or np.allclose(answer, expected, atol=0.01), method
    weights, page = served.weights(), (ROOT / "docs" / "library.md").read_text()
    assert weights.keys() == ours.weights_.keys()
    for key, array in weights.items():
        assert np.allclose(array, ours.weights_[key], atol=1e-6)
        assert f"`{re.sub(r'[0-9]+$', 'i', key.removeprefix('memory_'))}`" in page


def test_a_table_is_read_by_name_with_categories_and_gaps(lab, both):
    draw = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "Body mass": draw.normal(4000, 500, 90).round(1),
            "island": draw.choice(["Dream", "Biscoe", "Torgersen"], 90),
            "year": draw.choice([2007, 2008], 90),
        }
    )
    table["kind"] = np.where((table["island"] == "Dream") ^ (table["year"] == 2007), "gentoo", "adelie")
    data = lab.datasets.add(table, name="library birds", label="kind", categories=["year"])
    served, loaded = both(kind="classify", data=data.id, features={"components": 4}, model={"C": 10})
    new = table[::-1].rename(columns={"Body mass": "body_mass"}).iloc[:, ::-1].assign(extra=1)
    new.loc[::3, "body_mass"], new.loc[::4, "year"], new.loc[::5, "island"] = np.nan, np.nan, " dream"
    new.loc[::7, "island"], new.loc[1, "island"] = None, "NA"
    expected, records = (
        served.predict(new).tolist(),
        new.astype(object).where(new.notna(), None).to_dict("records"),
    )
    assert len(set(expected)) == 2
    for rows in new, new.convert_dtypes(), records, pl.DataFrame(records):
        assert loaded.predict(rows).tolist() == expected
    assert loaded.score(table, table["kind"]) > 0.9 and "features_components" in loaded.weights()
    assert ((loaded.decision_function(new) > 0) == (np.array(expected) == "gentoo")).all()

    served, loaded = both(kind="represent", data=data.id, model={"components": 3})
    new.loc[2, "island"] = "Atlantis"
    with pytest.warns(DataWarning, match="'Atlantis', which the model never saw"):
        assert np.array_equal(codes := loaded.transform(new), served.encode(new))
    assert np.array_equal(loaded.inverse_transform(codes), served.decode(codes))
    assert np.array_equal(loaded.transform([[4000, "Dream", 2007]]), served.encode([[4000, "Dream", 2007]]))
    kilograms = table.assign(**{"Body mass": table["Body mass"] / 1000})
    with pytest.warns(DataWarning, match="Body mass=1000"):
        loaded.transform(kilograms)
    assert np.allclose(
        loaded.transform(kilograms, multiply={"Body mass": 1000}), loaded.transform(table), atol=1e-5
    )
    with pytest.raises(ValueError, match="lacks the column 'island'"):
        loaded.transform(table.drop(columns="island"))
    with pytest.raises(ValueError, match="holds numbers, but has 'heavy'"):
        loaded.transform(table.assign(**{"Body mass": "heavy"}))


def test_pictures_are_brought_to_the_model_s_size_and_coding(both, digits, tmp_path):
    served, loaded = both(kind="represent", data={"rows": 200}, model={"components": 5})
    pictures = (digits[0][:4] * 15).astype(np.uint8).reshape(-1, 8, 8)
    large = pictures.repeat(2, 1).repeat(3, 2)
    for rows in digits[0][:4], digits[0][0], pictures / 255, large, np.stack([large] * 3, 3):
        assert np.array_equal(loaded.transform(rows), served.encode(rows))
    Image.fromarray(255 - large[0]).convert("RGB").save(path := tmp_path / "scan.png")
    for picture in path, [Image.open(path)]:
        assert np.array_equal(loaded.transform(picture, invert=True), served.encode(path, invert=True))
    with pytest.warns(DataWarning, match="polarity looks wrong"):
        loaded.transform(path, frame=False)
    assert np.array_equal(loaded.transform(path), served.encode(path))
    with pytest.raises(ValueError, match="have 63 values"):
        loaded.transform(digits[0][:, 1:])


def test_a_memory_alone_still_warns_of_the_wrong_polarity(both, digits):
    for memory in both(kind="recall", data={"rows": 30}, explain=False):
        with pytest.warns(DataWarning, match="polarity looks wrong"):
            memory.recall(16 - digits[0][:3], restore=False)


def test_recall_restores_as_the_service_does(both, digits):
    served, loaded = both(kind="recall", data={"rows": 10}, model="dense", explain=False)
    cues = digits[0][:10].reshape(-1, 8, 8).copy()
    cues[:4, 5:], cues[9] = 0, 16 * np.random.default_rng(0).integers(0, 2, (8, 8))
    mask = np.arange(64) % 3 == 0
    for rows, options in (
        (cues, {}),
        (cues > 8, {}),
        (cues, {"unknown": mask}),
        (cues, {"unknown": mask, "clamp": False}),
    ):
        ours, theirs = loaded.recall(rows, **options), served.recall(rows, **options)
        assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs)
    assert np.array_equal(loaded.recall(cues)[9], cues[9])
    assert not np.array_equal(loaded.recall(cues, restore=False)[9], cues[9])


def test_an_rbm_of_sampled_bits_encodes_and_samples_alike(both, digits):
    data, model = {"rows": 100, "binarize": "sample"}, {"type": "rbm", "hidden": 8, "epochs": 5}
    served, loaded = both(kind="represent", data=data, model=model)
    assert np.array_equal(loaded.transform(digits[0]), served.encode(digits[0]))
    assert np.array_equal(loaded.sample(3), served.sample(3))


def test_files_of_format_1_give_the_answers_that_they_gave(tmp_path):
    with tarfile.open(ROOT / "tests" / "formats" / "home-1.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    models = {(model := load(path)).record_.name: model for path in tmp_path.glob("blobs/*/models/*")}
    uses = json.loads((tmp_path / "expected.json").read_text())["uses"]
    assert len(uses) == len(SMALL)
    for use in uses:
        model = models[use["spec"]["model"]]
        (stored,) = tmp_path.glob(f"blobs/*/{model.record_.data.key}")
        x = safetensors.numpy.load_file(stored)["x"]
        for each in model, load(model.save(tmp_path / "again")):
            answer = each.predict(x) if use["array"] == "predictions" else each.recall(x)
            assert answer.ravel().tolist() == pytest.approx(use["answer"], abs=1e-3), use["spec"]


def test_a_bad_file_is_refused_and_a_failed_save_loses_nothing(iris, tmp_path):
    path = KNN().fit(*iris).save(tmp_path / "knn")
    whole = path.read_bytes()
    with pytest.raises(ValueError, match="numbers or text"):
        KNN().fit(iris[0], iris[1].astype("datetime64[D]")).save(path)
    assert path.read_bytes() == whole and list(tmp_path.iterdir()) == [path]
    for content, message in (
        (whole[:-3], "damaged"),
        (whole[:-1] + b"x", "checksum"),
        (b"\x80pickle", "not a model"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            load(path)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent")
