"""SeaweedFS and Valkey behind links that fail. `benchmarks/service.py` takes each away for a whole minute."""

import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import numpy as np
import pytest

import attractor
from attractor.doctor import examine
from attractor.errors import AttractorError, NotFound, StoreDown
from attractor.settings import Settings
from attractor.store import s3
from attractor.store.blobs import S3Blobs
from tests.links import Link
from tests.stacks import RECALL, Served, s3_server, separate_redis, training, under_way, until

LEASE = 3
PATTERNS = np.random.default_rng(0).integers(0, 2, (6, 100), dtype=np.uint8)


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with ExitStack() as running:
        variables = running.enter_context(s3_server(tmp_path_factory.mktemp("s3")))
        link = running.enter_context(Link(variables["AWS_ENDPOINT_URL"]))
        for name, value in (variables | {"AWS_ENDPOINT_URL": link.url}).items():
            running.enter_context(pytest.MonkeyPatch.context()).setenv(name, value)
        yield link


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with separate_redis(tmp_path_factory.mktemp("redis")) as url, Link(url) as link:
        yield link


@pytest.fixture(scope="module")
def stack(bucket, redis, tmp_path_factory):
    stores = {"redis_url": redis.url, "blob_url": "s3://lab/files", "blob_cache_bytes": 0}
    home = tmp_path_factory.mktemp("outages") / "home"
    with Served(home, **stores, lease=LEASE, quick_slots=1, threads=1, checkpoint_interval=0.3) as served:
        served.lab.datasets.add(PATTERNS, name="mine")
        served.lab.run(RECALL)
        yield served


def post_file(lab):
    files = {"file": ("rows.csv", b"1,2\n3,4\n5,7\n")}
    headers = {"Authorization": f"Bearer {lab.token}"}
    return httpx2.post(f"{lab.url}/v1/datasets", files=files, headers=headers, timeout=60, trust_env=False)


def is_held_up(job):
    assert not job.refresh().done, job
    return "S3" in job.progress.message


@pytest.mark.parametrize("fault", ["refused", "busy"])
def test_without_s3_a_job_waits_and_an_upload_is_sent_again(stack, bucket, fault):
    lab = stack.lab
    with ThreadPoolExecutor() as pool, bucket.outage(fault):
        job = lab.submit({"kind": "recall", "data": "mine"})
        adding = pool.submit(lab.datasets.add, PATTERNS[:4], name=fault)
        refusal = post_file(lab)
        until(lambda: is_held_up(job))
        assert not adding.done()
    assert refusal.status_code == 503 and refusal.headers["Retry-After"] and "S3" in refusal.json()["detail"]
    assert (job.wait().status, job.attempt) == ("succeeded", 1)
    assert (job.array("stored") == PATTERNS).all() and adding.result().rows == 4


def test_a_job_that_waits_for_s3_can_be_cancelled(stack, bucket):
    with bucket.outage():
        job = stack.lab.submit(RECALL)
        until(lambda: is_held_up(job))
        stack.lab.transport.request("POST", f"/v1/jobs/{job.id}/cancel")
        until(lambda: all(worker.job is None for worker in stack.lab.workers()))
    assert job.refresh().status == "canceled"


def test_a_wait_for_a_store_does_not_count_against_the_timeout(stack, bucket, redis):
    with bucket.outage():
        job = stack.lab.submit(RECALL | {"timeout": 2})
        until(lambda: is_held_up(job))
        time.sleep(2)
        with redis.outage():
            time.sleep(2.2)
        assert is_held_up(job)
    assert (job.wait().status, job.attempt) == ("succeeded", 1)


def test_training_outlasts_both_stores_with_the_same_result(stack, bucket, redis):
    lab, spec = stack.lab, training(epochs=150)
    undisturbed = lab.run(spec)
    job = under_way(lab.submit(spec))
    with ThreadPoolExecutor() as pool, bucket.outage(), redis.outage():
        running = pool.submit(lab.run, RECALL)
        assert post_file(lab).status_code == 503
        assert httpx2.get(f"{lab.url}/health", trust_env=False).status_code == 503
        time.sleep(LEASE + 1)
    assert job.outcome().metrics == undisturbed.result.metrics
    assert job.attempt == running.result().attempt == 1
    assert "DeprecationWarning" not in stack.log.read_text()


