"""The machine's other users can read nothing that holds students' data."""

import os
import stat
from pathlib import Path

import pytest

from tests.support.api import Api, answer
from tests.support.postgres import on_both_databases
from tutortrace.serving import permissions
from tutortrace.serving.files.writing import exporting

LOG = "student_id,item_id,correct\na,q,1\nb,q,0\nc,q,maybe\n"


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(*paths):
    return [path.name for path in paths if mode(path) & 0o077]


@on_both_databases
@pytest.mark.blank
def test_the_home_and_all_that_commands_write(store, monkeypatch):
    Path("log.csv").write_text(LOG)
    (out := Path("out")).mkdir()
    write_lines, while_writing = exporting._json_lines, []

    def watched(*arguments):
        write_lines(*arguments)
        while_writing.append(open_to_others(*out.iterdir()))

    monkeypatch.setattr(exporting, "_json_lines", watched)
    store.run("import", "log.csv", "--skip-bad-rows", "--bad-rows", out / "bad.csv")
    for kind in ("csv", "csv.gz", "jsonl", "parquet", "xlsx"):
        store.run("export", out / f"answers.{kind}")
    store.run("db", "backup", out / "backup")
    store.run("db", "restore", out / "backup")
    with Api(store) as api:  # SQLite's side files last as long as a connection does
        api.record(answer())
        assert open_to_others(store.home, *store.home.iterdir(), *out.iterdir()) == []
    assert while_writing == [[], []] and len(list(out.iterdir())) == 7


@pytest.mark.parametrize("by_url", [False, True])
def test_a_home_and_a_store_that_everyone_could_read_are_restricted(site, tmp_path, by_url):
    folder = tmp_path / "elsewhere" if by_url else site.home
    site.database_url = f"sqlite:///{folder}/tutortrace.db" if by_url else ""
    with Api(site) as api:
        api.record(answer())
        files = list(folder.iterdir())
        for file in files:
            file.chmod(0o644)
        folder.chmod(0o755)
        site.run("db", "upgrade")
        assert len(files) == 5 and open_to_others(*files) == []
    assert mode(folder) == (0o755 if by_url else 0o700)  # a URL's folder may hold other things


@pytest.mark.parametrize("shared", [0o770, 0o1777])
def test_a_home_that_is_shared_on_purpose_stays_so(site, shared):
    site.home.mkdir()
    site.home.chmod(shared)
    site.run("db", "upgrade")
    assert mode(site.home) == shared and open_to_others(*site.home.iterdir()) == []


def test_the_root_a_device_and_another_users_folder_are_left_alone(tmp_path, monkeypatch):
    tried = []

    def refuse(path, mode):
        tried.append(path)
        raise PermissionError

    tmp_path.chmod(0o777)
    monkeypatch.setattr(Path, "chmod", refuse)
    for path in (Path("/"), Path(os.devnull), tmp_path):
        permissions.restrict(path)
    assert tried == [tmp_path]
