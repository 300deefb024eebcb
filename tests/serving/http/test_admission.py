"""Bodies that stall, and bodies that would cost much to refuse."""

import asyncio
import gc
import json
import socket
from contextlib import ExitStack

import httpx
import pytest
from pydantic import ValidationError

from tests.support.api import Api, answer
from tests.support.commands import Server
from tests.support.programs import eventually
from tutortrace.schemas import api, limits
from tutortrace.schemas.records import Id, Strict
from tutortrace.schemas.turns import InteractionBatch
from tutortrace.serving.http import admission

JSON = {"Content-Type": "application/json"}
BODY = json.dumps({"interactions": [answer()]}).encode()


def begin_upload(server):
    """Returns the connection once the service waits for the body."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(
        b"POST /v1/interactions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY)
    )
    assert b"100 Continue" in connection.recv(100)
    return connection


def test_stalled_uploads_hold_no_place_and_end_at_their_deadline(store):
    env = {"TUTORTRACE_MAX_REQUESTS": "2", "TUTORTRACE_BODY_SECONDS": "3"}
    with Server(store, "--no-auth", env=env) as server, ExitStack() as stack:
        slow, *stalled = [stack.enter_context(begin_upload(server)) for _ in range(6)]
        stalled[0].sendall(BODY[:10])
        assert server.http.post("/v1/interactions", content=BODY, headers=JSON).is_success
        slow.sendall(BODY)
        assert b"200 OK" in slow.recv(1000)
        stalled.pop().close()
        for connection in stalled:
            reply = connection.makefile("rb").read()  # to the end, so the service closed it
            assert reply.startswith(b"HTTP/1.1 408") and b"body_too_slow" in reply
        eventually(lambda: server.http.get("/v1/items").is_success)
    assert "Traceback" not in server.log.read_text()
    assert store.json("export", "stored.csv") == {"count": 2}


def test_unfinished_uploads_share_a_bounded_memory(store, monkeypatch):
    monkeypatch.setattr(admission, "UPLOAD_BYTES", 1000)
    transport = httpx.ASGITransport(Api(store).app)

    async def upload(padding):
        async def pieces():
            yield BODY
            yield b" " * padding

        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            sent = await client.post("/v1/interactions", content=pieces(), headers=JSON)
        return sent.status_code

    assert [asyncio.run(upload(padding)) for padding in (800, 1000, 800)] == [200, 503, 200]


class Later(Strict):
    """Stands for a body that is added some day, and declares nothing special."""

    groups: dict[Id, list[list[Id]]] | None = None


UNKNOWN = {f"key{n}": 0 for n in range(1000)}


@pytest.mark.parametrize(
    ("model", "body"),
    [
        (api.PredictBatch, {"requests": [{"student_id": "a", "item_ids": [None] * 10}] * 1000}),
        (InteractionBatch, {"interactions": [{}] * 1000}),
        (InteractionBatch, {"interactions": [UNKNOWN | answer()]}),
        (api.ItemBatch, {"items": [{"item_id": "q", "parts": [dict.fromkeys(UNKNOWN)] * 100}]}),
        (api.PairBatch, {"pairs": [[None, None]] * 1000}),
        (Later, {"groups": {name: [[None] * 30] * 30 for name in UNKNOWN}}),
    ],
)
def test_a_refusal_gathers_few_errors(model, body):
    with pytest.raises(ValidationError) as refusal:
        model.model_validate(body)
    assert refusal.value.error_count() < 30


def test_the_first_fault_is_still_the_one_named(store):
    with Api(store) as client:

        def refusal(route, **body):
            return client.post(f"/v1/{route}", json=body).json()

        named = refusal("interactions", interactions=[UNKNOWN | answer()])
        assert named["field"] == "interactions[0].key0"
        assert len(refusal("interactions", interactions=[], **{"x" * 100_000: 1})["detail"]) < 2000
        assert gc.isenabled()  # after the pause for that large body
        # The total is counted before any id is read.
        requests = [{"student_id": "a", "item_ids": [None] * limits.CANDIDATES}] * 2
        assert "in all" in refusal("predict/batch", requests=requests)["detail"]


def test_a_body_of_brackets_is_refused_unparsed_but_not_for_brackets_in_text(store, monkeypatch):
    monkeypatch.setattr(admission, "CONTAINERS", 50)
    with Api(store) as client:
        refused = client.post("/v1/items", json={"items": [{"text": "\\"}, *[[]] * 50]})
        assert refused.status_code == 422 and "arrays and objects" in refused.text
        assert client.catalogue({"item_id": "q", "text": '\\frac{"[a]"}{b}\\' * 99})["stored"] == 1
