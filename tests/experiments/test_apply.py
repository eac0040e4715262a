"""Saved models on new rows, through the service."""

import csv
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

from attractor import DataWarning, InvalidInput
from attractor_models.restoration.occlusion import heaviest_rectangles
from tests.data.files import (
    as_csv,
    as_idx,
    as_npz,
    as_picture,
    as_xlsx,
    birds,
    black_on_white,
    symbols,
    write,
)

pytestmark = pytest.mark.filterwarnings("error::attractor.DataWarning")

NEW = birds(30, seed=1)
FRAME = pd.DataFrame(NEW[1:], columns=NEW[0])
SHAPES = symbols(6)
NAMES = [f"sign {at}.png" for at in range(6)]


def train(lab, kind, source, options=None, **spec):
    data = lab.datasets.add(source, **options or {})
    return lab.models.get(lab.run({"kind": kind, "data": data.id, **spec}).result.model)


def folder(path, images, names=NAMES):
    for name, image in zip(names, images, strict=False):
        write(path / name, as_picture(image))
    return path


@pytest.fixture(scope="module")
def classifier(lab):
    rows = birds()
    return train(
        lab, "classify", pd.DataFrame(rows[1:], columns=rows[0]).reset_index(names="id"), {"label": "species"}
    )


@pytest.fixture(scope="module")
def memory(lab, tmp_path_factory):
    return train(lab, "recall", folder(tmp_path_factory.mktemp("signs"), map(black_on_white, SHAPES)))


def test_predictions_do_not_depend_on_the_form_or_order_of_the_rows(lab, classifier, tmp_path):
    sets = len(lab.datasets.list())
    said = classifier.predict(FRAME)
    assert said.metrics["correct"] == (said == FRAME["Species"]).sum() >= 28
    for source in [
        FRAME[["mass", "bill", "island"]].rename(columns=str.upper).assign(remark="x"),
        write(tmp_path / "a.csv", as_csv([row[::-1] for row in NEW], ";", ",")),
        write(tmp_path / "b.csv", as_csv([row[1:] for row in NEW[1:]])),
        write(tmp_path / "c.xlsx", as_xlsx(NEW)),
    ]:
        assert classifier.predict(source).tolist() == said.tolist()
    assert classifier.predict(FRAME[::-1]).tolist() == said.tolist()[::-1]
    assert len(lab.datasets.list()) == sets
    reordered = lab.datasets.add(FRAME[::-1][["mass", "Species", "island", "bill"]], label="species")
    assert classifier.predict(reordered).metrics == said.metrics


def test_a_row_alone_is_answered_as_in_a_batch_and_in_the_quick_lane(classifier):
    batch = classifier.predict(FRAME)
    for at in (0, 5, 7, 15, 29):  # Two of these have a gap.
        for source in (FRAME.iloc[[at]], FRAME.iloc[at], dict(zip(NEW[0], NEW[at + 1], strict=True))):
            alone = classifier.predict(source)
            assert (alone.tolist(), alone.job.lane, alone.job.spec["uploads"]) == ([batch[at]], "quick", {})


def test_tied_neighbours_and_signs_do_not_depend_on_the_batch(lab):
    grid = np.indices((5, 5)).reshape(2, -1).T
    with pytest.warns(DataWarning, match="not clearly better"):
        knn = train(lab, "classify", grid, {"labels": grid.sum(1) % 2}, model={"type": "knn", "k": 2})
    between = grid[:6] * 0.5 + 1.5
    assert [knn.predict(row)[0] for row in between] == knn.predict(between[::-1])[::-1].tolist()
    x = np.random.default_rng(0).normal(size=(30, 4)) * [1, 2, 3, 4]
    first, second = (
        train(lab, "represent", rows, {"test": x[:3] + 0.1}, model={"components": 2}) for rows in (x, x[::-1])
    )
    assert np.allclose(first.encode(x), second.encode(x), atol=1e-4)