def test_workers_take_jobs_again_after_redis_fell_silent(stack, redis):
    """As when its machine loses power: no connection is closed, and no answer ever comes."""
    with redis.outage("silent"):
        time.sleep(2)
    assert stack.lab.run(RECALL, timeout=90).attempt == 1


def test_an_upload_whose_submit_lost_its_reply_keeps_its_file(stack, redis):
    with ThreadPoolExecutor() as pool:
        redis.lose_reply_to = b"$6\r\nsubmit"
        adding = pool.submit(stack.lab.datasets.add, PATTERNS[:3], name="once")
        until(lambda: redis.fault)
        time.sleep(1)
        redis.fault = None
    assert adding.result().rows == 3 and len(stack.lab.jobs.list(name="once")) == 1


@pytest.fixture
def blobs(bucket, tmp_path, monkeypatch):
    """Two machines' views of one bucket. A second of silence breaks a connection."""
    monkeypatch.setattr(s3, "_SILENCE", 1)
    yield [S3Blobs(f"s3://lab/{tmp_path.name}", tmp_path / name, 0) for name in ("near", "far")]
    bucket.rate = bucket.cut_after = None


def put(blobs, key, content):
    with blobs.write(key) as path:
        path.write_bytes(content)


def test_a_transfer_may_take_far_longer_than_a_silence(blobs, bucket):
    content, bucket.rate = secrets.token_bytes(6 * 2**20), 2.5 * 2**20
    put(blobs[0], "results/slow", content)
    assert blobs[1].path("results/slow").read_bytes() == content


@pytest.mark.parametrize("size", [0, 1, 8 * 2**20])
def test_a_download_goes_on_where_it_broke(blobs, bucket, size):
    put(blobs[0], "results/cut", content := secrets.token_bytes(size))
    bucket.cut_after = 2**18
    assert blobs[1].path("results/cut").read_bytes() == content


def test_silence_is_an_outage_and_a_missing_file_is_not(blobs, bucket):
    with pytest.raises(NotFound):
        blobs[0].path("results/none")
    with bucket.outage("silent"), pytest.raises(StoreDown):
        blobs[0].path("results/none")


def test_a_full_cache_keeps_the_files_that_a_job_is_about_to_read(blobs):
    for key in ("scratch/job/file", "scratch/job/labels"):
        put(blobs[0], key, key.encode())
    paths = [blobs[1].path(f"scratch/job/{role}") for role in ("file", "labels")]
    assert [path.read_text() for path in paths] == ["scratch/job/file", "scratch/job/labels"]
    assert [path.name for path in blobs[0].root.glob("scratch/job/*")] == ["labels"]


def test_a_listing_goes_on_from_page_to_page(blobs, monkeypatch):
    monkeypatch.setattr(s3, "_PAGE", 2)
    keys = [f"results/{i}" for i in range(5)]
    for key in keys:
        put(blobs[0], key, b"x")
    assert [blob.key for blob in blobs[1].list("results")] == keys


def blob_finding():
    return next(each for each in examine(Settings(blob_url="s3://lab/x")) if each.subject == "Blob store")


@pytest.mark.parametrize(
    "name, value, said",
    [("AWS_SECRET_ACCESS_KEY", "wrong", "403"), ("AWS_ALLOW_HTTP", "false", "AWS_ALLOW_HTTP")],
)
def test_a_wrong_setting_is_named_and_not_waited_for(bucket, tmp_path, monkeypatch, name, value, said):
    assert blob_finding().status == "ok"
    monkeypatch.setenv(name, value)
    with pytest.raises(AttractorError, match=said) as refusal:
        put(S3Blobs("s3://lab/x", tmp_path, 0), "results/x", b"x")
    assert not isinstance(refusal.value, attractor.Unavailable)
    assert blob_finding().status == "fault" and said in blob_finding().detail


def test_the_doctor_says_what_to_check_when_s3_is_away(bucket):
    with bucket.outage():
        finding = blob_finding()
    assert finding.status == "fault" and "the server of s3://lab/x" in finding.detail


def test_keys_come_from_the_named_profile(bucket, tmp_path, monkeypatch):
    keys = [f"{name.lower()} = {os.environ[name]}" for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    (tmp_path / "config").write_text("\n".join(["[profile lab]", "region = us-east-1", *keys]))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "of another project")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert blob_finding().status == "ok"
    monkeypatch.setenv("AWS_PROFILE", "lba")
    assert "AWS_PROFILE=lba" in blob_finding().detail
