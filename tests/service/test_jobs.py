"""The life of a job, through the SDK and plain HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import numpy as np
import psutil
import pytest

import attractor
from attractor.specs.recall import Recall
from tests.stacks import BOUND, RECALL, training, under_way, until


@pytest.fixture
def http(lab):
    with httpx2.Client(
        base_url=lab.url, headers={"Authorization": f"Bearer {lab.token}"}, timeout=90
    ) as client:
        yield client


@pytest.fixture
def busy(lab):
    job = under_way(lab.submit(training()))
    yield job
    job.cancel()


def test_submit_answers_202_and_echoes_the_defaults(http):
    answer = http.post("/v1/jobs", json=RECALL)
    assert answer.status_code == 202
    job = http.get(answer.headers["Location"], headers={"Prefer": "wait=60"}).json()
    assert (job["status"], job["done"], job["attempt"]) == ("succeeded", True, 1)
    assert job["spec"]["model"]["rule"] == "projection" and job["spec"]["seed"] == 0
    assert job["created"] <= job["started"] <= job["finished"]
    assert len(job["result"]["provenance"]["data"]) == 64


def test_the_same_spec_and_seed_give_the_same_result(lab):
    spec = RECALL | {"damage": {"type": "flip", "fraction": 0.2}, "trials": np.int64(3)}
    first, other = lab.run(spec), lab.run(spec | {"seed": 1})
    again = lab.run(Recall.model_validate(first.spec))
    assert first.result.metrics == again.result.metrics
    assert np.array_equal(first.array("cues"), again.array("cues"))
    assert not np.array_equal(first.array("cues"), other.array("cues"))


def test_a_spec_takes_the_sdk_s_own_data_sets_and_models(lab):
    job = lab.run({"kind": "recall", "data": {"name": lab.datasets.get("digits"), "rows": 3}})
    basin = lab.run({"kind": "bound", "bound": {"type": "basin", "model": lab.models.get(job)}})
    assert basin.spec["bound"]["model"] == job.result.model
    with pytest.raises(attractor.InvalidInput, match="A spec is an object"):
        lab.run("spec.yaml")


def test_one_key_makes_one_job(lab):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: lab.submit(BOUND, key="one job").id, range(8)))) == 1
    with pytest.raises(attractor.InvalidInput, match="another spec"):
        lab.submit(RECALL, key="one job")


def test_events_resume_after_the_last_one_seen(lab, http):
    job = lab.submit(BOUND)
    events = list(job.events())
    assert [events[0].status, events[1].status, events[-1].status] == ["queued", "running", "succeeded"]
    assert job.result and list(job.events(after=events[0].id)) == events[1:]
    assert list(job.events(after=events[-1].id)) == []
    stream = http.get(f"/v1/jobs/{job.id}/events", headers={"Last-Event-ID": str(events[-2].id)})
    assert stream.headers["content-type"].startswith("text/event-stream")
    assert stream.text.count("data:") == 1
    assert http.get("/v1/jobs/nothing/events").status_code == 404


def test_pages_neither_skip_nor_repeat_while_jobs_arrive(lab, http):
    made = [lab.run(BOUND).id for _ in range(7)]
    seen, query = [], {"kind": "bound", "status": "succeeded", "limit": 3}
    while len(seen) < 7:
        page = http.get("/v1/jobs", params=query).json()
        seen += [job["id"] for job in page["items"]]
        query["cursor"] = page["next"]
        lab.run(BOUND)
    assert seen[:7] == made[::-1]


def test_quick_jobs_are_answered_while_training_fills_the_other_lane(lab, busy):
    assert busy.lane == "cpu"
    assert lab.run(RECALL).lane == lab.run(BOUND).lane == "quick"
    assert busy.refresh().status == "running"
    until(lambda: busy.id in [worker.job for worker in lab.workers()])


def test_cancel_stops_a_job_and_keeps_its_process(lab, busy):
    process = until(lambda: [worker.pid for worker in lab.workers() if worker.job == busy.id])
    queued = lab.submit(training())
    with pytest.raises(TimeoutError):
        queued.wait(timeout=0.1)
    with pytest.raises(attractor.Conflict, match="Cancel it first"):
        busy.delete()
    assert queued.cancel().status == busy.cancel().status == "canceled"
    with pytest.raises(attractor.JobFailed, match="cancelled"):
        busy.check()
    following = under_way(lab.submit(training()))
    until(lambda: [worker.pid for worker in lab.workers() if worker.job == following.id] == process)
    following.cancel()
    assert queued.refresh().attempt == 0


def test_a_final_status_never_changes(lab):
    assert lab.run(BOUND).cancel().status == "succeeded"


def test_a_job_past_its_timeout_fails(lab):
    with pytest.raises(attractor.JobFailed, match="timeout") as failure:
        lab.run(training(timeout=0.5))
    assert failure.value.job.error.type.endswith("timed-out")


def test_a_job_that_no_worker_can_take_says_so(lab):
    if any(worker.lane == "gpu" for worker in lab.workers()):
        pytest.skip("this machine has a GPU worker")
    job = lab.submit(RECALL | {"device": "cuda"})
    assert job.status == "queued" and "No live worker takes the gpu lane" in job.waiting
    job.cancel()


def test_delete_removes_the_job_and_keeps_its_model(lab):
    job = lab.run(RECALL)
    job.delete()
    with pytest.raises(attractor.NotFound):
        job.array("recalled")
    assert lab.models.get(job.result.model).type == "hopfield"


def test_long_tables_are_cut_in_the_record_and_whole_in_the_download(lab, http):
    job = lab.run(RECALL | {"trials": 15, "damage": "flip", "explain": False})
    assert (len(job.result.tables["outcomes"].rows), job.result.tables["outcomes"].omitted) == (100, 50)
    assert len(job.table("outcomes").to_frame()) == 150
    assert len(http.get(f"/v1/jobs/{job.id}/tables/outcomes.csv").text.splitlines()) == 151
    with pytest.raises(attractor.NotFound, match="Did you mean 'recalled'"):
        job.array("recaled")


def test_200_clients_wait_at_once(lab, busy):
    def wait(_):
        return lab.jobs.get(busy.id).wait().status

    with ThreadPoolExecutor(200) as pool:
        statuses = pool.map(wait, range(200))
        assert lab.run(BOUND).done
        busy.cancel()
        assert list(statuses) == ["canceled"] * 200


def test_metrics_count_jobs_and_workers(lab, http):
    from prometheus_client.parser import text_string_to_metric_families

    def sample(name, **labels):
        families = text_string_to_metric_families(http.get("/metrics").text)
        return next(s.value for f in families for s in f.samples if s.name == name and s.labels == labels)

    lab.run(BOUND)
    before = sample("attractor_jobs_ended_total", kind="bound", status="succeeded")
    lab.run(BOUND)
    assert sample("attractor_jobs_ended_total", kind="bound", status="succeeded") == before + 1
    until(lambda: sample("attractor_workers", lane="quick") == 2)


def test_the_log_names_the_job(lab):
    from attractor.settings import Settings

    job = lab.run(BOUND)
    log = Settings().home / "stack.log"
    until(lambda: f"job={job.id} attempt=1 succeeded" in log.read_text())
    assert lab.token not in log.read_text()


def test_the_examples_in_the_api_docs_run(lab, http):
    document = http.get("/openapi.json").json()
    examples = document["paths"]["/v1/jobs"]["post"]["requestBody"]["content"]["application/json"]["examples"]
    assert len(examples) > 3
    for example in examples.values():
        assert lab.run(example["value"]).result.summary, json.dumps(example)


def test_a_part_needs_no_suffix_and_a_wrong_route_says_where_to_look(lab, http):
    job = lab.run(RECALL)
    assert http.get(f"/v1/jobs/{job.id}/tables/outcomes").json() == job.table("outcomes").model_dump()
    assert http.get(f"/v1/jobs/{job.id}/figures/recall").content == job.figure("recall")
    assert "Did you mean 'outcomes'" in http.get(f"/v1/jobs/{job.id}/tables/outcome").json()["detail"]
    lost = http.get("/v1/job")
    assert lost.status_code == 404 and "/docs" in lost.json()["detail"]


def test_a_name_means_its_newest_job(lab):
    _, newest = (lab.run(BOUND | {"name": "a/b.c"}) for _ in range(2))
    assert lab.jobs.get("a/b.c").id == newest.id


def test_a_worker_lets_go_of_saved_models_before_other_work(lab):
    patterns = {"name": "random", "rows": 20_000, "features": 2000}
    lab.run(training(epochs=15))  # What training compiles and keeps must not hide what is freed.
    size = 4 * patterns["rows"] * patterns["features"]
    model = lab.run({"kind": "recall", "data": patterns, "model": "nearest", "cued": 5}).result.model
    assert lab.run({"kind": "apply", "model": model, "rows": np.ones((30, 2000)).tolist()}).lane == "cpu"
    process = psutil.Process(next(worker.pid for worker in lab.workers() if worker.lane == "cpu"))
    holding = process.memory_info().rss
    assert lab.run(training(epochs=15)).lane == "cpu"
    until(lambda: process.memory_info().rss < holding - size / 2, 10, "the model's memory")
