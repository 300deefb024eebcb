"""A grid's rows and columns are judged by their values, and a doubt stops the reading."""

import numpy as np
import pytest

from tests.serving.files.conftest import CASES, answers_of, outcomes
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.options import Blanks, Format


@pytest.fixture
def grid(load):
    return lambda content, **options: load(content, format=Format.MATRIX, **options)


def totals(log):
    return len(log), sum(answer.correct for _, answer in answers_of(log))


@pytest.mark.parametrize("ids", ["{}@example.org", "{}"], ids=["addresses", "names"])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_row_of_means_is_no_student_in_any_language_and_place(grid, ids, place):
    marks = {"ana": "4,2,4", "bo": "3,4,4", "cas": "2,1,3", "dee": "2,2,3"}
    rows = [f"{ids.format(name)},{row}" for name, row in marks.items()]
    rows.insert(place, "Keskiarvo,2.75,2.25,3.5")
    assert totals(grid("\n".join(["student,Delen,Breuken,Afronden", *rows]), max_points=4)) == (
        12,
        4,
    )


def test_the_mean_on_top(grid):
    log = grid(CASES / "grid_mean_on_top.csv", max_points=4)
    assert (totals(log), len(log.student_ids)) == ((12, 4), 4)


def test_a_row_of_sums_is_nobodys_highest_mark(grid):
    log = grid("student,a,b\nana,2,1\nbo,1,1\ncas,2,0\nYhteensä,5,2", max_points="highest")
    assert (log.student_ids, totals(log)) == (["ana", "bo", "cas"], (6, 4))


def test_a_row_that_may_be_a_student_is_asked_about(grid):
    text = "student,a,b\np1,1,0\np2,1,1\np3,0,0\nMediaan,1,0"
    with pytest.raises(TutorTraceError, match=r"--keep 'Mediaan'.*--ignore 'Mediaan'"):
        grid(text)
    assert len(grid(text, keep=("Mediaan",)).student_ids) == 4
    assert len(grid(text, ignore=("Mediaan",)).student_ids) == 3


@pytest.mark.parametrize("name", ["Percentage", "Mean", "Rank"])
def test_a_topic_is_a_question_and_a_sum_is_none_whatever_their_names(grid, name):
    text = (CASES / "grid_topic_percentage.csv").read_text()
    log = grid(text.replace("Percentage", name).replace("Total", "Yhteensä"))
    assert (log.questions, totals(log)) == (["Fractions", name, "Rounding"], (12, 9))


def test_subtotals_and_shares_on_either_side_are_no_questions(grid):
    rows = ["ana,100%,1,1,2,1,1,2,4", "bo,50%,1,0,1,0,1,1,2", "cas,25%,0,0,0,1,0,1,1"]
    log = grid("\n".join(["student,Osuus,add,take,Osa A,area,angle,Osa B,Kaikki", *rows]))
    assert log.questions == ["add", "take", "area", "angle"]


@pytest.mark.parametrize(
    "text",
    ["student,Q1,Q2,Late\ns,1,0,1\nt,1,1,0", "student,Area,Ratio,Late\ns,1,0,yes\nt,1,1,no"],
)
def test_a_column_that_may_be_a_fact_about_the_student_is_asked_about(grid, text):
    with pytest.raises(TutorTraceError, match=r"--keep 'Late'.*--ignore 'Late'"):
        grid(text)
    assert (len(grid(text, ignore=("Late",))), len(grid(text, keep=("Late",)))) == (4, 6)


def test_a_few_headings_with_numbers_cast_no_doubt_on_the_others(grid):
    assert len(grid("student,What is 3+4?,What is 5+6?,Area,Ratio,Angle\ns,1,0,1,1,0")) == 5


def test_one_maximum_is_not_taken_for_questions_that_nobody_comes_near(grid):
    file = CASES / "grid_mixed_maxima.csv"
    with pytest.raises(TutorTraceError, match=r"'M1', 'M3'.*--max-points highest"):
        grid(file, max_points=2)
    assert totals(grid(file, max_points="highest")) == (12, 8)
    assert totals(grid(file, max_points=2, keep=("M1", "M3"))) == (12, 2)


def test_empty_cells_stop_until_it_is_said_what_they_are(grid, tmp_path):
    with pytest.raises(TutorTraceError, match=r"--blanks wrong.*--blanks skip"):
        grid(CASES / "matrix.csv", bad_rows=tmp_path / "bad.csv")
    assert [len(grid(CASES / "matrix.csv", blanks=choice)) for choice in Blanks] == [7, 9]


@pytest.mark.parametrize("ignore", [(), ("Number Correct",)])
def test_chosen_options_under_a_row_of_keys(grid, ignore):
    log = grid(CASES / "grid_options_key_row.csv", columns={"student_id": "SID"}, ignore=ignore)
    assert totals(log) == (9, 6)
    assert "".join(answer.response for _, answer in answers_of(log)) == "bacbccaad"


def test_a_labelled_key_makes_true_and_false_options(grid):
    log = grid("student,q1,q2\ns,T,T\nt,f,F\nAnswer key,F,T")
    assert [score for *_, score in outcomes(log)] == [0, 1, 1, 0]


@pytest.mark.parametrize("seed", range(8))
def test_an_ordinary_grid_loses_no_row_or_column_and_raises_no_question(grid, seed):
    random = np.random.default_rng(seed)
    students, step = random.integers(8, 30), [1, 0.5, 0.25, 0.1][seed % 4]
    marks = (random.binomial(round(1 / step), 0.6, (students, 6)) * step).round(2)
    names = [f"s{n}" if seed < 4 else "x" + "y" * n for n in range(students)]
    rows = [
        ",".join(map(str, [name, *row, row.sum()])) for name, row in zip(names, marks, strict=True)
    ]
    assert len(grid("\n".join(["student,add,take,area,angle,ratio,mean,all", *rows]))) == marks.size
