"""Runs the application under uvicorn."""

import os
import socket
import tempfile
from copy import deepcopy

import uvicorn
from uvicorn.config import LOGGING_CONFIG

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.http.app import create_app
from tutortrace.serving.http.monitoring import SHARED_FOLDER
from tutortrace.serving.inference import session
from tutortrace.serving.settings import Settings

DRAIN_SECONDS = 20


def require_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise TutorTraceError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        ) from None


def serve(settings: Settings, host: str, port: int, workers: int = 1) -> None:
    session.require(settings.device)
    require_free(host, port)
    app = create_app(settings)  # also with several workers, so that a mistake is told once
    logging = deepcopy(LOGGING_CONFIG)
    logging["loggers"]["tutortrace"] = {"handlers": ["default"], "level": "INFO"}
    with tempfile.TemporaryDirectory(prefix="tutortrace-metrics-") as shared:
        if workers > 1:  # they are new processes, which read their settings from the environment
            del app
            os.environ[SHARED_FOLDER] = shared
            os.environ["TUTORTRACE_HOME"] = str(settings.home)
            os.environ["TUTORTRACE_AUTH"] = str(settings.auth)
            os.environ["TUTORTRACE_DEVICE"] = settings.device
        uvicorn.run(
            f"{create_app.__module__}:create_app" if workers > 1 else app,
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            log_config=logging,
            access_log=False,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
