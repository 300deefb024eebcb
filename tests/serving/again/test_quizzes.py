"""A quiz is known by its attempts and questions, and not by its file's name."""

import json
import random
import uuid

import pytest

from tests.support.api import Api
from tests.support.postgres import on_both_databases
from tests.support.quizzes import MONDAY, csv, grid, moodle
from tutortrace.schemas import clock

WEEK = 7 * clock.DAY_MS
STUDENTS = [f"s{n}@example.org" for n in range(12)]
GRID = "--format", "matrix"


def marks_of(seed, students=STUDENTS):
    chance = random.Random(seed)
    return {student: [int(chance.random() < 0.6) for _ in range(4)] for student in students}


def download(marks, start=MONDAY):
    return moodle([(s, start + 60_000 * int(s[1:].split("@")[0]), m) for s, m in marks.items()])


def counts(summary):
    return summary["stored"], summary["changed"], summary["duplicates"]


def quizzes(api):
    return {item["item_id"].rpartition(" / ")[0] for item in api.read("items")["items"]}


@pytest.mark.parametrize("name", ["grades-2.csv", "grades (1).csv", "renamed.csv"])
def test_a_second_download_brings_the_quiz_up_to_date(api, take, name):
    marks = marks_of(0)
    take(download(dict(list(marks.items())[:10])), "grades.csv")
    marks[STUDENTS[0]][1] ^= 1
    assert counts(take(download(marks), name)) == (8, 1, 39)
    assert quizzes(api) == {"grades"}


def test_two_quizzes_of_one_name_stay_apart_at_every_download(api, take):
    files = download(marks_of(0)), download(marks_of(1), MONDAY + WEEK)
    assert [take(file, "grades.csv")["stored"] for file in files * 2] == [48, 48, 0, 0]
    assert quizzes(api) == {"grades", "grades (2)"}


def test_other_students_under_the_same_name_need_the_quizs_name(api, take):
    take(download(marks_of(0, STUDENTS[:6])), "grades.csv")
    other = download(marks_of(1, STUDENTS[6:]))
    assert "--quiz 'grades'" in take(other, "grades.csv", code=1)
    take(other, "grades.csv", "--quiz", "grades")
    assert take(other, "grades.csv", "--quiz", "again")["stored"] == 24
    assert quizzes(api) == {"grades", "again"}


def test_grids_with_the_same_headings(api, take):
    marks = marks_of(0)
    take(grid(marks), "marks.csv", *GRID)
    assert take(grid(marks_of(1)), "week 2.csv", *GRID)["stored"] == 48
    assert take(grid(marks_of(2)), "marks.csv", *GRID)["stored"] == 48
    assert quizzes(api) == {"", "week 2", "marks (2)"}

    regraded = grid({student: [1, *row[1:]] for student, row in marks.items()})
    assert counts(take(regraded, "marks (1).csv", *GRID))[:2] == (
        0,
        sum(not row[0] for row in marks.values()),
    )
    assert "--quiz 'marks'" in take(regraded, "week 3.csv", *GRID, code=1)
    assert take(regraded, "week 3.csv", *GRID, "--quiz", "marks")["duplicates"] == 48
    assert take(regraded, "week 3.csv", *GRID, "--quiz", "third")["stored"] == 48


def statement(end):
    attempt = {"id": "https://lms.example.org/mod/quiz/attempt.php?attempt=1"}
    attempt["definition"] = {"type": "http://adlnet.gov/expapi/activities/attempt"}
    return {
        "id": str(uuid.uuid4()),
        "actor": {"mbox": f"mailto:{STUDENTS[0]}"},
        "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
        "object": {"id": "https://lms.example.org/question/question.php?id=7"},
        "result": {"success": True},
        "context": {"contextActivities": {"other": [attempt]}},
        "timestamp": clock.to_iso(end),
    }


@on_both_databases
def test_an_attempt_from_a_report_is_not_stored_again_when_moodle_sends_it(api, take):
    done = take(download({STUDENTS[0]: [1], STUDENTS[1]: [0]}), "grades.csv")
    other = statement(MONDAY + 20_000) | {"context": {}, "actor": {"mbox": f"mailto:{STUDENTS[0]}"}}
    sent = take(json.dumps([statement(MONDAY + 20_000), other]), "sent.json")
    assert counts(sent) == (1, 0, 1) and api.typed.undo_import(sent["import_id"]) == 1
    for _ in range(2):
        api.post("/xapi/statements", json=statement(MONDAY + 20_000))
    assert len(api.history(STUDENTS[0])) == 1
    assert api.typed.undo_import(done["import_id"]) == 1
    api.post("/xapi/statements", json=statement(MONDAY + 80_000))
    assert [len(api.history(student)) for student in STUDENTS[:2]] == [2, 0]


def test_attempts_that_moodle_has_sent_are_not_imported_too(api, take):
    api.post("/xapi/statements", json=statement(MONDAY + 20_000))
    assert "--time-zone" in take(download({STUDENTS[0]: [1]}, MONDAY + 3_600_000), code=1)
    assert counts(take(download({STUDENTS[0]: [1]}), "grades.csv")) == (0, 0, 1)
    assert counts(take(download({STUDENTS[0]: [1], STUDENTS[1]: [0]}), "grades.csv")) == (1, 0, 1)


@pytest.fixture
def teacher(store):
    with Api(store, auth=True) as api:
        api.use(store.key("admin")).submit("classes", classes=[{"class_id": "7b", "add": ["ada"]}])
        yield api.use(store.key("teacher", "7b"))


