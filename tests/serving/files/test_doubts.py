"""A log is read rightly, or stops with the choice that settles it."""

import re
import sqlite3
from contextlib import closing

import pytest

from tests.serving.files.conftest import CASES, answers_of, outcomes, times_of
from tests.support.programs import ROOT
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.catalogue.roster_file import read_roster_file
from tutortrace.serving.files.options import Format, RatingScale, ReadOptions, TimeUnit
from tutortrace.serving.files.values import cells


@pytest.mark.parametrize(("column", "event"), [("event", "opened"), ("kind", "page_view")])
def test_other_events_are_not_stored_as_wrong_answers(load, column, event):
    text = f"student,item,correct,{column}\ns,a,0,{event}\ns,a,0,retry\ns,a,1,answer"
    with pytest.raises(
        TutorTraceError, match=f"--where '{column}=answer' --where '{column}=retry'"
    ):
        load(text)
    assert len(load(text, where={column: ["answer", "retry"]})) == 2
    assert len(load(text, ignore=(column,))) == 3


def test_a_duration_or_an_origin_needs_its_unit(load):
    text, named = "student,item,correct,t\ns,q,1,1200", {"columns": {"elapsed_ms": "t"}}
    with pytest.raises(TutorTraceError, match="--duration-unit"):
        load(text, **named)
    log = load(text, duration_unit=TimeUnit.SECONDS, **named)
    assert answers_of(log)[0][1].elapsed_ms == 1_200_000
    assert answers_of(load(text.replace("1200", "0:01:00"), **named))[0][1].elapsed_ms == 60_000
    with pytest.raises(TutorTraceError, match="--time-unit"):
        load(text, columns={"timestamp": "t"}, time_origin=1_700_000_000_000)


def test_ratings_whose_scale_is_open_are_asked_about(load):
    text = "card_id,rating\n" + "\n".join(f"c{n},{r}" for n, r in enumerate("111330"))
    with pytest.raises(TutorTraceError, match=r"--ratings 1-4.*--ratings 0-3"):
        load(text)
    for scale, expected in ((RatingScale.FROM_ONE, "00011"), (RatingScale.FROM_ZERO, "111110")):
        assert "".join(str(int(o)) for *_, o in outcomes(load(text, ratings=scale))) == expected


def test_anki_forgets_a_card_that_was_reset_and_counts_no_preview(load):
    text = (CASES / "anki_forget.csv").read_text() + "1740086500000,12,1,1,0,0,0,900,3\n"
    log = load(text)
    assert (log.item_ids, times_of(log)) == (["11", "12"], ["2025-02-20T21:20", "2025-02-20T21:21"])


def test_the_manuals_anki_query_leaves_out_deleted_and_suspended_cards():
    query = re.search(r'collection\.anki2[\s\\]+"(.*?)"', (ROOT / "docs/data.md").read_text(), re.S)
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(
            """CREATE TABLE cards (id, queue); INSERT INTO cards VALUES (1, 2), (2, -1), (3, -2);
            CREATE TABLE revlog (id, cid);
            INSERT INTO revlog VALUES (7, 1), (8, 2), (9, 3), (6, 4)"""
        )
        assert sorted(db.execute(query[1])) == [(7, 1), (9, 3)]


def test_a_missing_header_is_named(load):
    for content, format in (
        (CASES / "no_header.csv", Format.AUTO),
        ("p,1,0\nq,0,0", Format.MATRIX),
    ):
        with pytest.raises(TutorTraceError, match="header is missing"):
            load(content, format=format)
    assert len(load("Kind,1,2\np,1,0", format=Format.MATRIX)) == 2


@pytest.fixture
def roster(tmp_path):
    def roster(text, **options):
        (path := tmp_path / "class.csv").write_text(text)
        with closing(cells.connect(tmp_path / str(len([*tmp_path.iterdir()])))) as db:
            file = read_roster_file(db, path, ReadOptions(**options), "7b")
        return [member.student_id for member in file.members]

    return roster


@pytest.mark.parametrize(
    "text",
    [
        "Email,First name,Grade\na@x.org,Ana,1\nb@x.org,Bo,2\nOverall average,,1.5",
        "Email,First name,Grade\na@x.org,Ana,1\nb@x.org,Bo,2\nKeskiarvo,,1.5",
        "Last name,Email,Grade\nOne,a@x.org,1\nTwo,b@x.org,2\nOverall average,,1.5",
    ],
)
def test_a_row_of_averages_joins_no_class(roster, text):
    assert roster(text) == ["a@x.org", "b@x.org"]


def test_a_teachers_list_of_several_classes_is_asked_about(roster):
    text, teacher = "id,class\n1,7a\n2,7b", {"own_course": "class 7b"}
    with pytest.raises(TutorTraceError, match=r"--where 'class=7b'.*--ignore 'class'"):
        roster(text, **teacher)
    assert roster(text, where={"class": ["7b"]}, **teacher) == ["2"]
    assert roster(text, ignore=("class",), **teacher) == ["1", "2"]


def test_a_skill_that_may_be_a_list_is_asked_about(load):
    text = 'student,item,correct,skills\ns,a,1,area\ns,b,1,"area, ratio"'
    with pytest.raises(TutorTraceError, match="--keep 'skills'"):
        load(text)
    assert load(text, keep=("skills",)).catalogue({})["b"].skills == ["area, ratio"]
