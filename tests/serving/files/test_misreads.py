"""Ordinary logs and item files that are easy to read wrongly."""

import json
import tomllib
import zoneinfo
from pathlib import Path

import duckdb
import pytest
import xlsxwriter

from tests.serving.files.conftest import CASES, answers_of, outcomes, skills_of, times_of
from tests.support.programs import ROOT
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.options import TimeUnit
from tutortrace.serving.files.tables.sheet import COLUMNS
from tutortrace.serving.files.values.json_values import NESTING

HEADER = "student_id,item_id,correct"
SKIP = {"bad_rows": Path("bad.csv")}


def table(columns, *rows):
    return "\n".join([f"{HEADER},{columns}".rstrip(","), *rows])


def test_a_row_for_each_skill_is_one_answer(load):
    assert skills_of(load(CASES / "row_per_skill.csv")) == {
        "q1": ["area", "fractions"],
        "q2": ["ratios"],
    }
    sorted_by_skill = ["s,q,1,a,2025-01-01", "s,r,0,a,2025-01-02", "s,q,1,b,2025-01-01"]
    assert len(load(table("skill,timestamp", *sorted_by_skill))) == 2


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("s,q,1,a s,q,1,b", [1]),
        ("s,q,1,a t,q,0,a s,q,1,b t,q,0,b", [1, 0]),
        ("s,q,1,a s,q,1,b s,q,1,a s,q,1,b", [1, 1]),
        ("s,q,0,a s,q,0,b s,q,1,a s,q,1,b", [0, 1]),
        ("s,q,1,a s,q,1,a", [1, 1]),
        ("s,q,1,a s,r,0,c s,q,1,b", [1, 0, 1]),
        ("s,q,1,a;b s,q,1,b;a", [1, 1]),
    ],
)
def test_without_timestamps_a_second_attempt_stays(load, rows, expected):
    assert [a.correct for _, a in answers_of(load(table("skills", *rows.split())))] == expected


def test_copies_under_an_unknown_skill_column_count_once(load):
    text = table("timestamp,kc", "s,q,1,2025-01-01,a", "s,q,1,2025-01-01,b")
    assert len(load(text)) == 1
    assert len(load(text, columns={"skills": "kc"})) == 1


@pytest.mark.parametrize(
    ("column", "cell", "options", "expected"),
    [
        ("Time taken (seconds)", "12", {}, 12_000),
        ("Time taken (seconds)", "12", {"columns": {"elapsed_ms": "Time taken (seconds)"}}, 12_000),
        ("durationSec", '"1,5"', {}, 1500),
        ("time_spent_in_minutes", "0.5", {}, 30_000),
        ("response_time_ms", '"1,500"', {}, 1500),
        ("duration", "12", {}, None),
        ("t", "12", {"columns": {"elapsed_ms": "t"}, "duration_unit": TimeUnit.SECONDS}, 12_000),
        ("elapsed_ms", "0:01:30", {}, 90_000),
        ("elapsed_ms", "1 min 3 secs", {}, 63_000),
        ("elapsed_ms", "PT4.5S", {}, 4500),
        ("elapsed_ms", "-250", {}, None),
    ],
)
def test_durations(load, column, cell, options, expected):
    ((_, answer),) = answers_of(load(table(column, f"s,q,1,{cell}"), **options))
    assert answer.elapsed_ms == expected


def test_a_doubtful_duration_is_named(load):
    with pytest.raises(TutorTraceError, match="--duration-unit"):
        load(table("elapsed_ms", "s,q,1,12"))
    for cell in ("1:30", '"1,500"'):
        with pytest.raises(TutorTraceError, match="line 2: elapsed_ms"):
            load(table("duration (s)", f"s,q,1,{cell}"))


def timed(*texts):
    return table("timestamp", *(f's{n:02},q,1,"{text}"' for n, text in enumerate(texts)))


