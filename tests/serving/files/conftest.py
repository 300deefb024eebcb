import tempfile
from pathlib import Path

import pytest

from tutortrace.schemas.records import Answer
from tutortrace.serving.files.log import Log
from tutortrace.serving.files.options import ReadOptions


@pytest.fixture
def load(tmp_path):
    """Reads a file, or text or bytes that it first saves under `name`."""

    def load(content, name="log.csv", items=None, **options):
        if not isinstance(content, Path):
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
            content = Path(name)
        return Log(content, Path(tempfile.mkdtemp(dir=tmp_path)), ReadOptions(**options), items)

    return load


def answers_of(log):
    """Pairs of a student id and an answer, in history order."""
    rows = log.db.execute(
        f"SELECT student, {', '.join(Answer._fields)} FROM answers ORDER BY rowid"
    )
    return [(log.student_ids[row[0]], Answer(*row[1:])) for row in rows.fetchall()]
