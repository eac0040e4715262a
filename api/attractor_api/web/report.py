"""A job's report: as a page of the service, as one file, and as a fragment for a notebook."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from attractor.display.markup import inline, offline_policy
from attractor.records.job import JobRecord
from attractor.records.table import FIRST_ROWS
from attractor_api import figures, problems
from attractor_api.parts import Parts
from attractor_api.routes.shared import TheJob, TheStore
from attractor_api.web.render import TEMPLATES

router = APIRouter(tags=["results"], responses=problems.RESPONSES)


def contents(job: JobRecord, parts: Parts, source: Callable[[str, bool], str | None]) -> dict[str, Any]:
    """What report.html shows. `source` gives the address of a figure by its name, wide or narrow."""
    titles, tables = (job.result.figures, job.result.tables) if job.result else ({}, {})
    if parts.partial:
        titles = {name: figure.title for name, figure in parts.partial.figures.items()}
        tables = {name: table.head(FIRST_ROWS) for name, table in parts.partial.tables.items()}
    shown = [
        {"name": name, "title": title, "wide": source(name, False), "narrow": source(name, True)}
        for name, title in titles.items()
    ]
    return {"job": job, "figures": shown, "tables": tables}


@router.get("/v1/jobs/{job_id}/report", response_class=HTMLResponse)
def get_report(
    job: TheJob,
    store: TheStore,
    embed: Annotated[bool, Query(description="A fragment for a notebook, and not a whole page.")] = False,
    narrow: Annotated[bool, Query(description="Also hold each figure in the layout for a phone.")] = False,
) -> Response:
    """One self-contained HTML file, with no script. Until there is a result, it shows the job's state."""
    parts = Parts(store, job)

    def source(name: str, is_narrow: bool) -> str | None:
        if is_narrow and not narrow:
            return None
        return inline(figures.draw(parts.figure(name), "svg", narrow=is_narrow))

    values = contents(job, parts, source)
    template = TEMPLATES.get_template("report_fragment.html" if embed else "report_file.html")
    headers = {"Content-Security-Policy": f"{offline_policy()}; frame-ancestors 'none'"}
    return HTMLResponse(template.render(values, served=False, embedded=embed), headers=headers)
