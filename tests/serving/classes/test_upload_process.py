"""An upload's process has a limit on its memory, and ends with its worker."""

import gzip
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.api import Api
from tests.support.commands import Server
from tests.support.programs import eventually
from tutortrace.serving.files import memory
from tutortrace.serving.files.values import cells
from tutortrace.serving.store.database import backend_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

QUIZ = b"student_id,item_id,correct\nada,q,1\n"


def test_a_small_file_that_takes_much_memory_is_refused(site):
    bomb = gzip.compress(b"[" + b"{}," * 10_000_000 + b"{}]", compresslevel=1)
    with Api(site) as api:
        refusal = api.upload(bomb, "quiz.json.gz", status=422, dry_run=True)
        assert refusal["code"] == "upload_too_large" and "too much memory" in refusal["detail"]
        assert api.upload(QUIZ)["stored"] == 1
    assert list((site.home / "scratch").glob("*/")) == []


def test_duckdb_keeps_within_the_limit_which_ends_with_its_block(tmp_path):
    with memory.memory_limit(2**29), memory.memory_limit(2**31):  # the lower one holds
        query = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
        assert cells.connect(tmp_path).execute(query).fetchall()[0][0] < 2**29
        with pytest.raises(MemoryError):
            bytes(2**30)
    assert len(bytes(2**30)) == 2**30


def holders(file):
    """Returns the processes that have this file open."""
    process_ids = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(link.readlink() == file for link in (process / "fd").iterdir()):
                process_ids.add(int(process.name))
    return process_ids


def test_an_uploads_process_ends_when_its_worker_is_killed(site):
    file = site.home / "tutortrace.db"
    with Server(site, "--no-auth") as server, ThreadPoolExecutor(1) as pool:
        with backend_of(f"sqlite:///{file}").write():  # which keeps the upload waiting
            pool.submit(server.http.post, "/v1/imports?name=quiz.csv", content=QUIZ)
            (upload,) = eventually(lambda: holders(file) - {os.getpid(), server.process.pid})
            os.kill(server.process.pid, signal.SIGKILL)
        try:
            eventually(lambda: upload not in holders(file), 20)
        finally:
            if upload in holders(file):
                os.kill(upload, signal.SIGKILL)
    assert site.json("export", "stored.csv") == {"count": 0}
