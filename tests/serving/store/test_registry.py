import json
import shutil
from pathlib import Path

import pytest

from tests.serving.store.test_database import opened
from tests.support.api import Api
from tests.support.postgres import on_both_databases
from tests.support.programs import eventually
from tutortrace.schemas.tables import model_chunks
from tutortrace.serving.model.inference.bundle import NETWORK, Bundle
from tutortrace.serving.store import registry


def serving(api):
    return api.submit("predict", student_id="a", item_ids=["q"])["model_version"]


@on_both_databases
def test_promote_roll_back_pin_and_prune(store, stored_model, other_model, monkeypatch):
    monkeypatch.setattr(registry, "CHUNK_BYTES", 10_000)
    with Api(store) as api:
        assert api.post("/v1/models/rollback").status_code == 409
        folders = stored_model, other_model, stored_model
        assert [store.json("models", "add", f)["version"] for f in folders] == ["1", "2", "1"]
        assert serving(api) == "baseline" and len(api.read("items")["items"]) == 60
        store.run("models", "promote", "1")
        eventually(lambda: serving(api) == "1")
        assert api.submit("models/2/promote")["promoted"] == serving(api) == "2"
        assert api.post("/v1/models/3/promote").status_code == 404
        undone = api.submit("models/rollback")
        assert (undone["promoted"], undone["pinned"], serving(api)) == ("1", True, "1")
    store.run("models", "unpin")
    store.run("models", "prune", "--keep", 0)
    listed = store.json("models", "list")
    assert ([m["version"] for m in listed["models"]], listed["pinned"]) == (["1"], False)
    store.run("models", "export", "1", "copy")
    assert Bundle.read(Path("copy")) == Bundle.read(stored_model)


def test_a_change_that_names_the_serving_version_happens_once(store, stored_model, other_model):
    for folder in (stored_model, other_model):
        store.run("models", "add", folder)
    with Api(store) as api:
        for route, expected, statuses in (
            ("1/promote", "baseline", [200, 409]),
            ("2/promote", "1", [200, 409]),
            ("rollback", "1", [409, 409]),
            ("rollback", "2", [200, 409]),
        ):
            replies = [api.post(f"/v1/models/{route}?serving={expected}") for _ in statuses]
            assert [reply.status_code for reply in replies] == statuses
        assert serving(api) == "1"
    assert "Version 1 serves now" in store.refusal("models", "rollback", "--serving", "2")


def test_a_bundle_keeps_what_the_catalogue_says(store, stored_model):
    with Api(store) as api:
        api.catalogue({"item_id": "sim-item-0", "skills": ["mine"], "topic": None})
        store.run("models", "add", stored_model)
        (item,) = api.read("items", item_id="sim-item-0")["items"]
    assert (item["skills"], item["topic"], item["bundle"]) == (["mine"], None, "sim-bundle-0")


def rewrite_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def with_a_broken_graph(folder):
    bundle = Bundle.read(folder)
    Bundle.of(bundle.manifest, bundle.contents | {NETWORK: b"not a graph"}).write(folder)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / NETWORK).write_bytes(b"half"), "tracer.onnx does not match its checksum"),
        (lambda f: (f / "vocabulary.json").unlink(), "vocabulary.json is missing"),
        (lambda f: (f / "manifest.json").write_text("{"), "manifest.json is not"),
        (lambda f: (f / "manifest.json").unlink(), "no manifest.json"),
        (lambda f: rewrite_manifest(f, format_version=99), "format 99"),
        (lambda f: rewrite_manifest(f, features=["item"]), "not its architecture's"),
        (with_a_broken_graph, "does not run"),
    ],
)
def test_a_damaged_bundle_is_named_and_displaces_nothing(
    site, served, simulated, stored_model, damage, cause
):
    damage(Path(shutil.copytree(stored_model, "damaged")))
    assert cause in site.refusal("models", "add", "damaged", "--promote")
    assert cause in site.refusal("evaluate", simulated / "answers.csv", "--model", "damaged")
    assert len(served.read("models")["models"]) == 1 and serving(served) == "1"


def test_damage_in_the_database_displaces_nothing(site, served, other_model):
    site.run("models", "add", other_model)
    with opened(site).write() as connection:
        connection.execute(model_chunks.update().filter_by(version=2).values(data=b"rot"))
    assert served.post("/v1/models/2/promote").json()["code"] == "damaged_bundle"
    assert serving(served) == "1" and served.get("/readyz").status_code == 200
