"""Invented rows in the layout of each published set."""

import shutil
from pathlib import Path

import pytest

from tests.serving.files.conftest import CASES, answers_of, outcomes, skills_of
from tests.support.api import T0
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer
from tutortrace.serving.files.options import Format
from tutortrace.serving.files.values.timestamps import RELATIVE_ORIGIN


def save(folder, files):
    for name, lines in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text("\n".join(lines) + "\n")
    return Path(folder)


@pytest.fixture
def ednet():
    header = "timestamp,solving_id,question_id,user_answer,elapsed_time"
    questions = "question_id,bundle_id,explanation_id,correct_answer,part,tags,deployed_at"
    first = [f"{T0},1,q1,a,9000", f"{T0},1,q1,a,9000", f"{T0 + 5},1,q2,,10", f"{T0 + 9},2,q2,c,-4"]
    files = {
        "KT1/u1.csv": [header, *first],
        "KT1/u20.csv": [header, f"{T0},1,q2,d,700"],
        "contents/questions.csv": [questions, "q1,b1,e1,a,3,4;5,0", "q2,b1,e1,d,3,-1,0"],
    }
    return save("ednet", files)


@pytest.mark.parametrize("given", ["ednet", "ednet/KT1", "ednet.zip"])
def test_ednet(load, ednet, given):
    shutil.make_archive("ednet", "zip", ednet)
    log = load(Path(given))
    assert answers_of(log) == [
        ("u1", Answer("q1", True, None, T0, 9000, group_id="1", response="a")),
        ("u1", Answer("q2", False, None, T0 + 9, None, group_id="2", response="c")),
        ("u20", Answer("q2", True, None, T0, 700, group_id="1", response="d")),
    ]
    first, second = log.catalogue({}).values()
    assert (first.skills, first.topic, first.bundle, second.skills) == (
        ["4", "5"],
        "part3",
        "b1",
        None,
    )
    assert (log.duplicates, log.ignored) == (1, 1)


def test_ednet_needs_its_questions_and_names_a_students_file(load, ednet):
    questions = (ednet / "contents" / "questions.csv").rename("elsewhere.csv")
    with pytest.raises(TutorTraceError, match="--items"):
        load(ednet / "KT1")
    with (ednet / "KT1" / "u20.csv").open("a") as file:
        file.write(f"{T0},2,q3,a,1\n")
    with pytest.raises(TutorTraceError, match=r"u20.csv, line 3: .*not in questions"):
        load(ednet / "KT1", items=questions)


def test_riiid_moves_the_prior_columns_back_one_group(load, store):
    header = (
        "row_id,timestamp,user_id,content_id,content_type_id,task_container_id,user_answer,"
        "answered_correctly,prior_question_elapsed_time,prior_question_had_explanation"
    )
    rows = [
        "0,0,5,10,0,1,0,1,,",
        "1,40,5,11,0,0,0,0,700.0,False",
        "2,40,5,12,0,0,0,1,700.0,False",
        "3,60,5,10,1,2,-1,-1,,",
        "4,90,5,10,0,3,0,1,20.0,True",
    ]
    questions = ["question_id,bundle_id,correct_answer,part,tags", "10,10,0,1,7 8"]
    log = load(save("riiid", {"train.csv": [header, *rows], "questions.csv": questions}))
    assert [a for _, a in answers_of(log)] == [
        Answer("10", True, None, RELATIVE_ORIGIN, 700, None, False, "1"),
        Answer("11", False, None, RELATIVE_ORIGIN + 40, 20, None, True, "0"),
        Answer("12", True, None, RELATIVE_ORIGIN + 40, 20, None, True, "0"),
        Answer("10", True, None, RELATIVE_ORIGIN + 90, None, None, None, "3"),
    ]
    assert log.catalogue({})["10"].skills == ["7", "8"]
    store.run("import", save("shorter", {"train.csv": [header, *rows[:3]]}))
    longer = store.json("import", "riiid/train.csv")
    assert (longer["stored"], longer["duplicates"]) == (1, 3)


def test_assistments_joins_skills_orders_by_order_id_and_is_latin_1(load):
    text = (
        "order_id,user_id,assistment_id,problem_id,correct,ms_first_response,skill_id,answer_text\n"
        "100,1,5,50,0,900,2,½\n9,1,6,60,1,-3,,\n100,1,5,50,0,900,3,½\n"
    )
    log = load(text.encode("latin-1"))
    assert [a for _, a in answers_of(log)] == [
        Answer("60", True, event_id="9"),
        Answer("50", False, elapsed_ms=900, event_id="100"),
    ]
    assert [item.skills for item in log.catalogue({}).values()] == [["2", "3"], None]


def tabbed(*rows):
    return "\n".join(row.replace("|", "\t") for row in rows)


def test_datashop_transactions_are_first_attempts_under_a_chosen_skill_model(load):
    text = tabbed(
        "Anon Student Id|Time|Time Zone|Duration (sec)|Problem Name|Step Name|Attempt At Step|"
        "Outcome|Input|KC (Fine)|KC Category (Fine)|KC (Fine)|KC (Coarse)",
        's|2020-01-01 07:00:00|US/Eastern|2.5|P|a|1|HINT|"6 feet|x||y|all',
        "s|2020-01-01 07:00:09|US/Eastern|9|P|a|2|CORRECT||x||y|all",
        "s|2020-01-01 12:01:00|UNKNOWN|.|P|b|1|CORRECT||x|||all",
    )
    log = load(text)
    assert [a for _, a in answers_of(log)] == [
        Answer("P / a", False, None, 1577880000000, 2500),
        Answer("P / b", True, None, 1577880060000),
    ]
    assert log.catalogue({})["P / a"].skills == ["x", "y"] and "Fine, Coarse" in log.notes[0]
    assert load(text, skill_model="Coarse").catalogue({})["P / a"].skills == ["all"]
    with pytest.raises(TutorTraceError, match="Fine, Coarse"):
        load(text, skill_model="Medium")


