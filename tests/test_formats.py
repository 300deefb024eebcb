"""What earlier releases stored. The files in formats/ are simulated, and are never made again."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from tests.support.api import Api, answer
from tests.support.commands import Site
from tests.support.ledger import assert_consistent
from tutortrace import migrations
from tutortrace.local import Interaction, LocalModel
from tutortrace.serving.inference.bundle import Bundle

FORMATS = Path(__file__).parent / "formats"


def expected(name):
    """Later formats were given the history of the first."""
    first, own = (json.loads((FORMATS / f"{n}.json").read_text()) for n in ("bundle-1", name))
    # Format 2 reads the live model, whose fix of groups moves this history: a group's surprises
    # no longer add up.
    return first | own | ({"tolerance": 0.02} if name == "bundle-2" else {})


def history_of(api):
    """Without the fields that came later, which are null."""
    new = dict.fromkeys(["response", "hints", "rating"]).items()
    return [dict(found.items() - new) for found in api.history()]


def assert_predicts_as_it_did(api, then):
    found = api.predict("ada", *then["item_ids"], at=then["at"])
    assert found == pytest.approx(then["probabilities"], abs=then.get("tolerance", 1e-4))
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
        if lin := then.get("lin"):  # who has a course, a card, hints and snapshots
            assert api.read("reviews", student_id="lin")["reviews"] == lin["reviews"]
            assert api.read("interactions", student_id="lin")["interactions"][0] == lin["first"]
        voided, erased = answer(event_id="voided"), answer("erased", timestamp="2024-01-01")
        receipt = api.record(voided, erased)
        assert receipt["duplicates"] == 1 and receipt["rejected"][0]["code"] == "erased_student"


@pytest.mark.blank
def test_an_upgrade_learns_the_stored_answers(store):
    """The released store's rows are copied into tables of the format 0001, on each database."""
    Path("old.db").write_bytes(gzip.decompress((FORMATS / "store-0001.db.gz").read_bytes()))
    store.home.mkdir()
    url = store.database_url.replace("postgresql:", "postgresql+psycopg:")
    engine, old = sa.create_engine(url or f"sqlite:///{store.home}/tutortrace.db"), sa.MetaData()
    config = Config()
    config.set_main_option("script_location", migrations.__path__[0])
    with engine.begin() as target, sa.create_engine("sqlite:///old.db").connect() as source:
        config.attributes["connection"] = target
        command.upgrade(config, "0001")
        old.reflect(source, only=["students", "answers", "items", "item_tallies"])
        for table in old.sorted_tables:
            target.execute(
                table.insert(), [row._asdict() for row in source.execute(table.select())]
            )
        target.execute(sa.text("UPDATE state SET catalogue_revision = 1000"))
    engine.dispose()
    then = expected("bundle-1")
    with Api(store) as upgraded, Api(Site(Path("fresh"))) as fresh:
        assert history_of(upgraded) == then["history"]
        assert_consistent(upgraded.service)
        store.run("export", "log.csv", "--items", "items.csv")
        Site(Path("fresh")).run("import", "log.csv", "--items", "items.csv")
        found, rebuilt = (
            a.predict("ada", *then["item_ids"], at=then["at"]) for a in (upgraded, fresh)
        )
    assert found == pytest.approx(rebuilt, abs=1e-6) and len(set(found)) > 1


def test_a_bundle_of_format_1_works_in_process_and_is_exported_as_it_came(site):
    then = expected("bundle-1")
    shutil.unpack_archive(FORMATS / "bundle-1.zip", "bundle")
    history = [Interaction(**fields) for fields in then["history"]]
    found = LocalModel("bundle").predict(history, then["item_ids"], at=then["at"])
    assert found == pytest.approx(then["probabilities"], abs=1e-4)
    site.run("models", "add", "bundle")
    site.run("models", "export", "1", "copy")
    for file in Path("bundle").iterdir():
        assert Path("copy", file.name).read_bytes() == file.read_bytes()
