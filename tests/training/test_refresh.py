"""`train --from`, the settings that a model hands on, and the answers that a run reads."""

import json
import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest

from tests.conftest import TINY
from tests.support.postgres import on_both_databases
from tests.support.programs import ROOT
from tests.training.test_pipeline import SETTINGS, as_toml
from tutortrace import local
from tutortrace.schemas import clock
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Interaction
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.logs.snapshot import Snapshot
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.features.items import FIRST, MISSING, Vocabulary
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.service import Service
from tutortrace.serving.service.evaluation.learned import learned_answers
from tutortrace.serving.settings import Settings
from tutortrace.training.enas.refresh import inherited_weights
from tutortrace.training.settings import TrainSettings, deep_merge, reusing

BRIEF = deep_merge(SETTINGS, {"finetune": {"steps": 2}, "search": {"evaluations": 1}})


def with_a_new_item(course, name="more.csv"):
    """The course's log, in which every tenth answer is to an item that its model never met."""
    header, *rows = (course / "answers.csv").read_text().splitlines()
    rows = [row.split(",") for row in rows]
    for row in rows[::10]:
        row[1] = "a-new-item"
    Path(name).write_text("\n".join([header, *map(",".join, rows)]))
    return name


def test_a_refresh_goes_on_from_the_weights_with_all_students_and_new_items(site, course, bundle):
    command = "train", with_a_new_item(course), "--from", course / "model", "--out", "m"
    result = site.run(*command, "--events", "events.jsonl")
    assert not re.search("^(supernet|search|baselines):", result.err, re.M)
    refreshed = Bundle.read(Path("m"))
    manifest, parent = refreshed.manifest, bundle.manifest
    assert manifest.parent == parent.fingerprint and manifest.requested == parent.requested
    assert manifest.architecture.embedded == parent.architecture.embedded
    assert manifest.metrics["later"].auc > manifest.metrics["later_live"].auc - 0.01
    assert refreshed.statistics.items[:, 0].sum() == len(Path("more.csv").read_text().split()) - 1
    new_code = refreshed.vocabulary.codes[Input.ITEM]["a-new-item"]
    assert refreshed.statistics.items[new_code, 0] >= refreshed.statistics.least_answers[new_code]
    skills = bundle.items()["sim-item-1"].skills
    assert skills and refreshed.items()["sim-item-1"].skills == skills

    events = [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()]
    checks = [event for event in events if event["event"] == "check"]
    assert checks[-1]["step"] == manifest.settings["finetune"]["steps"] and checks[-1]["auc"] > 0.6
    assert (events[0]["event"], events[-1]["outcome"]) == ("started", "registered")


def test_a_night_without_new_answers_makes_no_new_version(site, course):
    site.run("import", course / "answers.csv", "--items", course / "items.csv")
    site.run("models", "add", course / "model", "--promote")
    nightly = "train", "--from", "promoted", "--promote"
    assert site.json(*nightly)["version"] == "2"
    idle = site.run(*nightly)
    assert "so it stays" in idle.err and "Version 2 is unchanged" in idle.out
    assert [model["version"] for model in site.json("models", "list")["models"]] == ["1", "2"]
    site.run("items", "void", "sim-item-1")
    assert site.json(*nightly)["version"] == "3"


def test_a_refresh_that_can_only_do_harm_keeps_the_weights(site, course, bundle):
    config = as_toml({"finetune": {"steps": 10, "learning_rate": 1.0}})
    site.run(
        "train",
        course / "answers.csv",
        "--from",
        course / "model",
        "--config",
        config,
        "--out",
        "m",
    )
    (before,), (after,) = (
        inherited_weights(b, bundle.vocabulary) for b in (bundle, Bundle.read(Path("m")))
    )
    assert all(after[name].equal(weight) for name, weight in before.items() if "item" not in name)


def test_inherited_rows_follow_their_values(bundle):
    (kept,) = inherited_weights(bundle, bundle.vocabulary)
    values = {name: ["a new one", *old[::-1]] for name, old in bundle.vocabulary.values.items()}
    (moved,) = inherited_weights(bundle, Vocabulary(values))
    tables = [
        f"embeddings.{name}.table"
        for name in values
        if name in bundle.manifest.architecture.embedded
    ]
    assert tables
    for name in tables:
        assert moved[name][FIRST].equal(kept[name][MISSING])
        assert moved[name][FIRST + 1 :].flip(0).equal(kept[name][FIRST:])


def test_a_limit_on_parameters_is_handed_on_and_kept_as_items_come(site, course, bundle):
    limit, items = bundle.manifest.parameters, ("--items", course / "items.csv")
    brief = as_toml(deep_merge(BRIEF, {"search": {"evaluations": 4}}))
    same = "train", course / "answers.csv", *items, "--from", course / "model", "--config", brief
    site.run(*same, "--max-parameters", limit, "--out", "full")
    full = Bundle.read(Path("full")).manifest
    assert full.parameters == limit and full.parent
    assert TrainSettings.resolve(reusing(full, {}), 10**6).search.max_parameters == limit

    result = site.run("train", with_a_new_item(course), *items, "--from", "full", "--out", "next")
    searched = Bundle.read(Path("next")).manifest
    assert "searches for another" in result.err and searched.search and searched.parameters <= limit
    assert "network.width" in site.refusal(*same[:-1], as_toml({"network": {"width": 48}}))


