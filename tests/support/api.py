"""The HTTP API, in this process."""

from functools import cached_property

import httpx
from starlette.testclient import TestClient

from tutortrace.client import Client
from tutortrace.serving.http.app import create_app
from tutortrace.serving.http.auth import AuthMiddleware
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings

T0 = 1_700_000_000_000


def answer(student="ada", item="sim-item-1", correct=True, **fields):
    return {"student_id": student, "item_id": item, "correct": correct, **fields}


class Api(TestClient):
    settles = False  # whether it relearns in the background, which moves predictions at any time

    def __init__(self, site, **settings):
        where = {"home": site.home, "database_url": site.database_url or None}
        self.settings = Settings(**where, **{"auth": False, "poll_seconds": 0.25} | settings)
        super().__init__(create_app(self.settings), base_url="http://localhost")
        (auth,) = (layer for layer in self.app.user_middleware if layer.cls is AuthMiddleware)
        self._serving = auth.kwargs["service"]
        if not self.settles:
            self._serving.settler.poll = lambda: None

    @cached_property
    def service(self):
        """Another worker on the same store, without HTTP."""
        return Service(self.settings)

    def refresh(self):
        """Has this worker do now what it otherwise does at its next poll."""
        self._serving.worker.refresh()

    @property
    def typed(self):
        """The Python client, with this one's key."""

        def handle(request):
            reply = self.request(
                request.method,
                str(request.url),
                content=request.content,
                headers=dict(request.headers),
            )
            return httpx.Response(
                reply.status_code, headers=dict(reply.headers), content=reply.content
            )

        return Client("http://localhost", transport=httpx.MockTransport(handle))

    def use(self, key):
        self.headers["Authorization"] = f"Bearer {key}"
        return self

    def upload(self, content, name="quiz.csv", status=200, **query):
        response = self.post("/v1/imports", content=content, params={"name": name, **query})
        assert response.status_code == status, response.text
        return response.json()

    def members(self, **query):
        return [row["student_id"] for row in self.read("students", **query)["students"]]

    def read(self, route, **query):
        response = self.get(f"/v1/{route}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def submit(self, route, **body):
        response = self.post(f"/v1/{route}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def record(self, *answers):
        return self.submit("interactions", interactions=answers)

    def history(self, student="ada"):
        return self.read("interactions", student_id=student, limit=10_000)["interactions"]

    def catalogue(self, *items):
        return self.submit("items", items=items)

    def predict(self, student, *items, **options):
        body = self.submit("predict", student_id=student, item_ids=items, **options)
        return [prediction["probability"] for prediction in body["predictions"]]

    def similar(self, item, **query):
        neighbours = self.read("items/similar", item_id=item, **query)["items"]
        return {neighbour["item_id"]: neighbour["score"] for neighbour in neighbours}
