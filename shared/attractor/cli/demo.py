from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from attractor.cli.connect import connect
from attractor.cli.show import Json, follow, print_json, say

_STEPS = [("hebb", 2, "Hebb's rule"), ("hebb", 10, "Hebb's rule"), ("projection", 10, "The projection rule")]


def demo(
    *,
    data: Annotated[
        str, Parameter(help="digits (8x8, no download), mnist, or a set that you added.")
    ] = "digits",
    out: Annotated[Path, Parameter(help="The folder for the pictures.")] = Path("attractor-demo"),
    json: Json = False,
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if not json:
        say(f"A Hopfield network stores images from {data}, then sees only the top half of each.\n", "bold")
    with connect() as lab:
        jobs = [lab.submit(_spec(data, rule, rows)) for rule, rows, _ in _STEPS]
        for job, (rule, rows, title) in zip(jobs, _STEPS, strict=True):
            result = follow(job).outcome()
            picture = out / f"{rule}-{rows}.png"
            picture.write_bytes(job.figure("recall"))
            if not json:
                say(f"{title} with {rows} stored recalls {result.metrics['exact']} of {rows}.  ({picture})")
                if result.diagnosis:
                    say(f"  {result.diagnosis.summary}", "dim")
    if json:
        print_json(jobs)
    else:
        say(f"\nFor the whole result: attractor show {jobs[1].id}\nFor your own: attractor recall --help")


def _spec(data: str, rule: str, rows: int) -> dict[str, Any]:
    return {
        "kind": "recall",
        "data": {"name": data, "rows": rows},
        "model": {"type": "hopfield", "rule": rule},
    }
