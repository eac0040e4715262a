import mimetypes
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Response
from fastapi.responses import StreamingResponse

from attractor_api import figures
from attractor_api.parts import Parts
from attractor_api.routes.shared import TheJob, TheStore

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["results"])

_BYTES = "application/octet-stream"
_MEDIA = {"png": "image/png", "svg": "image/svg+xml", "json": "application/json", "csv": "text/csv"}


async def _parts(job: TheJob, store: TheStore) -> Parts:
    return Parts(store, job)


TheParts = Annotated[Parts, Depends(_parts)]


def _gives(*media_types: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {kind: {} for kind in media_types}}}}


def _save_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}


@router.get("/arrays/{name}", **_gives(_BYTES))
def get_array(name: str, parts: TheParts) -> Response:
    """Download an array in NumPy's .npy format."""
    name = name.removesuffix(".npy")
    return StreamingResponse(parts.array(name), media_type=_BYTES, headers=_save_as(f"{name}.npy"))


@router.get("/tables/{name}.{format}", **_gives(_MEDIA["csv"], _MEDIA["json"]))
def get_table(name: str, format: Literal["csv", "json"], parts: TheParts) -> Response:
    """Download a whole table, or a running sweep's rows so far.

    In CSV, text that looks like a formula gets a leading apostrophe.
    """
    if format == "json":
        return StreamingResponse(parts.table_json(name), media_type=_MEDIA[format])
    return StreamingResponse(
        parts.table_csv(name), media_type=_MEDIA[format], headers=_save_as(f"{name}.csv")
    )


@router.get("/figures/{name}.{format}", **_gives(_MEDIA["png"], _MEDIA["svg"], _MEDIA["json"]))
def get_figure(
    name: str, format: Literal["png", "svg", "json"], parts: TheParts, narrow: bool = False
) -> Response:
    """Draw a figure. `json` gives the figure's data, and `narrow` lays it out for a phone."""
    figure = parts.figure(name)
    content = figure.model_dump_json() if format == "json" else figures.draw(figure, format, narrow=narrow)
    return Response(content, media_type=_MEDIA[format])


@router.get("/tables/{name}", include_in_schema=False)
def get_table_as_json(name: str, parts: TheParts) -> Response:
    return get_table(name, "json", parts)


@router.get("/figures/{name}", include_in_schema=False)
def get_figure_as_png(name: str, parts: TheParts) -> Response:
    return get_figure(name, "png", parts)


@router.get("/files/{name}", **_gives("*/*"))
def get_file(name: str, parts: TheParts) -> Response:
    media_type = mimetypes.guess_type(name)[0] or _BYTES
    return StreamingResponse(parts.file(name), media_type=media_type, headers=_save_as(name))