def test_a_missing_column_is_named(classifier):
    with pytest.raises(InvalidInput, match="lacks the column 'bill'"):
        classifier.predict(FRAME.drop(columns="bill"))


@pytest.mark.parametrize("rows", [slice(None), slice(1)])
def test_other_units_are_named_with_the_option_that_mends_them(classifier, rows):
    kilograms = FRAME.assign(mass=FRAME["mass"] / 1000)[rows]
    with pytest.warns(DataWarning, match="column 'mass'.*`multiply`.*mass=1000"):
        classifier.predict(kilograms)
    assert (
        classifier.predict(kilograms, multiply={"mass": 1000}).tolist()
        == classifier.predict(FRAME[rows]).tolist()
    )


def test_a_new_category_is_named(classifier):
    with pytest.warns(DataWarning, match="'island' has 'Nova'"):
        classifier.predict(FRAME.assign(island="Nova"))


def test_the_csv_has_the_users_labels_and_row_names_as_text(lab, tmp_path):
    labels = ["=1+1", "<script>", "../x"] * 5
    rows = pd.DataFrame(
        {"part": [f"@{at}" for at in range(15)], "x": np.arange(15) % 3 + np.arange(15) / 99, "label": labels}
    )
    said = train(lab, "classify", rows, model={"type": "knn", "k": 1}).predict(rows[["x", "part"]][:3])
    assert said.tolist() == labels[:3]
    said.save(tmp_path / "said.csv")
    assert list(csv.reader((tmp_path / "said.csv").read_text().splitlines())) == [
        ["row", "part", "prediction", "score", "probability"],
        ["0", "'@0", "'=1+1", "1.0", "1.0"],
        ["1", "'@1", "<script>", "1.0", "1.0"],
        ["2", "'@2", "../x", "1.0", "1.0"],
    ]


def test_new_libsvm_rows_keep_the_models_base(lab, tmp_path):
    training = write(
        tmp_path / "train", b"".join(b"%d %d:%d\n" % (at % 3, at % 3, 20 + at) for at in range(15))
    )
    model = train(lab, "classify", training, model={"type": "knn", "k": 1})
    assert model.predict(write(tmp_path / "new", b"1 1:25\n")).tolist() == [1]


def test_a_transposed_set_takes_raw_arrays_and_upright_pictures(lab, tmp_path):
    upright = (255 * SHAPES).astype(np.uint8)
    stored = upright.swapaxes(1, 2)
    model = train(lab, "recall", write(tmp_path / "idx", as_idx(stored)), {"transpose": True})
    assert np.array_equal(model.recall(stored), stored)
    assert model.recall(folder(tmp_path / "upright", upright)).metrics["exact"] == 6


def damaged(kind, image):
    rgba = np.dstack([image] * 3 + [np.full_like(image, 255)])
    if kind == "specks":
        return np.where(np.random.default_rng(0).random(image.shape) < 0.05, 255 - image, image)
    rgba[9:] = {"red": (255, 0, 0, 255), "transparent": 0, "wiped": 255}.get(kind, (0, 0, 0, 255))
    return rgba


@pytest.mark.parametrize("kind", ["specks", "red", "transparent", "mask", "wiped", "painted"])
def test_restored_images_come_back_under_their_own_names(memory, tmp_path, kind):
    names = [f"scans/{'ab'[at % 2]}{at}.png" for at in range(5)] + ["last.png"]
    cues = folder(tmp_path / "cues", (damaged(kind, black_on_white(shape)) for shape in SHAPES), names)
    lower = np.arange(16)[:, None].repeat(16, 1) >= 9
    unknown = {"red": kind, "transparent": kind, "mask": write(tmp_path / "mask.png", as_picture(lower))}.get(
        kind
    )
    restored = memory.recall(cues, unknown=unknown)
    restored.save(tmp_path / "out")
    with (tmp_path / "out" / "matches.csv").open() as table:
        lines = {line["file"]: line for line in csv.DictReader(table)}
    for name, shape, stored in zip(names, SHAPES, NAMES, strict=True):
        assert np.array_equal(Image.open(tmp_path / "out" / name), black_on_white(shape))
        assert lines[name]["match"] == stored != lines[name]["runner_up"]
        assert float(lines[name]["distance"]) < float(lines[name]["runner_up_distance"])


