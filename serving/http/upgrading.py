"""Lets a worker answer its liveness probe while it learns the answers of an upgraded store."""

import asyncio
import logging
import threading
import time

from starlette.types import ASGIApp, Receive, Scope, Send

from tutortrace.serving.http.admission import LIMITED
from tutortrace.serving.http.problems import problem
from tutortrace.serving.service.maintenance import MaintenanceService

WAIT_SECONDS, RETRY_SECONDS = 10, 5

log = logging.getLogger("tutortrace")


class UpgradeMiddleware:
    """Until that is done, the worker is not ready, and a call waits a while before its 503."""

    def __init__(self, app: ASGIApp, maintenance: MaintenanceService) -> None:
        self.app, self._maintenance, self._is_done = app, maintenance, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            threading.Thread(target=self._finish, daemon=True).start()
        path, deadline = scope.get("path", ""), time.monotonic() + WAIT_SECONDS
        is_call = any(part in path for part in LIMITED)
        while is_call and not self._is_done and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        if not self._is_done and (is_call or path.endswith("/readyz")):
            refusal = problem(503, "upgrading", "The stored answers are being learned.")
            return await refusal(scope, receive, send)
        await self.app(scope, receive, send)

    def _finish(self) -> None:
        while not self._is_done:
            try:
                self._maintenance.finish_upgrade()
                self._is_done = True
            except Exception as error:  # whatever it is, the next try goes on from there
                log.warning("The upgrade is not finished: %s", getattr(error, "orig", error))
                time.sleep(RETRY_SECONDS)
