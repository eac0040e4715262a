"""Users, their tokens, links and sessions, OpenID Connect, and quotas."""

import csv
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from starlette.testclient import TestClient

import attractor
from attractor.settings import Settings
from tests.people import plain_http, second_api, user_of
from tests.service.provider import CLIENT, new_key, provider
from tests.stacks import BOUND, RECALL, command, training, under_way, until

pytestmark = pytest.mark.filterwarnings("ignore::attractor.DataWarning")

WAITING = {"kind": "sweep", "base": training(), "grid": {"seed": [0, 1]}}


@pytest.fixture
def ada(lab):
    with user_of(lab, "ada", email="Ada@School.example") as client:
        yield client


def browser(lab, secret):
    """The cookie that this secret gets, if any."""
    with plain_http(lab) as http:
        answer = http.post("/sign-in", json={"secret": secret.rpartition("#ticket=")[2]})
        return dict(answer.cookies) if answer.is_success else None


def name_of(lab, cookies):
    with plain_http(lab) as http:
        http.cookies = cookies
        return http.get("/v1/me").json().get("name")


def test_a_link_works_once_and_signing_out_ends_the_session(lab, ada):
    cookies = browser(lab, ada.account.link)
    assert name_of(lab, cookies) == ada.name and browser(lab, ada.account.link) is None
    replaced, link = lab.users.link(ada.name), lab.users.link(ada.name)
    assert browser(lab, replaced) is None
    for each in (browser(lab, link), browser(lab, lab.token)):
        with plain_http(lab) as http:
            http.cookies = each
            assert name_of(lab, each) and http.delete("/sign-in").is_success
        assert name_of(lab, each) is None
    assert name_of(lab, cookies) == ada.name
    lab.users.link(ada.name, revoke=True)
    assert name_of(lab, cookies) is None and ada.http.get("/v1/me").status_code == 401


def test_a_revoked_token_ends_with_its_sessions_and_no_secret_is_stored(lab, ada):
    made = ada.tokens.add("laptop")
    cookies = browser(lab, made.token)
    assert [token.name for token in ada.tokens.list()] == ["laptop", "first"]
    assert attractor.Client(lab.url, made.token).users.me().name == name_of(lab, cookies) == ada.name
    stored = b"".join(path.read_bytes() for path in (Settings().home / "valkey").rglob("*.aof"))
    secrets = [made.token, ada.token, ada.account.link, *cookies.values()]
    assert ada.name.encode() in stored and not any(secret[-40:].encode() in stored for secret in secrets)
    ada.tokens.revoke("laptop")
    assert name_of(lab, cookies) is None and ada.users.me().name == ada.name
    with pytest.raises(attractor.Unauthorized):
        attractor.Client(lab.url, made.token).jobs.list()


def test_removal_ends_access_at_once_and_a_later_namesake_gets_nothing(lab, ada):
    done, sweep, cookies = ada.run(BOUND), ada.submit(WAITING), browser(lab, ada.token)
    shared = lab.submit(training()).share()
    with ThreadPoolExecutor() as pool, ada.http.stream("GET", f"/v1/jobs/{shared.id}/events") as events:
        waiting = pool.submit(ada.http.get, f"/v1/jobs/{shared.id}", headers={"Prefer": "wait=50"})
        lab.users.remove(ada.name)
        assert waiting.result().status_code == 401 and b'"done":true' not in events.read()
    shared.cancel().delete()
    assert name_of(lab, cookies) is None and browser(lab, ada.account.link) is None
    assert lab.jobs.get(sweep.id).status == "canceled" and lab.jobs.get(done.id).owner == ada.name
    assert ada.name not in [user.name for user in lab.users.list()]

    with attractor.Client(lab.url, lab.users.add(ada.name).token) as namesake:
        assert not namesake.jobs.list(owner=ada.name) and ada.http.get("/v1/me").status_code == 401
        with pytest.raises(attractor.NotFound):
            namesake.jobs.get(done.id)
    with pytest.raises(attractor.Conflict, match="already a user"):
        lab.users.link(ada.account, restore=True)
    lab.users.remove(ada.name)
    with plain_http(lab) as http:
        http.cookies = browser(lab, lab.users.link(ada.account, restore=True))
        assert http.get(f"/v1/jobs/{done.id}").is_success and name_of(lab, cookies) is None


@pytest.mark.parametrize("name", ["", "a/b", "..", "Admin", "x" * 101, "a\nb"])
def test_a_bad_name_is_refused(lab, name):
    with pytest.raises(attractor.InvalidInput, match="name"):
        lab.users.add(name)


