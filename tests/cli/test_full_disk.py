"""A limit on the size of a process's files stands in for a full disk."""

import errno
import os
import resource
import subprocess
from functools import partial
from pathlib import Path

import pytest
import torch

from tests.support.api import Api, answer
from tests.support.commands import Server
from tutortrace.schemas.errors import is_disk_full
from tutortrace.serving.service.answers import AnswerService
from tutortrace.training.runtime.stage import Stage

ROOM = 100_000  # bytes, of any one file


def limit(room):
    return room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]


def refusal(site, *arguments):
    log = Path("refusal.log")
    log.unlink(missing_ok=True)
    assert site.fork(*arguments, log=log, file_bytes=ROOM).wait(120) == 1, log.read_text()
    return log.read_text()


def refusal_of_a_new_process(site, *arguments):
    """Unlike a forked one, it collects its half-written files as it exits, which may complain."""
    cramped = partial(resource.setrlimit, resource.RLIMIT_FSIZE, limit(ROOM))
    with site.spawn(*arguments, preexec_fn=cramped, stderr=subprocess.PIPE, text=True) as process:
        message = process.stderr.read()
    assert process.returncode == 1, message
    return message


def test_each_command_gives_one_message_and_leaves_things_as_they_were(
    site, simulated, stored_model
):
    stored = site.json("import", simulated / "answers.csv")["stored"]
    site.run("db", "backup", "earlier.db")
    Path("out").mkdir()
    Path("out/kept.csv").write_text("an earlier export")
    for command in (
        ["db", "backup", "out/copy.db"],
        ["db", "restore", "earlier.db"],
        ["import", simulated / "answers.csv", "--append"],
        ["export", "out/kept.csv"],
        ["export", "out/new.parquet"],
        ["export", "out/new.xlsx"],
        ["models", "add", stored_model],
    ):
        run = refusal_of_a_new_process if "out/new.xlsx" in command else refusal
        (message,) = run(site, *command).splitlines()
        assert "No space" in message or "disk full" in message, command
        assert [file.name for file in Path("out").iterdir()] == ["kept.csv"]
        assert not list(site.home.glob("scratch/*/"))
    assert Path("out/kept.csv").read_text() == "an earlier export"
    assert site.json("export", "all.csv") == {"count": stored}
    assert site.json("models", "list")["models"] == []


def test_a_simulated_log_is_whole_or_absent(site):
    assert "No space" in refusal(site, "simulate", "out")
    assert {file.name for file in Path("out").iterdir()} == {"items.csv", "skills.csv"}


def test_a_checkpoint_that_does_not_fit_leaves_the_one_before():
    stage = Stage(checkpoint=Path("stage.pt"))
    stage.save({"step": 1})
    resource.setrlimit(resource.RLIMIT_FSIZE, limit(ROOM))
    try:
        with pytest.raises((OSError, RuntimeError)) as failure:
            stage.save({"weights": torch.zeros(ROOM)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit(limit(0)[1]))
    assert is_disk_full(failure.value) and stage.restore() == {"step": 1}
    assert [file.name for file in Path().iterdir()] == ["stage.pt"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_service_refuses_writes_goes_on_predicting_and_recovers(site):
    with Server(site, "--no-auth") as server:

        def record(turn):
            batch = [answer(event_id=f"{turn}-{n}") for n in range(50)]
            return server.http.post("/v1/interactions", json={"interactions": batch})

        def history_length():
            body = {"student_id": "ada", "item_ids": ["q"]}
            return server.http.post("/v1/predict", json=body).json()["history_length"]

        assert record("first").is_success and history_length() == 50
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limit(ROOM))
        replies = [record(turn) for turn in range(10)]
        assert (replies[-1].status_code, replies[-1].headers["Retry-After"]) == (503, "2")
        assert {reply.status_code for reply in replies} <= {200, 503}
        assert history_length() == 50 + 50 * sum(reply.is_success for reply in replies)
        assert server.http.get("/readyz").is_success
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limit(limit(0)[1]))
        assert all(record(turn).is_success for turn in range(10))
        assert history_length() == 550


def test_a_request_that_finds_no_room_for_another_file_gets_a_503(site, monkeypatch):
    def submit(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(AnswerService, "submit", submit)
    with Api(site) as api:
        refused = api.post("/v1/interactions", json={"interactions": []})
    assert (refused.status_code, refused.json()["detail"]) == (503, "The disk is full.")
