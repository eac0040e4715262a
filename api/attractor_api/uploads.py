"""The jobs that a form submits: its files become uploads, and its fields a spec."""

import json
from collections.abc import Collection
from typing import Any

import anyio
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from redis import RedisError

from attractor import durable
from attractor.errors import InvalidInput
from attractor.plan.builtin import RESERVED_NAMES
from attractor.records.problem import Problem
from attractor.specs.base import JobSpec, suggest
from attractor.specs.imports import Reading, Role, own_name
from attractor.specs.parse import refusal
from attractor.store import Store
from attractor.store.admit import admit
from attractor.store.jobs import new_id
from attractor_api.multipart import Form
from attractor_api.problems import respond
from attractor_api.routes.shared import accepted


async def submit_upload(
    request: Request, kind: type[JobSpec], roles: Collection[Role], fixed: dict[str, Any], key: str | None
) -> Response:
    """Store the form's files, and accept the job that reads them. Any failure leaves nothing behind."""
    store: Store = request.state.store
    own_id, job_id = new_id(), None
    form = Form(request, await run_in_threadpool(lambda: store.blobs), own_id, roles)
    try:
        uploads = await form.receive()
        spec = _spec(kind, form, roles, fixed | {"uploads": uploads})
        job_id = await run_in_threadpool(admit, store, spec, key=key, job_id=own_id)
    except RedisError:
        # The job may exist, with only Redis's reply lost. If it does not, the janitor removes the files.
        job_id = own_id
        raise
    except OSError as error:
        detail = f"The upload could not be stored ({error.strerror}). {durable.remedy(error.errno)}"
        name = "read-only" if error.errno in durable.READ_ONLY else "disk-full"
        return respond(Problem.named(name, 507, detail))
    finally:
        if job_id != own_id:  # Refused, or a repeat of an earlier upload.
            with anyio.CancelScope(shield=True):
                await run_in_threadpool(form.discard)
    return await accepted(request, job_id, request.headers.get("prefer"))


def _spec(kind: type[JobSpec], form: Form, roles: Collection[Role], fixed: dict[str, Any]) -> JobSpec:
    """Reading options stand beside the job's own fields. `options` may hold any of them, as JSON."""
    given: dict[str, Any] = {}
    for name, values in form.fields.items():
        texts = [value.decode(errors="replace") for value in values if value]
        if texts and name in roles:
            raise InvalidInput(f"This takes a file, as in `-F {name}=@PATH`.", field=name)
        if texts:
            given[name] = texts[0] if len(texts) == 1 else texts
    try:
        given = {**json.loads(given.pop("options", "{}")), **given}
    except (ValueError, TypeError, RecursionError):
        raise InvalidInput("It should be one JSON object.", field="options") from None
    if fixed.get("makes") == "dataset" and "name" not in given and "file" in fixed["uploads"]:
        name = own_name(fixed["uploads"]["file"].name)
        given["name"] = f"my-{name}" if name in RESERVED_NAMES else name
    own = [name for name in kind.model_fields if name not in (*fixed, "kind", "read")]
    for name in given:
        if name not in own and name not in Reading.model_fields:
            remedy = suggest(name, [*own, *roles, *Reading.model_fields])
            raise InvalidInput(f"There is no such field. {remedy}", field=name[:200])
    try:
        reading = Reading.model_validate({name: given[name] for name in given if name not in own})
        return kind.model_validate(
            {name: given[name] for name in given if name in own} | fixed | {"read": reading}
        )
    except ValidationError as error:
        raise refusal(error.errors(), given) from None


def form_schema(files: dict[Role, str], fields: dict[str, str], *, reading: bool = True) -> dict[str, Any]:
    """The form for the OpenAPI document, which cannot see a body that the route streams itself."""
    if reading:
        fields = fields | {name: str(about.description) for name, about in Reading.model_fields.items()}
    properties: dict[str, Any] = {
        name: {"type": "string", "format": "binary", "description": text} for name, text in files.items()
    }
    properties |= {
        name: {"type": "string", "default": "", "description": text} for name, text in fields.items()
    }
    schema = {"type": "object", "required": ["file"], "properties": properties}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}
