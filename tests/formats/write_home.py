"""Writes the small home of a new format: `python -m tests.formats.write_home`."""

import json
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import redis

from attractor import Client
from attractor.records.base import FORMAT
from attractor.specs.base import ClassifierSpec, MemorySpec, ModelSpec, variants
from attractor.store import ledger
from attractor.store.queue import queue_name
from tests.stacks import BOUND, Served, until

SMALL = {"epochs": 20, "hidden": 6, "layers": [6, 4]}


def fill(lab, folder):
    draw = np.random.default_rng(0)
    lab.datasets.add(255 * draw.integers(0, 2, (3, 6, 6), dtype=np.uint8), name="shapes")
    lines = [
        f"p{i},{i % 10},{i // 3},{i % 7 + 9 * (i % 2)}.5,{'ab'[i % 3 > 0]},{['short', 'tall'][i % 2]}"
        for i in range(30)
    ]
    (folder / "plants.csv").write_text("\n".join(["tag,pot,day,height,soil,kind", "", *lines]))
    lab.datasets.add(folder / "plants.csv", name="plants", label="kind", groups="pot", time="day")
    jobs, uses = [lab.run({"kind": "sweep", "base": BOUND, "grid": {"bound.neurons": [100, 200]}})], []
    for name, spec in variants(ModelSpec).items():
        model = {"type": name} | {
            field: value for field, value in SMALL.items() if field in spec.model_fields
        }
        if issubclass(spec, ClassifierSpec):
            job, array = {"kind": "classify", "data": "plants"}, "predictions"
        else:
            assert issubclass(spec, MemorySpec)
            job, array = {"kind": "recall", "data": "shapes", "explain": False, "watch": 1}, "recalled"
        jobs.append(lab.run(job | {"model": model, "name": name}))
        use = {"kind": "apply", "model": name, "data": job["data"]}
        applied = lab.run(use)
        uses.append({"spec": use, "array": array, "answer": applied.array(array).ravel().tolist()})
        if array == "predictions":
            uses[-1]["table"] = applied.table("predictions").rows
        applied.delete()
    return {
        "student": student_s_work(lab),
        "metrics": {job.id: job.result.metrics for job in jobs},
        "datasets": {name: lab.datasets.get(name).arrays()["x"].tolist() for name in ("shapes",)},
        "uses": uses,
        "canceled": lab.submit(BOUND | {"device": "cuda"}).cancel().id,
        "unfinished": lab.submit(BOUND | {"device": "cuda"}).id,
    }


def student_s_work(lab):
    """A private memory of colour drawings, and a shared RBM of categories."""
    token, bars = lab.users.add("student").token, np.zeros((2, 12, 12, 3), np.uint8)
    bars[0, 5:7, 2:10, 0] = bars[1, 2:10, 5:7, 1] = 255
    with Client(lab.url, token) as student:
        student.run(
            {
                "kind": "recall",
                "data": student.datasets.add(bars, "bars").id,
                "model": "nearest",
                "name": "knn",
            }
        )
        votes = student.datasets.add(
            np.array([list("abc"), list("bca"), list("cab")] * 10), "votes", label="none"
        )
        rbm = student.run(
            {
                "kind": "represent",
                "data": votes.id,
                "model": {"type": "rbm", "hidden": 3, "epochs": 5},
                "name": "votes",
            }
        )
        student.models.get(rbm).share()
    return {
        "token": token,
        "bars": bars.tolist(),
        "codes": lab.models.get("student/votes").encode(votes).tolist(),
    }


@contextmanager
def compacted(stack):
    """The server's log without its history, which names this machine's workers, and with nothing writing."""
    server = redis.Redis.from_url(stack.process("api").environ()["ATTRACTOR_REDIS_URL"])
    until(lambda: not server.exists(ledger.UNSAVED, ledger.UNBURIED))
    writers = [p for name in ("quick", "cpu", "api") for p in stack.process(name).parent().children(True)]
    try:
        for process in writers:
            process.suspend()
        server.delete("attractor:workers", *server.keys("attractor:worker:*"))
        server.delete(queue_name("gpu"))
        server.bgrewriteaof()
        until(lambda: not server.info("persistence")["aof_rewrite_in_progress"])
        yield
    finally:
        for process in writers:
            process.resume()


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Served(Path(folder, "home"), quick_slots=1) as stack:
        (stack.home / "expected.json").write_text(json.dumps(fill(stack.lab, Path(folder))))
        path = Path(__file__).with_name(f"home-{FORMAT}.tar.gz")
        with compacted(stack), tarfile.open(path, "x:gz") as archive:
            for part in ("expected.json", "blobs", "valkey/appendonlydir"):
                archive.add(stack.home / part, part, filter=anonymous)
