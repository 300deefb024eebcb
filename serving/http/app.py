"""Puts the application together."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline

from tutortrace import __version__
from tutortrace.serving.console.routes import console_routes
from tutortrace.serving.http import problems, routes
from tutortrace.serving.http.admission import AdmissionMiddleware
from tutortrace.serving.http.auth import AuthMiddleware, document_keys
from tutortrace.serving.http.direct import PATHS, DirectRoute
from tutortrace.serving.http.monitoring import MetricsMiddleware, Monitor
from tutortrace.serving.http.upload_queue import UploadQueue
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings

log = logging.getLogger("tutortrace")


def create_app(
    settings: Settings | None = None, restart: Callable[[], None] | None = None
) -> FastAPI:
    """`restart` has this process replaced, where something supervises it."""
    settings = settings or Settings()
    service, monitor = Service(settings, finish_upgrade=False), Monitor()

    def follow_promotions() -> None:
        if restart and service.worker.restart_reason:
            restart()
        service.worker.refresh()
        predictor = service.worker.caches.predictor
        monitor.serves(predictor.version, predictor.device)

    follow_promotions()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # A thread for each admitted request, or writes that wait for a lock would take them all.
        threads = current_default_thread_limiter()
        threads.total_tokens += settings.max_requests
        await asyncio.to_thread(service.maintenance.begin_upgrade)
        chores = {
            follow_promotions: "Still serving the earlier model",
            service.engine.do_chores: "Other workers have not learned from the latest answers",
            service.maintenance.finish_erasures: "Erased rows are still in the database's files",
            service.settler.poll: "The store has not been relearned after a change",
            service.watcher.poll: "The latest answers have not been checked for alerts",
        }
        tasks = [asyncio.create_task(_repeat(*c, settings.poll_seconds)) for c in chores.items()]
        yield
        for task in tasks:
            task.cancel()
        monitor.write_log()
        service.close()

    app = FastAPIOffline(  # /docs needs no CDN, which a school's network may block
        title="TutorTrace",
        version=__version__,
        summary="Next-answer probabilities and item similarity from students' answers.",
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        # Spans and logs would carry query strings, and so student ids.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.openapi = lambda: document_keys(FastAPI.openapi(app))  # type: ignore[method-assign]
    app.state.uploads = UploadQueue()
    routers = routes.routers(service, monitor)
    for router in [*routers, console_routes()]:
        app.include_router(router)
    app.router.routes[:0] = [
        DirectRoute(route)
        for router in routers
        for route in router.routes
        if isinstance(route, APIRoute) and route.path in PATHS and route.methods == {"POST"}
    ]
    problems.install(app)
    app.add_middleware(AuthMiddleware, service=service)
    app.add_middleware(AdmissionMiddleware, settings=settings)
    app.add_middleware(MetricsMiddleware, monitor=monitor)
    return app


async def _repeat(chore: Callable[[], object], failure: str, seconds: float) -> None:
    """Runs a chore for ever. A failure is logged once for as long as it stays the same."""
    logged = None
    while True:
        await asyncio.sleep(seconds)
        try:
            await asyncio.to_thread(chore)
            logged = None
        except Exception as error:  # whatever it is, the worker goes on serving
            if logged != str(error):
                log.warning("%s: %s", failure, getattr(error, "orig", error))
            logged = str(error)
