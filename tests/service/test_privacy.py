"""Every route and page, and every way in which a spec names something, as a second user and as nobody.

A new route, or a new field that takes a name, fails here until it is listed.
"""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from fastapi.routing import iter_route_contexts

import attractor
from attractor.specs.base import Name, Spec
from attractor.specs.parse import KINDS
from tests.people import plain_http, second_api, user_of
from tests.stacks import BOUND, training, until

pytestmark = pytest.mark.filterwarnings("ignore::attractor.DataWarning")

SECRET = "zqsecret"
ROWS = np.random.default_rng(21).integers(0, 2, (8, 16), dtype=np.uint8)
PAGE = {"Accept": "text/html"}
JOB, DATA, MODEL = "/v1/jobs/{job_id}", "/v1/datasets/{name:path}", "/v1/models/{name:path}"
SHARE, CUE = {"json": {"shared": True}}, {"files": {"file": ("cue.csv", ",".join("01" * 8))}}

# Each request names <job>, <data> or <model>. It is sent with every spelling of one that is private.
NAMING = {
    ("GET", JOB): ["/v1/jobs/<job>"],
    ("PATCH", JOB): [("/v1/jobs/<job>", SHARE)],
    ("DELETE", JOB): ["/v1/jobs/<job>"],
    ("POST", f"{JOB}/cancel"): ["/v1/jobs/<job>/cancel"],
    ("GET", f"{JOB}/events"): ["/v1/jobs/<job>/events"],
    ("GET", f"{JOB}/report"): ["/v1/jobs/<job>/report"],
    ("GET", JOB + "/arrays/{name}"): ["/v1/jobs/<job>/arrays/recalled", "/v1/jobs/<job>/arrays/recaled"],
    ("GET", JOB + "/tables/{name}"): ["/v1/jobs/<job>/tables/outcomes"],
    ("GET", JOB + "/tables/{name}.{format}"): ["/v1/jobs/<job>/tables/outcomes.csv"],
    ("GET", JOB + "/figures/{name}"): ["/v1/jobs/<job>/figures/recall"],
    ("GET", JOB + "/figures/{name}.{format}"): ["/v1/jobs/<job>/figures/recall.json"],
    ("GET", JOB + "/files/{name}"): ["/v1/jobs/<job>/files/any"],
    ("GET", "/v1/jobs"): ["/v1/jobs?parent=<job>", "/v1/jobs?kind=<job>", "/v1/jobs?name=<model>"],
    ("GET", DATA): ["/v1/datasets/<data>"],
    ("PATCH", DATA): [("/v1/datasets/<data>", SHARE)],
    ("DELETE", DATA): ["/v1/datasets/<data>"],
    ("GET", f"{DATA}/file"): ["/v1/datasets/<data>/file"],
    ("GET", MODEL): ["/v1/models/<model>"],
    ("PATCH", MODEL): [("/v1/models/<model>", SHARE)],
    ("DELETE", MODEL): ["/v1/models/<model>"],
    ("GET", f"{MODEL}/file"): ["/v1/models/<model>/file"],
    ("POST", f"{MODEL}/apply"): [("/v1/models/<model>/apply", CUE)],
    ("GET", "/"): ["/?parent=<job>"],
    ("GET", "/jobs/{job_id}"): ["/jobs/<job>"],
    ("GET", "/compare"): ["/compare?job=<own>&job=<job>"],
    ("GET", "/compare.csv"): ["/compare.csv?job=<own>&job=<job>"],
    ("GET", "/new"): ["/new?from=<job>", "/new?data=<data>", "/new?kind=apply&model=<model>"],
    ("GET", "/data/{name:path}"): ["/data/<data>"],
    ("GET", "/playground"): ["/playground?model=<model>", "/playground?beside=<model>"],
    ("GET", "/playground/{model_id}/about"): ["/playground/<model>/about"],
    ("GET", "/models/{name:path}"): ["/models/<model>"],
    ("GET", "/data.csv"): ["/data.csv?set=<data>"],
    ("GET", "/compare.svg"): ["/compare.svg?job=<own>&job=<job>"],
    ("POST", f"{JOB}/reread"): [("/v1/jobs/<job>/reread", {"json": {}})],
    ("DELETE", "/v1/me/tokens/{token_id}"): ["/v1/me/tokens/<token>"],
}
LISTING = "/v1/jobs /v1/datasets /v1/models /v1/workers /v1/plugins /v1/me /v1/me/tokens".split()  # noqa: SIM905
LISTING += ["/", "/new", "/data", "/models", "/workers", "/playground", "/account"]
# These have tests of their own.
MAKING = ["/v1/jobs", "/v1/datasets", "/v1/models", "/v1/me/tokens", "/playground/recall"]
ADMINISTERING = {
    *(("GET", path) for path in ("/v1/users", "/v1/usage", "/v1/usage.csv", "/users", "/metrics")),
    *(("POST", path) for path in ("/v1/users", "/v1/roster", "/v1/users/{name}/link")),
    *((method, "/v1/users/{name}") for method in ("PATCH", "DELETE")),
}
PUBLIC = {
    *(("GET", path) for path in ("/health", "/docs", "/openapi.json", "/docs/oauth2-redirect")),
    *((method, "/sign-in") for method in ("GET", "POST", "DELETE")),
    *(("GET", path) for path in ("/sign-in/oidc", "/sign-in/oidc/callback")),
}


