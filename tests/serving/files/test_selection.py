"""`--where`, `--ignore` and `--blanks` in logs with a row for each answer."""

import json
from contextlib import nullcontext
from pathlib import Path

import duckdb
import pytest

from tests.serving.files.conftest import CASES, answers_of, outcomes, skills_of
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.options import Blanks, Format

EVENTS = (
    "student,item,correct,kind,year\ns,a,1,answer,7\ns,b,,hint,7\ns,c,0,Retry,7.0\nt,d,1,answer,8"
)
WANTED = {"Kind": ["answer", "retry"], "year": ["7"]}
KEPT = [("s", "a", True), ("s", "c", False)]


def test_a_row_needs_one_of_the_values_of_every_column(load):
    log = load(EVENTS, where=WANTED)
    assert outcomes(log) == KEPT and log.notes == ["Passed over rows that --where leaves out: 2."]
    duckdb.sql("COPY (FROM 'log.csv') TO 'log.parquet'")
    assert outcomes(load(Path("log.parquet"), where=WANTED)) == KEPT


def test_where_takes_a_path_in_json(load):
    rows = [{"student": "s", "item": n, "correct": 1, "event": {"graded": n > 1}} for n in (1, 2)]
    assert load(json.dumps(rows), "log.json", where={"event.graded": ["true"]}).item_ids == ["2"]


def test_where_picks_a_class_from_a_quiz_export(load):
    assert load(CASES / "forms_quiz.csv", where={"Your class": ["7b"]}).student_ids == [
        "s2@example.org"
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"{EVENTS}\ns,e,maybe,answer,7", {"where": WANTED}, "line 6: correct"),
        (f"{EVENTS}\ns,e,f,1,answer,7", {"where": WANTED}, "line 6: the row has more cells"),
        (EVENTS.replace("hint", '"hint'), {"where": WANTED}, "line 3: a quote is not closed"),
        (EVENTS, {"where": {"type": ["answer"]}}, "no column 'type'"),
        (EVENTS, {"where": {"kind": ["anwser"]}}, "keeps no row .* 'kind=answer'"),
        (EVENTS, {"ignore": ("kind", "yaer")}, "--ignore yaer: no column"),
        (CASES / "xapi_h5p.json", {"ignore": ("result",)}, "do not apply to the xapi"),
    ],
    ids=range(7),
)
def test_mistakes_are_named(load, text, options, message):
    with pytest.raises(TutorTraceError, match=message):
        load(text, **options)


def test_ignore_serves_the_log_and_its_item_file(load):
    Path("items.csv").write_text("item_id,add,carry,draft\nq,1,0,1\n")
    text = "student,learner,item,correct\ns,x,q,1"
    log = load(text, items=Path("items.csv"), ignore=("learner", "draft"))
    assert (log.student_ids, log.unused_columns) == (["s"], ["learner"])
    assert skills_of(log) == {"q": ["add"]}


def test_a_published_format_keeps_its_own_quoting_under_a_filter(load):
    text = "Anon Student Id\tProblem Name\tStep Name\tFirst Transaction Time\tFirst Attempt\tUnit\n"
    text += 's\tp\t"a\t2025-03-03\tcorrect\t1\ns\tp\tb\t2025-03-04\tcorrect\t2\n'
    log = load(text, where={"Unit": ["1"]})
    assert (log.format, log.item_ids) == (Format.DATASHOP, ['p / "a'])


def test_hints_logged_as_wrong_answers_stop_the_reading(load):
    with pytest.raises(TutorTraceError, match="--where 'eventType=answerStep'"):
        load(CASES / "hint_events.csv", columns={"item_id": "stepID"})


@pytest.mark.parametrize(
    ("right", "wrong", "other", "advised"),
    [("try", "try", "help", True), ("0", "0", "2", False), ("good", "bad", "bad", False)],
    ids=["event type", "hint count", "outcome in words"],
)
def test_only_a_column_of_event_types_gets_that_advice(load, right, wrong, other, advised):
    rows = [f"s,q{n},1,{right}\nt,q{n},0,{wrong}\nu,q{n},0,{other}" for n in range(30)]
    with pytest.raises(TutorTraceError, match="--where") if advised else nullcontext():
        load("\n".join(["student,item,correct,Art", *rows]))


def test_an_empty_outcome_is_a_bad_row_until_a_flag_says_what_it_is(load):
    text = EVENTS.replace("hint", "answer")
    with pytest.raises(TutorTraceError, match=r"line 3: .*--blanks"):
        load(text)
    assert len(load(EVENTS, blanks=Blanks.SKIP)) == 3
    assert outcomes(load(text, blanks=Blanks.WRONG))[1] == ("s", "b", False)


def test_options_hints_and_ratings_are_read_but_free_text_only_when_asked(load):
    def read(cells, **options):
        log = load(f"student,item,correct,response,hint_count,rating\ns,q,1,{cells}", **options)
        return answers_of(log)[0][1][-3:]

    assert read("b,2,3") == ("b", 2, 3)
    assert read("my dog Rex ate it,some,5") == (None, None, None)
    assert read("a third,,", columns={"response": "response"}) == ("a third", None, None)
    with pytest.raises(TutorTraceError, match=r'rating "5" is not 1, 2, 3 or 4'):
        read(",,5", columns={"rating": "rating"})
    assert [a.rating for _, a in answers_of(load(CASES / "ratings_0_to_3.csv"))] == [1, 2, 1, 3, 4]
