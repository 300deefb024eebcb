"""What earlier releases stored. The files in formats/ are simulated, and are never made again."""

import gzip
import hashlib
import json
import shutil
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tutortrace import migrations
from tutortrace.local import Interaction, LocalModel
from tutortrace.schemas import limits
from tutortrace.schemas.clock import DAY_MS
from tutortrace.serving.engine.audit import audit
from tutortrace.serving.model.inference.bundle import Bundle

FORMATS = Path(__file__).parent / "formats"


def expected(name):
    """Later formats were given the history of the first."""
    first, later = (json.loads((FORMATS / f"{n}.json").read_text()) for n in ("bundle-1", name))
    # Format 2 reads the live model, whose fix of groups moves this history: a group's surprises
    # no longer add up. An upgraded store is relearned, and so loses the trace of an erased student.
    tolerance = {"bundle-2": 0.02, "store-0005": 1e-3}.get(name, 1e-4)
    return first | later | {"tolerance": tolerance}


def history_of(api):
    """Without the fields that came later, which are null."""
    new = dict.fromkeys(["response", "hints", "rating"]).items()
    return [dict(row.items() - new) for row in api.history()]


def assert_predicts_as_it_did(api, then):
    predicted = api.predict("ada", *then["item_ids"], at=then["at"])
    assert predicted == pytest.approx(then["probabilities"], abs=then["tolerance"])
    assert api.similar("sim-item-1", k=3) == pytest.approx(then["neighbours"], abs=1e-4)


@pytest.mark.parametrize("name", ["bundle-1", "bundle-2", "bundle-3", "bundle-4"])
def test_a_bundle_of_each_format(store, name):
    then = expected(name)
    shutil.unpack_archive(FORMATS / f"{name}.zip", "bundle")
    store.run("models", "add", "bundle", "--promote")
    with Api(store) as api:
        api.record(*then["history"])
        assert_predicts_as_it_did(api, then)


def test_a_bundle_with_a_step_graph_serves_and_is_exported_whole(site):
    then = expected("bundle-2")
    shutil.unpack_archive(FORMATS / "bundle-2.zip", "bundle")
    bundle = Bundle.read(Path("bundle"))
    Bundle.of(bundle.manifest, bundle.contents | {"step.onnx": b"never run"}).write(Path("bundle"))
    site.run("models", "add", "bundle", "--promote")
    site.run("models", "export", "1", "copy")
    assert Path("copy/step.onnx").read_bytes() == b"never run"
    with Api(site) as api:
        api.record(*then["history"])
        assert_predicts_as_it_did(api, then)


@pytest.mark.parametrize(
    ("revision", "name"),
    [("0001", "bundle-1"), ("0004", "bundle-2"), *((n, "store-0005") for n in ("0005", "0007"))],
)
def test_a_store_of_each_format(site, revision, name):
    then = expected(name)
    site.home.mkdir()
    stored = gzip.decompress((FORMATS / f"store-{revision}.db.gz").read_bytes())
    (site.home / "tutortrace.db").write_bytes(stored)
    first, *bound = site.json("keys", "list")["keys"]
    assert (first["name"], first["classes"]) == ("kept", None)
    assert [key["classes"] for key in bound] == [["7b"]] * (revision >= "0007")
    with Api(site) as api:
        if bound:
            assert [s.name for s in api.typed.students(class_id="7b")] == ["Ada Lee", None]
        assert history_of(api) == then["history"]
        assert_predicts_as_it_did(api, then)
        if lin := then.get("lin"):  # who has a course, a card, hints and a checkpoint
            assert api.read("reviews", student_id="lin")["reviews"] == lin["reviews"]
            assert api.read("interactions", student_id="lin")["interactions"][0] == lin["first"]
        voided, erased = answer(event_id="voided"), answer("erased", timestamp="2024-01-01")
        receipt = api.record(voided, erased)
        assert receipt["duplicates"] == 1 and receipt["rejected"][0]["code"] == "erased_student"