def test_one_moment_in_many_spellings(load):
    texts = [
        "2025-06-03 04:15:00 EDT",
        "2025-06-03 01:15 PDT",
        "2025-06-03 10:15:00 CEST",
        "2025-06-03 10:15:00 Europe/Paris",
        "2025-06-03T13:45:00+0530",
        "2025-06-03 08:15:00,000",
        "2025/06/03 1:45:00 PM GMT+5:30",
        "2025/06/03 3:15:00 a. m. GMT-5",
        "Tuesday, 3 June 2025, 8:15 AM",
        "Tuesday, June 3rd, 2025 at 8:15am",
        "Tue, 03 Jun 2025 08:15:00 GMT",
        "Tue Jun 03 2025 10:15:00 GMT+0200 (Central European Summer Time)",
        "3-Jun-25 08:15",
        "Dienstag, 3. Juni 2025, 08:15",
        "mardi 3 juin 2025, 08:15",
        "martes, 3 de junio de 2025, 08:15",
        "terça-feira, 3 jun. 2025, 08:15",
        "03.06.2025 08:15",
        "3 junho 2025  14:15 PM GMT+6",
        "2025/06/03 5:15:00 da manhã GMT-3",
        "2025/06/03 1:15:00 da tarde GMT+5",
        "2025/06/03 8:15:00 da noite GMT+12",
        "2025/06/03 12:15:00 de la noche GMT-8",
        "2025/06/03 10:15:00 vorm. MESZ",
        "2025/06/03 1:15:00 nachm. GMT+5",
        "2025/06/03 1:15:00 p. GMT+5",
        "2025/06/03 4:15:00 AM UTC\N{MINUS SIGN}4",
    ]
    assert times_of(load(timed(*texts))) == ["2025-06-03T08:15"] * len(texts)


def test_a_zone_applies_to_times_without_an_offset_in_each_season(load):
    text = timed("2025-01-03 09:15:00", "3 June 2025 9:15", "2025-06-03T09:15:00Z", 1748942100)
    assert [time[-5:] for time in times_of(load(text, time_zone="Europe/London"))] == [
        "09:15",
        "08:15",
        "09:15",
        "09:15",
    ]


@pytest.mark.parametrize(
    ("name", "zone", "utc"),
    [
        ("BST", "Europe/London", "08:15"),
        ("BST", "Asia/Dhaka", "03:15"),
        ("IST", "Asia/Kolkata", "03:45"),
    ],
)
def test_an_ambiguous_zone_needs_the_flag(load, name, zone, utc):
    text = timed(f"2025-06-03 09:15:00 {name}")
    with pytest.raises(TutorTraceError, match="--time-zone"):
        load(text, **SKIP)
    assert times_of(load(text, time_zone=zone)) == [f"2025-06-03T{utc}"]


def test_zones_are_known_on_a_system_without_a_zone_database(load, request):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert any(needed.startswith("tzdata") for needed in project["dependencies"])
    request.addfinalizer(zoneinfo.reset_tzpath)
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache()
    assert "Europe/London" in zoneinfo.available_timezones()
    assert times_of(load(timed("2025-06-03 04:15:00 EDT"))) == ["2025-06-03T08:15"]


def test_microseconds_and_weekdays(load):
    log = load(CASES / "microseconds.csv", time_unit=TimeUnit.MICROSECONDS)
    assert times_of(log) == ["2025-03-03T09:00", "2025-03-03T09:02"]
    assert times_of(load(CASES / "weekdays.csv")) == ["2025-03-17T09:15", "2025-03-18T14:40"]


@pytest.mark.parametrize("values", ["1 3 4 5 0", "1 -1 1 -1", "1 richtig 1 richtig"])
def test_skipping_bad_rows_never_keeps_one_end_of_another_scale(load, values):
    with pytest.raises(TutorTraceError, match="another scale"):
        load(table("", *(f"s,q,{value}" for value in values.split())), **SKIP)


def test_flashcard_ratings(load):
    chosen = {"item_id": "card_id", "correct": "review_rating", "timestamp": "review_time"}
    assert [o for *_, o in outcomes(load(CASES / "ratings.csv", columns=chosen))] == [0, 1, 1, 1]
    text = "card_id,review_time,review_rating,review_duration\n"
    text += "7,1740992400000,0,0\n7,1740992500000,3,900"
    ((student, answer),) = answers_of(load(text, "my deck.csv"))
    assert (student, answer.correct, answer.elapsed_ms) == ("my deck", True, 900)
    with pytest.raises(TutorTraceError, match="another scale"):
        load(text.replace(",3,", ",5,"), **SKIP)


def test_ankis_own_table(load):
    log = load(CASES / "anki_revlog.csv")
    assert [a.elapsed_ms for _, a in answers_of(log)] == [9000, 4000, 3500, 12000]
    assert times_of(log)[0] == "2025-03-03T09:00"


@pytest.mark.parametrize(
    ("reviews", "expected"),
    [("0,900 1,900 3,900", [0, 1, 1]), ("0,0 1,900 3,900", [0, 1]), ("0, 1, 4,", [0, 1])],
)
def test_a_rating_of_0_is_a_lapse_or_a_change_of_schedule(load, reviews, expected):
    rows = [f"2025-03-03,c{n},{review}" for n, review in enumerate(reviews.split())]
    log = load("\n".join(["review_time,card_id,review_rating,review_duration", *rows]))
    assert [o for *_, o in outcomes(log)] == expected


def test_lapses_on_a_scale_of_0_to_4_are_not_dropped(load):
    with pytest.raises(TutorTraceError, match="from 0 to 4, which is another scale"):
        load("card_id,rating,review_duration\nc,0,900\nc,4,900")


