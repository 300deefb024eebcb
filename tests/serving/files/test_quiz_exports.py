"""Invented rows in the layouts of Moodle, Canvas, forms and marks grids."""

# ruff: noqa: E501

import csv
import io
from pathlib import Path

import pytest
import xlsxwriter

from tests.serving.files.conftest import CASES, answers_of, outcomes, times_of
from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.options import Blanks, Format

MOODLE = (CASES / "moodle_grades.csv").read_text()
S1, S2 = "s1@example.org", "s2@example.org"
GRID = {"format": Format.MATRIX}


def groups(log):
    names = [(student, answer.group_id) for student, answer in answers_of(log)]
    return [names.count(name) for name in dict.fromkeys(names)]


def rewritten(text, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(csv.reader(io.StringIO(text)))
    return "\ufeffQuiz results\r\n\r\n" + out.getvalue()


@pytest.mark.parametrize("name", ["moodle_grades.csv", "canvas_analysis.csv", "forms_quiz.csv"])
def test_an_export_that_a_spreadsheet_saved_reads_the_same(load, name):
    text, expected = (CASES / name).read_text(), answers_of(load(CASES / name, quiz="a"))
    assert answers_of(load(rewritten(text, ";"), quiz="a")) == expected
    assert (
        answers_of(load(rewritten(text, "\t").encode("utf-16"), quiz="a", encoding="utf-16"))
        == expected
    )
    with xlsxwriter.Workbook("log.xlsx", {"strings_to_numbers": True}) as book:
        tab = book.add_worksheet()
        for number, row in enumerate(csv.reader(io.StringIO(text))):
            tab.write_row(number, 0, row)
    assert answers_of(load(Path("log.xlsx"), quiz="a")) == expected


def test_moodle(load):
    log = load(MOODLE, "week 1.csv")
    assert outcomes(log) == [
        (S1, "week 1 / Q. 1", 1),
        (S1, "week 1 / Q. 2", 1),
        (S1, "week 1 / Q. 3", 0),
        (S2, "week 1 / Q. 1", 0),
        (S2, "week 1 / Q. 2", 0.5),
    ]
    first = answers_of(log)[0][1]
    assert groups(log) == [3, 2] and first.timestamp - first.shown_at == 12 * 60_000


def test_moodle_in_german_with_attempts_penalties_and_an_unfinished_one(load):
    text = f"""Nachname;Vorname;E-Mail-Adresse;Status;Begonnen am;Beendet;Zeit;Bewertung/2,00;F 1 /1,00;F 2 /0,50
A;B;{S1};Beendet;4. März 2025  09:00;4. März 2025  09:10;10 Minuten;1,50;1,00;0,50
A;B;{S1};Beendet;3. März 2025  09:00;3. März 2025  09:10;10 Minuten;0;'-0,25;Bewertung notwendig
C;D;{S2};In Bearbeitung;3. März 2025  09:00;-;-;-;1,00;'-
Gesamtdurchschnitt;;;;;;;0,75;0,38;0,50
"""
    log = load(text, quiz="T")
    assert outcomes(log) == [(S1, "T / Q. 1", 0), (S1, "T / Q. 1", 1), (S1, "T / Q. 2", 1)]
    assert groups(log) == [1, 2] and times_of(log)[0] == "2025-03-03T09:10"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2.00,0.00\n", "#REF!,0.00\n", "line 2: '#REF!' under"),
        (S2, "", "line 3: student_id is empty"),
        ("Two,", '"Two,', "line 3: a quote is not closed"),
        ("Q. 2", "Q. 1", "question 1 twice"),
    ],
)
def test_a_damaged_export_is_named(load, old, new, cause):
    with pytest.raises(TutorTraceError, match=cause):
        load(MOODLE.replace(old, new))


def test_names_stand_for_students_only_when_asked(load):
    text = "Last name,First name,Grade/1.00,Q. 1 /1.00\nOne,Student,1,1\nOverall average,,1,1\n"
    with pytest.raises(TutorTraceError, match="--column student_id"):
        load(text)
    assert load(text, columns={"student_id": "Last name"}).student_ids == ["One"]


def test_a_quiz_longer_than_a_group_is_cut(load):
    count = limits.GROUP + 5
    header = ",".join(f"Q. {n} /1" for n in range(count))
    text = f"Email address,Completed,{header}\n{S1},2025-03-03 09:00{',1' * count}"
    assert groups(load(text)) == [limits.GROUP, 5]


