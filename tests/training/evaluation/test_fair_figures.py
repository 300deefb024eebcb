"""No reported figure rests on an answer that the model has seen, or on its tied neighbours."""

from pathlib import Path

import numpy as np
import pytest

from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.inference.bundle import LEARNED, Bundle
from tutortrace.serving.service.evaluation.learned import learned_answers, pack_digests


def saved(name, rows, header="student_id,item_id,correct,timestamp"):
    Path(name).write_text("\n".join([header, *rows]))
    return name


def test_answers_of_one_moment_are_not_predicted_from_each_other(site):
    """Each student gets all right or all wrong, which only the tied answers could tell."""
    rows = [f"s{s},q{q},{s % 2},2025-03-03" for s in range(6) for q in range(250)]
    evaluated = site.json("evaluate", saved("log.csv", rows), "--model", "baseline", "--frozen")
    assert evaluated["auc"] == pytest.approx(0.5)


def test_evaluate_scores_only_what_the_bundle_has_not_learned(site, course, bundle):
    bundle.write(Path("model"))
    header, *rows = (course / "answers.csv").read_text().splitlines()
    known = [row for row in rows if row.split(",")[0] == rows[0].split(",")[0]]
    some = saved("some.csv", known, header)
    assert "has learned" in site.refusal("evaluate", some, "--model", "model")
    few = saved("few.csv", known[1::7], header)
    assert "has learned" in site.refusal("evaluate", few, "--model", "model")
    mixed = saved("mixed.csv", [*known, *(f"new-{row}" for row in known[:9])], header)
    assert site.json("evaluate", mixed, "--model", "model")["count"] == 9


def test_a_bundle_without_digests_knows_its_whole_training_log(site, course, bundle):
    contents = {name: data for name, data in bundle.contents.items() if name != LEARNED}
    Bundle.of(bundle.manifest, contents).write(Path("model"))
    assert "has learned" in site.refusal("evaluate", course / "answers.csv", "--model", "model")


def test_an_untimed_history_is_learned_as_far_as_it_was_trained_on(bundle, tmp_path):
    def cohort(name, **lengths):
        rows = [f"{s},q{n % 7},{n % 2}," for s, length in lengths.items() for n in range(length)]
        return Cohort.everyone(
            Log(Path(saved(f"{name}.csv", rows)), tmp_path / name, ReadOptions())
        )

    trained = Bundle.of(bundle.manifest, {LEARNED: pack_digests(cohort("past", a=40, b=50))})
    learned = learned_answers(trained, cohort("now", a=45, b=40, c=40))
    assert np.flatnonzero(~learned).tolist() == [*range(40, 45), *range(85, 125)]
