from typing import Annotated

from cyclopts import Parameter

from attractor import compare as comparison
from attractor.cli.connect import connect
from attractor.cli.show import Json, print_json, print_rows
from attractor.display.words import number
from attractor.records.table import Cell


def compare(
    job_ids: Annotated[list[str], Parameter(help="From 2 to 12 jobs, by id or name.")],
    /,
    *,
    csv: Annotated[bool, Parameter(help="Print the table as CSV.")] = False,
    json: Json = False,
) -> None:
    job_ids = list(dict.fromkeys(job_ids))
    comparison.check_count(len(job_ids))
    with connect() as lab:
        table = comparison.compare([lab.jobs.get(job_id) for job_id in job_ids])
    if json:
        print_json(table)
    elif csv:
        print(table.to_csv(), end="")
    else:
        parts: list[Cell] = [None, *table.column("part")]
        rows = [
            [part if part != above else "", name, *map(number, cells)]
            for above, (part, name, *cells) in zip(parts, table.rows, strict=False)
        ]
        print_rows(["", "", *table.columns[2:]], rows)
