"""The installed command, joined to the tests' stack."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from attractor.specs.parse import KINDS
from tests.stacks import ATTRACTOR, RECALL, command, free_port, training, until

pytestmark = pytest.mark.usefixtures("lab")


def record(*words, **options):
    done = command(*words, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_demo_tells_the_story_and_saves_the_pictures(tmp_path):
    told = command("demo", cwd=tmp_path).stdout
    assert "Hebb's rule with 2 stored recalls 2 of 2" in told
    assert "Hebb's rule with 10 stored recalls 0 of 10" in told
    assert "projection rule with 10 stored recalls 10 of 10" in told
    assert len(list(tmp_path.glob("attractor-demo/*.png"))) == 3


def test_demo_runs_on_mnist(tmp_path, reference_data):
    jobs = record("demo", "--data", "mnist", "--out", tmp_path)
    assert [job["result"]["metrics"]["exact"] for job in jobs] == [2, 0, 10]


def test_flags_are_the_spec_s_fields():
    flags = (
        "--model.rule hebb --model hopfield --data.rows=[0,1] --no-explain --name 007 --data.test-rows null"
    )
    spec = record("recall", *flags.split())["spec"]
    assert (spec["model"]["rule"], spec["data"]["rows"], spec["explain"]) == ("hebb", [0, 1], False)
    assert spec["name"] == "007"


@pytest.mark.parametrize(
    "name, content",
    [
        ("spec.json", json.dumps(RECALL).encode("utf-8-sig")),
        ("spec.JSON", json.dumps(RECALL).encode("utf-16")),
        ("spec.yaml", b"kind: recall\r\ndata: {name: digits}\r\ntimeout: 1e3\r\n"),
        ("spec.toml", 'kind = "recall"\n[data]\nname = "digits"'.encode("utf-8-sig")),
    ],
)
def test_run_reads_a_spec_as_editors_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert record("run", tmp_path / name, "--set", "data.rows=4")["result"]["metrics"]["exact"] == 4


def test_a_job_is_shown_listed_saved_and_deleted_with_its_name_as_text(lab, tmp_path):
    job = record("run", "-", "--set", "name=[red]:bell:", input=json.dumps(RECALL))
    assert "[red]:bell:" in command("jobs", "--limit", "1", env=os.environ | {"COLUMNS": "120"}).stdout
    assert job["result"]["summary"] in command("show", job["id"], "--out", tmp_path).stdout
    assert np.load(tmp_path / "recalled.npy").shape == (10, 64)
    assert {"recall.png", "outcomes.csv", "report.html"} <= {path.name for path in tmp_path.iterdir()}
    assert command("delete", job["id"]).returncode == 0
    assert command("show", job["id"]).returncode == 2


def test_exit_codes_tell_a_failed_job_from_bad_input_and_from_no_service():
    job = record("run", "-", "--detach", input=json.dumps(training()))
    assert record("cancel", job["id"])["status"] == "canceled"
    assert command("show", job["id"]).returncode == 1
    refused = command("recall", "--data.rws", "3")
    assert (refused.returncode, refused.stdout) == (2, "") and "Did you mean 'rows'?" in refused.stderr
    missing, mistyped = command("run", "nowhere.json"), command("jobs", "--status", "x")
    assert (missing.returncode, missing.stderr) == (2, "error: nowhere.json: No such file or directory.\n")
    assert mistyped.returncode == 2 and mistyped.stderr.startswith("error: ") and "queued" in mistyped.stderr
    assert command("jobs", env=os.environ | {"ATTRACTOR_PORT": "many"}).returncode == 2
    assert command("jobs", env=os.environ | {"ATTRACTOR_TOKEN": "wrong"}).returncode == 3
    assert (
        command("jobs", env=os.environ | {"ATTRACTOR_URL": f"http://127.0.0.1:{free_port()}"}).returncode == 3
    )


def test_an_interrupt_cancels_the_job(lab):
    words = [ATTRACTOR, "represent", "--model", "rbm", "--model.epochs", "100000", "--name", "interrupted"]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        (job,) = until(lambda: [job for job in lab.jobs.list(status="running") if job.name == "interrupted"])
        with pytest.raises(TimeoutError):
            job.wait(1)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and job.refresh().status == "canceled"


@pytest.mark.parametrize("kind", KINDS)
def test_help_lists_every_field(kind):
    text = command(kind, "--help").stdout
    assert all(
        f"--{field} " in text for field in KINDS[kind].model_json_schema()["properties"] if field != "kind"
    )


def test_help_and_the_sdk_import_nothing_heavy():
    code = "import sys, attractor.cli; attractor.cli.build(); light = set(sys.modules); attractor.Client"
    code += (
        "; print(light & {'pydantic', 'httpx2'}, sys.modules.keys() & {'torch', 'celery', 'redis', 'numpy'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["set()", "set()"]
