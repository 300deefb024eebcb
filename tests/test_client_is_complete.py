"""Every route and every parameter of the OpenAPI spec can be sent through the client."""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import httpx

from tests.support.api import T0, Api
from tutortrace.client import (
    Amendment,
    ApiError,
    ClassUpdate,
    Client,
    Interaction,
    Item,
    NamedSkill,
    PredictRequest,
    RecommendRequest,
    Skill,
)
from tutortrace.serving.files.flags import UploadFlags

# A value for each parameter of the client's methods. Those not listed take text.
ARGUMENTS = {
    "interactions": [Interaction(student_id="s", item_id="q", correct=True)],
    "requests": [PredictRequest(student_id="s", item_ids=["q"])],
    "items": [Item(item_id="q")],
    "alert_ids": [3],
    "expected_skills": {"q": []},
    "pairs": [("a", "b")],
    **dict.fromkeys(
        ["item_ids", "skills", "topics", "exclude", "student_ids", "keys", "goal"], ("x",)
    ),
    **dict.fromkeys(
        ["k", "recent", "days", "page_size", "limit", "expected", "import_id", "max_per_skill"], 3
    ),
    **dict.fromkeys(["correct", "void", "newest_first", "practised", "voided"], True),
    **dict.fromkeys(["shared", "exact", "easier", "grouped"], True),
    "undo": False,
    **dict.fromkeys(["score", "target", "pass_mark"], 0.5),
    **dict.fromkeys(["min_score", "diversity"], 0.5),
    "by": "text",
    "clear_score": False,
    **dict.fromkeys(["at", "before", "sent_at", "timestamp"], T0),
    "amendments": [Amendment(student_id="s", event_id="e", void=True)],
    "strategy": "learn",
    "updates": [ClassUpdate(class_id="7b")],
    "path": __file__,
    "recommend": RecommendRequest(student_id="s"),
}
LISTS = ["interactions", "items", "skills", "students", "reviews", "classes", "imports", "groups"]
OWN_ARGUMENTS = {
    "update_skills": {"skills": [Skill(skill="x")]},
    "recommend": {"class_id": None},
    "ranking": {"class_id": None, "skills": [NamedSkill(skill="x")]},
}


def sent_by_the_client():
    """The names in the query or the body, for each method and path."""
    sent = defaultdict(set)

    def body(request):
        return {} if request.url.path == "/v1/imports" else json.loads(request.content or "{}")

    def handle(request):
        path = re.sub(r"models/x/", "models/{version}/", request.url.path)
        sent[request.method, path] |= {*request.url.params, *body(request)}
        paged = "limit" in request.url.params and not path.endswith("history")
        paged |= path.endswith("groups")
        if paged and "cursor" not in request.url.params:
            page = dict.fromkeys(LISTS, ())
            return httpx.Response(200, json=page | {"next_cursor": "more"})
        return httpx.Response(418)

    client = Client(transport=httpx.MockTransport(handle))
    for name, method in inspect.getmembers(client, inspect.ismethod):
        if not name.startswith("_") and name != "close":
            arguments = {p: ARGUMENTS.get(p, "x") for p in inspect.signature(method).parameters}
            arguments |= OWN_ARGUMENTS.get(name, {})
            if arguments.pop("flags", None):
                arguments |= dict.fromkeys(UploadFlags.model_fields, "x")
            with suppress(ApiError):
                if isinstance(reply := method(**arguments), Iterator):
                    list(reply)
    with suppress(ApiError):
        client.regrade("x", undo=True)  # which does not go with keys
    with suppress(ApiError):
        client.recommend(class_id="x")  # nor this with a student
    with suppress(ApiError):
        client.ranking("x")  # nor this
    return sent


def test_the_client_sends_all_that_the_spec_takes(site):
    with Api(site) as api:
        spec = api.get("/openapi.json").json()
    taken = {}
    for path, operations in spec["paths"].items():
        for method, operation in operations.items() if path.startswith("/v1/") else ():
            names = {p["name"] for p in operation.get("parameters", []) if p["in"] == "query"}
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                model = body["schema"]["$ref"].split("/")[-1]
                names |= set(spec["components"]["schemas"][model]["properties"])
            taken[method.upper(), path] = names
    assert sent_by_the_client() == taken
