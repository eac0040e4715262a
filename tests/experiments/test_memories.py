"""Pairs, sequences, new versions and best matches, through the service."""

import csv
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from attractor import DataWarning, InvalidInput
from tests.stacks import ATTRACTOR

RANDOM = np.random.default_rng(0)
PICTURES = RANDOM.integers(256, size=(12, 6, 8, 3), dtype=np.uint8)
UNITS = RANDOM.normal(size=(60, 48)).astype(np.float32)
UNITS /= np.linalg.norm(UNITS, axis=1, keepdims=True)


def saved(lab, data, **spec):
    return lab.models.get(lab.run({"kind": "recall", "data": data.id, **spec}))


def table(rows):
    return pd.DataFrame(UNITS[rows]).add_prefix("v").assign(id=[f"doc-{row}" for row in rows])


@pytest.mark.parametrize("model", ["linear", "softmax"])
def test_embeddings_recall_colour_pictures(lab, model):
    data = lab.datasets.add(UNITS[:10], targets=PICTURES[:10])
    job = lab.run({"kind": "recall", "data": data.id, "model": model, "association": "pairs"})
    result = job.result
    assert result.metrics["exact"] == result.baselines["nearest"]["exact"] == 10
    assert result.baselines["mean"]["exact"] == 0 and result.metrics["memory_bytes"] == 4 * 10 * (48 + 144)
    assert np.allclose(job.array("recalled"), PICTURES[:10].reshape(10, -1), atol=0.1)
    assert {"recall", "recall_cues"} <= set(result.figures)

    memory = lab.models.get(job).add(UNITS[10:11], targets=PICTURES[10:11])
    memory = memory.add(lab.datasets.add(UNITS[11:12], targets=PICTURES[11:]))
    answers = memory.recall(UNITS[8:12])
    assert np.allclose(answers, PICTURES[8:].reshape(4, -1), atol=0.1) and all(
        answers.table.column("reached")
    )
    assert np.allclose(255 * memory.weights()["targets"], PICTURES.reshape(12, -1))


def test_a_linear_memory_recalls_from_keys_that_are_standardised(lab):
    keys = np.random.default_rng(0).normal(size=(12, 40))
    data = lab.datasets.add(keys[:10], targets=PICTURES[:10])
    spec = {"kind": "recall", "data": data.id, "model": "linear"}
    assert lab.run(spec | {"association": "sequence"}).result.metrics["replayed"] == 9
    job = lab.run(spec | {"association": "pairs"})
    assert job.result.metrics["exact"] == 10

    # Ten keys span a narrow range, which others of their kind often leave.
    memory = lab.models.get(job).add(keys[10:], targets=PICTURES[10:])
    assert lab.jobs.get(memory.job).result.warnings == []
    with pytest.warns(DataWarning, match="column '0'.*`multiply`"):
        memory.add(keys[:1] + 1000 * np.eye(1, 40), targets=PICTURES[:1])


def test_pictures_recall_words(lab):
    words = pd.DataFrame({"animal": ["cat", "dog", "owl"] * 4, "legs": [4, 4, 2] * 4})
    memory = saved(lab, lab.datasets.add(PICTURES, targets=words), model="nearest", association="pairs")
    assert memory.recall(PICTURES[1:3]).job.table("recalled").rows == [["dog", 4], ["owl", 2]]


def test_a_sequence_is_replayed_in_one_job(lab):
    spec = {"kind": "recall", "data": lab.datasets.add(PICTURES).id, "model": "linear"}
    job = lab.run(spec | {"association": "sequence", "start": 2})
    assert (job.result.metrics["exact"], job.result.metrics["replayed"]) == (11, 9)
    assert np.allclose(job.array("replay"), PICTURES[3:].reshape(9, -1), atol=0.1)
    memory = lab.models.get(job).forget(6)
    assert np.allclose(memory.replay(PICTURES[4:5], 3)[0], PICTURES[[5, 7, 8]].reshape(3, -1), atol=0.1)
    assert np.allclose(memory.replay(start=8)[0], PICTURES[10:].reshape(2, -1), atol=0.1)


def test_a_replay_counts_only_up_to_its_first_mistake(lab):
    data = lab.datasets.add(PICTURES[[0, 1, 2, 3, 1, 4, 5]])
    with pytest.warns(DataWarning, match="another next element"):
        job = lab.run({"kind": "recall", "data": data.id, "model": "nearest", "association": "sequence"})
    assert job.result.metrics["replayed"] == 4 and job.result.metrics["wrong_memory"] == 1


