"""Uploads, through the service."""

import io
import json
import socket
import time
from urllib.parse import urlsplit

import httpx2
import numpy as np
import pytest

from attractor import Conflict, DataWarning, InvalidInput, NotFound
from attractor.settings import Settings
from tests.data.files import as_csv, as_idx, as_picture, birds, black_on_white, symbols, write


@pytest.fixture
def http(lab):
    headers = {"Authorization": f"Bearer {lab.token}", "Prefer": "wait=30"}
    with httpx2.Client(base_url=lab.url, headers=headers, timeout=60, trust_env=False) as client:
        yield client


def leftovers():
    """Scratch files and drafts, once the worker has had a moment to tidy."""
    deadline = time.monotonic() + 10
    while True:
        found = [
            path
            for folder in ("scratch", "drafts")
            for path in Settings().home.glob(f"blobs/*/{folder}/**/*")
            if path.is_file()
        ]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.05)


def test_a_table_is_added_shown_and_used(lab, tmp_path):
    rows = birds()
    data = lab.datasets.add(write(tmp_path / "birds.csv", as_csv(rows, ";", ",")), label="species")
    assert (data.name, data.rows, data.features, data.classes) == (
        "birds",
        60,
        3,
        ["Adélie", "Gentoo", "King"],
    )
    arrays = data.arrays()
    assert arrays["y"].tolist() == [row[0] for row in rows[1:]]
    assert arrays["x"][:, 2].tolist() == [row[3] for row in rows[1:]]
    result = lab.jobs.get(data.job).result
    assert result.tables["first_rows"].rows == rows[1:11]
    assert result.tables["classes"].column("rows") == [20, 20, 20]
    assert lab.run({"kind": "classify", "data": "birds"}).result.metrics["accuracy"] > 0.9
    assert not leftovers()


def test_a_plain_form_with_a_file_for_each_image(lab, http):
    shapes = symbols(4)
    files = [
        ("file", (f"set/{'ab'[at % 2]}/{at}.png", as_picture(black_on_white(s))))
        for at, s in enumerate(shapes)
    ]
    answer = http.post(
        "/v1/datasets", files=[*files, ("labels", ("", b""))], data={"name": "", "shape": "8x8"}
    )
    assert answer.status_code == 202
    job = lab.jobs.get(answer.json()["id"])
    assert (job.name, lab.datasets.get("set").counts) == ("set", [2, 2])
    preview = json.loads(job.figure("preview", "json"))
    assert (preview["height"], preview["strips"][0]["captions"]) == (8, ["a", "a", "b", "b"])


def test_a_reused_name_leaves_earlier_jobs_and_models_their_rows(lab):
    first, second = symbols(3, seed=1), symbols(5, seed=2)
    old = lab.datasets.add(first, name="reused")
    job = lab.run({"kind": "recall", "data": "reused", "explain": False})
    new = lab.datasets.add(second, name="reused")
    assert old.id != new.id == lab.datasets.get("reused").id
    assert job.result.provenance["data"] == old.id == lab.datasets.add(first, name="again").id
    assert np.array_equal(lab.datasets.get(old.id).arrays()["x"], first.reshape(3, -1))
    lab.datasets.delete(old.id)
    with pytest.raises(NotFound):
        lab.datasets.get("again")
    assert lab.models.get(job.result.model).recall(first).table.column("match") == ["row 0", "row 1", "row 2"]


@pytest.mark.parametrize("name", ["../x", "..", "a/file", "=1+1", "<script>", "[red] 涝 %2F?#"])
def test_a_name_is_only_text(lab, name):
    data = lab.datasets.add(np.eye(3), name=name)
    assert lab.datasets.get(name).name == data.name == name
    assert name in [each.name for each in lab.datasets.list()]
    lab.datasets.delete(name)
    with pytest.raises(NotFound):
        lab.datasets.get(name)


def test_built_in_sets_are_listed_read_and_kept(lab):
    from sklearn.datasets import load_digits

    assert {"digits", "mnist"} <= {each.name for each in lab.datasets.list()}
    arrays, (x, y) = lab.datasets.get("digits").arrays(), load_digits(return_X_y=True)
    assert np.array_equal(arrays["x"], x) and np.array_equal(arrays["y"], y)
    with pytest.raises(Conflict):
        lab.datasets.delete("digits")
    with pytest.raises(InvalidInput, match="name: A built-in set"):
        lab.datasets.add(np.eye(3), name="digits")


def test_a_doubt_is_raised_as_a_warning(lab):
    with pytest.warns(DataWarning, match="copies of training rows"):
        lab.datasets.add(np.eye(3), test=np.eye(3))


def test_a_repeated_upload_makes_one_job(http):
    def post():
        return http.post(
            "/v1/datasets", files={"file": ("a.csv", b"1,2\n")}, headers={"Idempotency-Key": "once"}
        )

    assert post().json()["id"] == post().json()["id"]
    assert not leftovers()


