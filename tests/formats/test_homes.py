"""A home that any released version wrote opens whole. `write_home.py` made each archive, once."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from attractor import Client, DataWarning
from attractor.records.result import Result
from tests.stacks import Served

HOMES = sorted(Path(__file__).parent.glob("home-*.tar.gz"))


def test_there_is_a_home_of_today_s_format():
    from attractor.records.base import FORMAT

    assert f"home-{FORMAT}.tar.gz" in [path.name for path in HOMES]


def test_a_result_of_format_1_has_its_warnings():
    stored = {"format": 1, "summary": "", "metrics": {"warnings": 1}, "notes": ["Wrong units.", "A header."]}
    assert Result.model_validate(stored).warnings == ["Wrong units."]


@pytest.mark.filterwarnings("ignore::attractor.DataWarning")
@pytest.mark.parametrize("archive", HOMES, ids=lambda path: path.name)
def test_a_stored_home_opens_whole(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path / "home", filter="data")
    expected = json.loads((tmp_path / "home" / "expected.json").read_text())
    with Served(tmp_path / "home", quick_slots=1) as stack:
        lab = stack.lab
        for job_id, metrics in expected["metrics"].items():
            job = lab.jobs.get(job_id)
            assert job.result.metrics == metrics and job.report()
            assert all(job.array(name) is not None for name in job.result.arrays)
            assert all(job.table(name).columns for name in job.result.tables)
        for name, rows in expected["datasets"].items():
            assert np.array_equal(lab.datasets.get(name).arrays()["x"], np.array(rows, float), equal_nan=True)
        for use in expected["uses"]:
            job = lab.run(use["spec"])
            answer = job.array(use["array"])
            if "table" in use:
                table = job.table("predictions")
                # A table of format 2 had no scores.
                new = ("score", "probability") if archive.name == "home-2.tar.gz" else ()
                kept = [at for at, name in enumerate(table.columns) if name not in new]
                for row, stored in zip(table.rows, use["table"], strict=True):
                    assert [row[at] for at in kept] == pytest.approx(stored, abs=1e-3)
            assert answer.ravel().tolist() == pytest.approx(use["answer"], abs=1e-3), use["spec"]
        copy = lab.models.add(lab.models.get("knn").save(tmp_path))
        with pytest.warns(DataWarning, match="was trained on"):
            assert len(copy.predict(lab.datasets.get("plants"))) == 30
        assert lab.run({"kind": "classify", "data": "plants"}).result.metrics["tested"] == 6
        assert lab.jobs.get(expected["canceled"]).status == "canceled"
        waiting = lab.jobs.get(expected["unfinished"])
        assert waiting.spec["device"] == "cuda" and waiting.cancel().done
        if "student" in expected:
            check_student(lab, **expected["student"])


def check_student(lab, token, bars, codes):
    with Client(lab.url, token) as student:
        assert sorted(model.name for model in student.models.list()) == ["knn", "votes"]
        moved = np.roll(np.uint8(bars), (2, 2), (1, 2))
        assert student.models.get("knn").recall(moved).tolist() == bars
        rbm = student.models.get("votes")
        assert rbm.shared and np.allclose(rbm.encode(student.datasets.get("votes")), codes, atol=1e-4)
