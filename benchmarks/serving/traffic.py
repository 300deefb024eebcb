"""Callers for the soak. They repeat a request until it is acknowledged, and then record it."""

import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import httpx

ITEMS = [f"sim-item-{number}" for number in range(40)]
OPENING = 1_750_000_000_000  # after the training answers, so the live model learns from these
PATIENCE_SECONDS = 300
PAUSE_SECONDS = 0.1
Row = dict[str, Any]


@dataclass
class Ledger:
    """What the store must hold. Each student's entries are changed by one thread only."""

    answers: dict[str, dict[str, Row]] = field(default_factory=dict)  # by student and event
    erased: list[str] = field(default_factory=list)
    statuses: list[int] = field(default_factory=list)
    done: list[str] = field(default_factory=list)  # the kind of each acknowledged change
    serial: "count[int]" = field(default_factory=count)

    def new_answer(self, student: str, draw: random.Random) -> Row:
        """No two share a time, so a replay has one order. One in ten is dated an hour back."""
        number = next(self.serial)
        late = 3_600_500 if draw.random() < 0.1 else 0
        return {
            "student_id": student,
            "item_id": draw.choice(ITEMS),
            "correct": draw.random() < 0.65,
            "timestamp": OPENING + 1000 * number - late,
            "event_id": f"e{number}",
        }

    def add(self, rows: list[Row]) -> None:
        for row in rows:
            self.answers.setdefault(row["student_id"], {})[row["event_id"]] = row

    def expected(self) -> Counter[tuple[str, str, str, bool]]:
        rows = (row for answers in self.answers.values() for row in answers.values())
        return Counter(compared_fields(row) for row in rows if not row.get("void"))


def compared_fields(row: Row) -> tuple[str, str, str, bool]:
    return row["student_id"], row["event_id"], row["item_id"], row["correct"]


class Caller:
    def __init__(self, url: str, ledger: Ledger, seed: int) -> None:
        self.ledger, self.draw = ledger, random.Random(seed)
        # A new connection for each request, so that both workers get some.
        self.http = httpx.Client(
            base_url=f"{url}/v1/", headers={"Connection": "close"}, timeout=60, trust_env=False
        )

    def insist(self, method: str, route: str, **options: Any) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                reply = self.http.request(method, route, **options)
            except httpx.TransportError:
                self.ledger.statuses.append(0)
            else:
                self.ledger.statuses.append(reply.status_code)
                if reply.status_code < 500:
                    return reply.raise_for_status().json()
            time.sleep(2 * PAUSE_SECONDS)
        raise TimeoutError(f"{route} was not served for {PATIENCE_SECONDS} s")

    def erase(self, student: str) -> None:
        self.insist("DELETE", "students", params={"student_id": student})
        self.ledger.erased.append(student)
        self.ledger.done.append("erasures")
        if gone := list(self.ledger.answers.pop(student, {}).values()):
            resent = {name: value for name, value in gone[0].items() if name != "void"}
            self.insist("POST", "interactions", json={"interactions": [resent]})

    def study(self, stop: threading.Event) -> None:
        """Plays a small class, in which students leave or are erased, and new ones join."""
        ledger, draw = self.ledger, self.draw
        students = [f"student-{next(ledger.serial)}." for _ in range(4)]
        while not stop.wait(PAUSE_SECONDS):
            place, chance = draw.randrange(len(students)), draw.random()
            student = students[place]
            answers = ledger.answers.get(student)
            if answers and chance < 0.03:
                if chance < 0.015:
                    self.erase(student)
                students[place] = f"student-{next(ledger.serial)}."
            elif answers and chance < 0.2:
                event_id = draw.choice(list(answers))
                change = {"correct": draw.random() < 0.5, "void": draw.random() < 0.3}
                body = {"student_id": student, "event_id": event_id, **change}
                self.insist("POST", "interactions/amend", json=body)
                answers[event_id] = answers[event_id] | change
                ledger.done.append("amendments")
            elif chance < 0.4:  # which fills the workers' caches
                self.insist("POST", "predict", json={"student_id": student, "item_ids": ITEMS[:3]})
            else:
                rows = [ledger.new_answer(student, draw) for _ in range(draw.randint(1, 3))]
                self.insist("POST", "interactions", json={"interactions": rows})
                ledger.add(rows)
                ledger.done.append("writes")
