"""The short way to a turn's routes answers exactly as FastAPI does."""

import json

import pytest

from tests.support.api import T0, Api, answer
from tutortrace.serving.http.direct import PATHS, DirectRoute

ASKED = {"student_id": "ada", "item_ids": ["q", 7], "at": T0}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        *((path, json.dumps(ASKED)) for path in PATHS),
        ("/v1/interactions", json.dumps({"interactions": [answer(event_id="1")]})),
        *(("/v1/predict", body) for body in ("", "{", "null", "[" * 9000, b"\xff", '{"at": NaN}')),
    ],
    ids=lambda value: str(value)[:20],
)
def test_both_ways_give_the_same_reply(store, path, body):
    with Api(store) as api:
        api.catalogue({"item_id": "q", "skills": ["s"]})
        api.record(answer(event_id="1"))
        short, usual = (
            api.post(path, content=body, headers={"Content-Type": kind})
            for kind in ("application/json", "application/json; charset=utf-8")
        )
        routes = api.app.router.routes[: len(PATHS)]
    assert path in [route.path for route in routes if isinstance(route, DirectRoute)]
    assert (short.status_code, short.headers, short.text) == (
        usual.status_code,
        usual.headers,
        usual.text,
    )
