"""Processes of their own, for work that would take too much of a worker's memory or time."""

import multiprocessing
import os
import threading
from multiprocessing.context import SpawnContext


def context() -> SpawnContext:
    """A fork of a worker would inherit locks that its other threads hold."""
    return multiprocessing.get_context("spawn")


def end_with_worker() -> None:
    """Runs in the new process, which would otherwise outlive a worker that is killed."""

    def follow() -> None:
        if worker := multiprocessing.parent_process():
            worker.join()
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
