"""`predict` writes what the API replies."""

import csv
import json
from pathlib import Path

import duckdb
import pytest

from tests.support.api import answer
from tests.support.postgres import on_both_databases
from tutortrace.schemas import clock, limits
from tutortrace.serving.service import prediction_export

STUDENTS = ["=1+1", "ada", "bob", "cy", "dee"]
ITEMS = ["sim-item-2", "sim-item-1", "@new"]
AT = clock.to_iso(clock.now() + 30 * 86_400_000)


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(prediction_export, "PAGE", 2)


def fill(api):
    api.catalogue(*({"item_id": f"sim-item-{n}", "skills": [f"-skill {n % 2}"]} for n in range(6)))
    api.record(
        *(
            answer(student, f"sim-item-{n}", n < ability, timestamp=clock.now() - 60_000 * (9 - n))
            for ability, student in enumerate(STUDENTS)
            for n in range(6)
        )
    )


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


@on_both_databases
def test_everyones_mastery(store, api):
    fill(api)
    assert store.json("predict", "out.jsonl", "--at", AT) == {"count": 10, "students": 5}
    assert lines("out.jsonl") == [
        pytest.approx({"student_id": student, **skill, "model_version": "baseline"}, abs=1e-6)
        for student in STUDENTS
        for skill in api.read("mastery", student_id=student, at=AT)["skills"]
    ]


def test_a_models_predictions_for_more_items_than_a_request_takes(site, served, monkeypatch):
    fill(served)
    expected = [p for student in STUDENTS for p in served.predict(student, *ITEMS, at=AT)]
    Path("items.csv").write_text("\n".join(["Question ID", *ITEMS, ITEMS[0]]))
    for most in (2, 100):
        monkeypatch.setattr(limits, "CANDIDATES", most)
        assert "'@new'" in site.run("predict", "out.jsonl", "--items", "items.csv", "--at", AT).err
        rows = lines("out.jsonl")
        assert [(r["student_id"], r["item_id"]) for r in rows] == [
            (student, item) for student in STUDENTS for item in ITEMS
        ]
        assert [row["probability"] for row in rows] == pytest.approx(expected, abs=1e-6)
        assert {row["model_version"] for row in rows} == {"1"}


def test_a_class_comes_with_its_names_and_text_stays_text(store, api):
    fill(api)
    Path("roster.csv").write_text("student_id,name\n=1+1,+Eve\nnew,Noa")
    store.run("import", "--roster", "roster.csv", "--class", "7b")
    store.run("predict", "out.csv", "--class", "7b")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [(r["student_id"], r["name"], r["skill"], r["attempts"]) for r in rows[::2]] == [
        ("'=1+1", "'+Eve", "'-skill 0", "3"),
        ("new", "Noa", "'-skill 0", "0"),
    ]
    store.run("predict", "out.parquet", "--class", "7b")
    query = "SELECT sum(attempts), max(mastery) < 1, count(last_practice) FROM 'out.parquet'"
    assert duckdb.connect().execute(query).fetchall() == [(6, True, 2)]


def test_a_mistake_leaves_every_file_as_it_was(store, api):
    Path("kept.csv").write_text("id,model_version\nq,1")
    assert "no students" in store.refusal("predict", "kept.csv")
    api.record(answer())
    assert "no mastery" in store.refusal("predict", "kept.csv")
    assert "no class 'x'" in store.refusal("predict", "kept.csv", "--class", "x")
    assert "an input" in store.refusal("predict", "kept.csv", "--items", "kept.csv")
    assert "no item_id column" in store.refusal("predict", "out.csv", "--items", "kept.csv")
    assert "a file of the store" in store.refusal("predict", store.home / "tutortrace.db")
    assert "a year ahead" in store.run("predict", "kept.csv", "--at", "2999-01-01", code=2).err
    assert [file.read_text() for file in Path().glob("*.csv")] == ["id,model_version\nq,1"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.jsonl"])
def test_it_replaces_its_own_file_and_no_log(store, api, name):
    fill(api)
    store.run("predict", name)
    store.run("predict", name)
    store.run("export", name)
    log = Path(name).read_bytes()
    assert "holds no predictions" in store.refusal("predict", name)
    assert Path(name).read_bytes() == log
