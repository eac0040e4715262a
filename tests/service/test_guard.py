"""The safe defaults, and refusals that name the field and the remedy."""

import re
import stat

import httpx2
import psutil
import pytest

import attractor
from attractor.home import running
from attractor.settings import Settings
from tests.stacks import BOUND

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def stranger(lab):
    with httpx2.Client(base_url=lab.url) as client:
        yield client


@pytest.fixture
def http(lab, stranger):
    stranger.headers["Authorization"] = f"Bearer {lab.token}"
    return stranger


def problem(answer, status):
    assert answer.status_code == status, answer.text
    assert answer.headers["content-type"] == "application/problem+json"
    assert answer.json().keys() >= {"type", "title", "detail"} and answer.json()["status"] == status
    return answer.json()


def test_every_route_but_the_public_ones_needs_the_token(stranger):
    paths = stranger.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods if path != "/health"]
    assert len(routes) > 20
    for method, path in [*routes, ("get", "/"), ("get", "/static/../v1/jobs"), ("get", "/anything")]:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
            answer = stranger.request(method, re.sub(r"{.*?}", "x", path), headers=headers)
            assert problem(answer, 401) and answer.headers["WWW-Authenticate"] == "Bearer"
    assert stranger.get("/health").json() == {"status": "ok"}


def test_the_sdk_names_a_wrong_token(lab):
    with pytest.raises(attractor.Unauthorized, match="attractor token"):
        attractor.Client(lab.url, "wrong").jobs.list()


def test_the_local_token_is_private_and_stays_on_this_machine(lab):
    assert stat.S_IMODE((Settings().home / "token").stat().st_mode) == 0o600
    assert attractor.Client().token == lab.token
    assert attractor.Client("https://lab.example").token is None  # Making a client sends nothing.


def test_nothing_listens_beyond_loopback(lab):
    processes = psutil.Process(running(Settings().home).pid).children(recursive=True)
    listening = {c.laddr for p in processes for c in p.net_connections("inet") if c.status == "LISTEN"}
    assert {f"http://{ip}:{port}" for ip, port in listening} == {lab.url}
    assert lab.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize("host", ["rebound.example", "localhost.example", "a@localhost", "[", ""])
def test_an_unknown_host_is_refused(http, host):
    assert "ATTRACTOR_ALLOWED_HOSTS" in problem(http.get("/health", headers={"Host": host}), 400)["detail"]


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "[::1]:8750"])
def test_the_port_and_case_of_a_host_do_not_matter(http, host):
    assert http.get("/health", headers={"Host": host}).is_success


def test_only_the_service_s_own_pages_may_change_things(lab, http):
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        problem(http.post("/v1/jobs", json=BOUND, headers={"Origin": origin}), 403)
    answer = http.post("/v1/jobs", json=BOUND, headers={"Origin": lab.url})
    assert answer.status_code == 202 and "access-control-allow-origin" not in answer.headers


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(http):
    problem(http.post("/v1/jobs", content=b" " * (2**21 + 1), headers=JSON), 413)
    problem(http.post("/v1/jobs", content=iter([b" " * 2**20] * 2 + [b" "]), headers=JSON), 413)


@pytest.mark.parametrize(
    "body, field, remedy",
    [
        ('{"kind": "recal"}', "kind", "Did you mean 'recall'"),
        ("{}", "kind", "classify"),
        ('{"kind": "import"}', "kind", "not offered"),
        ('{"kind": "recall", "modle": {}}', "modle", "Did you mean 'model'"),
        ('{"kind": "recall", "model": {"rule": "oja"}}', "model.rule", "Choose from: hebb"),
        ('{"kind": "recall", "model": "svm"}', "model.type", "hopfield"),
        ('{"kind": "recall", "damage": {"type": "flip", "fraction": NaN}}', "damage.fraction", "finite"),
        ('{"kind": "recall", "data": {"name": "mnst"}}', "data.name", "Did you mean 'mnist'"),
        ('{"kind": "recall", "data": {"rows": 2000}}', "data.rows", "1,797"),
        ('{"kind": "recall", "data": {"rows": [0, 1797]}}', "data.rows", "1796"),
        ('{"kind": "recall", "data": {"classes": [11]}}', "data.classes", "no class 11"),
        ('{"kind": "recall", "data": {"name": "random", "rows": 3}}', "data.features", "how long"),
        ('{"kind": "recall", "name": "a\\nb"}', "name", "control characters"),
        ('{"kind": "recall", "\\ud800": 1}', "?", "no such field"),
        ('{"kind": "bound", "bound": {"type": "basin", "model": "none"}}', "bound.model", "result.model"),
    ],
)
def test_a_bad_spec_is_refused_with_the_field_and_the_remedy(http, body, field, remedy):
    (error,) = problem(http.post("/v1/jobs", content=body, headers=JSON), 422)["errors"]
    assert error["field"] == field and remedy in error["message"]


def test_work_past_the_limit_is_refused(lab):
    with pytest.raises(attractor.InvalidInput, match="limit"):
        lab.submit({"kind": "recall", "data": {"name": "random", "rows": 10**8, "features": 10**6}})


def test_other_mistakes_are_problems_too(http):
    assert "not JSON" in problem(http.post("/v1/jobs", content="{", headers=JSON), 422)["detail"]
    assert "Content-Type" in problem(http.post("/v1/jobs", data={"kind": "recall"}), 422)["detail"]
    assert problem(http.get("/v1/jobs?limit=0"), 422)["errors"][0]["field"] == "limit"
    problem(http.get("/v1/jobs/nothing"), 404)
    problem(http.get("/v1/nothing"), 404)
    problem(http.put("/v1/jobs"), 405)


def test_the_api_docs_need_no_other_host(stranger):
    page = stranger.get("/docs").text
    assert not re.search("https?://", page)
    assert all(stranger.get(path).is_success for path in re.findall(r'(?:src|href)="(.*?)"', page))
