"""Runs the application under uvicorn."""

import ctypes
import gc
import logging
import multiprocessing
import os
import platform
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from filelock import BaseFileLock, FileLock, Timeout
from uvicorn.config import LOGGING_CONFIG, STARTUP_FAILURE

from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.http.app import create_app
from tutortrace.serving.http.monitoring import SHARED_FOLDER
from tutortrace.serving.model.inference import cards, session
from tutortrace.serving.settings import Settings

DRAIN_SECONDS = 20
IDLE_SECONDS = 620  # longer than proxies keep a connection, or they would send on a closed one
SWITCH_SECONDS = 0.001
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h
KEPT_BYTES = 16 * 2**20  # of freed memory
IN_MEMORY = "/dev/shm"
# That a worker may be silent before it is replaced. Opening a card can hold the GIL for long.
SILENT_SECONDS, SILENT_SECONDS_ON_CARD = 5, 60
CARDS, REFUSAL = "cards", "refusal"  # files in the folder that the workers share

log = logging.getLogger("tutortrace")


def require_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise TutorTraceError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        ) from None


def create_worker() -> FastAPI:
    """The application of one worker among several. It shuts down if its parent is killed."""

    shared, stop = Path(os.environ[SHARED_FOLDER]), partial(signal.raise_signal, signal.SIGTERM)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            stop()

    threading.Thread(target=follow_parent, daemon=True).start()
    _share_one_heap()
    number, lock = _lowest_free_number(shared)
    if names := (shared / CARDS).read_text().split():
        os.environ[cards.VISIBLE] = names[number % len(names)]
    has_started = shared / f"worker-{number}.started"
    try:
        app = create_app(restart=stop)
    except TutorTraceError as error:
        if has_started.exists():  # the others go on serving, and the parent tries again
            log.error("A worker could not be replaced. %s", error)
            sys.exit(1)
        (shared / REFUSAL).write_text(str(error))
        sys.exit(STARTUP_FAILURE)  # which stops the parent too
    has_started.touch()
    app.state.number_lock = lock
    return _tuned(app)


def _lowest_free_number(shared: Path) -> tuple[int, BaseFileLock]:
    """A number is held by a lock. So a new worker gets that of the one that died, and its card."""
    number = 0
    while True:
        lock = FileLock(shared / f"worker-{number}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return number, lock
        number += 1


def _tuned(app: FastAPI) -> FastAPI:
    """Tunes the interpreter for a process that only serves.

    A request takes the GIL dozens of times, each time behind any thread that is loading a model, so
    threads switch sooner. Objects are frozen, or a full collection would walk every library's
    objects and every item.
    """
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.collect()
    gc.freeze()
    return app


def _share_one_heap() -> None:
    """Limits glibc to one arena, so that any thread can reuse the memory that another frees.

    It also keeps what a call to the graph frees, or the next would take hundreds of page faults.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        mallopt(M_MMAP_THRESHOLD, KEPT_BYTES // 4)


def _metrics_home() -> str | None:
    """Prefers shared memory: metrics are mapped files, and a full disk would cause a SIGBUS."""
    return IN_MEMORY if "TMPDIR" not in os.environ and os.access(IN_MEMORY, os.W_OK) else None


def serve(settings: Settings, host: str, port: int, workers: int = 1) -> None:
    session.require(settings.device)
    require_free(host, port)
    _share_one_heap()
    on_card = session.may_use_gpu(settings.device)
    # A parent builds the application too, to report a mistake only once, but leaves the card alone.
    in_parent = {"device": Device.CPU} if workers > 1 else {}
    app = _tuned(create_app(settings.model_copy(update=in_parent)))
    log_config = deepcopy(LOGGING_CONFIG)
    log_config["loggers"]["tutortrace"] = {"handlers": ["default"], "level": "INFO"}
    with tempfile.TemporaryDirectory(prefix="tutortrace-metrics-", dir=_metrics_home()) as shared:
        if workers > 1:  # they are new processes, which read their settings from the environment
            del app
            gc.unfreeze()
            os.environ[SHARED_FOLDER] = shared
            os.environ["TUTORTRACE_HOME"] = str(settings.home)
            os.environ["TUTORTRACE_AUTH"] = str(settings.auth)
            os.environ["TUTORTRACE_DEVICE"] = settings.device
            Path(shared, CARDS).write_text(" ".join(cards.visible() if on_card else []))
        uvicorn.run(
            f"{__name__}:create_worker" if workers > 1 else app,
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            log_config=log_config,
            access_log=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_worker_healthcheck=SILENT_SECONDS_ON_CARD if on_card else SILENT_SECONDS,
        )
        if (refusal := Path(shared, REFUSAL)).exists():
            raise TutorTraceError(refusal.read_text())
