import io
from typing import Annotated, Any

from fastapi import Depends, Query, Response

from attractor import compare
from attractor.main_metric import MAIN_METRICS
from attractor.records.figure import Bars, Figure
from attractor.records.job import JobRecord
from attractor.records.table import Cell, Table
from attractor.store import Store
from attractor_api import figures
from attractor_api.parts import Parts
from attractor_api.routes.shared import TheStore
from attractor_api.web.links import find_job, job_title
from attractor_api.web.render import link, page, pages

router = pages()


def _chosen(store: TheStore, job: Annotated[list[str], Query(default_factory=list)]) -> list[JobRecord]:
    ids = list(dict.fromkeys(job))
    compare.check_count(len(ids))
    return [store.jobs.get(job_id) for job_id in ids]


Chosen = Annotated[list[JobRecord], Depends(_chosen)]


@router.get("/compare")
def comparison_page(jobs: Chosen, store: TheStore, metric: str | None = None) -> Response:
    table = _compared(jobs, store)
    metrics = [str(name) for part, name, *cells in table.rows if part == "metric" and _several(cells)]
    metric = next((name for name in (metric, *MAIN_METRICS, *metrics) if name in metrics), None)
    shown = [
        (link("/compare.svg", job=[job.id for job in jobs], metric=metric, figure=at), figure.title)
        for at, figure in enumerate(_figures(jobs, store, metric))
    ]
    titles = [job_title(job, find_job(store, job.parent)) for job in jobs]
    return page(
        "compare.html", jobs=jobs, titles=titles, table=table, figures=shown, metrics=metrics, metric=metric
    )


@router.get("/compare.svg")
def comparison_figure(
    jobs: Chosen, store: TheStore, figure: int = 0, metric: str | None = None, narrow: bool = False
) -> Response:
    drawn = _figures(jobs, store, metric)
    nothing = Bars(title="These jobs have no such figure in common", value_label="", labels=[], values=[])
    return Response(
        figures.draw(dict(enumerate(drawn)).get(figure, nothing), "svg", narrow=narrow),
        media_type="image/svg+xml",
    )


def _figures(jobs: list[JobRecord], store: Store, metric: str | None) -> list[Figure]:
    own = {
        letter: {name: Parts(store, job).figure(name) for name in job.result.figures}
        for letter, job in zip(compare.letters(jobs), jobs, strict=True)
        if job.result
    }
    bars = compare.metric_bars(jobs, metric) if metric else None
    return [*([bars] if bars else []), *compare.overlays(own)]


@router.get("/compare.csv")
def comparison_table(jobs: Chosen, store: TheStore) -> Response:
    return Response(_compared(jobs, store).to_csv(), media_type="text/csv")


def _compared(jobs: list[JobRecord], store: Store) -> Table:
    def array(job: JobRecord, name: str) -> Any:
        import numpy as np  # It would slow the service's start.

        return np.load(io.BytesIO(b"".join(Parts(store, job).array(name))), allow_pickle=False)

    return compare.compare(jobs, array)


def _several(cells: list[Cell]) -> bool:
    return sum(cell is not None for cell in cells) > 1