def copy_into_old_tables(store, name, revision, tables, *changes):
    """Gives a blank store, on either database, the tables of a format and a fixture's rows."""
    Path("old.db").write_bytes(gzip.decompress((FORMATS / f"{name}.db.gz").read_bytes()))
    store.home.mkdir()
    url = store.database_url.replace("postgresql:", "postgresql+psycopg:")
    engine, old = sa.create_engine(url or f"sqlite:///{store.home}/tutortrace.db"), sa.MetaData()
    config = Config()
    config.set_main_option("script_location", migrations.__path__[0])
    with engine.begin() as target, sa.create_engine("sqlite:///old.db").connect() as source:
        config.attributes["connection"] = target
        command.upgrade(config, revision)
        old.reflect(source, only=tables)
        for table in old.sorted_tables:
            target.execute(table.delete())
            if rows := [row._asdict() for row in source.execute(table.select())]:
                target.execute(table.insert(), rows)
            if store.database_url and "id" in table.c and table.name != "api_keys":
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                target.execute(sa.select(sa.func.setval(sequence, 10_000)))
        for change in changes:
            target.execute(sa.text(change))
        if "state" not in old.tables:
            target.execute(sa.text("UPDATE state SET catalogue_revision = 1000"))
    engine.dispose()


def assert_holds(reply, then, path):
    """A reply may have gained fields."""
    if isinstance(then, dict):
        for name in then:
            assert_holds(reply[name], then[name], f"{path}.{name}")
    elif isinstance(then, list):
        for entry, earlier in zip(reply, then, strict=True):
            assert_holds(entry, earlier, path)
    else:
        assert reply == pytest.approx(then, abs=1e-4), path


@on_both_databases
@pytest.mark.blank
def test_a_store_with_rules_aliases_uploads_an_order_and_an_alert(store):
    then = json.loads((FORMATS / "store-0014.json").read_text())
    copy_into_old_tables(store, "store-0014", "0014", lambda name, _: name != "alembic_version")
    with Api(store, auth=True) as api:
        for call in then["replies"]:
            reply = api.use(then["keys"][call["key"]]).get(f"/v1/{call['route']}").json()
            assert_holds(reply, call["reply"], call["route"])
        predicted = api.use(then["keys"]["admin"]).predict(
            "ada", *then["predictions"], at=then["at"]
        )
        assert predicted == pytest.approx([*then["predictions"].values()], abs=1e-4)

        regraded = answer("old", "pic1", False, response="b", timestamp=T0 + 1000)
        voided, erased = answer("old", "pic2", timestamp=T0), answer("gone", timestamp=T0)
        assert api.record(regraded, voided, erased)["rejected"][0]["code"] == "erased_student"
        assert [row["correct"] for row in api.history("new")] == [False, True]
        api.typed.undo_import(2)
        assert [row["score"] for row in api.history("7b/kim")] == [1, 0.5]
        assert_consistent(api.service)


@on_both_databases
@pytest.mark.blank
def test_an_upgrade_gives_classes_what_was_theirs(store, monkeypatch):
    """Sam is in 7b and 8a. 8a had moved a shared item into its course, and `7b/lee` was taken."""
    keys = json.loads((FORMATS / "store-0007-classes.json").read_text())["keys"]
    copy_into_old_tables(store, "store-0007-classes", "0007", lambda n, _: n != "alembic_version")
    with Api(store, auth=True) as api:
        listed = api.use(keys["7b"]).read("students")["students"]
        assert [(s["student_id"], s.get("name"), s["answers"]) for s in listed] == [
            ("7b/lee~2", None, 1),
            ("ada", None, 3),
            ("sam", "Sam Lee", 2),
        ]
        assert [i["item_id"] for i in api.read("items")["items"]] == ["class 7b/q1", "shared"]
        log = b"student_id,item_id,correct,timestamp\nlee,q1,0,2025-01-01\n"
        assert api.upload(log)["duplicates"] == 1
        assert api.use(keys["8a"]).submit("items/void", item_id="taken over") == {"changed": 1}
        assert api.read("students", search="sam")["students"][0]["name"] == "Sammy"

        assert [len(api.use(keys["admin"]).history(s)) for s in ("old", "back")] == [3, 1]
        assert "diary" not in api.get("/v1/items/statistics").text
        assert api.read("skills")["skills"][0]["prerequisites"] == ["counting"]
        assert api.delete("/v1/skills?skill=sums&course=maths").json() == {"removed": 1}
        assert api.read("skills")["skills"] == []
        monkeypatch.setattr(limits, "FEATURE_NAMES", 3)
        more = {"items": [{"item_id": "new", "features": {"kind": "essay", "fourth": 1}}]}
        assert api.post("/v1/items", json=more).json()["code"] == "too_many_features"
        api.catalogue({"item_id": "shared", "parts": None}, *more["items"])
        assert_consistent(api.service)

        # Workers from before classes look a key up by its plain hash.
        keys["new"] = store.key("teacher", "7b")
        with api.service.worker.database.read() as connection:
            digests = set(connection.scalars(sa.text("SELECT digest FROM api_keys")))
        plain = {n for n, key in keys.items() if hashlib.sha256(key.encode()).digest() in digests}
        assert plain == {"admin"}


