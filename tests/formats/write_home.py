"""Writes the small home of a new format: `python -m tests.formats.write_home`."""

import json
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import redis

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
        "metrics": {job.id: job.result.metrics for job in jobs},
        "datasets": {name: lab.datasets.get(name).arrays()["x"].tolist() for name in ("shapes",)},
        "uses": uses,
        "canceled": lab.submit(BOUND | {"device": "cuda"}).cancel().id,
        "unfinished": lab.submit(BOUND | {"device": "cuda"}).id,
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