def bound(kind, **fields):
    return {"kind": "bound", "bound": {"type": kind, **fields}}


def starting(kind, model):
    return {"kind": kind, "model": {"type": model, "start_from": "<model>"}}


# Under each field that takes a name, the specs that use it.
SPECS = {
    "Data.name": [
        *({"kind": kind, "data": "<data>"} for kind in ("recall", "classify", "represent", "capacity")),
        bound("separability", data="<data>"),
        {"kind": "apply", "model": "<own-model>", "data": "<data>"},
        {"kind": "sweep", "base": {"kind": "recall"}, "grid": {"data.name": ["digits", "<data>"]}},
        {"kind": "sweep", "base": {"kind": "recall", "data": "<data>"}, "grid": {"seed": [0]}},
    ],
    "Apply.model": [{"kind": "apply", "model": "<model>", "rows": [[0, 1] * 8]}],
    "Classify.features": [{"kind": "classify", "features": "<model>"}],
    "Basin.model": [bound("basin", model="<model>")],
    "Generalization.model": [bound("generalization", model="<model>")],
    "Likelihood.model": [bound("likelihood", model="<model>")],
    "MLP.start_from": [starting("classify", "mlp")],
    "RBM.start_from": [starting("represent", "rbm")],
}


def recall(data, **fields):
    return {"kind": "recall", "data": data, "model": "nearest", "explain": False, **fields}


@pytest.fixture(scope="module")
def ada(lab):
    with user_of(lab, "ada") as client:
        yield client


@pytest.fixture(scope="module")
def bob(lab):
    with user_of(lab, "bob") as client:
        yield client


@pytest.fixture(scope="module")
def private(ada):
    data = ada.datasets.add(ROWS, f"{SECRET}-data")
    job = ada.run(recall(data, name=f"{SECRET}-model"))
    sweep = ada.run({"kind": "sweep", "base": BOUND, "grid": {"seed": [0]}, "name": SECRET})
    return SimpleNamespace(data=data, job=job, sweep=sweep, model=ada.models.get(job))


@pytest.fixture(scope="module")
def spellings(ada, private):
    data, model = private.data, private.model
    return {
        "<job>": [private.job.id, private.sweep.id, private.sweep.children()[0].id, data.job],
        "<data>": [
            data.entry,
            data.id,
            data.name,
            f"{ada.name}/{data.name}",
            f"{data.account}%1F{data.name}",
        ],
        "<model>": [model.id, model.name, f"{ada.name}/{model.name}"],
        "<token>": [ada.tokens.list()[0].id],
    }


@pytest.fixture(scope="module")
def own(bob):
    return bob.run(recall({"name": "random", "rows": 2, "features": 16}))


def pairs(template, spellings):
    """The template with each private thing, and with a thing of like spelling that does not exist."""
    (mark,) = [mark for mark in spellings if mark in template]
    for real in spellings[mark]:
        absent = real[:-4] + "0000"
        yield (template.replace(mark, real), real[-4:]), (template.replace(mark, absent), "0000")


def assert_alike(answers, context):
    """The two differ only where they quote what was asked for."""
    (real, real_end), (absent, absent_end) = answers
    assert real.status_code == absent.status_code, context
    assert real.text.replace(real_end, absent_end) == absent.text.replace(real_end, absent_end), context


def routes_of(app):
    routes = [each for each in iter_route_contexts(app.routes) if each.methods]
    return {(method, each.path) for each in routes for method in each.methods if method != "HEAD"}


