"""No command writes over its input or the store, however the path is spelt."""

import shutil
import sqlite3
from pathlib import Path

import pytest

LOG = "student_id,item_id,correct\na,q,1\nb,q,0\nc,q,maybe\n"


def spellings(path):
    Path("symbolic.csv").symlink_to(path.absolute())
    Path("folder").symlink_to(path.absolute().parent)
    Path("down").mkdir()
    paths = [path, Path("symbolic.csv"), Path("folder", path.name), Path("down/..", "symbolic.csv")]
    if path.exists():
        Path("hard.csv").hardlink_to(path)
        paths.append(Path("hard.csv"))
    return paths


@pytest.mark.parametrize(("suffix", "by_url"), [("", False), ("-wal", True), ("-shm", False)])
def test_the_stores_files(site, stored_model, tmp_path, suffix, by_url):
    Path("log.csv").write_text(LOG.replace("maybe", "1"))
    store = tmp_path / "elsewhere.db" if by_url else site.home / "tutortrace.db"
    site.database_url = f"sqlite:///{store}" if by_url else ""
    site.run("import", "log.csv")
    reader = sqlite3.connect(store)  # the side files last as long as a connection does
    reader.execute("SELECT count(*) FROM answers")
    for target in spellings(Path(f"{store}{suffix}")):
        for command in (
            ["export", target],
            ["export", "out.csv", "--items", target],
            ["db", "backup", target],
            ["import", "log.csv", "--skip-bad-rows", "--bad-rows", target],
            ["evaluate", "log.csv", "--model", stored_model, "--predictions", target],
        ):
            assert "a file of the store" in site.refusal(*command)
    reader.close()
    assert site.json("export", "out.csv") == {"count": 3}


@pytest.mark.parametrize("name", ["log.csv", "items.csv", "model/items.jsonl"])
def test_a_commands_inputs(site, stored_model, name):
    Path("log.csv").write_text(LOG)
    Path("items.csv").write_text("item_id\nq\n")
    shutil.copytree(stored_model, "model")
    before = Path(name).read_bytes()
    evaluate = "evaluate", "log.csv", "--items", "items.csv", "--model", "model", "--skip-bad-rows"
    for target in spellings(Path(name)):
        assert "an input" in site.refusal(*evaluate, "--predictions", target)
        assert "an input" in site.refusal(*evaluate, "--bad-rows", target)
    assert Path(name).read_bytes() == before


def test_a_bundles_folder_that_holds_an_input(site, simulated, stored_model):
    shutil.copytree(stored_model, "model")
    files = simulated / "answers.csv", "--items", "model/items.jsonl"
    assert "an input" in site.refusal("train", *files, "--out", "model")
