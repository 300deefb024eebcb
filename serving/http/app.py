"""Puts the application together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI

from tutortrace import __version__
from tutortrace.serving.http import console, problems, routes
from tutortrace.serving.http.admission import AdmissionMiddleware
from tutortrace.serving.http.auth import AuthMiddleware, document_keys
from tutortrace.serving.http.monitoring import MetricsMiddleware, Monitor
from tutortrace.serving.http.shortcut import Shortcut
from tutortrace.serving.inference import session
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.serving.worker import Worker

log = logging.getLogger("tutortrace")


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return document_keys(super().openapi())


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or Settings()
    service, monitor = Service(settings), Monitor()
    service.worker.refresh()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # A thread for each admitted request, or writes that wait for a lock would take them all.
        threads = current_default_thread_limiter()
        threads.total_tokens += settings.max_requests
        chores = [
            asyncio.create_task(_follow_promotions(service.worker, monitor)),
            asyncio.create_task(_finish_erasures(service)),
        ]
        yield
        for chore in chores:
            chore.cancel()
        monitor.write_log()
        service.maintenance.close()

    app = _Application(
        title="TutorTrace",
        version=__version__,
        summary="Next-answer probabilities and item similarity from students' answers.",
        lifespan=lifespan,
        redoc_url=None,
        # Spans and logs would carry query strings, and so student ids.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    on_gpu = session.may_use_gpu(settings.device)
    routers = routes.routers(service, monitor)
    for router in [*routers, console.routes()]:
        app.include_router(router)
    app.router.routes.insert(0, Shortcut(routers, app.router, settings, on_gpu))
    problems.install(app)
    app.add_middleware(AuthMiddleware, service=service)
    app.add_middleware(AdmissionMiddleware, settings=settings)
    app.add_middleware(MetricsMiddleware, monitor=monitor)
    return app


async def _follow_promotions(worker: Worker, monitor: Monitor) -> None:
    failure = None
    while True:
        monitor.serves(worker.predictor.version, worker.predictor.device)
        await asyncio.sleep(worker.settings.poll_seconds)
        try:
            await asyncio.to_thread(worker.refresh)
            failure = None
        except Exception as error:  # whatever it is, the model that works goes on serving
            if failure != str(error):
                log.warning("Still serving model %s: %s", worker.predictor.version, error)
            failure = str(error)


async def _finish_erasures(service: Service) -> None:
    while True:
        with suppress(Exception):  # `_follow_promotions` reports an outage, and this tries again
            await asyncio.to_thread(service.maintenance.finish_erasures)
        await asyncio.sleep(service.settings.poll_seconds)
