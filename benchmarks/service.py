"""A running service with students in it, and a client that costs little itself."""

import json
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np

from benchmarks import models
from tests.support.commands import Server, Site
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings

UNIT = 50  # items that the next one is chosen from
MOST_TURNS = 1_000_000  # of one client
IDLE_SECONDS = 3.0  # after which the server may be about to close a connection


class Caller:
    """Speaks HTTP itself, because `http.client` costs as much as the service's quicker routes."""

    def __init__(self, port: int, key: str = "") -> None:
        self._port, self._socket = port, socket.socket()
        self._last_used = -IDLE_SECONDS
        self._headers = (
            f"Host: localhost\r\nAuthorization: Bearer {key}\r\nContent-Type: application/json"
        )

    def request(self, method: str, path: str, body: bytes = b"") -> bytes:
        if time.monotonic() - self._last_used >= IDLE_SECONDS:
            self._socket.close()
            self._socket = socket.create_connection(("127.0.0.1", self._port), timeout=300)
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}\r\nContent-Length: {len(body)}"
        self._socket.sendall(f"{head}\r\n\r\n".encode() + body)
        received = self._receive()
        while b"\r\n\r\n" not in received:
            received += self._receive()
        reply, _, content = received.partition(b"\r\n\r\n")
        length = int(reply.partition(b"content-length:")[2].split()[0])
        while len(content) < length:
            content += self._receive()
        self._last_used = time.monotonic()
        assert reply.split()[1] == b"200", content
        return content

    def _receive(self) -> bytes:
        data = self._socket.recv(2**17)
        assert data, "the server closed the connection"
        return data

    def __del__(self) -> None:
        self._socket.close()

    def get(self, route: str, **query: Any) -> bytes:
        return self.request("GET", f"/v1/{route}?{urlencode(query)}")

    def post(self, route: str, **body: Any) -> bytes:
        return self.request("POST", f"/v1/{route}", json.dumps(body).encode())

    def answer(self, student_id: str, item_id: str, correct: bool = True, **more: Any) -> bytes:
        fields = {"student_id": student_id, "item_id": item_id, "correct": correct}
        return self.post("interactions", interactions=[fields | {"elapsed_ms": 20_000}], **more)


@dataclass(frozen=True)
class Running:
    """A worker, and a key for it."""

    server: Server
    key: str

    def caller(self) -> Caller:
        return Caller(self.server.port, self.key)

    @property
    def pid(self) -> int:
        return self.server.process.pid

    def meet(self, students: Sequence[str], item_ids: Sequence[str]) -> None:
        """Has the worker see every student once."""
        requests = [{"student_id": name, "item_ids": item_ids[:1]} for name in students]
        for start in range(0, len(requests), 500):
            self.caller().post("predict/batch", requests=requests[start : start + 500])

    def tutor(
        self,
        students: Sequence[str],
        item_ids: Sequence[str],
        clients: int,
        seconds: float,
        kind: str = "two calls",
    ) -> np.ndarray:
        """Returns the seconds that each turn took: posting an answer, then choosing an item.

        With the kind `learn`, that strategy chooses from the whole catalogue.
        """
        deadline = time.monotonic() + seconds

        def client(number: int) -> list[float]:
            caller, unit = self.caller(), item_ids[10 * number :][:UNIT]
            choice = {"strategy": "learn"} if kind == "learn" else {"item_ids": unit, "recent": 5}
            item_id, turns = unit[0], []
            for student_id in islice(cycle(students[number::clients]), MOST_TURNS):
                if (began := time.monotonic()) > deadline:
                    break
                wanted, correct = {"student_id": student_id, "k": 1, **choice}, len(turns) % 3 > 0
                if kind == "one call":
                    reply = caller.answer(student_id, item_id, correct, recommend=wanted)
                    advice = json.loads(reply)["recommendation"]
                else:
                    caller.answer(student_id, item_id, correct)
                    advice = json.loads(caller.post("recommend", **wanted))
                item_id = advice["items"][0]["item_id"]
                turns.append(time.monotonic() - began)
            return turns

        with ThreadPoolExecutor(clients) as pool:
            return np.concatenate(list(pool.map(client, range(clients))))


def stocked(site: Site, preset: str, students: Mapping[str, Sequence[Answer]]) -> Service:
    service = Service(Settings(home=site.home, database_url=site.database_url or None))
    service.models.promote(service.models.add(models.sized(preset)))
    service.answers.record(
        [Interaction(student_id=name, **a._asdict()) for name, own in students.items() for a in own]
    )
    return service


@contextmanager
def serving(
    home: Path,
    preset: str,
    students: Mapping[str, Sequence[Answer]],
    database_url: str = "",
    device: str = "cpu",
) -> Iterator[Running]:
    """Starts one worker, with keys and its access log on."""
    site = Site(home, database_url)
    stocked(site, preset, students).close()
    with Server(site, "--device", device) as server:
        yield Running(server, site.key("app"))
