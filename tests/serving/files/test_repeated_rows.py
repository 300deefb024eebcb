"""An answer counts once, however many rows of a file hold it."""

import pytest

from tests.serving.files.conftest import CASES, outcomes, skills_of
from tutortrace.serving.files.options import Format


def test_a_step_for_each_skill_is_one_answer_in_four_lines(load):
    log = load(CASES / "four_line_skill_repeats.csv")
    assert [correct for *_, correct in outcomes(log)] == [0, 1, 1, 0, 1]
    assert skills_of(log) == {"7": ["2", "3"], "8": ["2"], "9": ["2", "3"]}


def test_an_item_has_the_skills_of_all_its_rows(load):
    log = load("student,item,correct,skills\ns,q,1,a;b\nt,q,0,c")
    assert skills_of(log) == {"q": ["a", "b", "c"]}


@pytest.mark.parametrize(
    ("rows", "answers"),
    [
        ("1,, 1,,", 1),
        ("0,, 1,, 0,,", 2),
        ("0,0.2, 0,0.4,", 2),
        ("1,,a 1,,b", 2),
        ("1,, 1,,a 1,,b", 2),
        ("1,,a 1,,a", 1),
    ],
)
def test_rows_of_one_moment_are_one_answer_unless_marks_or_event_ids_differ(load, rows, answers):
    lines = [f"s,q,2025-03-03T09:00Z,{row}" for row in rows.split()]
    log = load("\n".join(["student,item,timestamp,correct,score,event_id", *lines]))
    assert (len(log), log.duplicates) == (answers, len(lines) - answers)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("moodle_grades.csv", {}),
        ("canvas_analysis.csv", {}),
        ("forms_quiz.csv", {}),
        ("zipgrade_versions.csv", {}),
        ("grid_statistics_rows.csv", {"format": Format.MATRIX}),
        ("anki_revlog.csv", {}),
        ("row_per_skill.csv", {}),
    ],
)
def test_rows_pasted_twice_change_nothing(load, name, options):
    header, *rows = (CASES / name).read_text().splitlines()
    once, twice = (load("\n".join([header, *rows * n]), **options) for n in (1, 2))
    assert outcomes(twice) == outcomes(once) and twice.duplicates == len(once)


def test_a_grids_second_row_with_other_marks_is_a_second_attempt(load):
    assert len(load("student,a,b\ns,1,0\ns,1,1", format=Format.MATRIX)) == 4
