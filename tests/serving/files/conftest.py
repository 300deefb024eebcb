import tempfile
from pathlib import Path

import pytest

from tutortrace.schemas import clock
from tutortrace.schemas.records import Answer
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions

CASES = Path(__file__).parent / "cases"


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


def outcomes(log):
    """Triples of a student id, an item id and the score or else the outcome."""
    return [(s, a.item_id, a.correct if a.score is None else a.score) for s, a in answers_of(log)]


def skills_of(log):
    return {item_id: item.skills for item_id, item in log.catalogue({}).items()}


def times_of(log):
    return [clock.to_iso(answer.timestamp)[:16] for _, answer in answers_of(log)]
