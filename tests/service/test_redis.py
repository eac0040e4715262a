"""Somebody else's Redis: its settings, its rights and its limits."""

import os
import re
from pathlib import Path

import httpx2
import pytest
import redis

from attractor.errors import InvalidInput, Unavailable
from attractor.settings import Settings
from attractor.store import requirements
from tests.stacks import BOUND, Served, command, separate_redis, training, under_way, until

MANUAL = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
(RIGHTS,) = re.findall(r"^user attractor on >PASSWORD (.*)$", MANUAL, re.MULTILINE)


@pytest.fixture
def url(tmp_path):
    with separate_redis(tmp_path) as address:
        yield address


@pytest.fixture
def admin(url):
    with redis.Redis.from_url(url, decode_responses=True) as client:
        yield client


def as_user(admin, url, rights):
    admin.execute_command("ACL", "SETUSER", "attractor", "on", ">p/w", *rights.split())
    return url.replace("//", "//attractor:p%2Fw@")


@pytest.mark.parametrize(
    "name, wrong, right",
    [
        ("appendonly", "no", "yes"),
        ("appendfsync", "everysec", "always"),
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
    ],
)
def test_a_setting_that_loses_jobs_is_refused_with_its_remedy(url, admin, name, wrong, right):
    requirements.require(Settings(redis_url=url))
    admin.config_set(name, wrong)
    with pytest.raises(Unavailable, match=f"CONFIG SET {name} {right}"):
        requirements.require(Settings(redis_url=url))
    requirements.require(Settings(redis_url=url, allow_redis_data_loss=True))


@pytest.mark.parametrize(
    "taken, named",
    [
        ("resetchannels", "the channel"),
        ("-@scripting", "EVAL"),
        ("-brpop", "BRPOP"),
        ("resetkeys ~x", "the keys"),
    ],
)
def test_a_missing_right_is_named_and_the_remedy_works(url, admin, taken, named):
    settings = Settings(redis_url=as_user(admin, url, f"{RIGHTS} {taken}"))
    with pytest.raises(Unavailable, match=named) as refusal:
        requirements.require(settings)
    assert admin.dbsize() == 0
    admin.execute_command(*re.search("`(ACL .*)`", str(refusal.value))[1].split())
    requirements.require(settings)


@pytest.mark.parametrize("word", ["serve", "api", "worker", "doctor"])
def test_every_command_refuses_such_a_server(url, admin, word, tmp_path):
    admin.config_set("appendfsync", "no")
    variables = {"REDIS_URL": url, "HOME": str(tmp_path / "home"), "PORT": "0"}
    done = command(
        word, env=os.environ | {"COLUMNS": "400"} | {f"ATTRACTOR_{k}": v for k, v in variables.items()}
    )
    assert done.returncode == 3 and "CONFIG SET appendfsync always" in done.stderr + done.stdout


def test_a_wrong_password_or_option_is_named(url):
    with pytest.raises(Unavailable, match="password"):
        requirements.require(Settings(redis_url=url.replace("//", "//nobody:secret@")))
    with pytest.raises(InvalidInput, match=r"ATTRACTOR_REDIS_URL.*sockettimeout"):
        requirements.require(Settings(redis_url=f"{url}?sockettimeout=1"))


def health(stack):
    return httpx2.get(f"{stack.lab.url}/health", trust_env=False)


def test_the_manual_s_rights_suffice_beside_another_project_s_celery(url, admin, tmp_path):
    elsewhere = url.removesuffix("/0") + "/7"
    foreign = dict.fromkeys(
        ("CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL", "CELERY_RESULT_BACKEND"), elsewhere
    )
    foreign["CELERY_CONFIG_MODULE"] = "another_project.settings"
    own = f"{as_user(admin, url, RIGHTS)}?socket_timeout=10&health_check_interval=9"
    with Served(tmp_path / "home", foreign, redis_url=own, lease=2, quick_slots=1, max_unfinished=3) as stack:
        lab = stack.lab
        lab.datasets.add([[0, 1], [1, 0], [1, 1]], name="mine")
        lab.datasets.delete("mine")
        lab.run({"kind": "sweep", "base": BOUND, "grid": {"seed": [0, 1]}}).delete()
        job = under_way(lab.submit(training()))
        stack.process_of(job).kill()
        under_way(job, attempt=2)
        assert "db7" not in admin.info("keyspace")
        assert {entry["object"] for entry in admin.acl_log(100)} <= {"info", "config|get"}
        used = {name.removeprefix("cmdstat_").split("|")[0].upper() for name in admin.info("commandstats")}
        checked = {*re.findall("[A-Z]{3,}", requirements._COMMANDS), "MULTI", "EXEC", "WATCH", "PUBLISH"}
        assert used - checked <= {"SUBSCRIBE", "INFO", "CONFIG", "ACL", "AUTH", "HELLO", "CLIENT", "UNWATCH"}

        assert health(stack).status_code == 200
        for name, value, cause in (("maxmemory", 1, "maxmemory"), ("min-replicas-to-write", 1, "replicas")):
            admin.config_set(name, value)
            assert health(stack).status_code == 503 and cause in health(stack).json()["detail"]
            admin.config_set(name, 0)
            until(lambda: health(stack).status_code == 200)
        for _ in range(2):
            lab.submit(training())
        assert health(stack).status_code == 503 and "MAX_UNFINISHED" in health(stack).json()["detail"]

    with stack:  # A full service still starts.
        stack.lab.jobs.get(job.id).cancel()
        assert health(stack).status_code == 200