@on_both_databases
def test_an_undone_uploads_questions_go_and_come_back_with_their_tags(teacher):
    first = teacher.upload(download(marks_of(0)), "grades.csv")
    second = teacher.upload(download(marks_of(0)), "grades (1).csv")
    tagged = {"item_id": "class 7b/grades / Q. 1", "skills": ["halves"]}
    teacher.catalogue(tagged)
    assert teacher.typed.undo_import(first["import_id"]) == 0
    assert len(teacher.members()) == 13 and teacher.typed.recommend("ada").items
    assert teacher.typed.undo_import(second["import_id"]) == 48
    assert teacher.members() == ["ada"] and not teacher.typed.recommend("ada").items
    teacher.upload(download(marks_of(0)), "grades.csv")
    assert teacher.read("items")["items"][0]["skills"] == ["halves"]


def test_items_that_somebody_described_outlive_an_undo(api, take):
    done = take(csv("student_id,item_id,correct", [("ada", "kept", 1), ("ada", "gone", 1)]))
    api.catalogue({"item_id": "kept", "skills": ["halves"]})
    api.typed.undo_import(done["import_id"])
    assert [item["item_id"] for item in api.read("items")["items"]] == ["kept"]


@on_both_databases
def test_a_class_list_can_be_undone(teacher):
    def names():
        return [row.get("name") for row in teacher.read("students")["students"]]

    lists = [("ada", "Ada"), ("bob", "Bob")], [("ada", "Wrong"), ("bob", "Rob"), ("cy", "Cy")]
    right, wrong = (teacher.upload(csv("student_id,name", rows), roster=True) for rows in lists)
    assert teacher.read("imports")["imports"][0]["members"] == 3
    teacher.typed.undo_import(wrong["import_id"])
    assert names() == ["Bob", "Ada"]
    again = teacher.upload(csv("student_id,name", lists[0]), roster=True)
    teacher.typed.undo_import(right["import_id"])
    assert names() == ["Bob", "Ada"]
    teacher.typed.undo_import(again["import_id"])
    assert names() == [None]


@on_both_databases
def test_a_teachers_upload_of_what_an_admin_has_imported(teacher, take):
    marks = marks_of(0)
    take(download(dict(list(marks.items())[:10])), "grades.csv", "--class", "7b")
    marks[STUDENTS[0]][1] ^= 1
    for expected in (8, 1, 39), (0, 0, 48):
        assert counts(teacher.upload(download(marks), "grades.csv")) == expected
    assert quizzes(teacher) == {"grades"}
    longer = download({student: [*row, 1] for student, row in marks.items()})
    assert [teacher.upload(longer, "grades.csv")["stored"] for _ in range(2)] == [12, 0]


def test_late_students_who_came_as_a_file_of_their_own(api, take):
    marks = marks_of(0)
    take(download(dict(list(marks.items())[:9])), "grades.csv")
    late = take(download(dict(list(marks.items())[9:])), "late.csv")
    marks[STUDENTS[-1]][0] ^= 1
    assert counts(take(download(marks), "grades-2.csv")) == (0, 1, 47)
    assert take(download(marks, MONDAY + 3_600_000), "grades-3.csv")["stored"] == 0
    assert api.typed.undo_import(late["import_id"]) == 0


def test_a_download_whose_site_wrote_the_times_in_another_zone(api, take):
    marks, hour = marks_of(0), 3_600_000
    take(download(dict(list(marks.items())[:11])), "grades.csv")
    later = download(marks, MONDAY + hour)
    assert counts(take(later, "export.csv")) == (4, 0, 44)
    for zone in ("Europe/Paris", "UTC"):
        assert counts(take(later, "export.csv", "--time-zone", zone)) == (0, 0, 48)
    assert take(download(marks_of(1), MONDAY + 2 * hour), "next.csv")["stored"] == 48


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_reworded_question_keeps_its_item(api, take, is_timed):
    file, flags = (download(marks_of(0)), ()) if is_timed else (grid(marks_of(0)), GRID)
    take(file, "marks.csv", *flags, "--quiz", "week 1")
    renamed = file.replace("Q. 4", "Q. 5").replace("Q4", "Q5")
    assert counts(take(renamed, "marks (1).csv", *flags, "--quiz", "week 1")) == (0, 0, 48)
    assert len(api.read("items")["items"]) == 4


def test_a_download_that_lacks_a_stored_mark_stops(take):
    marks = marks_of(0)
    take(grid(marks), "marks.csv", *GRID)
    marks[STUDENTS[3]][2] = "excused"
    assert "'Q3'" in take(grid(marks), "marks (1).csv", *GRID, code=1)
    assert take(grid(marks), "marks (1).csv", *GRID, "--keep", "answers")["duplicates"] == 47


def test_a_corrected_download_pasted_under_the_first_stops(take):
    marks = marks_of(0)
    first = download(marks)
    marks[STUDENTS[3]][2] ^= 1
    assert STUDENTS[3] in take(first + download(marks).partition("\n")[2], "grades.csv", code=1)


def test_a_new_easy_question_is_not_taken_for_one_that_has_gone(take):
    rows = [(student, 1, n % 2, int(n > 0)) for n, student in enumerate(STUDENTS)]
    flags = *GRID, "--quiz", "homework"
    take(csv("student,HW1,HW2", [row[:3] for row in rows]), "marks.csv", *flags)
    later = csv("student,HW2,HW3", [(row[0], *row[2:]) for row in rows])
    assert counts(take(later, "marks.csv", *flags)) == (12, 0, 12)
