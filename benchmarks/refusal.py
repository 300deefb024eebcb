"""What refusing a body costs, against reading a well-formed one of the same size."""

import asyncio
import json
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from benchmarks.harness import report
from tutortrace.schemas import api, limits
from tutortrace.serving.http.app import create_app
from tutortrace.serving.settings import Settings


def _encoded(body: Any) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def _malformed() -> dict[str, tuple[str, Any]]:
    def batch(item_id: Any, count: int) -> Any:
        return {"requests": [{"student_id": "a", "item_ids": [item_id] * count}] * 1000}

    nulls = [{f"f{n}": None for n in range(limits.FEATURES)}] * limits.PARTS
    return {
        "1,000 requests of 1,000 null ids": ("predict/batch", batch(None, 1000)),
        "1,000 requests of 4,000 ids": ("predict/batch", batch("q", 4000)),
        "null features": ("items", {"items": [{"item_id": "q", "parts": nulls}] * 70}),
        "a million unknown fields": ("items", {f"f{n}": 0 for n in range(10**6)}),
        "a million empty lists": ("items", {"items": [[]] * 10**6}),
        "five million empty lists": ("items", {"items": [[]] * 5 * 10**6}),
    }


def _ordinary_item(number: int) -> Any:
    return {
        "item_id": f"item-{number}",
        "text": "What is a half of three quarters? " * 30,
        "skills": ["fractions", "multiplication"],
        "parts": [{f"feature-{n}": n for n in range(10)}] * 5,
    }


def _dense_item(number: int) -> Any:
    """Like the malformed bodies, it is all structure and no text."""
    return {
        "item_id": f"item-{number}",
        "parts": [{f"{number}-{n}": 0} for n in range(limits.PARTS)],
    }


def _well_formed(item: Callable[[int], Any], size: int) -> bytes:
    count = min(size // len(_encoded(item(limits.BATCH // 2))), limits.BATCH)
    return _encoded({"items": [item(number) for number in range(count)]})


def _read(body: bytes) -> None:
    """Parsing and validation alone. Nothing is stored, and no HTTP is spoken."""
    api.ItemBatch.model_validate(json.loads(body))


def _cost(call: Callable[[], object]) -> tuple[float, int]:
    """The least CPU time of two calls, and the peak of Python's memory in a third."""
    seconds = []
    for _ in range(2):
        began = time.process_time()
        call()
        seconds.append(time.process_time() - began)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak


def run(folder: Path) -> None:
    transport = httpx.ASGITransport(create_app(Settings(home=folder, auth=False)))

    def refuse(route: str, body: bytes) -> None:
        client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
        headers = {"Content-Type": "application/json"}
        reply = asyncio.run(client.post(f"/v1/{route}", content=body, headers=headers))
        assert reply.status_code == 422, reply.text

    for name, (route, fields) in _malformed().items():
        body = _encoded(fields)
        refused = _cost(partial(refuse, route, body))
        dense, ordinary = (
            _cost(partial(_read, _well_formed(item, len(body))))
            for item in (_dense_item, _ordinary_item)
        )
        for n, measure in enumerate(["CPU time", "memory"]):
            detail = f"{len(body) / 1e6:.0f} MB; {refused[n] / ordinary[n]:.2g} of ordinary items"
            report(f"{name}: {measure} / dense items", refused[n] / dense[n], detail, most=2)