def test_failed_uploads_leave_nothing(lab, http, tmp_path):
    before = len(lab.datasets.list())
    half = write(tmp_path / "half-idx3-ubyte", as_idx(np.zeros((4, 9, 9), np.uint8))[:99])
    for source, options, message in [
        (half, {}, "failed download"),
        (half, {"lable": "x"}, "lable: .*Did you mean 'label'"),
        (half, {"shape": "big"}, "shape: .*28x28"),
        (tmp_path / "absent.csv", {}, "no file or folder"),
        (object(), {}, "cannot be read as rows"),
        (io.BytesIO(b"1,2"), {}, "cannot be read as rows"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            lab.datasets.add(source, **options)
    multipart = {"Content-Type": "multipart/form-data; boundary=b"}
    cut = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n1,2\n'
    for request in [
        {"json": {"file": "x"}},
        {"content": b"nonsense", "headers": multipart},
        {"content": cut, "headers": multipart},
        {"files": {"data": ("a.csv", b"1,2\n")}},
        {"files": {"labels": ("a.csv", b"1\n")}},
        {"files": {"file": ("a.csv", b"1,2\n")}, "data": {"options": "[]"}},
    ]:
        assert http.post("/v1/datasets", **request).status_code == 422, request
    assert len(lab.datasets.list()) == before
    assert not leftovers()


def test_an_interrupted_upload_leaves_nothing(lab):
    address, drafts = (
        urlsplit(lab.url),
        lambda: [p for p in Settings().home.glob("blobs/*/drafts/*") if p.is_file()],
    )
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(
            f"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {lab.token}\r\n"
            "Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 99000000\r\n\r\n"
            '--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'.encode()
            + b"1,2\n" * 2**21
        )
        deadline = time.monotonic() + 20
        while not drafts() and time.monotonic() < deadline:
            time.sleep(0.02)
        assert drafts(), "The upload is not streamed."
    assert not leftovers()


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(0, 1, int), (-1, 1, np.int8), (0, 255, np.uint8), (0, 1, bool)]
)
def test_any_coding_gives_the_same_recall_in_that_coding(lab, low, high, dtype):
    bits = np.random.default_rng(0).random((5, 90)) < 0.5
    x = np.where(bits, high, low).astype(dtype)
    job = lab.run({"kind": "recall", "data": lab.datasets.add(x).id, "model": {"rule": "hebb"}})
    assert job.array("recalled").dtype == dtype
    assert np.array_equal(job.array("recalled"), x)


def test_grey_levels_are_scaled_for_a_binary_rbm_and_the_scaling_is_saved(lab):
    x = np.random.default_rng(0).integers(0, 256, (30, 8, 8), dtype=np.uint8)
    spec = {
        "kind": "represent",
        "data": lab.datasets.add(x).id,
        "model": {"type": "rbm", "hidden": 4, "epochs": 1},
    }
    model = lab.models.get(lab.run(spec).result.model)
    assert model.data.scale == (0, 255)
    assert np.allclose(model.encode(x), model.encode(np.where(x > 127, 255, 0)))
    assert np.allclose(model.encode(x), model.encode(x / 255))
    assert not np.allclose(model.encode(x), model.encode(255 - x))


def test_an_unscaled_polynomial_kernel_ends_and_says_why(lab):
    random = np.random.default_rng(0)
    x = np.column_stack([random.choice([0, 99999], 40), random.choice([1, 2], 40), random.normal(size=40)])
    data = {"name": lab.datasets.add(x, labels=random.integers(0, 2, 40)).id, "scale": "none"}
    result = lab.run(
        {"kind": "classify", "data": data, "model": {"type": "svm", "kernel": "poly", "gamma": 1}}
    ).result
    assert result.metrics["converged"] == 0
    assert "converge" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("labels", "spec", "message"),
    [
        ([0] * 10, {"kind": "classify"}, "at least 2 classes"),
        ([0] * 8 + [1] * 2, {"kind": "classify", "folds": 3}, "fewer than the 3 folds"),
        ([0, 1] * 5, {"kind": "classify", "model": {"type": "knn", "k": 9}}, "model.k: .*8"),
        (
            [0, 1] * 5,
            {"kind": "represent", "model": {"type": "pca", "components": 9}},
            "model.components: .*3",
        ),
    ],
)
def test_too_few_rows_are_refused_before_queueing(lab, labels, spec, message):
    data = lab.datasets.add(np.random.default_rng(0).normal(size=(10, 3)), labels=labels)
    with pytest.raises(InvalidInput, match=message):
        lab.submit(spec | {"data": data.id})


def test_an_automatic_split_keeps_copies_on_one_side(lab):
    x = np.random.default_rng(0).normal(size=(20, 3)).repeat(3, 0)
    data = lab.datasets.add(x, labels=np.arange(60) // 3 % 2)
    tested = lab.run({"kind": "classify", "data": data.id, "model": "knn"}).array("test_index")
    assert set(np.bincount(tested // 3)) <= {0, 3}


def test_projection_holds_the_twelve_icons_and_hebb_one(lab, reference_data):
    data = lab.datasets.add((reference_data / "samples" / "icons").glob("*/*-4x.png"))
    assert len(np.unique(data.arrays()["x"] > 127, axis=0)) == 12
    for rule, stable in ("projection", 12), ("hebb", 1):
        spec = {"kind": "recall", "data": data.id, "model": {"rule": rule}, "explain": False}
        assert lab.run(spec).result.metrics["stable"] == stable


def test_the_european_export_of_the_penguins_is_the_clean_table(lab, reference_data):
    clean, export = (
        lab.datasets.add(reference_data / "samples" / "penguins" / name, label="Species")
        for name in ("penguins.csv", "penguins-semicolon.csv")
    )
    assert (clean.rows, clean.features, clean.columns) == (344, 7, export.columns)
    assert np.array_equal(clean.arrays()["x"], export.arrays()["x"], equal_nan=True)