@pytest.mark.parametrize("paper", [0, 255])
def test_figures_show_pictures_as_they_were_given(lab, tmp_path, paper):
    dot = np.full((16, 16), paper, np.uint8)
    dot[7:9, 7:9] = 255 - paper
    data = lab.datasets.add(folder(tmp_path, [dot]))
    trial = lab.run({"kind": "recall", "data": data.id})
    applied = lab.models.get(trial).recall(tmp_path).job
    for job, name in (lab.jobs.get(data.job), "preview"), (trial, "recall"), (applied, "recall"):
        drawn = np.array(Image.open(io.BytesIO(job.figure(name, "png"))).convert("L"))
        assert ((drawn == 0).sum() > 100**2) == (paper == 0), name


def test_one_example_needs_no_axis_of_rows(memory, classifier):
    in_colour = np.dstack([black_on_white(SHAPES[2])] * 3)
    assert memory.recall(in_colour).table.column("match") == [NAMES[2]]
    assert classifier.predict(NEW[1][1:]).tolist() == classifier.predict(FRAME[:1]).tolist()


def test_wrong_known_pixels_are_mended_too(memory):
    cue = black_on_white(SHAPES[2]).astype(float)
    cue[0, :3], cue[12:] = 0, np.nan
    assert np.array_equal(memory.recall(cue), black_on_white(SHAPES[2]))


def test_distances_count_the_known_pixels_that_differ(memory):
    cue = black_on_white(SHAPES[2]).astype(float)
    cue[0, :3], cue[12:] = 0, np.nan
    apart = np.nansum(np.abs(black_on_white(SHAPES) - cue), (1, 2)) / 255
    line = memory.recall(cue, clamp=False).table.records()[0]
    assert (line["match"], line["distance"], line["reached"]) == (NAMES[2], 3, True)
    assert (line["runner_up"], line["runner_up_distance"]) == (NAMES[apart.argsort()[1]], np.sort(apart)[1])


def test_a_cue_that_matches_nothing_is_not_restored(memory, tmp_path):
    strangers = [black_on_white(symbols(1, seed=9)[0]), np.full((16, 16), 255, np.uint8)]
    with pytest.warns(DataWarning) as caught:
        restored = memory.recall(folder(tmp_path / "cues", [black_on_white(SHAPES[4]), *strangers]))
    assert [str(each.message)[:21] for each in caught] == ["Nothing is drawn in 1", "No stored pattern mat"]
    assert restored.table.column("match") == [NAMES[4], "no match", "no match"]
    apart = (black_on_white(SHAPES) != strangers[0]).sum((1, 2))
    assert restored.table.column("runner_up")[1] == NAMES[apart.argmin()]
    assert np.array_equal(restored[1:].reshape(2, 16, 16), strangers)
    restored.save(tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["matches.csv", NAMES[0]]


def test_the_wrong_polarity_is_mended_or_else_named(memory, tmp_path):
    negatives = 255 - black_on_white(SHAPES)
    assert np.array_equal(memory.recall(folder(tmp_path, negatives)).reshape(negatives.shape), negatives)
    with pytest.warns(DataWarning) as caught:
        memory.recall(tmp_path, frame=False)
    assert "light on dark" in str(caught[0].message) and "`invert`" in str(caught[0].message)
    assert np.array_equal(memory.recall(tmp_path, invert=True).reshape(negatives.shape), negatives)


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(0, 1, int), (-1, 1, np.int8), (0, 255, np.uint8), (0, 1, bool)]
)
def test_cues_in_another_coding_are_answered_in_it(lab, low, high, dtype):
    bits = np.random.default_rng(0).random((4, 90)) < 0.5
    model, x = train(lab, "recall", np.where(bits, 1.0, -1.0)), np.where(bits, high, low).astype(dtype)
    hidden = np.arange(90) >= 50
    restored = model.recall(np.where(hidden, low, x).astype(dtype), unknown=hidden)
    assert restored.dtype == dtype and np.array_equal(restored, x)


