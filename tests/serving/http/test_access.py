import re
from itertools import product

from tests.serving.store.test_database import opened
from tests.support.api import Api, answer
from tests.support.programs import ROOT
from tutortrace.schemas.tables import api_keys


def documented_roles():
    """Each route in the manual's table, with the roles that may call it besides an admin."""
    roles = "(?:ingest|app|teacher|admin)"
    page = (ROOT / "docs/integrating.md").read_text()
    return {
        (method, re.sub(r"\{\w+\}", "1", path)): set(allowed.split(", ")) - {"admin"}
        for names, allowed in re.findall(rf"^\| (`.*?) \| ({roles}(?:, {roles})*) \|", page, re.M)
        for method, path in re.findall(r"`(\w+) (/v1/[^`]+)`", names)
    }


def routes(api):
    paths = api.get("/openapi.json").json()["paths"]
    return [
        (method.upper(), re.sub(r"\{\w+\}", "1", path))
        for path, methods in paths.items()
        for method in methods
        if path.startswith("/v1/")
    ]


def test_every_route_refuses_a_missing_revoked_or_wrong_role_key(store):
    revoked, admin = store.key("admin"), store.key("admin")
    keys = {"app": store.key("app"), "ingest": store.key("ingest")}
    keys["teacher"] = store.key("teacher", "7b")
    with Api(store, auth=True) as api:

        def status(method, path, key):
            return api.request(method, path, headers={"Authorization": f"Bearer {key}"}).status_code

        assert status("GET", "/v1/models", revoked) == 200
        store.run("keys", "revoke", store.json("keys", "list")["keys"][0]["id"])
        roles = documented_roles()
        assert set(routes(api)) == set(roles)
        for method, path in routes(api):
            assert api.request(method, path).json()["code"] == "missing_key"
            assert status(method, path, revoked) == status(method, path, "guess") == 401
            allowed = {role for role, key in keys.items() if status(method, path, key) != 403}
            assert allowed == roles[method, path], path
            assert status(method, path, admin) not in (401, 403)
        assert all(api.get(path).is_success for path in ("/healthz", "/readyz", "/metrics"))
    with opened(store).read() as connection:
        assert admin[-20:] not in str(connection.execute(api_keys.select()).all())


def test_without_keys_a_key_that_is_sent_must_still_be_valid(store):
    revoked, valid = store.key("teacher", "7b"), store.key("ingest")
    store.run("keys", "revoke", revoked)
    with Api(store) as api:
        for method, path in [*routes(api), ("GET", "/xapi/statements")]:
            for header in (f"Bearer {revoked}", f"Bearer {valid}x", "Bearer", valid, "Basic !", ""):
                refused = api.request(method, path, headers={"Authorization": header})
                assert refused.status_code == 401, (path, header)
        assert api.get("/xapi/statements", auth=("lms", revoked)).json()["code"] == "bad_key"
        assert api.get("/xapi/statements", auth=("lms", valid)).is_success
        assert api.read("me")["role"] == api.use(valid).read("me")["role"] == "admin"


def test_without_keys_another_origin_can_neither_read_nor_write(api):
    foreign = [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ]
    for (method, path), headers in product(routes(api), foreign):
        response = api.request(method, path, json={"interactions": [answer()]}, headers=headers)
        assert response.status_code == 403, (path, headers)
        assert "access-control-allow-origin" not in response.headers
    assert api.history() == []
    assert api.get("/v1/models", headers={"Origin": "http://localhost"}).status_code == 200
