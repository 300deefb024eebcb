"""No key may take all that a worker has."""

import asyncio
import threading

import httpx
import pytest

from tests.support.api import Api
from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.http import admission, auth, upload_queue
from tutortrace.serving.http.routes import imports
from tutortrace.serving.service.keys import KeyService
from tutortrace.serving.service.students import StudentService

UPLOAD = "/v1/imports?name=quiz.csv"


def client(api, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    transport = httpx.ASGITransport(api.app)
    return httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers)


async def until(check):
    async with asyncio.timeout(20):
        while not check():
            await asyncio.sleep(0.01)


def statuses(calls):
    return [call.result().status_code for call in calls if call.done()]


class Gate:
    """Stands for slow work. It notes each caller's key, and refuses them all once it is opened."""

    def __init__(self):
        self.key_ids, self.opened = [], threading.Event()

    def hold(self, key):
        self.key_ids.append(key.id)
        self.opened.wait(30)
        raise TutorTraceError("It had its turn.")


@pytest.fixture
def gate(monkeypatch):
    gate = Gate()
    monkeypatch.setattr(imports, "upload", lambda service, *_: gate.hold(service.key))
    monkeypatch.setattr(StudentService, "erase", lambda self, *_: gate.hold(self.scope.key))
    yield gate
    gate.opened.set()


@pytest.mark.parametrize(("with_keys", "admitted"), [(True, 8), (False, 10)])
def test_a_key_leaves_places_for_the_others(store, gate, with_keys, admitted):
    key, other = store.key("admin"), store.key("app")
    api = Api(store, auth=with_keys, max_requests=10)

    async def flood():
        calls = []
        for spaces in range(15):  # each is another spelling of the same key
            erasure = client(api, " " * spaces + key).delete("/v1/students?student_id=ada")
            calls.append(asyncio.create_task(erasure))
        await until(lambda: len(gate.key_ids) + len(statuses(calls)) == 15)
        assert statuses(calls) == [503] * (15 - admitted)
        statements = await client(api).get("/xapi/statements", auth=("lms", key))
        assert statements.status_code == 503
        reply = await client(api, other).get("/v1/items")
        assert reply.status_code == (200 if with_keys else 503)
        gate.opened.set()
        await asyncio.wait(calls)
        assert (await client(api, key).get("/v1/items")).is_success

    asyncio.run(flood())


def test_a_burst_of_one_keys_requests_looks_it_up_once(store, monkeypatch):
    find, lookups = KeyService.find, []
    monkeypatch.setattr(KeyService, "find", lambda *call: lookups.append(call) or find(*call))
    monkeypatch.setattr(auth, "TRUST_SECONDS", 600)
    caller = client(Api(store, auth=True), store.key("app"))

    async def burst():
        return await asyncio.gather(*(caller.get("/v1/me") for _ in range(30)))

    assert all(reply.is_success for reply in asyncio.run(burst())) and len(lookups) == 1


def test_a_key_leaves_room_for_the_bodies_of_others(store, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 100)
    monkeypatch.setattr(admission, "UPLOAD_BYTES", 1000)
    key, other, api = store.key("admin"), store.key("admin"), Api(store, auth=True)

    async def flood():
        begun, finish = [], asyncio.Event()

        async def body(stalls):
            begun.append(stalls)
            yield b'{"items": []}'.ljust(100)
            if stalls:
                await finish.wait()

        def post(key, stalls):
            headers = {"Content-Type": "application/json"}
            return client(api, key).post("/v1/items", content=body(stalls), headers=headers)

        calls = [asyncio.create_task(post(key, stalls=True)) for _ in range(12)]
        await until(lambda: len(begun) == 12)
        assert (await post(other, stalls=False)).status_code == 200
        finish.set()
        await asyncio.wait(calls)
        assert sorted(statuses(calls)) == [200] * 8 + [503] * 4

    asyncio.run(flood())


def test_a_keys_uploads_take_turns_and_keep_no_other_key_waiting(store, gate):
    key, other = store.key("teacher", "7b"), store.key("teacher", "7c")
    api = Api(store, auth=True)

    async def flood():
        bodies_read = []

        async def body():
            bodies_read.append(True)
            yield b"student_id,item_id,correct"

        def upload(key):
            return asyncio.create_task(client(api, key).post(UPLOAD, content=body()))

        calls = [upload(key) for _ in range(30)]
        await until(lambda: len(bodies_read) + len(statuses(calls)) == 30 and gate.key_ids)
        assert (len(bodies_read), statuses(calls)) == (8, [503] * 22)
        calls.append(upload(other))
        await until(lambda: len(gate.key_ids) == 2)
        assert len(set(gate.key_ids)) == 2
        gate.opened.set()
        await asyncio.wait(calls)
        assert statuses(calls).count(422) == 9 and (await upload(key)).status_code == 422

    asyncio.run(flood())


def test_without_keys_two_uploads_are_read_and_a_third_waits_only_so_long(store, gate, monkeypatch):
    monkeypatch.setattr(upload_queue, "WAIT_SECONDS", 0.05)
    api = Api(store)

    async def flood():
        calls = [asyncio.create_task(client(api).post(UPLOAD, content=b"x")) for _ in range(12)]
        await until(lambda: len(statuses(calls)) == 10)
        refusals = {call.result().json()["detail"] for call in calls if call.done()}
        assert refusals == {"Other uploads are being read. Try again soon."}
        gate.opened.set()
        await asyncio.wait(calls)
        assert (await client(api).post(UPLOAD, content=b"x")).status_code == 422

    asyncio.run(flood())
