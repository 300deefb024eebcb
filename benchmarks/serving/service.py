"""A running worker with students in it, and clients that cost little themselves."""

import csv
import json
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.serving import models
from tests.support.commands import Server, Site
from tutortrace.serving.model.inference.bundle import Bundle

THIS_CHECKOUT = Path(__file__).parents[2]
CANDIDATES = 50  # items in a prediction, or that the next one is chosen from
IDLE_SECONDS = 3.0  # after which the server may be about to close a connection

Action = Callable[[str], object]  # makes one client's requests for a student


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

    def post(self, route: str, **body: Any) -> bytes:
        return self.request("POST", f"/v1/{route}", json.dumps(body).encode())

    def answer(self, student_id: str, item_id: str, correct: bool, **more: Any) -> dict[str, Any]:
        fields = {"student_id": student_id, "item_id": item_id, "correct": correct}
        reply = self.post("interactions", interactions=[fields | {"elapsed_ms": 20_000}], **more)
        receipt = json.loads(reply)
        assert receipt["stored"] == 1, receipt  # a rejected answer also gets a 200
        return receipt


@dataclass(frozen=True)
class Running:
    """A worker, its keys, and what its store holds."""

    server: Server
    unbound_key: str
    class_key: str  # of a class that has all the students
    students: Sequence[str]
    item_ids: Sequence[str]

    @property
    def pid(self) -> int:
        return self.server.process.pid

    def caller(self, class_key: bool = False) -> Caller:
        return Caller(self.server.port, self.class_key if class_key else self.unbound_key)

    def tutor(
        self, clients: int, seconds: float, one_call: bool = False, class_key: bool = False
    ) -> np.ndarray:
        """Returns the seconds that each turn took: posting an answer, then choosing an item."""

        def client(number: int) -> Action:
            caller, candidates = self.caller(class_key), self._candidates(number)
            item_id, outcomes = candidates[0], cycle([False, True, True])

            def turn(student_id: str) -> None:
                nonlocal item_id
                request = {"student_id": student_id, "k": 1, "item_ids": candidates, "recent": 5}
                if one_call:
                    receipt = caller.answer(student_id, item_id, next(outcomes), recommend=request)
                    advice = receipt["recommendation"]
                else:
                    caller.answer(student_id, item_id, next(outcomes))
                    advice = json.loads(caller.post("recommend", **request))
                item_id = advice["items"][0]["item_id"]

            return turn

        return _repeat([client(number) for number in range(clients)], self.students, seconds)

    def predict(self, clients: int, seconds: float, posts_a_second: float = 0) -> np.ndarray:
        """Returns the seconds that each prediction took, while four more clients may post.

        They post for other students, and at a fixed rate, so a faster worker gets no more load.
        """

        def client(number: int) -> Action:
            caller, item_ids = self.caller(), self._candidates(number)
            return lambda student: caller.post("predict", student_id=student, item_ids=item_ids)

        def poster(number: int) -> Action:
            caller, item_ids = self.caller(), cycle(self._candidates(number))
            return lambda student: caller.answer(student, next(item_ids), True)

        readers = [client(number) for number in range(clients)]
        if not posts_a_second:
            return _repeat(readers, self.students[::2], seconds)
        posters = [poster(number) for number in range(4)]
        with ThreadPoolExecutor(1) as pool:
            interval = len(posters) / posts_a_second
            posting = pool.submit(_repeat, posters, self.students[1::2], seconds, interval)
            durations = _repeat(readers, self.students[::2], seconds)
        posting.result()
        return durations

    def _candidates(self, client: int) -> list[str]:
        return np.roll(self.item_ids, -10 * client)[:CANDIDATES].tolist()


def _repeat(
    clients: Sequence[Action], students: Sequence[str], seconds: float, interval: float = 0
) -> np.ndarray:
    """Has each client go round its share of the students. Returns the seconds of every action.

    A client begins an action every `interval` seconds, or else as soon as its last one ends.
    """
    start = time.monotonic()

    def loop(number: int) -> list[float]:
        durations: list[float] = []
        share = cycle(students[number :: len(clients)])
        while (began := time.monotonic()) < start + seconds:
            due = start + interval * (len(durations) + number / len(clients))
            if began < due:
                time.sleep(min(due, start + seconds) - began)
            else:
                clients[number](next(share))
                durations.append(time.monotonic() - began)
        return durations

    with ThreadPoolExecutor(len(clients)) as pool:
        return np.concatenate(list(pool.map(loop, range(len(clients)))))


def _write_log(path: Path, students: Sequence[str], item_ids: Sequence[str]) -> None:
    """Every student has answered enough to fill a network's window."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["student_id", "item_id", "correct", "timestamp", "elapsed_ms"])
        for number, student_id in enumerate(students):
            for a in models.history(100 + number % 50, number, item_ids):
                writer.writerow([student_id, a.item_id, int(a.correct), a.timestamp, a.elapsed_ms])


@contextmanager
def serving(
    site: Site, bundle: Bundle, students: int, device: str = "cpu", checkout: Path = THIS_CHECKOUT
) -> Iterator[Running]:
    """Fills a store and starts one worker, with keys and its access log on.

    It uses only the checkout's command line and routes, so another version can be timed too.
    """
    # Without the second, Python would take the package from the working directory.
    environment = {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"}

    def command(*arguments: object) -> str:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = site.spawn(*arguments, env=environment, **pipes)
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return output.strip()

    student_ids, item_ids = [f"s{number}" for number in range(students)], list(bundle.items())
    site.home.mkdir(parents=True, mode=0o700)
    bundle.write(site.home / "bundle")
    _write_log(site.home / "log.csv", student_ids, item_ids)
    command("models", "add", site.home / "bundle", "--promote")
    command("import", site.home / "log.csv", "--class", "school")
    unbound_key = command("keys", "create", "--role", "app")
    class_key = command("keys", "create", "--role", "app", "--class", "school")
    with Server(site, "--device", device, env=environment) as server:
        worker = Running(server, unbound_key, class_key, student_ids, item_ids)
        requests = [{"student_id": name, "item_ids": item_ids[:1]} for name in student_ids]
        for start in range(0, students, 500):  # loads the students into the worker's cache
            worker.caller().post("predict/batch", requests=requests[start : start + 500])
        yield worker
