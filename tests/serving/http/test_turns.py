"""A turn as one call: posting answers and asking for the next items."""

from tests.support.api import T0, Api, answer

NEXT = {"student_id": "ada", "k": 3, "at": T0 + 60_000}


def test_the_recommendation_knows_the_answers_that_came_with_it(served):
    before = served.submit("recommend", **NEXT)
    sent = answer(item=before["items"][0]["item_id"], timestamp=T0)
    receipt = served.submit("interactions", interactions=[sent], recommend=NEXT)
    assert receipt["stored"] == 1
    assert before != receipt["recommendation"] == served.submit("recommend", **NEXT)
    assert "recommendation" not in served.record(answer())


def test_a_refused_turn_stores_nothing(store):
    keys = {role: store.key(role) for role in ("ingest", "app")}
    with Api(store, auth=True) as api:
        for role, asked, status in (
            ("ingest", NEXT, 403),
            ("app", NEXT | {"k": 0}, 422),
            ("app", NEXT | {"similar_to": "unknown"}, 404),
        ):
            api.headers["Authorization"] = f"Bearer {keys[role]}"
            body = {"interactions": [answer()], "recommend": asked}
            assert api.post("/v1/interactions", json=body).status_code == status
        assert api.history() == []