@on_both_databases
@pytest.mark.blank
def test_an_upgrade_keeps_voids_and_amendments_and_counts_credit(store):
    """The store's sums hold its answers by `correct`, until they have been relearned."""
    copy_into_old_tables(
        store,
        *("store-0007", "0007", lambda name, _: name != "alembic_version"),
        "UPDATE answers SET score = 0.7, hints = 1 WHERE id % 3 = 0",
        "UPDATE answers SET score = 0, sent_score = 0, sent_correct = false, event_id = 'amended' "
        "WHERE id = (SELECT min(id) FROM answers WHERE correct AND NOT void)",
        "INSERT INTO item_voids SELECT id FROM answers WHERE void",
    )
    with Api(store) as api:
        everything = api.read("interactions", student_id="ada", voided=True)["interactions"]
        assert [row["score"] for row in everything if row["event_id"] == "amended"] == [1]
        (void,) = (row for row in everything if row["void"])
        api.record(answer("late", void["item_id"], timestamp=void["timestamp"]))
        assert api.history("late") == []
        api.typed.amend("ada", next(r["event_id"] for r in everything if r["hints"]), score=0.2)
        assert audit(api.service.worker.database).problems == []
        api.service.settler.settle_if_quick()
        assert_consistent(api.service)
    assert store.json("db", "check")["ok"]


@on_both_databases
@pytest.mark.blank
def test_an_upgrade_orders_and_counts_the_skills(store):
    copy_into_old_tables(store, "store-0007", "0007", lambda name, _: name != "alembic_version")
    with Api(store) as api:
        before = [skill for skill in api.read("skills")["skills"] if not skill["course"]]
        assert sorted(skill["order"] for skill in before) == [*range(1, len(before) + 1)]
        assert api.typed.rename_skill(before[0]["skill"], "~") >= before[0]["items"] > 0
        after = [skill for skill in api.read("skills")["skills"] if not skill["course"]]
        assert [skill["order"] for skill in after] == [s["order"] for s in [*before[1:], before[0]]]


@on_both_databases
@pytest.mark.blank
def test_an_upgrade_learns_the_stored_answers(store):
    tables = ["students", "answers", "items", "item_tallies"]
    copy_into_old_tables(store, "store-0001", "0001", tables)
    then = expected("bundle-1")
    with Api(store) as upgraded, Api(Site(Path("fresh"))) as fresh:
        assert history_of(upgraded) == then["history"]
        assert_consistent(upgraded.service)
        store.run("export", "log.csv", "--items", "items.csv")
        Site(Path("fresh")).run("import", "log.csv", "--items", "items.csv")
        predicted, rebuilt = (
            a.predict("ada", *then["item_ids"], at=then["at"]) for a in (upgraded, fresh)
        )
    assert predicted == pytest.approx(rebuilt, abs=1e-6) and len(set(predicted)) > 1


def test_a_bundle_of_format_1_works_in_process_and_is_exported_as_it_came(site):
    then = expected("bundle-1")
    shutil.unpack_archive(FORMATS / "bundle-1.zip", "bundle")
    history = [Interaction(**fields) for fields in then["history"]]
    predicted = LocalModel("bundle").predict(history, then["item_ids"], at=then["at"])
    assert predicted == pytest.approx(then["probabilities"], abs=1e-4)
    site.run("models", "add", "bundle")
    site.run("models", "export", "1", "copy")
    for file in Path("bundle").iterdir():
        assert Path("copy", file.name).read_bytes() == file.read_bytes()


def test_a_bundle_of_format_3_keeps_its_rule_for_a_lapse_on_the_same_day(site):
    shutil.unpack_archive(FORMATS / "bundle-3.zip", "bundle")
    days, start = (0, 3, 15, 15 + 1 / 144), 1_750_000_000_000
    history = [
        Interaction(
            **answer(item="card", correct=day % 1 == 0, timestamp=start + int(day * DAY_MS))
        )
        for day in days
    ]
    predicted = LocalModel("bundle").predict(history, ["card"], at=start + 16 * DAY_MS)
    assert predicted == pytest.approx([0.81794], abs=1e-4)