@pytest.mark.parametrize("time", ["2025-03-03", ""])
def test_a_row_for_each_option_is_one_answer_and_retries_are_not(load, time):
    def read(*answers):
        rows = [f"{a},{time},{n}" for a in answers for n in range(int(a[-1]))]
        return load(table("rows,timestamp,option", *rows))

    log = read("s,q,1,3", "s,r,0,1", "t,q,0,3", "t,r,1,1", "u,only,1,2")
    assert len(log) == 5
    assert len(read("s,q,0,2", "t,q,1,1", "u,q,0,2", "u,q,1,1")) == (4 if time else 6)


@pytest.mark.parametrize("wrapped", [False, True])
def test_caliper_is_named(load, wrapped):
    event = {"actor": {"id": "s"}, "action": "Graded", "object": {"id": "q"}, "eventTime": "2025"}
    envelope = {"sensor": "lms", "dataVersion": "1.1", "data": [event]}
    with pytest.raises(TutorTraceError, match="Caliper events, which are not read"):
        load(json.dumps(envelope if wrapped else event), "log.jsonl")


def test_points_are_taken_over_their_maximum(load):
    assert [o for *_, o in outcomes(load(CASES / "points.csv"))] == [1, 0.25, 0]
    assert outcomes(load("student,item,score,max_score\ns,q,1,2")) == [("s", "q", 0.5)]
    assert outcomes(load("student,item,marks\ns,q,1", max_points=4)) == [("s", "q", 0.25)]
    ((_, answer),) = answers_of(load(table("score,out_of", "s,q,1,3,4")))
    assert (answer.correct, answer.score) == (True, 0.75)
    with pytest.raises(TutorTraceError, match='"3 of 2"'):
        load("student,item,points,max_points\ns,q,3,2")
    with pytest.raises(TutorTraceError, match="--max-points"):
        load("student,item,points\ns,q,1")


def test_a_gap_that_r_wrote_is_no_group(load):
    ((_, answer),) = answers_of(load(table("group_id,event_id", "s,NA,1,NA,NA")))
    assert (answer.item_id, answer.group_id, answer.event_id) == ("NA", None, None)


def test_nested_values_need_a_path_in_json_and_parquet(load):
    paths = {"student_id": "learner.id", "item_id": "question.id", "correct": "result.right"}
    rows = json.loads((CASES / "nested.json").read_text())
    duckdb.sql(f"COPY (FROM '{CASES / 'nested.json'}') TO 'log.parquet'")
    Path("log.json").write_text(json.dumps({"count": 2, "data": rows}, indent=1))
    for file in map(Path, ("log.json", "log.parquet")):
        assert outcomes(load(file, columns=paths)) == [("s1", "q1", True), ("s1", "q2", False)]
        with pytest.raises(TutorTraceError, match=r"--column student_id=learner\.id"):
            load(file, columns={"correct": "result.right"})
        with pytest.raises(TutorTraceError, match=r"no value at 'learner\.key'"):
            load(file, columns=paths | {"student_id": "learner.key"})


def test_the_limits_on_columns_and_nesting(load):
    with pytest.raises(TutorTraceError, match="10,000 columns"):
        load(table(",".join(f"x{n}" for n in range(COLUMNS))))

    def nested(depth):
        return f'{{"student_id": 1, "item_id": 1, "correct": 1, "x": {"[" * depth}{"]" * depth}}}'

    assert len(load(nested(NESTING - 1), "log.jsonl")) == 1
    for name, depth in (("log.jsonl", NESTING), ("log.json", 100_000)):
        with pytest.raises(TutorTraceError, match="nested more than 100"):
            load(nested(depth), name)


@pytest.fixture
def with_items(load):
    def with_items(text):
        Path("items.csv").write_text(text if isinstance(text, str) else text.read_text())
        return load(CASES / "answers.csv", items=Path("items.csv"))

    return with_items


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("[4, 17]", ["4", "17"]),
        ("['area', 'long division']", ["area", "long division"]),
        ("['a' 'b']", ["a", "b"]),
        ('c(""a"", ""b"")', ["a", "b"]),
        ("{area,ratio}", ["area", "ratio"]),
        ("[]", None),
        ("NA", None),
        ("Na", ["Na"]),
        ("[Rule: add; {a, b}]", ["[Rule: add", "{a, b}]"]),
    ],
)
def test_lists_of_skills(with_items, cell, expected):
    assert skills_of(with_items(f'item_id,skills\n1,"{cell}"'))["1"] == expected


