"""Small invented files in the shapes that schools have, through the command line."""

import re
import shutil
from pathlib import Path

import pytest

from tests.serving.files.conftest import CASES
from tests.support.api import Api
from tests.support.programs import ROOT

NESTED = "--column student_id=learner.id --column item_id=question.id --column correct=result.right"
OPTION_ROWS = "--column student_id=Username --column item_id=QText --column timestamp=AttemptEnd"


@pytest.mark.parametrize(
    ("arguments", "answers", "correct"),
    [
        ("row_per_skill.csv", 3, 1),
        ("datashop_samples.txt", 2, 1),
        ("seconds.csv", 3, 2),
        ("zones.csv --time-zone Europe/London", 2, 1),
        ("ratings.csv --skip-bad-rows", 4, 3),
        ("moodle_grades.csv", 5, 2),
        ("canvas_analysis.csv", 5, 3),
        ("forms_quiz.csv", 4, 3),
        ("matrix.csv --format matrix --blanks skip", 7, 5),
        ("three_line.csv", 5, 3),
        ("sequences.csv", 5, 3),
        ("points.csv", 3, 1),
        ("weekdays.csv", 2, 1),
        ("microseconds.csv --time-unit us", 2, 1),
        ("no_response.csv --skip-bad-rows", 3, 2),
        (f"nested.json {NESTED}", 2, 1),
        ("xapi_moodle.json", 2, 1),
        ("xapi_openedx.json", 2, 1),
        ("xapi_h5p.json", 1, 1),
        ("hint_events.csv --column item_id=stepID --where eventType=answerStep", 2, 2),
        ("ratings_0_to_3.csv", 5, 3),
        ("anki_revlog.csv", 4, 2),
        (f"option_rows.csv {OPTION_ROWS}", 4, 2),
        ("grid_bookkeeping.csv --format matrix", 4, 2),
        ("grid_statistics_rows.csv --format matrix", 12, 8),
        ("grid_index_column.csv --format matrix --ignore female", 9, 6),
        ("grid_mixed_maxima.csv --format matrix --max-points highest", 12, 8),
        ("blackboard_results.csv", 4, 1),
        ("zipgrade_versions.csv", 6, 4),
    ],
)
def test_each_is_stored_once_and_without_names(store, arguments, answers, correct):
    name, *flags = arguments.split()
    done = store.json("import", CASES / name, *flags)
    assert (done["stored"], done["files"][0]["correct"]) == (answers, correct)
    assert store.json("import", CASES / name, *flags)["stored"] == 0
    assert not any(
        b"Student One" in file.read_bytes() for file in store.home.glob("tutortrace.db*")
    )


def test_a_dry_run_says_how_it_read_the_file_and_stores_nothing(site):
    arguments = "import", CASES / "moodle_grades.csv", "--time-zone", "Europe/Paris"
    said = site.run(*arguments, "--dry-run").out
    assert not (site.home / "tutortrace.db").exists()
    for fact in (
        "as moodle",
        "'Completed' (dates, in Europe/Paris",
        "'Last name'",
        "2 correct (40.0%)",
        "2025-03-03T08:12:00.000Z to 2025-03-03T08:20",
        "3 without skills",
        "rows that are no finished attempt: 1",
    ):
        assert fact in said
    assert said.partition("It would store 5 answers")[0] in site.run(*arguments).err


def test_items_alone_and_the_count_of_answered_items_without_an_entry(store):
    Path("items.csv").write_text("item_id,skills\n1,area\n2,\n")
    assert store.json("import", "--items", "items.csv")["items"] == 2
    (read,) = store.json("import", CASES / "answers.csv")["files"]
    assert (read["items_without_skills"], read["items_without_entry"]) == (2, 1)
    assert "--items" in store.run("import", code=2).err


def test_whole_numbers_with_a_point_are_refused_in_whichever_order_they_come(store):
    answers, items = CASES / "answers.csv", CASES / "items_float_ids.csv"
    assert "'1.0' where the answers have '1'" in store.refusal("import", answers, "--items", items)
    store.run("import", answers)
    assert "'1.0'" in store.refusal("import", "--items", items)


