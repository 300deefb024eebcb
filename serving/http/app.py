"""Puts the application together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from tutortrace import __version__
from tutortrace.schemas import limits
from tutortrace.serving.http import problems, routes
from tutortrace.serving.http.gate import Gate
from tutortrace.serving.http.monitoring import Monitor, Watched
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.database import Database

log = logging.getLogger("tutortrace")


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or Settings()
    service, monitor = Service(Database.open(settings), settings), Monitor()
    service.refresh()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        follower = asyncio.create_task(_follow_promotions(service, monitor))
        yield
        follower.cancel()
        service.database.engine.dispose()

    app = FastAPI(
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
    problems.install(app)
    app.add_middleware(Gate, service=service)
    app.add_middleware(Watched, monitor=monitor)
    return app


async def _follow_promotions(service: Service, monitor: Monitor) -> None:
    failure = None
    while True:
        monitor.serves(service.serving.version, service.serving.device)
        await asyncio.sleep(service.settings.poll_seconds)
        try:
            await asyncio.to_thread(service.refresh)
            failure = None
        except Exception as error:  # whatever it is, the model that works goes on serving
            if failure != str(error):
                log.warning("Still serving model %s: %s", service.serving.version, error)
            failure = str(error)
