"""Puts the application together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI

from tutortrace import __version__
from tutortrace.schemas import limits
from tutortrace.serving.http import console, problems, routes
from tutortrace.serving.http.gate import Gate, document_keys
from tutortrace.serving.http.monitoring import Monitor, Watched
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.database import Database
from tutortrace.serving.worker import Worker

log = logging.getLogger("tutortrace")


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return document_keys(super().openapi())


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or Settings()
    service, monitor = Service(Database.open(settings), settings), Monitor()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        follower = asyncio.create_task(_follow_promotions(service.worker, monitor))
        yield
        follower.cancel()
        service.database.engine.dispose()

    app = _Application(
        title="TutorTrace",
        version=__version__,
        summary="Next-answer probabilities and item similarity from students' answers.",
        lifespan=lifespan,
        max_body_size=limits.BODY_BYTES,
        redoc_url=None,
        # Spans and logs would carry query strings, and so student ids.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.include_router(routes.app_routes(service, monitor))
    app.include_router(routes.admin_routes(service))
    app.include_router(routes.open_routes(service, monitor))
    app.include_router(console.routes())
    problems.install(app)
    app.add_middleware(Gate, database=service.database, settings=settings)
    app.add_middleware(Watched, monitor=monitor)
    return app


async def _follow_promotions(worker: Worker, monitor: Monitor) -> None:
    failure = None
    while True:
        monitor.serves(worker.serving.version, worker.serving.device)
        await asyncio.sleep(worker.settings.poll_seconds)
        try:
            await asyncio.to_thread(worker.refresh)
            failure = None
        except Exception as error:  # whatever it is, the model that works goes on serving
            if failure != str(error):
                log.warning("Still serving model %s: %s", worker.serving.version, error)
            failure = str(error)