def test_the_heaviest_rectangle_is_that_of_brute_force():
    random = np.random.default_rng(0)
    flats, weights = random.random((30, 5, 6)) < 0.75, random.integers(0, 9, (5, 6))
    spans = [slice(start, end) for start in range(6) for end in range(start + 1, 7)]
    for flat, found in zip(flats, heaviest_rectangles(flats, weights), strict=True):
        assert flat[found].all()
        assert weights[found].sum() == max(
            weights[a, b].sum() for a in spans for b in spans if flat[a, b].all()
        )


def test_a_wiped_part_is_found_although_a_margin_is_larger(lab):
    drawings = np.pad(SHAPES, ((0, 0), (0, 0), (0, 30)))
    drawings[:, :, 15] = True
    wiped = drawings.copy()
    wiped[:, 8:, :15] = False
    restored = train(lab, "recall", drawings).recall(wiped)
    assert np.array_equal(restored, drawings) and restored.table.column("distance") == [0] * 6


def test_a_row_with_gaps_is_completed_as_it_was_written(lab, tmp_path):
    whole = FRAME.dropna().drop(columns="Species")
    restored = train(lab, "recall", whole, model="nearest").recall(whole[:3].assign(island=None))
    restored.save(tmp_path)
    assert pd.read_csv(tmp_path / "recalled.csv").to_numpy().tolist() == whole[:3].to_numpy().tolist()


def test_a_zero_among_spins_is_unknown(lab):
    x = np.random.default_rng(0).choice([-1, 1], (4, 90))
    assert np.array_equal(train(lab, "recall", x).recall(x * (np.arange(90) < 30)), x)


def test_names_in_an_archive_cannot_leave_the_folder(memory, tmp_path):
    with zipfile.ZipFile(tmp_path / "cues.zip", "w") as archive:
        for name in ("../../x.png", "/abs/y.png", "a/Z.PNG", "a/z.png"):
            archive.writestr(name, as_picture(black_on_white(SHAPES[0])))
    memory.recall(tmp_path / "cues.zip").save(tmp_path / "out")
    written = {path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.rglob("*.png")}
    assert written == {"x.png", "abs/y.png", "a/Z.png", "a/z (2).png"}


def test_an_inline_cue_gives_its_path(lab, memory):
    cue = [int(level) if at < 144 else None for at, level in enumerate(black_on_white(SHAPES[3]).ravel())]
    job = lab.run({"kind": "apply", "model": memory.id, "rows": [cue], "watch": 1})
    way = json.loads(job.file("path.json"))
    assert job.lane == "quick" and way["memories"] == NAMES
    assert way["path"][-1] == way["pictures"][3] == (255 * SHAPES[3]).ravel().tolist()
    assert way["overlap"][0][3] < way["overlap"][-1][3] == 1
    assert len(way["energy"]) == len(way["path"]) == len(job.array("path"))