def test_a_version_keeps_the_name_and_scaling_and_knows_the_new_ids(lab):
    first = saved(lab, lab.datasets.add(table(range(40))), model="softmax", name="index")
    second = first.add(table(range(40, 60))).forget(["doc-3", 41])
    assert (lab.models.get("index").id, second.rows, first.rows) == (second.id, 58, 40)
    assert second.trained_by == first.trained_by
    kept = np.delete(np.arange(60), [3, 41])
    assert np.array_equal(second.weights()["patterns"], UNITS[kept])

    cues = table([2, 3, 50])
    rows = kept[np.argsort(-UNITS[[2, 3, 50]] @ UNITS[kept].T)[:, :3]]
    with pytest.warns(DataWarning, match="No stored pattern matches 1 cue"):
        answers = second.recall(cues, k=3)
    assert answers.table.column("verdict") == ["copy", "none", "copy"]
    assert answers.table.column("match_id") == ["doc-2", None, "doc-50"]
    for best in answers.best, second.search(cues, 3):
        assert np.array_equal(best.rows, rows) and best.ids[2, 0] == "doc-50"
        assert np.allclose(best.scores, (UNITS[[2, 3, 50], None] * UNITS[rows]).sum(2) - 1, atol=1e-6)

    alone = second.recall(cues, restore=False)
    assert np.allclose(alone, UNITS[rows[:, 0]], atol=1e-4) and "verdict" not in alone.table.columns


def test_a_cosine_memory_measures_its_distances_by_cosine(lab):
    memory = saved(
        lab, lab.datasets.add(UNITS[:20]), model={"type": "nearest", "similarity": "cosine"}, explain=False
    )
    cosines = -np.sort(-UNITS[:3] @ UNITS[:20].T)
    found = memory.recall(50 * UNITS[:3]).table
    assert np.allclose(found.column("distance"), 0, atol=1e-5)
    assert np.allclose(found.column("runner_up_distance"), 1 - cosines[:, 1], atol=1e-5)


def test_a_retrained_version_says_so_and_equals_a_fresh_job(lab):
    x, spec = RANDOM.choice([-1, 1], (6, 40)), {"model": "clipped", "seed": 5, "explain": False}
    new = saved(lab, lab.datasets.add(x[:4]), **spec).add(x[4:])
    assert "retrained on all 6" in lab.jobs.get(new.job).result.summary
    assert np.array_equal(
        new.weights()["weights"], saved(lab, lab.datasets.add(x), **spec).weights()["weights"]
    )


def test_bad_input_leaves_the_saved_memory_as_it_was(lab):
    with pytest.raises(InvalidInput, match="12 rows and 5 targets"):
        lab.datasets.add(PICTURES, targets=UNITS[:5])
    plain = lab.datasets.add(PICTURES)
    with pytest.raises(InvalidInput, match="has no targets"):
        saved(lab, plain, association="pairs")
    memory = saved(lab, plain, model="nearest", name="steady")
    for call, message in [
        (lambda: memory.forget([1, 12]), "no row 12"),
        (lambda: memory.forget([]), "Name the rows"),
        (lambda: memory.add(UNITS[:2, :7]), "7"),
        (lambda: memory.add(PICTURES, targets=UNITS), "holds no pairs"),
        (memory.replay, "holds no sequence"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            call()
    assert lab.models.get("steady").id == memory.id


def test_the_commands_change_and_search_a_memory_of_picture_files(lab, tmp_path):
    for at, name in enumerate(["old/cat/a", "old/cat/b", "old/dog/c", "new/owl/d", "new/dog/e"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PICTURES[at]).save(tmp_path / f"{name}.png")
    saved(lab, lab.datasets.add(tmp_path / "old"), model="nearest", name="zoo")
    for command in "remember zoo new", "forget zoo cat/a.png 1", "search zoo new -k 2 --out best.csv":
        subprocess.run([ATTRACTOR, "models", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    with (tmp_path / "best.csv").open() as file:
        lines = [(line["match_id"], line["label"]) for line in csv.DictReader(file) if line["rank"] == "1"]
    assert lines == [("dog/e.png", "dog"), ("owl/d.png", "owl")] and lab.models.get("zoo").rows == 3

    for command, code in ("recall zoo new --out rows.npy", 0), ("search zoo new --out best.npy", 2):
        done = subprocess.run([ATTRACTOR, "models", *command.split()], cwd=tmp_path, capture_output=True)
        assert done.returncode == code
    assert np.array_equal(np.load(tmp_path / "rows.npy").reshape(2, -1), PICTURES[[4, 3]].reshape(2, -1))
    assert not (tmp_path / "best.npy").exists()


@pytest.mark.parametrize("name", ["id", "v64"])
def test_an_embedding_as_wide_as_a_square_picture_keeps_every_value(lab, name):
    wide = pd.DataFrame(RANDOM.normal(size=(12, 64))).add_prefix("v")
    wide[name] = [f"doc-{row}" for row in range(12)] if name == "id" else RANDOM.normal(size=12)
    data = lab.datasets.add(wide)
    assert (data.features, data.classes) == (64 + (name != "id"), [])


def test_targets_that_lose_digits_are_warned_of(lab):
    data = lab.datasets.add(UNITS[:3], targets=np.array([17, 1700000001, 1700977778]))
    with pytest.warns(DataWarning, match="keeps about six digits"):
        saved(lab, data, model="nearest", association="pairs")
