import csv
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

from tests.serving.store.test_recording import AWKWARD_IDS
from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tests.support.postgres import on_both_databases
from tutortrace.serving.engine import relearning
from tutortrace.serving.files.logs.snapshot import Snapshot
from tutortrace.serving.service import Service, import_portions
from tutortrace.serving.service import import_log as importing
from tutortrace.serving.service.import_transactions import ImportTransactions
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import sql
from tutortrace.serving.store.answers import histories, recording
from tutortrace.serving.store.database import Database


def log(*rows, header="student_id,item_id,correct,timestamp"):
    Path("log.csv").write_text("\n".join([header, *rows]))
    return "log.csv"


def counts(site, *arguments):
    summary = site.json("import", *arguments)
    return summary["stored"], summary["duplicates"], summary["skipped"]


def stored(site):
    return site.json("export", "stored.csv")["count"]


@on_both_databases
def test_a_longer_export_stores_each_answer_once_and_keeps_second_attempts(store):
    rows = [f"a,q,0,{T0}", f"a,q,1,{T0}", f"a,q,1,{T0 + 1}", f"b,q,1,{T0}"]
    assert counts(store, log(*rows[:2])) == (2, 0, 0)
    assert counts(store, log(*rows)) == (2, 2, 0)
    assert counts(store, log(*rows)) == (0, 4, 0)


@on_both_databases
def test_an_untimed_file_must_repeat_or_extend_unless_appended(store):
    assert counts(store, log("a,q,0", "a,q,1")) == (2, 0, 0)
    assert counts(store, log("a,q,0", "a,q,1", "a,r,1")) == (1, 2, 0)
    assert "--append" in store.refusal("import", log("b,q,1", "a,s,1"))
    assert stored(store) == 3
    assert counts(store, "log.csv", "--append") == (2, 0, 0)


def test_a_bad_row_stores_nothing_unless_skipped(store):
    bad = log("a,q,1", "a,=r,maybe", "b,q,0")
    assert "log.csv, line 3: correct" in store.refusal("import", bad) and stored(store) == 0
    assert counts(store, bad, "--skip-bad-rows") == (2, 0, 1)
    (row,) = csv.DictReader(Path("bad-rows.csv").read_text().splitlines())
    assert (row["line"], row["item_id"]) == ("3", "'=r") and "maybe" in row["problem"]


def test_a_failure_half_way_leaves_nothing(store, simulated, monkeypatch):
    calls, record = [], recording.insert

    def failing(*arguments, **options):
        calls.append(1)
        if len(calls) == 3:
            raise OSError(28, "No space left on device")
        return record(*arguments, **options)

    monkeypatch.setattr(importing, "TRANSACTION", 500)
    monkeypatch.setattr(importing, "EMPTY_STORE_FACTOR", 4)
    monkeypatch.setattr(recording, "insert", failing)
    assert "No space" in store.refusal("import", simulated / "answers.csv")
    assert stored(store) == 0 and store.json("imports", "list") == {"imports": []}


def test_portions_share_a_commit_until_another_writer_waits(site):
    database = Database.open(Settings(home=site.home))

    def store_portion(name):
        with transactions.portion([name], answers=10) as work:
            work.connection.exec_driver_sql("UPDATE state SET erasures = erasures + 1")
        with database.read() as connection:
            return connection.exec_driver_sql("SELECT erasures FROM state").scalar()

    with ImportTransactions(database, stored=250) as transactions:
        assert [*map(store_portion, "abcd")] == [0, 0, 3, 3]
        with database.backend.first_in_line():
            assert store_portion("e") == 5
        assert store_portion("f") == 6


@on_both_databases
def test_an_import_can_be_undone(store):
    with Api(store) as api:
        api.record(answer("a", "q", timestamp=T0))
        before = api.predict("a", "q")
        done = store.json("import", log(f"a,q,1,{T0}", f"a,q,0,{T0 + 1}", f"b,q,0,{T0}"))
        assert api.predict("a", "q") < before
        assert "Removed 2" in store.run("imports", "undo", done["import_id"]).out
        assert api.predict("a", "q") == before and stored(store) == 1


@pytest.mark.parametrize("kind", ["csv", "tsv.gz", "jsonl", "parquet", "xlsx"])
def test_export_then_import_is_lossless(store, tmp_path, kind):
    names = [*AWKWARD_IDS, "=1+1", "'=x", "-5", "@a", 'a,"b"\nc', "#x", "2024-01-02", "1e3", "[1]"]
    full = {"score": 0.1, "elapsed_ms": 0, "shown_at": T0 - 1, "saw_explanation": False}
    full |= {"response": "=the second, NA", "hints": 2, "rating": 4}
    with Api(store) as api, Api(Site(tmp_path / "copy")) as copy:
        for name in names:
            api.record(answer(name, name, timestamp=T0 + 1, group_id=name, event_id=name, **full))
            api.record(answer(name, "b", False, timestamp=None), answer(name, "a", timestamp=None))
            described = {"skills": [name, "x"], "text": name, "features": {"Size": 1.5, "K": name}}
            api.catalogue(
                {"item_id": name, "parts": [{"n": 2}], "active": False, "course": name, **described}
            )
        api.catalogue({"item_id": "a"}, {"item_id": "b", "skills": ["x;y"]})
        store.run("export", f"log.{kind}", "--items", f"items.{kind}")
        Site(tmp_path / "copy").run("import", f"log.{kind}", "--items", f"items.{kind}")
        assert [copy.history(name) for name in names] == [api.history(name) for name in names]
        assert copy.read("items") == api.read("items")
    assert counts(store, f"log.{kind}") == (0, 3 * len(names), 0)