def test_a_q_matrix(with_items):
    text = (CASES / "items_q_matrix.csv").read_text()
    expected = {"1": ["add"], "2": ["subtract", "borrow"], "3": ["add", "subtract"]}
    assert skills_of(with_items(text)) == skills_of(with_items(text + "Total,2,2,1")) == expected
    with pytest.raises(TutorTraceError, match="line 3: '2' under 'subtract'"):
        with_items(text.replace("2,0,1", "2,0,2"))


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ['"1,200"', "950", '"12,480"'], [1200, 950, 12480]),
        (",", ['"1,234"', '"1,234,567"', "1 000"], [1234, 1234567, 1000]),
        (",", ['"1,234"', '"0,5"', "2"], [1.234, 0.5, 2]),
        (",", ["1.200", "950", "2"], [1.2, 950, 2]),
        (";", ["1.200", "950", "1.234,5"], [1200, 950, 1234.5]),
        (";", ["1,234", "2", "3"], [1.234, 2, 3]),
    ],
)
def test_thousands_in_a_feature(with_items, separator, cells, expected):
    rows = [("item_id", "feature.n"), *zip("123", cells, strict=True)]
    catalogue = with_items("\n".join(map(separator.join, rows))).catalogue({})
    assert [item.features["n"] for item in catalogue.values()] == expected


def test_a_number_that_nothing_settles_is_named(with_items):
    with pytest.raises(TutorTraceError, match=r"line 2: .* thousands or decimals"):
        with_items('item_id,feature.n\n1,"1,234"\n2,7')


def test_a_row_of_totals_is_no_item(with_items):
    log = with_items(CASES / "items_totals.csv")
    assert list(log.catalogue({})) == ["1", "2", "3"] and "'Total'" in log.notes[0]
    assert skills_of(with_items("item_id,skills\n1,a\nMean,statistics"))["Mean"] == ["statistics"]


def test_a_markdown_fence_is_no_item(with_items):
    fenced = "Here it is:\n```csv\nitem_id,skills\n1,a\n```\nAnything else?\n"
    assert skills_of(with_items(fenced)) == {"1": ["a"], "2": None, "3": None}
    with pytest.raises(TutorTraceError, match="several Markdown"):
        with_items(fenced * 2)


def test_skills_that_look_alike(with_items):
    assert skills_of(with_items("item_id,skills\n1,é\n2,e\u0301"))["2"] == ["é"]
    assert "look alike" in with_items("item_id,skills\n1,Area\n2,area").notes[0]
    with pytest.raises(TutorTraceError, match="Put ; between"):
        with_items('item_id,skills\n1,area\n2,"area, ratio"')


def test_seconds_with_three_decimals(load):
    for separator, cell in ((";", "12,345"), ("\t", "12.345")):
        text = table("rt_s", "s,q,1,@").replace(",", separator).replace("@", cell)
        assert answers_of(load(text))[0][1].elapsed_ms == 12_345


def test_ratings_of_0_and_1_are_outcomes_only_when_named(load):
    text, chosen = (
        "user_id,card_id,rating\ns,c,0\ns,c,1",
        {"item_id": "card_id", "correct": "rating"},
    )
    assert outcomes(load(text, columns=chosen)) == [("s", "c", False), ("s", "c", True)]
    with pytest.raises(TutorTraceError, match="another scale"):
        load(text)


def test_a_logs_row_of_totals_is_named(load):
    with pytest.raises(TutorTraceError, match="line 3: the row holds totals"):
        load(table("", "s,q,1", "Total,,1"))


def test_a_class_list_in_another_sheet_is_not_the_log(load):
    with xlsxwriter.Workbook("log.xlsx") as book:
        book.add_worksheet().write_row(0, 0, ["student_id", "name", "email", "section", "status"])
        tab = book.add_worksheet()
        tab.write_row(0, 0, HEADER.split(","))
        tab.write_row(1, 0, ["s", "q", 1])
    assert outcomes(load(Path("log.xlsx"))) == [("s", "q", True)]


def test_a_file_with_no_readable_outcome_has_no_good_row(load):
    with pytest.raises(TutorTraceError, match="no good row"):
        load(table("", "s,q,maybe"), **SKIP)


def test_full_width_digits_are_numbers_and_stay_as_they_are_in_ids(load):
    one, two = "\N{FULLWIDTH DIGIT ONE}", "\N{FULLWIDTH DIGIT TWO}"
    log = load(f"student_id,item_id,points,max_points\ns,{one},{one},{two}\n")
    assert outcomes(log) == [("s", one, 0.5)]


def test_a_count_of_answers_may_have_an_exponent(load):
    log = load("2.0e+00\n7,12\n0,1\n1e0\n7\n1\n")
    assert outcomes(log) == [("log-1", "7", False), ("log-1", "12", True), ("log-2", "7", True)]
