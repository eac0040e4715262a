"""Memory at admission and at the peak, long tables, and text under an ASCII locale."""

import codecs
import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from attractor import machine
from attractor.errors import InvalidInput
from attractor.records.table import Table
from attractor.store import bundle
from benchmarks.footprints import apply, classify, estimate_and_peak, noise, recall, represent, rise, table
from benchmarks.volume import api_pid
from tests.stacks import command, until

linux = pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"memory.max": "1000"}, 1000),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "2000"}, 2000),
        ("4:memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": "3000"}, 3000),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": str(2**63 - 4096)}, None),
        ("0::/a", {"b/memory.max": "1000"}, None),
    ],
)
def test_a_control_group_lowers_the_memory(tmp_path, groups, files, limit):
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert machine.memory(tmp_path) == (limit or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


@pytest.fixture(scope="module")
def memory(lab):
    until(lambda: {worker.lane for worker in lab.workers()} >= {"quick", "cpu"})
    assert {worker.memory for worker in lab.workers()} == {machine.memory()}
    return machine.memory()


@pytest.fixture(scope="module")
def rbm(lab):
    return lab.models.get(lab.run(represent("digits", {"type": "rbm", "hidden": 20, "epochs": 5})))


@pytest.fixture(scope="module")
def wide(lab):
    """It has 50,000 numbers in the code of a row of two."""
    return lab.run(
        represent(
            noise(10, 2), {"type": "sign_network", "layers": [50_000], "epochs": 1, "learning_rate": 1e-7}
        )
    ).result.model


def test_a_job_past_the_live_workers_memory_is_refused(lab, memory, wide):
    matrix = recall(noise(10, int((memory / 8) ** 0.5)), "storkey")
    sweep = {"kind": "sweep", "base": matrix, "grid": {"seed": [0, 1]}}
    for spec in matrix, sweep, apply(wide, "encode", data=noise(memory // 190_000, 2)):
        with pytest.raises(InvalidInput, match=f"GiB of memory.* {memory / 2**30:,.1f} GiB"):
            lab.submit(spec)


def test_an_upload_that_proves_too_large_is_refused_before_the_work(lab, memory, wide):
    with pytest.raises(InvalidInput, match="GiB of memory"):
        lab.models.get(wide).encode(np.ones((memory // 190_000, 2), np.int8))


@linux
@pytest.mark.parametrize("case", ["matrix", "cues", "encode"])
def test_an_estimate_is_within_twice_the_peak(lab, memory, wide, case):
    """Each peak is far above what a worker may load or compile meanwhile."""
    spec = {
        "matrix": recall(noise(10, 10_000), "storkey", cued=1, watch=0),
        "cues": recall(noise(20, 2000), "hebb", trials=1500),
        "encode": apply(wide, "encode", data=noise(4000, 2)),
    }[case]
    estimate, peak = estimate_and_peak(lab, spec)
    assert peak / 2 <= estimate <= 2 * peak


@linux
def test_a_long_table_streams_whole_and_the_api_stays_small(lab, tmp_path):
    x, y = table(300_000, 2)
    names = np.array(["=élan", 'a"],["b', "plain"])
    lab.datasets.add(x[:500], labels=names[y[:500]], name="odd labels")
    said = lab.models.get(lab.run(classify("odd labels", "perceptron"))).predict(x, labels=names[y])
    assert said.job.attempt == 1 and said.metrics["correct"] == (said == names[y]).sum() > 150_000
    grown, _ = rise([api_pid(lab)], lambda: said.save(tmp_path / "said.csv"))
    assert grown < 2**25  # Held whole, these rows would take several times that.
    assert (tmp_path / "said.csv").read_bytes() == codecs.BOM_UTF8 + (whole := said.table).to_csv().encode()
    assert whole.column("prediction") == said.tolist() and whole.column("label") == names[y].tolist()
    assert whole.column("row") == list(range(len(x))) and not whole.omitted


TEXT = st.lists(st.sampled_from(["],[", ',"rows":[', '"', "\\", "é", "]]"]), max_size=4).map("".join)


@given(
    TEXT, st.lists(st.tuples(TEXT, st.none() | st.integers(-9, 9)).map(list), max_size=9), st.integers(1, 60)
)
def test_stored_rows_come_back_wherever_they_are_cut(tmp_path_factory, title, rows, size):
    path, stored = (
        tmp_path_factory.mktemp("bundle") / "zip",
        Table(title=title, columns=[title, "rows"], rows=rows),
    )
    bundle.write(path, {}, {"t": stored}, {}, {})
    assert b"".join(bundle.read(path, "tables/t")) == stored.model_dump_json().encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundle, "_TABLE_CHUNK", size)
        assert [row for batch in bundle.read_rows(path, "t") for row in batch] == rows


def test_answers_are_saved_in_the_format_that_the_name_promises(lab, rbm, tmp_path):
    samples = rbm.sample(3)
    for answers in samples, rbm.encode(samples), rbm.decode(rbm.encode(samples)):
        answers.save(tmp_path / "x.csv")
        answers.save(tmp_path / "x.npy")
        assert np.array_equal(pd.read_csv(tmp_path / "x.csv").to_numpy(answers.dtype), answers)
        assert np.array_equal(np.load(tmp_path / "x.npy"), answers)
    with pytest.raises(InvalidInput, match=r"\.csv or \.npy"):
        samples.save(tmp_path / "x.xlsx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.csv", "x.npy"]

    lab.datasets.add(
        pd.DataFrame({"size": np.arange(60) % 7, "tree": ["elm", "oak"] * 30}), label="none", name="t"
    )
    lab.models.get(lab.run(represent("t", {"type": "rbm", "hidden": 4, "epochs": 1}))).sample(20).save(
        tmp_path / "t.csv"
    )
    header, *rows = csv.reader(io.StringIO((tmp_path / "t.csv").read_text()))
    assert (
        header == ["size", "tree"] and {row[1] for row in rows} - {""} <= {"elm", "oak"} and len(rows) == 20
    )


def test_commands_take_and_show_accented_text_under_an_ascii_locale(lab, tmp_path):
    rows = "".join(f"{n % 2 * 9 + n / 50},{['épicéa', 'chêne'][n % 2]}\n" for n in range(40))
    (tmp_path / "forêt.csv").write_text(f"größe,espèce\n{rows}", "utf-8")
    options = {"env": os.environ | ASCII, "cwd": tmp_path, "encoding": "utf-8"}
    added = command("data", "add", "forêt.csv", "--label", "espèce", **options)
    assert added.returncode == 0 and "espèce" in added.stdout, added.stderr
    assert lab.datasets.get("forêt").classes == ["chêne", "épicéa"]
    shown = command("data", "show", "forêt", **options | {"env": os.environ | {"PYTHONIOENCODING": "ascii"}})
    assert shown.returncode == 0 and r"gr\xf6\xdfe" in shown.stdout, shown.stderr


PROGRAM = r"""
import attractor, pathlib
pathlib.Path("t.csv").write_bytes("a;b\n".encode() + "1,5;\xe9\n2;\xfc\n3\n".encode() * 9)
with attractor.local("home") as lab:
    assert lab.datasets.add("t.csv", label="b").classes == ["\xe9", "\xfc"]
    lab.datasets.add("cues", name="\xe9")
    lab.models.get(lab.run({"kind": "recall", "data": "\xe9", "name": "\xfc"})).recall("cues").save("out")
"""


def test_the_sdk_and_its_stack_keep_accents_under_an_ascii_locale(tmp_path):
    (tmp_path / "cues").mkdir()
    for seed, name in enumerate(["é.png", "ü.png"]):
        Image.fromarray(np.random.default_rng(seed).random((12, 12)) > 0.7).save(tmp_path / "cues" / name)
    variables = os.environ | ASCII | {"ATTRACTOR_QUICK_SLOTS": "1"}
    subprocess.run([sys.executable, "-c", PROGRAM], env=variables, cwd=tmp_path, check=True)
    assert {path.name for path in (tmp_path / "out").rglob("*.png")} == {"é.png", "ü.png"}
    assert "é.png" in Path(tmp_path, "out/matches.csv").read_text("utf-8")
