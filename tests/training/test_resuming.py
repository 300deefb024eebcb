"""A run that is cut off leaves a record, and goes on with the answers that it began with."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.programs import eventually
from tests.training.test_pipeline import as_toml
from tests.training.test_refresh import BRIEF
from tutortrace.schemas import clock
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.store import trainings
from tutortrace.training import pipeline


@pytest.fixture
def command(site, course, monkeypatch):
    """That of a run on the store, which was interrupted after its fine-tuning."""

    def interrupt(*_):
        raise SystemExit(130)

    site.run("import", course / "answers.csv", "--items", course / "items.csv")
    command = "train", "--config", as_toml(BRIEF), "--out", "m"
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "package", interrupt)
        site.run(*command, code=130)
    Path("new.csv").write_text(f"student_id,item_id,correct,timestamp\nx,new,1,{clock.now()}")
    site.run("import", "new.csv")
    return command


def test_a_new_answer_does_not_make_it_start_over(site, command):
    assert "cut off" in site.json("models", "list")["trainings"][0]["detail"]
    output = site.run(*command).err
    assert "Resuming the run of" in output and "finetune (resumed)" in output
    assert "new" not in Bundle.read(Path("m")).items() and not list(site.home.glob("runs/*"))
    assert "none to resume" in site.refusal("train", "--resume")


def test_after_a_correction_it_goes_on_only_when_told_to(site, command):
    site.run("imports", "undo", 1)
    assert "finetune (resumed)" in site.run("train", "--resume").err
    assert Bundle.read(Path("m")).manifest.metrics["test"].count > 1000


def test_after_a_correction_the_same_command_starts_anew(site, command):
    site.run("imports", "undo", 1)
    message = site.refusal(*command)
    assert "have been changed since" in message and "at least 3 students" in message


def test_an_erasure_reaches_its_copy_of_the_answers(site, command):
    assert list(site.home.glob("runs/**/*.parquet"))
    site.run("students", "erase", "sim-student-1")
    assert not list(site.home.glob("runs/**/*.parquet"))
    assert "erased" in site.refusal("train", "--resume")


def test_a_run_that_fails_as_it_starts_is_recorded(site, monkeypatch):
    site.refusal("train", "--config", as_toml({"epoch": 3}))
    monkeypatch.setenv("TUTORTRACE_DEVICE", "cuda")
    site.refusal("train")
    monkeypatch.delenv("TUTORTRACE_DEVICE")
    site.refusal("train", "--from", "7")
    runs = site.json("models", "list")["trainings"]
    assert {run["outcome"] for run in runs} == {"failed"}
    for run, words in zip(
        runs, ["no model of version '7'", "GPU", "no setting epoch"], strict=True
    ):
        assert words in run["detail"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_is_shown_as_failed(site, course, number, monkeypatch):
    def latest():
        return next(iter(site.json("models", "list")["trainings"]), None)

    site.run("db", "upgrade")
    process = site.fork("train", course / "answers.csv", log="log.txt")
    eventually(latest)
    assert latest()["outcome"] == "started"
    os.kill(process.pid, number)
    process.wait(60)
    if number == signal.SIGKILL:
        later = clock.now() + trainings.SILENCE_MS + 1
        monkeypatch.setattr(clock, "now", lambda: later)
    assert (latest()["outcome"], latest()["detail"]) == ("failed", trainings.CUT_OFF)
