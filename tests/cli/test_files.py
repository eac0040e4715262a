"""The guide's two jobs, three commands each."""

import csv
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.data.files import as_csv, birds, write
from tests.stacks import ATTRACTOR, BOUND, command

pytestmark = pytest.mark.usefixtures("lab")

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"


def follow_guide(section, folder):
    script = re.findall(r"^```sh\n(.*?)^```", GUIDE.read_text(), re.MULTILINE | re.DOTALL)[section]
    assert len(script.splitlines()) == 3
    for line in script.splitlines():
        words = [found for word in shlex.split(line)[1:] for found in sorted(folder.glob(word)) or [word]]
        done = command(*words, cwd=folder)
        assert done.returncode == 0, done.stderr


def table(path):
    with path.open(encoding="utf-8-sig") as lines:
        return list(csv.DictReader(lines))


def test_damaged_symbols_are_restored(reference_data, tmp_path):
    (tmp_path / "icons").symlink_to(reference_data / "samples" / "icons")
    (tmp_path / "damaged").mkdir()
    shapes = {}
    for path in tmp_path.glob("icons/*/*-4x.png"):
        pixels = np.array(Image.open(path))
        shapes[path.name] = pixels[..., 3] > 127
        pixels[16:] = (255, 0, 0, 255)
        Image.fromarray(pixels).save(tmp_path / "damaged" / path.name)
    follow_guide(0, tmp_path)
    lines = table(tmp_path / "restored" / "matches.csv")
    assert [line["match"] for line in lines] == [f"{line['label']}/{line['file']}" for line in lines]
    assert len(lines) == 12
    for name, shape in shapes.items():
        assert np.array_equal(np.array(Image.open(tmp_path / "restored" / name)) < 128, shape)


def test_a_tuned_classifier_labels_new_rows(reference_data, tmp_path):
    (tmp_path / "penguins").symlink_to(reference_data / "samples" / "penguins")
    follow_guide(1, tmp_path)
    lines = table(tmp_path / "predictions.csv")
    assert len(lines) == 344
    assert sum(line["prediction"] == line["label"] for line in lines) >= 335


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_files_are_saved_though_nobody_reads_the_output(lab, tmp_path, flags):
    reading, writing = os.pipe()
    os.close(reading)
    words = [ATTRACTOR, "show", lab.run(BOUND).id, "--out", tmp_path, *flags]
    ended = subprocess.run(words, stdout=writing, stderr=writing)
    os.close(writing)
    assert ended.returncode == 0
    assert (tmp_path / "report.html").exists()


def test_codes_are_saved_under_the_name_given(lab, tmp_path):
    lab.run({"kind": "represent", "data": "digits", "model": {"components": 3}, "name": "three"})
    rows = write(tmp_path / "rows.csv", as_csv(lab.datasets.get("digits").arrays()["x"][:5].tolist()))
    assert command("models", "encode", "three", rows, "--out", tmp_path / "new" / "codes").returncode == 0
    assert np.load(tmp_path / "new" / "codes").shape == (5, 3)


def test_sets_and_models_are_shown_moved_and_deleted(lab, tmp_path):
    rows = [
        [cell.replace("King", "[red]") if isinstance(cell, str) else cell for cell in row] for row in birds()
    ]
    path = write(tmp_path / "birds.csv", as_csv([[*row[1:], row[0]] for row in rows]))
    flags = ["--name", "[bold]b", "--label", "-1", "--drop", "island", "--multiply", "mass=0.001", "--json"]
    data = json.loads(command("data", "add", path, *flags).stdout)
    assert (data["features"], data["classes"]) == (2, ["Adélie", "Gentoo", "[red]"])
    assert "[red]" in command("data", "show", "[bold]b").stdout
    assert "[bold]b" in command("data").stdout

    lab.run({"kind": "classify", "data": "[bold]b", "model": "knn", "name": "moved"})
    assert "`multiply`" in command("models", "predict", "moved", path).stdout
    refused = command("models", "predict", "moved", path, "--out", path)
    assert (refused.returncode, "overwrite" in refused.stderr) == (2, True)
    command("models", "save", "moved", tmp_path / "model.safetensors")
    command("models", "delete", "moved")
    assert (
        json.loads(command("models", "add", tmp_path / "model.safetensors", "--json").stdout)["name"]
        == "moved"
    )
    assert "Takes: bill, mass" in command("models", "show", "moved").stdout

    page = command("data", "add", write(tmp_path / "page.csv", b"<html><body>Sign in</body></html>"))
    assert (page.returncode, "failed download" in page.stderr) == (2, True)