def test_a_set_by_name_gives_the_predictions_of_the_training_job(lab):
    job = lab.run({"kind": "classify", "data": {"name": "digits", "rows": 200}, "features": "pca"})
    rows = {"name": "digits", "rows": job.array("test_index").tolist()}
    applied = lab.run({"kind": "apply", "model": job.result.model, "data": rows})
    assert np.array_equal(applied.array("predictions"), job.array("predictions"))
    assert applied.result.metrics["accuracy"] == job.result.metrics["accuracy"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"action": "recall", "rows": [[1]]}, "action: .*cannot recall"),
        ({"data": "digits"}, "data.name: .*64 features"),
        ({}, "data: Give the new rows"),
        ({"rows": [[1]], "damage": "mask"}, "damage: Only `recall`"),
        ({"rows": [[1]], "model": "nobody"}, "model: There is no saved model"),
    ],
)
def test_what_cannot_work_is_refused_at_submit(lab, classifier, fields, message):
    with pytest.raises(InvalidInput, match=message):
        lab.submit({"kind": "apply", "model": classifier.id} | fields)


def test_a_saved_file_carries_all_that_a_model_needs(lab, classifier, memory, tmp_path):
    said, cues = classifier.predict(FRAME), black_on_white(SHAPES)
    copies = []
    for model in (classifier, memory):
        lab.datasets.delete(model.data.id)
        copies.append(lab.models.add(model.save(tmp_path), name="copy"))
    assert copies[0].predict(FRAME).tolist() == said.tolist()
    assert (copies[0].classes, copies[0].metrics) == (classifier.classes, classifier.metrics)
    assert copies[1].recall(cues).table.column("match") == NAMES


def test_a_forged_or_broken_model_file_is_refused(lab, classifier, tmp_path):
    path = classifier.save(tmp_path / "model.safetensors")
    tensors = safetensors.numpy.load_file(path)
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()

    def forged(changes, **about):
        """In format 1, which has no checksum."""
        return safetensors.numpy.save(
            tensors | changes, {"format": "1", "record": metadata["record"]} | about
        )

    for content, message in [
        (path.read_bytes()[:-9], "failed download"),
        (path.read_bytes()[:-40] + bytes(40), "does not match its checksum"),
        (forged({"model.labels": tensors["model.labels"][:-1]}), "differ in number"),
        (forged({"model.alpha": tensors["model.alpha"] + np.inf}), "infinity"),
        (b"\x80\x04pickled", "pickle is never loaded"),
        (safetensors.numpy.save(tensors), "no model of attractor's"),
        (forged({}, format="99"), "format '99'"),
        (forged({}, record=metadata["record"].replace(classifier.data.id, "../../token")), "do not fit"),
        (forged({"coder.source": tensors["coder.source"] + 9}), "do not fit"),
        (forged({"model.labels": tensors["model.labels"] + 9}), "do not fit"),
        (forged({"model.alpha": tensors["model.alpha"][:2]}), "do not fit"),
        (as_npz(weights=np.ones((4, 2))), "lacks 'visible_bias', 'hidden_bias'"),
        (
            as_npz(weights=np.ones((4, 2)), visible_bias=np.ones(2), hidden_bias=np.ones(4)),
            "one row for each",
        ),
    ]:
        with pytest.raises(InvalidInput, match=message):
            lab.models.add(write(tmp_path / "upload", content))


def test_bare_rbm_weights_encode_decode_and_sample(lab, tmp_path):
    random = np.random.default_rng(0)
    weights, visible, hidden = random.normal(size=(9, 3)), random.normal(size=9), random.normal(size=3)
    content = as_npz(weights=weights, visible_bias=visible, hidden_bias=hidden)
    model = lab.models.add(write(tmp_path / "weights.npz", content), type="rbm", name="bare")
    x = random.integers(0, 2, (5, 9))
    codes = model.encode(x)
    assert np.allclose(codes, 1 / (1 + np.exp(-x @ weights - hidden)), atol=1e-5)
    assert np.allclose(model.decode(codes), 1 / (1 + np.exp(-codes @ weights.T - visible)), atol=1e-5)
    assert model.sample(7).shape == (7, 9) and model.spec["hidden"] == 3
    assert np.array_equal(model.sample(7, seed=1), model.sample(7, seed=1))