def test_several_files_are_all_read_before_any_is_stored(store):
    for name in ("week 1.csv", "week 2.csv"):
        shutil.copy(CASES / "moodle_grades.csv", name)
    Path("week 2.csv").write_bytes(Path("week 2.csv").read_bytes().replace(b"March", b"April"))
    assert "matrix" in store.refusal("import", "week 1.csv", CASES / "matrix.csv")
    done = store.json("import", "week 1.csv", "week 2.csv")
    assert (done["stored"], done["students"], done["items"]) == (10, 2, 6)
    assert [each["import_id"] for each in done["imports"]] == [1, 2]
    assert store.json("import", "week 2.csv")["duplicates"] == 5


def test_each_file_has_its_own_bad_rows(store):
    for name in "ab":
        Path(f"{name}.csv").write_text(
            f"student_id,item_id,correct\n{name},q,1\n{name},q,{name}?\n"
        )
    assert store.json("import", "a.csv", "b.csv", "--skip-bad-rows")["skipped"] == 2
    assert "a?" in Path("bad-rows.csv").read_text() and "b?" in Path("bad-rows-2.csv").read_text()


def test_an_export_never_overwrites_what_an_author_set(store):
    with Api(store) as api:
        api.catalogue({"item_id": "501", "text": "Ours"})
        store.run("import", CASES / "canvas_analysis.csv", "--quiz", "Ratios")
        items = [(item["text"], item["topic"]) for item in api.read("items")["items"]]
    assert items[:2] == [("Ours", "Ratios"), ("Simplify 6:9, in lowest terms", "Ratios")]


@pytest.mark.parametrize("name", ["moodle_grades.csv", "xapi_moodle.json"])
def test_evaluate_reads_an_export_like_any_log(store, name):
    report = store.run("evaluate", CASES / name, "--model", "baseline", "--predictions", "out.csv")
    assert "Passed over" in report.err
    assert len(Path("out.csv").read_text().splitlines()) - 1 in (5, 2)


def test_counting_blanks_later_adds_only_them_as_the_summary_foretold(store):
    Path("grid.csv").write_text("student,a,b,c\ns,1,,\nt,,,\nu,0,1,1\n")
    arguments = "import", "grid.csv", "--format", "matrix"
    said = store.run(*arguments, "--blanks", "skip").err
    assert "questions   'a', 'b', 'c'" in said
    assert "5 skipped; with --blanks wrong: answers 9, correct 33.3%, students 3" in said
    done = store.json(*arguments, "--blanks", "wrong")
    assert (done["stored"], done["duplicates"], done["students"]) == (5, 4, 3)
    other = {"other_choice": "skip", "answers": 4, "share_correct": 0.75, "students": 2}
    assert done["files"][0]["blanks"] == {"count": 5} | other


def test_topics_that_look_alike_in_a_file_or_beside_the_stored_ones(store):
    said = store.run("import", "--items", CASES / "items_topic_case.csv").err
    assert "the topics 'NUMBERS' and 'Numbers' look alike" in said
    Path("more.csv").write_text("item_id,skills,topic\nq4,Long  division,Numbers\n")
    (note,) = store.json("import", "--items", "more.csv")["notes"]
    assert "the skills 'long division' and 'Long  division' look alike" in note


def test_a_wrong_zone_is_one_message(store):
    assert "Europe/London" in store.run("import", "x.csv", "--time-zone", "../BST", code=2).err


def test_a_file_of_skills_merges_and_a_cycle_stores_nothing(store):
    Path("skills.csv").write_text(
        '\ufeffSkill;Name;Prerequisites\r\narea;Área;"add; times"\r\nadd;;\r\n'
    )
    assert store.json("import", "--skills", "skills.csv")["skills"] == 2
    Path("skills.csv").write_text("skill,prerequisites\nadd,area\n")
    assert "area" in store.refusal("import", CASES / "answers.csv", "--skills", "skills.csv")
    assert store.json("imports", "list") == {"imports": []}
    Path("skills.csv").write_text("skill,name\narea,Areas\n")
    store.run("import", "--skills", "skills.csv")
    with Api(store) as api:
        listed = {skill["skill"]: skill for skill in api.read("skills")["skills"]}
    assert (listed["area"]["name"], listed["area"]["prerequisites"]) == ("Areas", ["add", "times"])
    assert not listed["add"]["prerequisites"]


def test_the_manuals_dry_run_prints_what_it_shows(store):
    page = (ROOT / "docs" / "data.md").read_text()
    command, shown = re.search(r"```text\n\$ tutortrace (.*?)\n(.*?)```", page, re.S).groups()
    shutil.copy(CASES / "moodle_grades.csv", "grades.csv")
    assert store.run(*command.split()).out == shown
