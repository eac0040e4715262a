"""Every error as an RFC 9457 problem."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException

from attractor.errors import AttractorError, InvalidInput, Unavailable
from attractor.records.problem import Problem
from attractor.specs.parse import refusal
from attractor.store.readiness import explain

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
RESPONSES: dict[int | str, dict[str, Any]] = {
    "default": {"model": Problem, "description": "A refusal, with the field at fault and the remedy."}
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


def respond(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    headers = headers or _HEADERS.get(problem.status)
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    @app.exception_handler(AttractorError)
    async def refused(_: Request, error: AttractorError) -> Response:
        return respond(Problem.of(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return respond(Problem.of(_invalid(error)))

    @app.exception_handler(HTTPException)
    async def unroutable(_: Request, error: HTTPException) -> Response:
        status = error.status_code
        if status < 400:
            return Response(status_code=status, headers=error.headers)
        name = "too-large" if status == 413 else HTTPStatus(status).phrase.lower().replace(" ", "-")
        return respond(Problem.named(name, status, str(error.detail)), error.headers)

    @app.exception_handler(RedisError)
    async def store_down(_: Request, error: RedisError) -> Response:
        log.warning("Redis did not serve a request: %s", error)
        return respond(Problem.of(Unavailable(explain(error))))

    @app.exception_handler(Exception)
    async def fault(_: Request, error: Exception) -> Response:
        return respond(
            Problem.named("internal-error", 500, "The service met a fault. Its log has the trace.")
        )


def _invalid(error: RequestValidationError) -> InvalidInput:
    errors = list(error.errors())
    first = errors[0]
    if first["type"] == "json_invalid":
        return InvalidInput(f"The body is not JSON: {first['ctx']['error']} at character {first['loc'][1]}.")
    if first["loc"][0] != "body":
        return InvalidInput(f"{first['msg']}.", field=str(first["loc"][-1]))
    if error.body is None or isinstance(error.body, bytes):
        return InvalidInput("Send a JSON object as the body, with `Content-Type: application/json`.")
    return refusal([each | {"loc": each["loc"][1:]} for each in errors], error.body)
