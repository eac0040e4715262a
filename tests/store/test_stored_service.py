"""Stored data as a user meets it, in a real stack."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2
import numpy as np
import pytest

import attractor
from attractor.errors import AttractorError, Conflict, InvalidInput
from attractor.settings import Settings
from attractor_worker.data import builtin
from tests.stacks import BOUND, Served, command

pytestmark = pytest.mark.filterwarnings("ignore::attractor.DataWarning")


def rows(seed):
    return np.random.default_rng(seed).integers(0, 2, (6, 40), dtype=np.uint8)


def recall(data, **fields):
    return {"kind": "recall", "data": data, "model": "nearest", "explain": False, **fields}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("stored") / "home", quick_slots=1) as served:
        yield served


@pytest.fixture
def http(stack):
    headers = {"Authorization": f"Bearer {stack.lab.token}"}
    with httpx2.Client(base_url=stack.lab.url, headers=headers, timeout=60) as client:
        yield client


def run_in(home, *words):
    return command(*words, env=os.environ | {"ATTRACTOR_HOME": str(home), "ATTRACTOR_QUICK_SLOTS": "1"})


@contextmanager
def damaged(stack, pattern, change):
    (path,) = stack.home.glob(f"blobs/*/{pattern}")
    content = path.read_bytes()
    path.write_bytes(change(content))
    yield path.name
    path.write_bytes(content)


def flipped(content):
    return content[:-20] + bytes([content[-20] ^ 1]) + content[-19:]


@pytest.mark.parametrize("change", [flipped, lambda content: content[:-30]], ids=["overwritten", "truncated"])
def test_a_damaged_file_gives_no_answer_and_is_named(stack, change, tmp_path):
    lab = stack.lab
    data = lab.datasets.add(rows(0), name=tmp_path.name)
    job = lab.run(recall(data))
    model = lab.models.get(job)
    with damaged(stack, data.key, change) as name:
        for use in (data.arrays, lambda: lab.run(recall(data))):
            with pytest.raises(AttractorError, match=f"{name} is damaged"):
                use()
    with damaged(stack, model.key, change) as name:
        for use in (lambda: model.recall(rows(0)), lambda: model.save(tmp_path)):
            with pytest.raises(Conflict, match=f"{name} is damaged"):
                use()
    with (
        damaged(stack, f"results/{job.id}.*", lambda old: change(old[:200]) + old[200:]) as name,
        pytest.raises(Conflict, match=f"{name} is damaged"),
    ):
        job.array("recalled")
    assert np.array_equal(model.recall(rows(0)), rows(0))


def test_a_damaged_copy_of_a_built_in_set_is_made_again(tmp_path):
    settings = Settings(home=tmp_path)
    digits = builtin.load("digits", settings).y.copy()
    path = tmp_path / "cache/builtin/digits.safetensors"
    path.write_bytes(path.read_bytes()[:1000].ljust(path.stat().st_size, b"\0"))
    assert np.array_equal(builtin.load("digits", settings).y, digits)


def test_a_set_s_page_shows_and_deletes_its_own_entry(stack, http):
    a, b = (stack.lab.datasets.add(rows(1), name=name) for name in ("twin a", "twin b"))
    links = {
        name: link for link, name in re.findall(r'<a href="(/data/[^"]+)">([^<]+)', http.get("/data").text)
    }
    assert a.id == b.id and "<h1>twin b</h1>" in http.get(links["twin b"]).text
    page = http.get(links["twin a"]).text
    assert "<h1>twin a</h1>" in page
    http.delete(re.findall(r'"(/v1/datasets/[^"/]+)"', page)[0]).raise_for_status()
    assert [each.name for each in stack.lab.datasets.list() if each.id == a.id] == ["twin b"]


def test_running_an_old_job_again_uses_the_data_that_it_used(stack, http):
    def again(job):
        page = http.get("/new", params={"from": job.id}).text
        return json.loads(re.search(r'id="setup">(.*?)</script>', page, re.DOTALL)[1])["spec"]

    lab = stack.lab
    old = lab.datasets.add(rows(2), name="versions")
    job = lab.run(recall("versions", name="versions"))
    sweep = lab.run({"kind": "sweep", "base": recall("versions"), "grid": {"seed": [0]}})
    assert again(job)["data"]["name"] == "versions"
    lab.datasets.add(rows(3), name="versions")
    assert again(job)["name"] == "versions" and lab.run(again(job)).result.provenance["data"] == old.id
    assert list(lab.run(again(sweep)).inputs.values()) == [old.entry]
    lab.datasets.delete("versions")
    assert lab.datasets.get("versions").id == old.id


def test_a_key_with_other_content_is_a_conflict(http):
    def send(content):
        return http.post("/v1/datasets", files={"file": ("a.csv", content)}, headers={"Idempotency-Key": "k"})

    first = send(b"1,2\n3,4\n")
    assert send(b"1,2\n3,4\n").json()["id"] == first.json()["id"]
    assert send(b"1,2\n3,5\n").status_code == 409


def test_deleting_a_set_never_fails_an_accepted_job(stack):
    lab = stack.lab

    def delete(data):
        with suppress(Conflict):
            lab.datasets.delete(data)

    with ThreadPoolExecutor(1) as pool:
        for seed in range(12):
            deleting = pool.submit(delete, data := lab.datasets.add(rows(10 + seed), name="raced"))
            try:
                job = lab.submit(recall(data))
            except InvalidInput as refusal:
                assert "no data set" in str(refusal)
            else:
                assert job.wait().status == "succeeded", job.error
            deleting.result()


def test_prune_deletes_only_when_asked(stack):
    lab = stack.lab
    data = lab.datasets.add(rows(4), name="pruned")
    named, unnamed = (lab.run(recall(data, name=name)).result.model for name in ("kept", None))
    assert "`attractor prune --delete` would free" in run_in(stack.home, "prune").stdout
    assert {named, unnamed} <= {model.id for model in lab.models.list()}
    assert "Freed" in run_in(stack.home, "prune", "--delete").stdout
    assert {named, unnamed} & {model.id for model in lab.models.list()} == {named}


def test_a_backup_that_meets_a_damaged_file_says_how_to_mend_it(stack, tmp_path):
    data, file = stack.lab.datasets.add(rows(6), name="mended"), tmp_path / "nightly.zip"
    assert run_in(stack.home, "backup", file).returncode == 0
    with damaged(stack, data.key, flipped) as name:
        done = run_in(stack.home, "backup", file)
        assert done.returncode == 2 and name in done.stderr and f"attractor restore {file}" in done.stderr
        assert run_in(stack.home, "restore", file).returncode == 0
        assert np.array_equal(data.arrays()["x"], rows(6))


def test_a_backup_of_a_running_service_is_restored_whole_and_survives_a_cut_log(stack, tmp_path):
    def contents(lab):
        records = [*lab.jobs.list(limit=1000), *lab.datasets.list(), *lab.models.list()]
        return [record.model_dump() for record in records]

    job = stack.lab.run(recall(stack.lab.datasets.add(rows(5), name="saved"), name="saved"))
    stack.lab.run({"kind": "sweep", "base": BOUND, "grid": {"seed": [0, 1]}})
    before, file, home = contents(stack.lab), tmp_path / "backup.zip", tmp_path / "home"
    assert (saved := run_in(stack.home, "backup", file)).returncode == 0, saved.stderr
    assert (restored := run_in(home, "restore", file)).returncode == 0, restored.stderr

    (log,) = home.glob("valkey/appendonlydir/*.incr.aof")
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 4] + bytes(4096))
    with attractor.local(home) as lab:
        assert contents(lab) == before
        assert np.array_equal(lab.jobs.get(job.id).array("recalled"), job.array("recalled"))
        assert np.array_equal(lab.models.get("saved").recall(rows(5)), rows(5))
    said = (home / "stack.log").read_text()
    assert f"{log} is damaged" in said and "rebuilt from the stored files" in said
