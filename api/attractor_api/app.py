import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from attractor.settings import Settings
from attractor.specs.registry import take_plugins_from
from attractor.store import Store, plugins
from attractor_api import problems, upkeep, warm_up, web
from attractor_api.changes import Changes
from attractor_api.guard import Guard, is_public
from attractor_api.identity import Identity
from attractor_api.keeper import keeping
from attractor_api.prefix import Prefix
from attractor_api.routes import datasets, jobs, models, results, service, users
from attractor_api.web import open_id
from attractor_api.web.render import error_page

_DESCRIPTION = """Post an experiment to `/v1/jobs`, and poll or wait for its result.

Press **Authorize** and give your token. `attractor token` prints the administrator's.
Errors follow RFC 9457."""


def create_app(settings: Settings) -> FastAPI:
    store, changes = Store(settings), Changes(settings)

    take_plugins_from(partial(plugins.registry, store.redis))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with keeping(store):
            chores = [asyncio.create_task(chore) for chore in (changes.listen(), upkeep.reap(store))]
            if settings.warm_up:
                warm_up.start()
            yield
            for chore in chores:
                chore.cancel()
            await asyncio.gather(*chores, return_exceptions=True)

    app = FastAPIOffline(
        title="attractor",
        version=version("attractor"),
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/static/docs",
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    identity = Identity(store.accounts, settings.service_token())
    app.state.store, app.state.changes, app.state.identity = store, changes, identity
    app.state.provider = open_id.provider(settings)
    for router in (
        *(each.router for each in (jobs, results, datasets, models, service, users)),
        users.own_router,
    ):
        app.include_router(router, responses=problems.RESPONSES)
    web.install(app)
    problems.install(app)
    app.add_middleware(Guard, store=store, identity=identity, error_page=error_page)
    app.add_middleware(Prefix)
    _describe_guard(app)
    return app


def _describe_guard(app: FastAPI) -> None:
    """The guard stands outside the routes, so the OpenAPI document must be told of it."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path, operations in document["paths"].items():
            for operation in operations.values():
                operation["security"] = [] if is_public(path) else [{"token": []}]
                refusal = operation["responses"]["default"]
                (content,) = refusal["content"].values()  # FastAPI gives it the route's own media type.
                refusal["content"] = {problems.MEDIA_TYPE: content}
        return document

    app.openapi = openapi  # type: ignore[method-assign]