def test_every_route_is_listed_here_and_closed_to_nobody(lab, monkeypatch):
    routes = routes_of(second_api(monkeypatch))
    listed = {*NAMING, *(("GET", path) for path in LISTING), *(("POST", path) for path in MAKING)}
    assert routes == listed | ADMINISTERING | PUBLIC
    with plain_http(lab) as nobody:
        for method, path in routes - PUBLIC:
            address = re.sub(r"{.*?}", "x", path)
            assert nobody.request(method, address).status_code == 401, (method, path)
            answer = nobody.request(method, address, headers=PAGE)
            assert answer.status_code == 401 or answer.headers["location"].startswith("/sign-in")


def test_another_s_private_thing_answers_as_if_it_did_not_exist(ada, bob, own, private, spellings):
    for (method, _), requests in NAMING.items():
        for request in requests:
            template, options = (request, {}) if isinstance(request, str) else request
            for pair in pairs(template.replace("<own>", own.id), spellings):
                answers = [(bob.http.request(method, path, **options), end) for path, end in pair]
                assert_alike(answers, (method, pair))
                assert answers[0][0].status_code == 404 or "?" in template, (method, pair)
                assert answers[0][0].headers["cache-control"] == "no-store"
    assert not (private.job.refresh().shared or ada.datasets.get(private.data.name).shared)
    assert not ada.models.get(private.model.name).shared


def test_those_requests_reach_the_owner_s_things(ada, private, spellings):
    """Or else the walk would prove nothing."""
    for (method, route), (template, *_) in NAMING.items():
        if method == "GET" and "/files/" not in route:
            (path, _), _ = next(pairs(template.replace("<own>", private.sweep.id), spellings))
            assert ada.http.get(path).status_code == 200, path


def test_no_list_or_suggestion_shows_it(lab, ada, bob, private, spellings):
    running = ada.submit(training(name=SECRET))
    until(lambda: running.id in [worker.job for worker in ada.workers()])
    hidden = [
        SECRET,
        running.id,
        private.data.id,
        private.model.id,
        *spellings["<job>"],
        *spellings["<token>"],
    ]
    queries = (
        "",
        f"?owner={ada.name}",
        "?status=running",
        f"?kind=*@{ada.account.id}",
        f"?parent=*@{ada.account.id}",
    )
    answers = [bob.http.get(path + query) for path in LISTING for query in queries]
    answers += [bob.http.get(f"/v1/{shelf}/zqsecre-data") for shelf in ("datasets", "models")]
    answers += [bob.http.post("/v1/jobs", json=recall(name)) for name in ("zqsecre-data", "unlike")]
    assert any(worker.busy and not worker.job for worker in bob.workers())
    running.cancel()
    for answer in answers:
        assert answer.status_code < 500 and not [word for word in hidden if word in answer.text], answer.url
    assert SECRET in ada.http.get("/v1/datasets/zqsecre-data").text
    assert private.job.id in [job.id for job in lab.jobs.list(owner=ada.name)]
    assert lab.datasets.get(f"{ada.name}/{private.data.name}").entry == private.data.entry


def test_only_the_administrator_administers(ada, bob):
    for method, path in ADMINISTERING:
        answer = bob.http.request(method, path.replace("{name}", ada.name), json={"name": "eve"})
        assert answer.status_code == 403 and ada.name not in answer.text, (method, path)


def name_fields():
    """Each field of a spec that has the type of a name, under the class that declares it."""

    def subclasses(spec):
        return {spec}.union(*map(subclasses, spec.__subclasses__()))

    assert KINDS
    rule = repr(Name.__metadata__[0].metadata[-1])
    return {
        f"{spec.__name__}.{name}"
        for spec in subclasses(Spec)
        if spec.__module__.startswith("attractor.specs.")
        for name, field in spec.model_fields.items()
        if name in spec.__annotations__ and rule in repr([field.annotation, field.metadata])
    }


def test_no_spec_reaches_it(bob, own, spellings):
    assert name_fields() == {*SPECS, "JobSpec.name", "Import.name", "Sweep.grid"}
    for spec in (spec for specs in SPECS.values() for spec in specs):
        for pair in pairs(json.dumps(spec).replace("<own-model>", own.result.model), spellings):
            answers = [(bob.http.post("/v1/jobs", json=json.loads(text)), end) for text, end in pair]
            assert_alike(answers, pair)
            assert re.search("There is no (data set|saved model)", answers[0][0].json()["detail"]), pair


def test_no_cue_of_the_playground_reaches_it(bob, spellings):
    for pair in pairs("<model>", spellings):
        cues = [({"model": name, "rows": [[0, 1] * 8]}, end) for name, end in pair]
        answers = [(bob.http.post("/playground/recall", json=cue), end) for cue, end in cues]
        assert_alike(answers, pair)
        assert "There is no saved model" in answers[0][0].json()["detail"]


