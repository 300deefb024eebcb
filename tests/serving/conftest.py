import pytest

from tests.support.replays import read_log


@pytest.fixture
def answers(simulated):
    """Five students who work at the same time and after the course, also on unheard-of items."""
    students = {f"sim-student-{n}" for n in range(5)}
    rows = [row for row in read_log(simulated / "answers.csv") if row["student_id"] in students]
    start = {row["student_id"]: row["timestamp"] for row in reversed(rows)}
    for number, row in enumerate(rows):
        row["timestamp"] += 1_750_000_000_000 - start[row["student_id"]]
        if number % 7 == 0:
            row["item_id"] = f"new-{row['item_id']}"[:-1]
    return rows
