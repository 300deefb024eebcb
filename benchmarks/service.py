"""A running service with students in it, and a client that costs little itself."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks import models
from tests.support.commands import Server, Site
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings


class Caller:
    def __init__(self, port: int, key: str = "") -> None:
        self.connection = HTTPConnection("127.0.0.1", port, timeout=60)
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def post(self, route: str, **body: Any) -> bytes:
        self.connection.request("POST", f"/v1/{route}", json.dumps(body).encode(), self.headers)
        response = self.connection.getresponse()
        content = response.read()
        assert response.status == 200, content
        return content

    def answer(self, student_id: str, item_id: str, correct: bool = True) -> None:
        fields = {"student_id": student_id, "item_id": item_id, "correct": correct}
        self.post("interactions", interactions=[fields | {"elapsed_ms": 20_000}])


def stocked(site: Site, preset: str, students: Mapping[str, Sequence[Answer]]) -> Service:
    service = Service(Settings(home=site.home, database_url=site.database_url or None))
    service.models.promote(service.models.add(models.sized(preset)))
    service.answers.record(
        [Interaction(student_id=name, **a._asdict()) for name, own in students.items() for a in own]
    )
    return service


@contextmanager
def serving(
    home: Path, preset: str, students: Mapping[str, Sequence[Answer]], database_url: str = ""
) -> Iterator[tuple[Server, str]]:
    """One worker on the CPU, with keys and its access log on. Gives it, and a key."""
    site = Site(home, database_url)
    stocked(site, preset, students).maintenance.close()
    with Server(site, "--device", "cpu") as server:
        yield server, site.key("app")