def test_datashop_student_steps(load):
    text = tabbed(
        "Anon Student Id|Problem Name|Step Name|Step Start Time|First Transaction Time|"
        "First Attempt|KC (Single-KC)|KC (Default)",
        "s|P|a|2020-01-01 11:59:57|2020-01-01 12:00:00|hint|one|x~~y",
        "s|P|b||2020-01-01 12:01:00|correct|one|",
    )
    log = load(text)
    assert [a for _, a in answers_of(log)] == [
        Answer("P / a", False, None, 1577880000000, 3000),
        Answer("P / b", True, None, 1577880060000),
    ]
    assert log.catalogue({})["P / a"].skills == ["x", "y"]


@pytest.mark.parametrize(
    "format", [Format.RIIID, Format.ASSISTMENTS, Format.DATASHOP, Format.EDNET]
)
def test_a_wrong_format_names_the_column(load, format):
    with pytest.raises(TutorTraceError, match=f"which the {format} format needs"):
        load("student_id,item_id,correct\na,q,1", format=format)


STEPS = "Anon Student Id|Problem Name|Step Name|First Transaction Time|First Attempt"


@pytest.mark.parametrize("heading", ["KC..Default.", "KC (Default).1", "kc_default", "KC(Default)"])
def test_datashop_headers_as_r_and_pandas_write_them(load, heading):
    rows = f"{STEPS.replace(' ', '.')}|KC.Category..Default.|{heading}", "s|P|a|NA|correct|c|x~~y"
    quoted = ['"' + row.replace("|", '"|"') + '"' for row in rows]
    for text in (tabbed(*rows), tabbed(*quoted)):
        assert skills_of(load(text)) == {"P / a": ["x", "y"]}


def test_long_names_are_shortened_and_stay_distinct(load):
    long = "[SkillRule: " + "x" * 650
    rows = [f"s|P|{long}{n}|2020-01-01 12:00:00|correct|{long}{n}]" for n in (1, 2)]
    skills = skills_of(load(tabbed(f"{STEPS}|KC(Default)", *rows)))
    assert len(skills) == len({name for (name,) in skills.values()}) == 2


def test_a_step_counts_once_however_many_rows_and_samples_hold_it(load):
    rows = [f"{sample}|s|P|a|2020-01-01 12:00:00|correct" for sample in "AABB"]
    log = load(tabbed(f"Sample|{STEPS}", *rows))
    assert (len(log), log.duplicates) == (1, 3)


def test_assistments_skill_names_are_never_garbled(load):
    text = "order_id,user_id,assistment_id,problem_id,correct,skill_name\n1,1,5,50,0,Área\n"
    with pytest.raises(TutorTraceError, match="--encoding latin-1"):
        load(text.encode("latin-1"), skill_model="skill_name")
    for encoding in ("latin-1", "utf-8"):
        log = load(text.encode(encoding), skill_model="skill_name", encoding=encoding)
        assert skills_of(log) == {"50": ["Área"]}


@pytest.mark.parametrize(
    "text",
    [
        "3\n7,7,12,\n0,1,1,\n2\n12,30,\n1,0,\n",
        "Exported\r\n\r\n3;;\r\n7;7;12\r\n0;1;1\r\n2;;\r\n12;30;\r\n1;0;\r\n",
        "1,801\n7,7,12\n4,4,5\n0,1,1\n2,802\n12,30\n5,6\n1,0\n",
        "a,3\n7,7,12\n4,4,5\n0,1,1\nNA\nNA\nb,2\n12,30\n5,6\n1,0\nNA\nNA\n",
    ],
    ids=["three", "from a spreadsheet", "four", "six"],
)
def test_lines_for_each_student(load, text):
    log = load(text)
    assert [o[1:] for o in outcomes(log)] == [("7", 0), ("7", 1), ("12", 1), ("12", 1), ("30", 0)]
    assert log.sizes.tolist() == [3, 2]


def test_three_line_files_have_their_own_students_and_name_a_short_line(load):
    text = "1\n7\n1\n" * 3
    assert not set(load(text, "train.csv").student_ids) & set(load(text, "test.csv").student_ids)
    with pytest.raises(TutorTraceError, match=r"line 10: .* 1 and 2 answers"):
        load(text + "2\n7,8\n1\n")


def test_pykt_joins_repeated_concepts_and_skips_a_windows_context(load):
    assert skills_of(load(CASES / "sequences.csv"))["8"] == ["2", "3"]
    text = """fold,uid,questions,concepts,responses,selectmasks,is_repeat
0,s,"5,8","1,2","1,0","1,1","0,0"
0,s,"8,8","2,3","0,0","-1,1","0,1"
0,s,"8,9","3,4","0,1","-1,1","1,0"
"""
    log = load(text)
    assert outcomes(log) == [("s", "5", 1), ("s", "8", 0), ("s", "9", 1)]
    assert skills_of(log)["8"] == ["2", "3"]
    with pytest.raises(TutorTraceError, match=r"line 4: .* differ in length"):
        load(text.replace('"8,9"', "8"))


def test_a_steps_duration_survives_a_spreadsheets_dates(load):
    row = "13/01/2020 11:59:57|s|P|a|13/01/2020 12:00:00|correct"
    assert answers_of(load(tabbed(f"Step Start Time|{STEPS}", row)))[0][1].elapsed_ms == 3000
