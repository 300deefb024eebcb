"""A file as people really save it gives the same answers as a clean one, or names the cause."""

import gzip
import json
import zipfile
from datetime import datetime
from pathlib import Path

import duckdb
import pytest
import xlsxwriter

from tests.serving.files.conftest import answers_of
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer
from tutortrace.serving.files.options import DateOrder, TimeUnit

HEADER = "student_id,item_id,correct,score,timestamp,elapsed_ms"
ROWS = [
    "007,NA,1,1,2024-03-14T09:00:00Z,1500",
    "007,#2,0,0.5,2024-03-14T09:01:00Z,",
    "7,né,1,,2024-03-15T21:30:00Z,20",
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
MOMENTS = 1710406800000, 1710406860000, 1710538200000
EXPECTED = [
    ("007", Answer("NA", True, 1.0, MOMENTS[0], 1500)),
    ("007", Answer("#2", False, 0.5, MOMENTS[1])),
    ("7", Answer("né", True, None, MOMENTS[2], 20)),
]


def with_times(*times):
    text = CLEAN
    for row, time in zip(ROWS, times, strict=True):
        text = text.replace(row.split(",")[4], str(time))
    return text


def dated(pattern):
    moments = (datetime.fromisoformat(row.split(",")[4]) for row in ROWS)
    return with_times(*(f'"{moment:{pattern}}"' for moment in moments))


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16 with its byte-order mark": CLEAN.encode("utf-16"),
    "usual names": CLEAN.replace(
        HEADER, " Student ID ,QUESTION_ID,is_correct,Score,TimeStamp,elapsed_ms"
    ),
    "title and empty rows": "Results, term 2\n\n" + CLEAN.replace("\n7,", "\n\n,,,,,\n7,"),
    "words for truth": CLEAN.replace("NA,1", "NA,TRUE")
    .replace("2,0,", "2,no,")
    .replace("é,1", "é,Correct"),
    "stray spaces": CLEAN.replace(",", " , "),
    "shuffled": "\n".join([HEADER, *ROWS[::-1]]),
    "epoch milliseconds": with_times(*MOMENTS),
    "epoch seconds": with_times(*(moment // 1000 for moment in MOMENTS)),
    **{
        p: dated(p)
        for p in (
            "%Y-%m-%d %H:%M",
            "%d/%m/%Y %H:%M:%S",
            "%m/%d/%y %I:%M %p",
            "%d.%m.%Y %H:%M",
            "%b %d, %Y %H:%M",
        )
    },
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_delimited_text(load, form):
    assert answers_of(load(SAVED_AS[form])) == EXPECTED


def test_gzip_and_zip(load):
    assert answers_of(load(gzip.compress(CLEAN.encode()), "log.csv.gz")) == EXPECTED
    with zipfile.ZipFile("log.zip", "w") as archive:
        archive.writestr("term/log.csv", CLEAN)
        archive.writestr("__MACOSX/term/._log.csv", "\0")
    assert answers_of(load(Path("log.zip"))) == EXPECTED


def records():
    return [{"student_id": s, **a._asdict()} for s, a in EXPECTED]


def test_json_lines(load):
    lines = [json.dumps({k: v for k, v in r.items() if v is not None}) for r in records()]
    text = "\n\n".join(lines).replace('"student_id": "7"', '"student_id": 7')
    assert answers_of(load(text, "log.jsonl")) == EXPECTED
    with pytest.raises(TutorTraceError, match="line 6: the line is not a JSON object"):
        load(text + '\n{"student_id": ', "log.jsonl")


def test_parquet(load):
    Path("clean.csv").write_text(CLEAN)
    duckdb.sql("COPY (SELECT *, ['a', 'b;c'] AS skills FROM 'clean.csv') TO 'log[1].parquet'")
    log = load(Path("log[1].parquet"))
    assert answers_of(log) == EXPECTED and log.catalogue({})["NA"].skills == ["a", "b;c"]
    duckdb.sql("COPY (SELECT 7::DOUBLE AS user_id, 1 AS item_id, 2 AS correct) TO 'bad.parquet'")
    with pytest.raises(TutorTraceError, match="row 1: correct"):
        load(Path("bad.parquet"))


def workbook(*tabs):
    with xlsxwriter.Workbook("log.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        for name in tabs:
            tab = book.add_worksheet(name)
            tab.write(0, 1, "Results")
            tab.write_row(2, 1, HEADER.split(","))
            for number, (student, a) in enumerate(EXPECTED):
                when = datetime.fromisoformat(ROWS[number].split(",")[4][:-1])
                tab.write_row(3 + number, 1, [7 if student == "7" else student, *a[:3], when, a[4]])
    return Path("log.xlsx")


def test_a_workbook(load):
    assert answers_of(load(workbook("Term 1"))) == EXPECTED
    with pytest.raises(TutorTraceError, match="--sheet"):
        load(workbook("Term 1", "Term 2"))
    assert answers_of(load(Path("log.xlsx"), sheet="Term 2")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (CLEAN.replace("item_id", "task"), "no item_id column", {"columns": {"item_id": "task"}}),
        (
            CLEAN.replace("student_id", "user").replace("elapsed_ms", "elapsed_ms,learner"),
            "'user' and 'learner'.*--column",
            {"columns": {"student_id": "user"}},
        ),
        (
            with_times(0, 1, 2190),
            "--time-unit",
            {"time_unit": TimeUnit.MINUTES, "time_origin": MOMENTS[0]},
        ),
    ],
)
def test_a_message_names_the_flag_that_settles_it(load, content, cause, options):
    with pytest.raises(TutorTraceError, match=cause):
        load(content)
    assert answers_of(load(content, **options)) == EXPECTED


def test_day_or_month_first_is_never_guessed(load):
    text = with_times("01/02/2024", "01/03/2024", "01/04/2024")
    with pytest.raises(TutorTraceError, match="--date-order"):
        load(text)
    assert answers_of(load(text, date_order=DateOrder.MONTH_FIRST))[0][1].timestamp == 1704153600000


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "log.csv", "is empty"),
        (HEADER, "log.csv", "no answers"),
        (CLEAN + "7,q,NaN,,,\n", "log.csv", 'line 5: correct "NaN"'),
        (CLEAN + "7,q,1,85,,\n", "log.csv", "line 5: score"),
        (CLEAN + "\n,q,1,,,\n", "log.csv", "line 6: student_id is empty"),
        (CLEAN + "7,q,1,,2999-01-01,\n", "log.csv", "line 5: .* future"),
        (CLEAN + "7,q,1,,1.71E+12,\n", "log.csv", "rounded by a spreadsheet"),
        (CLEAN + "7,q,1,,,,more\n", "log.csv", "line 5: the row has more cells"),
        (CLEAN + '7,"q,1,,,\n7,r,1,,,\n', "log.csv", "line 5: a quote is not closed"),
        (gzip.compress(CLEAN.encode())[:-9], "log.csv.gz", "Cannot read"),
        (CLEAN, "log.zip", "Cannot read"),
        (CLEAN, "log.parquet", "not Parquet"),
        (CLEAN, "log.xlsx", "not a workbook"),
        (CLEAN, "log.jsonl", "not JSON Lines"),
    ],
    ids=range(14),
)
def test_bad_input_is_named(load, content, name, cause):
    with pytest.raises(TutorTraceError, match=cause):
        load(content, name)


