"""A model from another toolkit meets the same folds and answers as ours."""

import csv
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

COMPARE = "compare", "log.csv", "--folds", 2


@pytest.fixture(autouse=True)
def _log(_apart):
    """Each student answers 12 items in pairs, which took them 3 seconds each."""
    random = np.random.default_rng(0)
    rows = [
        f"=s{student},q{item},{int(random.random() < 0.2 + item / 20)},a;b,"
        f"{1_700_000_000_000 + place // 2 * 60_000 + student},3000,g{place // 2}"
        for student in range(40)
        for place, item in enumerate(random.permutation(12))
    ]
    header = "student_id,item_id,correct,skills,timestamp,elapsed_ms,group_id"
    Path("log.csv").write_text("\n".join([header, *rows]))


def written(site, *options):
    files = site.json(*COMPARE, "--write-folds", "folds", *options)["files"]
    return [list(csv.DictReader(Path(file).read_text().splitlines())) for file in files]


def part(fold, name):
    return [row for row in fold if row["part"] == name]


def predicted(lines, header="answer_id,probability"):
    Path("theirs.csv").write_text("\n".join([header, *lines]))
    return *COMPARE, "--contestant", "item-mean", "--predictions", "theirs=theirs.csv"


@pytest.mark.parametrize("split", ["student", "time"])
def test_the_item_mean_of_another_toolkit_scores_as_ours(site, split):
    lines, aucs = [], []
    for number, fold in enumerate(written(site, "--split", split), 1):
        training, test = part(fold, "training"), part(fold, "test")
        marks = {f"q{item}": [] for item in range(12)}
        for row in training:
            marks[row["item_id"]].append(int(row["correct"]))
        chances = [np.mean(marks[row["item_id"]]) for row in test]
        lines += [f"{r['answer_id']},{p},12,{number}" for r, p in zip(test, chances, strict=True)]
        aucs.append(roc_auc_score([int(row["correct"]) for row in test], chances))
        learned = training + part(fold, "validation")
        if split == "time":
            assert max(r["timestamp"] for r in learned) < min(r["timestamp"] for r in test)
        else:
            assert {r["student_id"] for r in learned}.isdisjoint(r["student_id"] for r in test)
    assert len(lines) == pytest.approx({"student": 480, "time": 240}[split], abs=2)
    command = predicted(sorted(lines), "answer_id,probability,parameters,training_seconds")
    ours, theirs = site.json(*command, "--split", split)["results"]
    assert theirs["fold_aucs"] == pytest.approx(aucs)
    assert ours["fold_aucs"] == pytest.approx(aucs, abs=0.02)  # ours is smoothed
    assert [theirs[key] for key in ("contestant", "parameters", "training_seconds")] == [
        *("theirs", 12, 1)
    ]


def test_a_fold_says_what_each_prediction_may_know(site):
    for student_id, rows in groupby(written(site)[0], lambda row: row["student_id"]):
        rows = list(rows)
        assert student_id.startswith("'=s") and rows[0]["skills"] == "a;b"
        assert [int(row["seen"]) for row in rows] == [place // 2 * 2 for place in range(12)]
        assert {int(row["timestamp"]) - int(row["shown_at"]) for row in rows} == {6000}
    assert [int(row["seen"]) for row in written(site, "--row-by-row")[0][:12]] == [*range(12)]


def test_predictions_that_do_not_fit_are_refused(site):
    first, *rest = [f"{row['answer_id']},0.5" for f in written(site) for row in part(f, "test")]
    answer_id = first.partition(",")[0]
    for lines, message in [
        (rest, f"lacks 1 of the 480 test answers, such as {answer_id} "),
        ([first, *rest, first], f"line 482: '{answer_id}' is predicted a second time"),
        ([first, *rest, f"{answer_id}000,0.5"], "line 482: no test answer has the id"),
        ([first, *rest, ",0.5"], "line 482: answer_id is empty"),
        (["7,0.5", *rest], "line 2: no test answer has the id '7'"),
        ([f"{answer_id},nan", *rest], "line 2: probability must be a number from 0 to 1"),
        ([f"{answer_id},1.2", *rest], "not '1.2'"),
    ]:
        assert message in site.refusal(*predicted(lines))
    assert "no probability column" in site.refusal(*predicted(rest, "answer_id,logit"))
    command = predicted([first, *rest])
    for others in (["--folds", 3], ["--split", "time"], ["--row-by-row"]):
        assert "from other folds" in site.refusal(*command, *others)
    assert "is taken" in site.run(*command, "--predictions", "dkt=theirs.csv", code=2).err
    Path("log.csv").write_text(Path("log.csv").read_text().replace(",1,a;b", ",0,a;b", 1))
    assert "from other folds" in site.refusal(*command)


def test_folds_are_written_neither_over_an_input_nor_among_others(site):
    written(site, "--folds", 3)
    assert "fold-3.csv would be taken" in site.refusal(*COMPARE, "--write-folds", "folds")
    Path("log.csv").rename("fold-1.csv")
    assert "an input" in site.refusal("compare", "fold-1.csv", "--write-folds", ".")
