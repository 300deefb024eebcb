import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import TINY

HEADER = "student_id,item_id,correct\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("student_id,item_id\na,q", "no correct column"),
        ("", "is empty"),
        (HEADER + "a,q,1\na,r,0", "at least 3 students"),
        (HEADER + "".join(f"s{n},q,1\n" for n in range(30)), "needs both kinds"),
        (HEADER + "a,q,1\na,r,NaN", 'line 3: correct "NaN"'),
    ],
    ids=["missing column", "empty", "one student", "one class", "NaN"],
)
def test_a_log_that_cannot_be_trained_on_loses_nothing(site, served, text, cause):
    Path("log.csv").write_text(text)
    assert cause in site.refusal("train", "log.csv", "--config", TINY, "--promote")
    listed = served.read("models")
    assert (listed["promoted"], len(listed["models"])) == ("1", 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["import", "missing.csv"], "No such file"),
        (["train"], "The store has no answers"),
        (["train", "--time-budget", "soon"], "10m"),
        (["train", "--config", "misspelt.toml"], "network.widht"),
        (["train", "--architecture", "4"], "no model of version"),
        (["export", "no/such/folder.csv"], "No such file"),
        (["models", "rollback"], "No model is promoted"),
        (["keys", "revoke", "nothing"], "no such key"),
        (["imports", "undo", "3"], "no import 3"),
    ],
)
def test_a_mistake_is_one_message(site, arguments, cause):
    Path("misspelt.toml").write_text("[network]\nwidht = 8")
    result = site.run(*arguments, code=None)
    assert result.code in (1, 2) and cause in result.err and result.out == ""


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "tutortrace", "train", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "onnxruntime", "duckdb", "sqlalchemy", "fastapi"}


def test_a_backup_from_the_wrong_folder_is_no_empty_success(site):
    assert "TUTORTRACE_HOME" in site.refusal("db", "backup", "copy.db")
    assert not site.home.exists()


def test_every_unknown_setting_is_named_at_once(site, simulated):
    Path("old.toml").write_text("[network]\ndirect_path = true\n[search]\nfounder = 'x'\n")
    refusal = site.refusal("train", simulated / "answers.csv", "--config", "old.toml")
    assert "network.direct_path, search.founder" in refusal and "CHANGELOG" in refusal