def test_equal_names_content_and_keys_never_meet(ada, bob, private):
    twin = bob.datasets.add(ROWS, private.data.name)
    assert twin.id == private.data.id and twin.entry != private.data.entry and twin.owner == bob.name
    assert bob.datasets.get(twin.id).entry == twin.entry and not bob.jobs.get(twin.job).result.notes[1:]
    theirs = bob.run(recall(twin.name, name=private.model.name))
    assert ada.models.get(private.model.name).id == private.model.id != theirs.result.model
    assert (ada.jobs.get(theirs.name).id, bob.jobs.get(theirs.name).id) == (private.job.id, theirs.id)
    bob.datasets.delete(twin.id)
    bob.models.delete(private.model.name)
    theirs.delete()
    with pytest.raises(attractor.NotFound):
        bob.datasets.get(twin.id)
    assert (ada.datasets.get(private.data.name).arrays()["x"] == ROWS).all()
    first, second = ada.submit(BOUND, key="one"), bob.submit(BOUND | {"seed": 1}, key="one")
    assert first.id != second.id and ada.submit(BOUND, key="one").id == first.id


def test_what_is_shared_can_be_used_and_not_changed(ada, bob, tmp_path):
    data = ada.datasets.add(ROWS, "given").share()
    ada.datasets.add(1 - ROWS, "given")  # A later version is private.
    job = ada.run(recall(data, name="answer")).share()
    sweep = ada.run({"kind": "sweep", "base": BOUND, "grid": {"seed": [0]}}).share()
    model, name = ada.models.get(job).share(), f"{ada.name}/given"
    assert bob.datasets.get(name).entry == data.entry and bob.run(recall(name)).owner == bob.name
    assert [each.entry for each in bob.datasets.list(owner=ada.name)] == [data.entry]
    assert [each.id for each in bob.jobs.list(owner=ada.name)] == [sweep.id, job.id]
    assert (bob.models.get(f"{ada.name}/answer").recall(ROWS[:2]) == ROWS[:2]).all()
    assert (bob.jobs.get(f"{ada.name}/answer").array("recalled") == job.array("recalled")).all()
    (child,) = bob.jobs.get(sweep.id).children()
    assert child.shared and list(child.events())[-1].done
    for path in (f"/jobs/{job.id}", f"/data/{data.entry}", "/models", f"/new?from={job.id}"):
        assert bob.http.get(path).status_code == 200
    assert "Delete" not in bob.http.get(f"/jobs/{job.id}").text
    for path in (f"/v1/jobs/{job.id}", f"/v1/datasets/{name}", f"/v1/models/{model.id}"):
        assert bob.http.delete(path).status_code == bob.http.patch(path, **SHARE).status_code == 403
    with pytest.raises(attractor.Forbidden):
        child.cancel()
    copy = bob.models.add(bob.models.get(model.id).save(tmp_path))
    assert (copy.owner, copy.shared) == (bob.name, False)
    mine = bob.datasets.add(ROWS[:4], name)
    assert bob.datasets.get(name).entry == mine.entry

    for thing in (data, job, sweep, model):
        assert not thing.share(False).shared
    for path in (f"jobs/{job.id}", f"jobs/{child.id}", f"datasets/{data.entry}", f"models/{model.id}"):
        assert bob.http.get(f"/v1/{path}").status_code == 404
    assert not bob.jobs.list(owner=ada.name) + bob.datasets.list(owner=ada.name)


def test_stopping_covers_every_version_of_one_owner_s_name(ada, bob):
    def shared_work(user, rows):
        data = user.datasets.add(rows, "draft").share()
        job = user.run(recall(data, name="draft")).share()
        return data, job, user.models.get(job).share()

    shared_work(ada, ROWS)
    theirs = shared_work(bob, ROWS)
    for newest in shared_work(ada, 1 - ROWS):
        newest.share(False)
    for shelf in ("datasets", "jobs", "models"):
        with pytest.raises(attractor.NotFound):
            getattr(bob, shelf).get(f"{ada.name}/draft")
        assert getattr(ada, shelf).get(f"{bob.name}/draft").shared

    own = ada.models.get("draft")
    changed = ada.models.get(f"{bob.name}/draft").forget([0])
    assert (changed.owner, changed.name, ada.models.get("draft").id) == (ada.name, None, own.id)
    assert own.forget([0]).name == "draft"
    for each in theirs:
        each.share(False)