def test_canvas_with_essays_a_bank_and_attempts(load):
    text = """name,id,section,submitted,attempt,"7: Explain.
Say why, in ""words"".",4.0,8: Read this,0.0,9: Pick,1.0,10: Which picture?,1.0,n correct,score
A,1,X,2025-03-04 09:00:00 UTC,2,"One line,
and another",5.0,,0.0,,,,1.0,2,6
A,1,X,2025-03-03 09:00:00 UTC,1,,0.0,,0.0,b,0.0,,0.0,0,0
"""
    log = load(text, blanks=Blanks.SKIP)
    assert outcomes(log) == [("1", "9", 0), ("1", "10", 0), ("1", "7", 1), ("1", "10", 1)]
    assert groups(log) == [2, 2]
    assert log.catalogue({})["7"].text == 'Explain.\nSay why, in "words".'


def test_canvas_new_quizzes(load):
    block = "ItemID,ItemType,{},EarnedPoints,Status"
    text = f"""Name,ID,SISID,Submitted,Attempt,{block.format("Add")},{block.format("Explain")},OverallScore
A,1,,2025-03-03 09:00:00 UTC,1,71,choice,4,2,Graded,72,essay,So,0,Needs Grading,2
B,2,,2025-03-03 09:05:00 UTC,1,71,choice,5,1,Graded,72,essay,,0,Not Attempted,1
"""
    log = load(text, max_points="highest")
    assert outcomes(log) == [("1", "71", 1), ("2", "71", 0.5), ("2", "72", 0)]
    assert outcomes(load(text, max_points=4))[0] == ("1", "71", 0.5)


def test_google_forms(load):
    log = load(CASES / "forms_quiz.csv", quiz="F")
    assert times_of(log)[0] == "2025-03-17T08:12"
    assert list(log.catalogue({})) == ["F / What is 3/4 of 12?", "F / Simplify 6:9"]
    text = f"""Marca temporal,Nombre de usuario,Total,Elige,Elige [Puntuación],Elige [Comentarios],Elige,Elige [Puntuación],Elige [Comentarios]
2025/03/17 9:12:00 a. m. CET,{S1},1 / 3,a,1.00 / 1,,b,0.50 / 2,
2025/03/17 9:13:00 a. m. CET,{S2},0 / 3,,0.00 / 1,,b,-- / 2,
"""
    assert outcomes(load(text, quiz="F")) == [
        (S1, "F / Elige", 1),
        (S1, "F / Elige (2)", 0.25),
        (S2, "F / Elige", 0),
    ]


def test_microsoft_forms(load):
    text = f"""ID,Start time,Completion time,Email,Name,Total points,Class,Points - Class,Feedback - Class,Add,Points - Add,Feedback - Add
1,3/17/25 9:00:00,3/17/25 9:12:00,{S1},A,2,7a,,,4,2,
2,3/17/25 9:01:00,3/17/25 9:20:00,{S2},B,0,7b,,,5,0,
"""
    log = load(text, "Sums(1-2).csv", max_points=2)
    assert outcomes(log) == [(S1, "Sums / Add", 1), (S2, "Sums / Add", 0)]
    assert times_of(log) == ["2025-03-17T09:12", "2025-03-17T09:20"]
    with pytest.raises(TutorTraceError, match="line 3: the response is anonymous"):
        load(text.replace(S2, "anonymous"))


@pytest.mark.parametrize(
    "text",
    [
        "student_id,a,b\ns,1,0.5\nt,,0\n",
        "Marks, 7a\n\n,a,b\ns,TRUE,50%\nt,abs,no\n",
        "Name;ID;Class;a /2;b (out of 4);Total\nA;s;7a;2;2;4\nB;t;7a;-;0;0\nAverage;;;2;1;2\n",
        "Student,a,b,%\nMax points,5,10,\ns,5,5,67\nt,NA,0,0\nTotal,5,5,\n",
    ],
)
def test_a_marks_grid(load, text):
    log = load(text, blanks=Blanks.SKIP, **GRID)
    assert outcomes(log) == [("s", "a", 1), ("s", "b", 0.5), ("t", "b", 0)]


def test_a_grid_needs_its_flag_and_its_maximum(load):
    text = "student,a,b\ns,1,4\n"
    with pytest.raises(TutorTraceError, match="--format matrix"):
        load(text)
    with pytest.raises(TutorTraceError, match="--max-points"):
        load(text, bad_rows=Path("bad.csv"), **GRID)
    assert outcomes(load(text, max_points=4, quiz="T", **GRID))[0] == ("s", "T / a", 0.25)
    assert load("a,b\n1,0\n1,1\n", **GRID).sizes.tolist() == [2, 2]


def test_grids_of_two_weeks_add_up_and_repeat_nothing(store):
    for week, stored in (("1", 7), ("2", 7), ("1", 0)):
        done = store.json(
            "import", CASES / "matrix.csv", "--format", "matrix", "--blanks", "skip", "--quiz", week
        )
        assert done["stored"] == stored


@pytest.mark.parametrize(("old", "new"), [("12?,1.0", "12?,#N/A"), ("501: ", "")])
def test_half_a_canvas_heading_drops_no_question_unnoticed(load, old, new):
    with pytest.raises(TutorTraceError, match="half a question"):
        load((CASES / "canvas_analysis.csv").read_text().replace(old, new))