def test_a_formula_stays_text_in_a_spreadsheet(store):
    store.run("import", log("=1+1,@x,1", "other,q,1"))
    for name in ("out.csv", "out.xlsx"):
        assert store.json("export", name, "--student", "=1+1")["count"] == 1
    assert Path("out.csv").read_text().splitlines()[1].startswith("'=1+1,'@x,")
    assert CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()[1][0] == "=1+1"


def test_skipping_bad_rows_never_appends_a_sequence_that_went_astray(store):
    for items, stored in (("abc", 3), ("wxyz", 0), ("abcd", 1)):
        Path("log.csv").write_text(
            "student_id,item_id,correct\n" + "".join(f"s,{i},1\n" for i in items)
        )
        assert store.json("import", "log.csv", "--skip-bad-rows")["stored"] == stored


def test_one_odd_time_or_tag_costs_only_its_row(store):
    rows = ["1700000000,t", "1700000005,t", "1700000009000,t", "1700000010," + "t" * 600]
    text = "student_id,item_id,correct,timestamp,topic\n" + "".join(f"s,q,1,{r}\n" for r in rows)
    Path("log.csv").write_text(text)
    done = store.json("import", "log.csv", "--skip-bad-rows")
    assert (done["stored"], done["skipped"]) == (2, 2)


def test_no_output_overwrites_an_input_or_gets_a_misleading_suffix(store):
    Path("bad-rows.csv").write_text(text := "student_id,item_id,correct\ns,q,maybe\n")
    assert "overwritten" in store.refusal("import", "bad-rows.csv", "--skip-bad-rows")
    assert Path("bad-rows.csv").read_text() == text
    assert "--items" in store.run("export", "o.csv", "--items", "o.csv", code=2).err
    assert all(".xlsx" in store.refusal("export", name) for name in ("o.xls", "o.parquet.gz"))


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx", "parquet"])
def test_carriage_returns_and_long_fractions_come_back(store, suffix):
    with Api(store) as api:
        api.catalogue({"item_id": "q\rr", "text": "one\rtwo"})
        api.record(answer(item="q\rr", score=1 / 7))
        before = api.read("items")
        store.run("export", f"log.{suffix}", "--items", f"items.{suffix}")
        assert (
            store.json("import", f"log.{suffix}", "--items", f"items.{suffix}")["duplicates"] == 1
        )
        assert api.read("items") == before


def test_groups_that_a_void_joined_do_not_stop_training(store, tmp_path):
    with Api(store) as api:
        api.record(
            *[answer(group_id="g")] * 150, answer(event_id="e"), *[answer(group_id="g")] * 150
        )
        api.submit("interactions/amend", student_id="ada", event_id="e", void=True)
    assert (
        len(Snapshot.of_store(Service(Settings(home=store.home)).models.database, tmp_path)) == 300
    )


def test_what_was_assumed_or_left_out_is_said(store):
    Path("log.csv").write_text("student_id,item_id,correct,when\ns,q,0.5,10\ns,q,1,20\n")
    first = store.run("import", "log.csv").err
    assert "not used: 'when'" in first and "--column timestamp=" in first and "--pass-mark" in first
    store.run("imports", "undo", 1)
    second = store.run("import", "log.csv", "--column", "timestamp=when", "--time-unit", "s").err
    assert "--time-origin" in second and "not used" not in second


@pytest.mark.parametrize("timed", [True, False])
def test_a_long_history_goes_through_in_slices_and_gives_the_same_store(store, monkeypatch, timed):
    """Five answers share each moment, and groups of seven cross the slices' ends."""
    rows = [
        f"{name},q{n % 9},{int(n % 3 > 0)},{T0 + n // 5 * 60_000 if timed else ''},g{n // 7}"
        f",{n % 5 / 5}"
        for name, length in (("ada", 3), ("bob", 1100), ("cy", 4))
        for n in range(length)
    ]
    header, whole = "student_id,item_id,correct,timestamp,group_id,score", Site(Path("whole"))

    def contents(where):
        with Service(Settings(home=where.home)).worker.database.read() as connection:
            answers = "SELECT item_id, correct, moment, group_id, estimate FROM answers ORDER BY id"
            states = "SELECT answers, last_moment FROM checkpoints"
            return sql.execute(connection, answers), sql.execute(connection, states)

    whole.run("import", log(*rows, header=header))
    expected, sizes, insert = contents(whole), [], recording.insert

    def inserting(connection, pending, *rest):
        sizes.append(sum(len(batch.new) for batch in pending))
        return insert(connection, pending, *rest)

    monkeypatch.setattr(recording, "insert", inserting)
    for name, value in {"TRANSACTION": 52, "EMPTY_STORE_FACTOR": 1}.items():
        monkeypatch.setattr(importing, name, value)
    monkeypatch.setattr(import_portions, "PIECE", 200)
    monkeypatch.setattr(histories, "AT_ONCE", 100)
    assert counts(store, "log.csv") == (len(rows), 0, 0) and max(sizes) < 60
    assert counts(store, "log.csv") == (0, len(rows), 0)
    assert contents(store) == expected and store.json("db", "check")["ok"]
    with Service(Settings(home=store.home)).worker.database.write() as connection:
        sql.execute(connection, "UPDATE answers SET estimate = NULL")
    monkeypatch.setattr(relearning, "TRANSACTION_ANSWERS", 52)
    store.run("db", "relearn")
    assert contents(store) == expected and store.json("db", "check")["ok"]