def test_fractions_become_scores_under_the_pass_mark(load):
    log = load("student_id,item_id,correct\na,q,0.6\na,r,0.4\na,s,1", pass_mark=0.5)
    assert [a[1:3] for _, a in answers_of(log)] == [(True, 0.6), (False, 0.4), (True, 1)]


def test_tied_timestamps_are_stored_as_a_group_when_asked(load):
    tied = with_times(MOMENTS[0], MOMENTS[0], MOMENTS[0])
    assert not any(answer.group_id for _, answer in answers_of(load(tied)))
    log = load(tied, group_ties=True)
    first, second, other = (answer.group_id for _, answer in answers_of(log))
    assert first == second != other and other is None and not log.notes


def test_an_item_file(load):
    Path("items.csv").write_text(
        "Question ID;skills;parts;active;feature.steps;feature.kind\n"
        'NA;"a; b";"[{""op"": ""+""}]";no;1,5;007\n#2;;;;;x\n'
    )
    item = load(CLEAN, items=Path("items.csv")).catalogue({})["NA"]
    assert (item.skills, item.parts, item.retired) == (["a", "b"], [{"op": "+"}], True)
    assert item.features == {"steps": 1.5, "kind": "007"}
    Path("items.jsonl").write_text(item.model_dump_json())
    assert load(CLEAN, items=Path("items.jsonl")).catalogue({})["NA"] == item


def test_a_stray_word_leaves_a_features_other_numbers_numbers(load):
    items = Path("items.csv")
    items.write_text("item_id,feature.grade,feature.code\na,1,01\nb,K,x\nc,2.5,y\nd,n/a,z\n")
    catalogue = load("student_id,item_id,correct\ns,a,1\n", items=items).catalogue({})
    assert [(item.features or {}).get("grade") for item in catalogue.values()] == [
        1.0,
        "K",
        2.5,
        None,
    ]
    assert catalogue["a"].features["code"] == "01"


def test_a_spreadsheets_error_among_a_features_numbers_is_no_value(load):
    items = Path("items.csv")
    items.write_text("item_id,feature.steps,feature.kind\na,1,x\nb,#DIV/0!,y\nc,2.5,z\nd,,z\n")
    assert load(CLEAN, items=items).catalogue({})["b"].features == {"kind": "y"}
