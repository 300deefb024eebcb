"""Prometheus metrics and the access log. Both name the route, never the URL, which holds ids."""

import asyncio
import logging
import os
import time
from collections import Counter as Frequencies
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPMethod
from pathlib import Path
from types import SimpleNamespace

from filelock import FileLock, Timeout
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tutortrace.schemas.api import Predictions
from tutortrace.serving.service.models import HealthMetrics

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where several workers pool their metrics
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
LOG_SECONDS, LOG_LINES = 0.1, 100  # the access log is written after so long, or so many requests
METHODS = frozenset(HTTPMethod.__members__)

log = logging.getLogger("tutortrace.access")


class Monitor:
    def __init__(self) -> None:
        if SHARED_FOLDER in os.environ:
            self._alive = _liveness_lock(str(os.getpid()))
            self._alive.acquire()
        self.registry = registry = CollectorRegistry()
        labels = ["method", "route"]
        self.requests = Counter(
            "tutortrace_requests", "Requests answered.", [*labels, "status"], registry=registry
        )
        self.seconds = Histogram(
            "tutortrace_request_seconds", "Latency.", labels, buckets=BUCKETS, registry=registry
        )
        self.predictions = Counter(
            "tutortrace_predictions", "Items predicted.", ["item_status"], registry=registry
        )
        self.statements = Counter(
            "tutortrace_xapi_statements", "Statements received.", ["outcome"], registry=registry
        )
        self.workers = Gauge(
            "tutortrace_model_workers",
            "Workers that serve a model version on a device.",
            ["version", "device"],
            registry=registry,
            multiprocess_mode="livesum",
        )
        self._serving: tuple[str, str] | None = None
        self._unlogged: list[tuple[str, str, int, float]] = []
        self._labelled: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}

    def answered(self, method: str, route: str, status: int, seconds: float) -> None:
        if (key := (method, route, status)) not in self._labelled:
            self._labelled[key] = self.requests.labels(*key), self.seconds.labels(method, route)
        requests, latency = self._labelled[key]
        requests.inc()
        latency.observe(seconds)
        if not self._unlogged:
            asyncio.get_running_loop().call_later(LOG_SECONDS, self.write_log)
        self._unlogged.append((method, route, status, seconds * 1000))
        if len(self._unlogged) >= LOG_LINES:
            self.write_log()

    def write_log(self) -> None:
        """Writes the buffered lines, which is several times cheaper than one after each request."""
        lines, self._unlogged = self._unlogged, []
        for line in lines:
            log.info("%s %s %d %.1f ms", *line)

    def serves(self, version: str, device: str) -> None:
        if self._serving not in (None, (version, device)):
            self.workers.labels(*self._serving).set(0)
        self._serving = version, device
        self.workers.labels(version, device).set(1)

    def predicted(self, results: Iterable[Predictions]) -> None:
        statuses = Frequencies(p.item_status for result in results for p in result.predictions)
        for status, count in statuses.items():
            self.predictions.labels(status).inc(count)

    def exposition(self) -> bytes:
        if SHARED_FOLDER not in os.environ:
            return generate_latest(self.registry)
        _drop_dead_workers()
        pooled = CollectorRegistry()
        MultiProcessCollector(pooled)
        return generate_latest(pooled)


def store_metrics(stats: HealthMetrics) -> bytes:
    """Renders the store's gauges. They are the same for every worker, and so are not pooled."""
    runs = GaugeMetricFamily(
        "tutortrace_training_timestamp_seconds", "When a run last ended so.", labels=["outcome"]
    )
    for outcome, moment in stats.trainings.items():
        runs.add_metric([outcome], moment / 1000)
    gauges = {
        "last_answer_timestamp_seconds": ("When an answer last arrived.", stats.last_answer / 1000),
        "model_trained_timestamp_seconds": ("Of the serving model.", stats.model_trained / 1000),
        "quality_alerts": ("That /v1/alerts lists.", stats.alerts),
    }
    families = [GaugeMetricFamily(f"tutortrace_{name}", *gauge) for name, gauge in gauges.items()]
    return generate_latest(SimpleNamespace(collect=lambda: [runs, *families]))


def _liveness_lock(pid: str) -> FileLock:
    """A worker holds this as long as it lives. The system frees it, however the worker ends."""
    return FileLock(Path(os.environ[SHARED_FOLDER], f"{pid}.lock"), thread_local=False)


def _drop_dead_workers() -> None:
    for gauge in Path(os.environ[SHARED_FOLDER]).glob("gauge_livesum_*.db"):
        pid = gauge.stem.rpartition("_")[2]
        with suppress(Timeout), _liveness_lock(pid).acquire(blocking=False):
            mark_process_dead(pid)


class MetricsMiddleware:
    """Middleware that times and logs each request."""

    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self.app, self.monitor = app, monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, record_status)
        finally:
            seconds = time.perf_counter() - began
            route = getattr(scope.get("route"), "path", "unrouted")
            method = scope["method"] if scope["method"] in METHODS else "other"
            self.monitor.answered(method, route, status, seconds)
