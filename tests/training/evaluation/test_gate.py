"""A model is judged as it would serve, on answers that it has not learned, or not promoted."""

import csv
from pathlib import Path

import pytest

from tests.serving.test_alerts import School, about
from tests.support.api import Api
from tests.training.test_pipeline import as_toml
from tests.training.test_refresh import BRIEF
from tutortrace.schemas import clock
from tutortrace.serving.model.inference.bundle import LIVE, Bundle


def rewritten(course, name, change, keep=lambda row: True):
    rows = list(csv.DictReader((course / "answers.csv").read_text().splitlines()))
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | change(row) for row in rows if keep(row))
    return name, "--items", course / "items.csv"


def inverted(row):
    return {"correct": 1 - int(row["correct"])}


def others(course):
    """The files of ten students whom no model here has learned, over the same period."""

    def renamed(row):
        return {"student_id": f"other-{row['student_id']}"}

    return rewritten(course, "others.csv", renamed, lambda row: row["student_id"][-2:-1] == "2")


def test_a_prior_from_inverted_marks_is_found_out_by_every_way_in(site, course, bundle):
    site.run("import", *others(course))
    command = "train", *rewritten(course, "inverted.csv", inverted), "--config", as_toml(BRIEF)
    verdict = site.json(*command, "--promote", "--out", "bad", code=3)
    served = site.json("evaluate", "others.csv", "--model", "1")
    assert verdict["gate"]["candidate"] == pytest.approx(served) and served["auc"] < 0.6
    assert "worse than the baseline" in verdict["reason"]

    poisoned = bundle.contents | {LIVE: Bundle.read(Path("bad")).contents[LIVE]}
    Bundle.of(bundle.manifest, poisoned).write(Path("poisoned"))
    assert not site.json("models", "add", "poisoned", "--promote", code=3)["promoted"]
    assert (
        site.json("models", "add", course / "model", "--promote")["gate"]["candidate"]["auc"] > 0.7
    )

    site.run("models", "rollback")
    assert "pinned" in site.json("models", "add", course / "model", "--promote", code=3)["reason"]
    site.run("models", "promote", "3")

    worse = site.json("models", "compare", "2", code=3)
    assert worse["against"] == "3" and worse["auc"]["low"] < worse["auc"]["high"] < 0
    assert site.json("models", "compare", "promoted", "2")["log_loss"]["high"] < 0
    with Api(site) as api:
        assert api.read("models/2/comparison") == worse
        assert api.get("/v1/models/2/comparison?against=9").status_code == 404


def test_a_log_that_contradicts_answers_that_it_shares_with_the_store_is_not_promoted(site, course):
    def is_early(row):
        return row["student_id"][-2:-1] == "2" and int(row["item_id"][-1]) < 6

    stored = rewritten(course, "some.csv", lambda row: {}, is_early)
    site.run("import", *stored)
    command = "train", *rewritten(course, "inverted.csv", inverted), "--config", as_toml(BRIEF)
    assert "worse than the baseline" in site.json(*command, "--promote", code=3)["reason"]


def test_a_new_model_is_judged_on_its_later_period_with_a_prior_that_lacks_it(site, course, bundle):
    site.run("import", course / "answers.csv", "--items", course / "items.csv")
    gate, later = (
        site.json("models", "add", course / "model", "--promote")["gate"],
        bundle.manifest.metrics,
    )
    assert gate["baseline"] == pytest.approx(later["later_live"].model_dump(), abs=1e-6)
    assert gate["candidate"]["auc"] == pytest.approx(later["later"].auc, abs=0.01)
    held_out = bundle.held_out_prior
    assert held_out.until == bundle.manifest.trained_until
    answers = [prior.evidence.items["answers"].sum() for prior in (bundle.live_prior, held_out)]
    assert answers[0] - answers[1] == later["later"].count


def test_without_a_later_period_a_timed_log_gives_no_fair_test(site, course):
    site.run("import", course / "answers.csv")
    config = as_toml(BRIEF | {"later_share": 0.0})
    verdict = site.json("train", "--config", config, "--promote", code=3)
    assert "no fair test" in verdict["reason"] and not verdict["gate"]
    assert "neither model has learned" in site.refusal("models", "compare", "1")


def test_a_model_that_has_learned_a_faulty_senders_answers_waits_for_its_alert(site):
    with Api(site) as api:
        school = School(api, 4)
        for turn in range(8):
            school.post(range(4), 5, inverted=turn >= 3)
        assert about(api)
    command = "train", "--config", as_toml(BRIEF), "--promote"
    assert "alerts acknowledge" in site.json(*command, code=3)["reason"]
    site.run("alerts", "acknowledge", "--all")
    assert "alert" not in (site.json(*command, code=None)["reason"] or "")


def test_pruning_keeps_what_has_served_in_the_last_month(site, stored_bundle, monkeypatch):
    now = clock.now()
    for version, days in enumerate([50, 40, 20, 7, 6, 5, 4, 3, 2, 1], 1):
        monkeypatch.setattr(clock, "now", lambda days=days: now - days * clock.DAY_MS)
        manifest = stored_bundle.manifest.model_copy(update={"fingerprint": str(version)})
        Bundle.of(manifest, stored_bundle.contents).write(Path("m"))
        site.run("models", "add", "m", *["--promote"] * (version != 4))
    assert site.run("models", "prune").out == "Removed: 1, 4.\n"
    assert site.run("models", "prune", "--keep", 3).out == "Removed: 2, 3, 5, 6, 7.\n"


def test_pruning_keeps_a_model_that_was_rolled_back_lately(site, stored_bundle, monkeypatch):
    for version in range(1, 8):
        manifest = stored_bundle.manifest.model_copy(update={"fingerprint": str(version)})
        Bundle.of(manifest, stored_bundle.contents).write(Path("m"))
        site.run("models", "add", "m", *["--promote"] * (version == 1))
    site.run("models", "rollback")
    assert site.run("models", "prune").out == "Removed: 2.\n"
    later = clock.now() + 31 * clock.DAY_MS
    monkeypatch.setattr(clock, "now", lambda: later)
    assert site.run("models", "prune").out == "Removed: 1.\n"