def test_a_teacher_s_commands(lab, tmp_path):
    roster, links = tmp_path / "roster.csv", tmp_path / "links.csv"
    roster.write_text("First name;Last name;Email address\n=1+1;Ñu;s1@class.example\n", "utf-8-sig")
    assert "New users: 1." in command("users", "roster", roster, "--out", links).stderr
    (row,) = csv.DictReader(links.open(encoding="utf-8-sig"))
    assert row["full_name"] == "'=1+1 Ñu" and links.stat().st_mode & 0o077 == 0
    assert lab.users.add_roster(roster).existing == ["s1"] and name_of(lab, browser(lab, row["link"])) == "s1"
    with attractor.Client(lab.url, row["token"]) as student:
        job = student.run(RECALL | {"name": "hw1"})
    theirs = os.environ | {"ATTRACTOR_URL": lab.url, "ATTRACTOR_TOKEN": row["token"]}
    assert "as s1/hw1" in command("share", "job", "hw1", env=theirs).stdout and lab.jobs.get(job.id).shared
    assert command("users", "change", "s1", "--gigabytes", "0.5").returncode == 0
    usage = {
        each["name"]: each for each in csv.DictReader(io.StringIO(command("users", "usage", "--csv").stdout))
    }
    assert (usage["s1"]["jobs"], usage["s1"]["models"], usage["s1"]["quota_bytes"]) == ("1", "1", "500000000")
    assert float(usage["s1"]["recent_hours"]) > 0 and usage["admin"]["quota_bytes"] == ""
    assert command("users", "remove", "s1", "--delete-work").returncode == 0
    assert "s1" not in [user.name for user in lab.users.usage()]


def test_the_quota_on_bytes_says_what_to_free(lab, ada):
    rows = np.random.default_rng(0).random((500, 100))
    data = ada.datasets.add(rows, "large")
    stored = ada.users.me().stored_bytes
    assert stored > len(ada.http.get("/v1/datasets/large/file").content) > 200_000
    lab.users.change(ada.name, quota={"bytes": 500_000})
    with pytest.raises(attractor.OverQuota, match=f"Free .*`attractor data delete {data.entry}` frees"):
        ada.datasets.add(rows + 1, "more")
    assert "quota" in ada.http.post("/v1/datasets", content=bytes(2**21 + 500_001)).json()["detail"]
    ada.datasets.delete("large")
    ada.jobs.get(data.job).delete()
    assert ada.users.me().stored_bytes == 0 and ada.datasets.add(rows + 1, "more")


def test_the_quotas_on_jobs_and_time(lab, ada):
    lab.users.change(ada.name, quota={"jobs": 3})
    sweep = ada.submit(WAITING)
    with pytest.raises(attractor.OverQuota, match=r"3 unfinished jobs.*attractor cancel"):
        ada.submit(BOUND)
    under_way(sweep.children()[0])
    assert lab.users.change(ada.name, quota={"hours": 1e-6}).quota.jobs == 3
    until(lambda: sweep.refresh().done)
    assert all("hours of running time" in child.error.detail for child in sweep.children())
    with pytest.raises(attractor.OverQuota, match="hours of running time"):
        ada.submit(BOUND)
    lab.users.change(ada.name, quota={"hours": None})
    assert ada.run(BOUND) and lab.users.me().quota.model_dump(exclude_none=True) == {}


@pytest.fixture
def school():
    with provider() as server:
        yield server


def test_open_id_connect_signs_in_only_those_who_were_added(lab, ada, school, monkeypatch):
    app = second_api(monkeypatch, oidc_issuer=school.issuer, **CLIENT)

    def visitor():
        return TestClient(app, base_url="http://127.0.0.1:8750", follow_redirects=False)

    def way_back(http, subject, **claims):
        return school.approve(
            http.get("/sign-in/oidc?next=/models").headers["location"], sub=subject, **claims
        )

    http, address = visitor(), {"email": "ada@school.example"}
    assert "school account" in http.get("/sign-in").text
    for claims in ({"email": "other@school.example"}, address | {"email_verified": False}, {"name": "A"}):
        assert http.get(way_back(http, "one", **claims)).status_code == 403
    for fault in ({"key": new_key()}, {"nonce": "old"}, {"aud": "other"}, {"iss": "other"}, {"exp": 1}):
        assert http.get(way_back(http, "one", **address, **fault)).status_code == 401, fault
    back = way_back(http, "one", **address)
    assert visitor().get(back).status_code == 401  # It belongs to the browser that began.
    assert http.get("/v1/me").status_code == 401
    assert http.get(back).headers["location"] == "http://127.0.0.1:8750/models"
    assert http.get("/v1/me").json()["name"] == ada.name and http.get(back).status_code == 401

    assert http.get(way_back(http, "two", **address)).status_code == 403  # The address has passed on.
    assert http.get(way_back(http, "one", email="renamed@school.example")).status_code == 303
    lab.users.remove(ada.name)
    assert http.get("/v1/me").status_code == 401
    assert http.get(way_back(http, "one", **address)).status_code == 403