def test_a_released_bundle_hands_on_its_limits_and_is_trained_anew(site, course):
    shutil.unpack_archive(ROOT / "tests/formats/bundle-3.zip", "old")
    released = Bundle.read(Path("old")).manifest
    released.settings["search"]["max_parameters"] = 40_000
    assert TrainSettings.resolve(reusing(released, {}), 1000).search.max_parameters == 40_000
    command = "train", course / "answers.csv", "--from", "old", "--config", as_toml(BRIEF)
    assert "keeps no weights" in site.run(*command, "--stage", "similarity").err


def test_an_untimed_refresh_keeps_its_test_students_out(site, course):
    duckdb.read_csv(course / "answers.csv").select("student_id, item_id, correct").write_csv(
        "log.csv"
    )
    config = as_toml(BRIEF)
    assert site.json("train", "log.csv", "--from", "promoted", "--config", config, "--promote")[
        "promoted"
    ]
    assert site.json(
        "train", "log.csv", "--from", "promoted", "--promote", "--seed", 1, "--out", "m"
    )["promoted"]
    everyone = Cohort.everyone(Log(Path("log.csv"), Path("work"), ReadOptions()))
    refreshed = Bundle.read(Path("m"))
    held_out = ~learned_answers(refreshed, everyone, by_network=True)
    assert refreshed.manifest.parent and held_out.sum() == refreshed.manifest.metrics["test"].count
    assert learned_answers(refreshed, everyone).all()


@on_both_databases
def test_the_store_is_read_as_it_stood(store, tmp_path, monkeypatch):
    now, day = clock.now(), clock.DAY_MS
    service = Service(Settings(home=store.home, database_url=store.database_url or None))

    def post(arrival, student_id, *moments):
        monkeypatch.setattr(clock, "now", lambda: arrival)
        fields = {"student_id": student_id, "item_id": 'q,"1"\r\n', "correct": True, "score": 1 / 3}
        service.answers.record([Interaction(**fields, timestamp=moment) for moment in moments])

    def read(**period):
        snapshot = Snapshot.of_store(service.models.database, tmp_path / str(period), **period)
        assert snapshot.item_ids == ['q,"1"\r\n']
        assert next(Cohort.everyone(snapshot).histories()).credit[0] == pytest.approx(
            1 / 3, abs=1e-14
        )
        return dict(zip(snapshot.student_ids, snapshot.sizes.tolist(), strict=True))

    post(now - 5 * day, "#early", now - 9 * day, now - 7 * day, now - 5 * day)
    post(now, " late ", now - 6 * day, now)
    assert read() == {"#early": 3, " late ": 2}
    assert read(as_of=now - day) == {"#early": 3}
    assert read(as_of=now - 6 * day) == {"#early": 2, " late ": 1}  # before anything had arrived
    assert read(since=now - 6 * day) == {"#early": 1, " late ": 2}
    service.close()


def test_a_manifest_says_which_answers_to_read_again(site, course):
    site.run("import", course / "answers.csv", "--items", course / "items.csv")
    moments = Cohort.everyone(Log(course / "answers.csv", Path("work"), ReadOptions())).timestamps()
    since = int(np.quantile(moments, 0.5))
    site.run("train", "--config", as_toml(BRIEF), "--since", clock.to_iso(since), "--out", "a")
    first = Bundle.read(Path("a"))
    assert first.manifest.since == since and first.manifest.as_of > moments.max()
    assert first.live_prior.evidence.items["answers"].sum() == (moments >= since).sum()
    Path("late.csv").write_text(f"student_id,item_id,correct,timestamp\nx,sim-item-1,1,{since + 1}")
    site.run("import", "late.csv")
    site.run("train", "--config", "a/manifest.json", "--out", "b")
    assert Bundle.read(Path("b")).manifest.fingerprint == first.manifest.fingerprint
    assert "no answers from 2026" in site.refusal("train", "--since", clock.to_iso(clock.now()))


def test_training_in_ones_own_process(course, monkeypatch):
    monkeypatch.setenv("TUTORTRACE_HOME", "home")
    items = duckdb.read_csv(course / "items.csv", all_varchar=True).fetchnumpy()
    model = local.train(
        course / "answers.csv", {k: np.array(v, object) for k, v in items.items()}, **BRIEF
    )
    assert 0 < model.predict([], ["sim-item-1"])[0] < 1 and not Path("home").exists()
    model.save("m")
    assert Bundle.read(Path("m")).items()["sim-item-1"].skills
    for arguments, settings, words in [([7], {}, "data frame"), ([TINY], {"epochs": 1}, "epochs")]:
        with pytest.raises(local.TutorTraceError, match=words):
            local.train(*arguments, **settings)