def test_a_column_that_the_format_cannot_use_is_refused(load):
    with pytest.raises(TutorTraceError, match="--column skills does not apply"):
        load(MOODLE, columns={"skills": "Status"})


def test_canvas_with_a_passage_and_as_pandas_saves_it(load):
    text = "id,submitted,7: Read,,8: a,1.0,9: b,1.0.1,score\n1,2025-03-03,,0,x,1,y,0,1"
    assert outcomes(load(text)) == [("1", "8", 1), ("1", "9", 0)]


def test_a_form_with_an_untitled_question_or_without_its_responses(load):
    text = f"Username,, [Score], [Feedback],Add [Score]\n{S1},a,1.00 / 1,,0.00 / 1"
    assert outcomes(load(text, quiz="F")) == [(S1, "F / Untitled", 1), (S1, "F / Add", 0)]


@pytest.mark.parametrize(
    ("text", "options", "blanks"),
    [
        (
            "Email,Completed,Q. 1 /1,Q. 2 /1,Q. 3 /0\ns,2025-03-03,1,-,-\nt,-,-,-,-",
            {},
            ["T / Q. 2"],
        ),
        ("id,submitted,7: a,1,8: blank,1,9: not drawn,1\ns,2025-03-03,x,1,,0,,", {}, ["8"]),
        (
            "ID,Submitted,ItemID,ItemType,a,EarnedPoints,Status\ns,2025-03-03,7,choice,x,1,Graded\nt,2025-03-03,7,choice,,0,Not Attempted",
            {},
            ["7"],
        ),
        (
            "Username,a,a [Score],b,b [Score],c,c [Score]\ns,x,1 / 1,,0 / 1,,-- / 0",
            {},
            ["T / b"],
        ),
        (
            "student,date,a,b,later\ns,2025-03-03,1,,\nt,2025-03-03,abs,1,\nu,,,,",
            GRID,
            ["T / b"],
        ),
    ],
    ids=["moodle", "canvas", "new quizzes", "forms", "grid"],
)
def test_only_unanswered_questions_of_a_finished_attempt_are_blanks(load, text, options, blanks):
    log = load(text, quiz="T", blanks=Blanks.WRONG, **options)
    assert [item_id for _, item_id, score in outcomes(log) if not score] == blanks
    assert log.blanks.total() == len(blanks)


def test_where_some_columns_state_points_only_their_kind_are_questions(load):
    log = load(CASES / "grid_bookkeeping.csv", **GRID)
    assert log.item_ids == ["1: Halves", "2: Thirds"] and times_of(log)[0] == "2025-03-17T13:10"
    wide = "student,SID,a\N{FULLWIDTH LEFT PARENTHESIS}2 pts\N{FULLWIDTH RIGHT PARENTHESIS}\ns,7,1"
    assert outcomes(load(wide, **GRID)) == [("s", "a", 0.5)]
    log = load("student,SID,Q1,Q2,late\nPoints possible,,,2,\ns,101,1,2,0", **GRID)
    assert log.item_ids == ["Q1", "Q2"]
    text = "student,Q1,Q2,Essay /5\ns,1,0,4"
    assert len(load(text, **GRID)) == 3


@pytest.mark.parametrize(
    ("rows", "statistics"),
    [
        ("Schwierigkeit,0.67,0.33\nTrennschärfe,0.41,0\nMax,1,1", 3),
        (",,\nLösungsquote,67%,33%", 1),
        ("Average,0.67,0.33\nd,1,0\nMax,0.5,0.5", 0),
    ],
)
def test_rows_of_statistics_are_no_students(load, rows, statistics):
    log = load(f"student,q1,q2\na,1,0\nb,0,0\nc,1,1\n{rows}", **GRID)
    assert log.student_ids == (["a", "b", "c"] if statistics else ["Max", "a", "b", "c", "d"])


@pytest.mark.parametrize(
    ("text", "students"),
    [
        ("Unnamed: 0,class,code,q1\n0,7a,x,1\n1,7b,y,0", ["x", "y"]),
        ("#,participant,q1\n1,17,1\n4,23,0", ["17", "23"]),
        (",q1,remark\n17,1,late\n23,0,ill", ["17", "23"]),
        (",code,q1,\n0.0,p,1,\n1.0,q,0,", ["p", "q"]),
        ("q1,,Person,age\n1,0,p,9\n1,1,q,9", ["p", "q"]),
    ],
)
def test_row_numbers_are_no_students_where_ids_stand_beside_them(load, text, students):
    log = load(text, **GRID)
    assert (log.student_ids, log.item_ids) == (students, ["q1"])


def test_partial_marks_in_the_first_column_are_no_students(load):
    log = load("a,b\n1,0\n0.5,1\n1,1\n", **GRID)
    assert log.sizes.tolist() == [2, 2, 2]
