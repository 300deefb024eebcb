"""What a quiz export's blanks, zeros and missing maxima mean."""

import json

import pytest

from tests.serving.files.conftest import CASES, answers_of, outcomes
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.flags import UploadFlags
from tutortrace.serving.files.options import Blanks
from tutortrace.serving.settings import Settings


def scores(log):
    return [score for *_, score in outcomes(log)]


def canvas(questions, *attempts):
    rows = [f"s{day},2025-03-0{day} 09:00:00 UTC,{row}" for day, row in enumerate(attempts, 1)]
    return "\n".join([f"id,submitted,{questions},n correct", *rows])


def test_a_blank_is_wrong_by_every_way_in(load):
    assert scores(load("Email,Completed,Q. 1 /1,Q. 2 /1\ns,2025-03-03,1,-")) == [1, 0]
    statement = json.loads((CASES / "xapi_h5p.json").read_text())
    statement["result"] = {"success": False, "response": ""}
    assert scores(load(json.dumps(statement), "log.json")) == [0]
    assert Settings().xapi_blanks == "wrong"
    assert UploadFlags(name="grid.csv").blanks is None  # so that a grid's empty cells stop it too


@pytest.mark.parametrize(
    ("response", "is_blank"),
    [
        ("cat=>,dog=>", True),
        ("x=>2,", True),
        (",", True),
        ("cat=>,dog=>bark", False),
        ("x=>2,5", False),
        ("a,", False),
    ],
)
def test_canvas_writes_a_response_for_some_blanks(load, response, is_blank):
    log = load(canvas("7: a,1", f'"{response}",0,0', "b,1,1"), blanks=Blanks.SKIP)
    assert (log.blanks.total(), len(log)) == (is_blank, 2 - is_blank)


def test_an_essay_that_is_marked_for_nobody_is_no_answer(load):
    log = load(canvas("7: Pick,1,8: Explain,4,9: Hard,1", "a,1,So,0,x,1,3", "b,0,Thus,0,y,0,1"))
    assert (log.item_ids, log.passed_over) == (["7", "9"], {"answers without a mark": 2})
    assert scores(load(canvas("7: Hard,1", "x,0,0", "y,0,0"))) == [0, 0]


def test_a_zero_in_an_essay_that_is_marked_for_others_is_asked_about(load):
    text = canvas("7: Pick,1,8: Explain,4", "b,0,So,4,1", "a,1,Thus,0,2")
    with pytest.raises(TutorTraceError, match=r"--keep '8'.*--ignore '8'"):
        load(text)
    assert scores(load(text, keep=("8",))) == [0, 1, 1, 0]
    assert scores(load(text, ignore=("8",))) == [0, 1]


def test_points_were_raised_if_one_response_has_had_both_marks(load):
    assert scores(load(canvas("7: a,2", "x,1,1", "y,0,0", "x,2,1", "z,0.5,1"))) == [1, 0, 1, 0.25]


def test_points_that_may_have_been_raised_are_asked_about(load):
    text = canvas("7: a,2", "x,1,1", "y,0,0", "x,1,1")
    with pytest.raises(TutorTraceError, match=r"--max-points highest.*--keep '7'"):
        load(text)
    assert scores(load(text, max_points="highest")) == [1, 0, 1]
    assert scores(load(text, keep=("7",))) == [0.5, 0, 0.5]


def test_the_highest_mark_is_full_only_when_that_is_said_or_shown(load):
    text = "Email,Explain,Points - Explain\ns,So,2\nt,Thus,1"
    with pytest.raises(TutorTraceError, match=r"--max-points N.*--max-points highest"):
        load(text)
    assert scores(load(text, max_points=10)) == [0.2, 0.1]
    assert scores(load(text, max_points="highest")) == [1, 0.5]
    with pytest.raises(TutorTraceError, match="not from 0 to 1"):
        load(text, max_points=1)
    new = "ID,ItemID,ItemType,a,EarnedPoints,Status,PointsPossible\ns,7,essay,So,2,Graded,{}"
    assert scores(load(new.format(2))) == [1]
    with pytest.raises(TutorTraceError, match="--max-points"):
        load(new.format(10))


def test_the_highest_mark_in_a_log_of_points(load):
    log = load("student,item,points\ns,a,2\ns,b,0\nt,a,1", max_points="highest")
    assert scores(log) == [1, 0, 0.5]


def test_blackboard(load):
    assert scores(load(CASES / "blackboard_results.csv")) == [1, 0, 0, 0]
    header = (CASES / "blackboard_results.csv").read_text("utf-16").splitlines()[0]
    rows = ["u1,A,B,1,Add,4,2,0,1,2,Why,So,5,,", "u2,C,D,1,Why,<Unanswered>,5,,,2,Add,4,2,2,"]
    log = load("\n".join([header.replace("\t", ","), *rows]), quiz="T")
    assert outcomes(log) == [("u1", "T / Add", 0.5), ("u2", "T / Why", 0), ("u2", "T / Add", 1)]


def test_zipgrade_keeps_the_versions_of_a_paper_apart(load):
    log = load(CASES / "zipgrade_versions.csv")
    assert scores(log) == [1, 1, 0, 1, 1, 0]
    assert "".join(answer.response for _, answer in answers_of(log)) == "ACBCDA"
    assert len(log.item_ids) == 4 and log.quiz.name == "Cells"
    assert log.with_quiz("T").item_ids[-1] == "T / version 2, Q2"
