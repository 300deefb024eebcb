"""A small tutor: placement, learning, a break and review, against `make demo` or any service.

Usage: python examples/tutoring_session.py [URL], with a key in TUTORTRACE_KEY if one is needed.
An app would keep `Tutor`, put a person in place of `Pupil`, and leave the times to the service.
"""

import os
import random
import sys
import time
import uuid
from collections import Counter

from tutortrace.client import Client, Interaction
from tutortrace.schemas.tutoring import Recommendation, Strategy

DAY_MS, ANSWER_MS = 86_400_000, 20_000
BREAK_DAYS = 200


class Pupil:
    """Starts as the service expects, and gets better at what they practise."""

    def __init__(self) -> None:
        self.dice = random.Random(0)
        self.practice: Counter[str | None] = Counter()

    def answer(self, item: Recommendation) -> bool:
        miss = (1 - item.probability) * 0.7 ** self.practice[item.skill]
        self.practice[item.skill] += 1
        return self.dice.random() > miss


class Tutor:
    """Keeps nothing about the student: the service works it all out from their answers."""

    def __init__(self, client: Client, student_id: str, now: int) -> None:
        self.client, self.student_id, self.now = client, student_id, now

    def session(self, pupil: Pupil, strategy: Strategy, turns: int) -> None:
        print(f"\n{strategy.capitalize()}")
        for _ in range(turns):
            advice = self.client.recommend(self.student_id, k=1, strategy=strategy, at=self.now)
            if not advice.items:
                print(f"  Nothing to ask: {advice.empty_reason}.")
                return
            if advice.placed:
                print("  Placed.")
                return
            item = advice.items[0]
            correct = pupil.answer(item)
            self.record(item, correct)
            outcome = "right" if correct else "wrong"
            print(f"  {item.item_id:<14} {item.skill or '':<16} {item.reason:<18} {outcome}")

    def record(self, item: Recommendation, correct: bool) -> None:
        self.now += ANSWER_MS
        answer = Interaction(
            student_id=self.student_id,
            item_id=item.item_id,
            correct=correct,
            timestamp=self.now,
            elapsed_ms=ANSWER_MS,
        )
        for rejected in self.client.record([answer]).rejected:
            print(f"  Not stored: {rejected.detail}")

    def show_progress(self) -> None:
        print("\nProgress")
        for s in self.client.mastery(self.student_id, at=self.now).skills:
            if s.status != "unseen":
                figures = f"level {s.level:.0%}, chance of success {s.mastery:.0%}"
                days = s.review_at and max(s.review_at - self.now, 0) / DAY_MS
                due = f", review in {days:.0f} days" if days else ""
                print(f"  {s.skill:<16} {s.status:<11} {figures}{due}")


def play(client: Client) -> None:
    # The story begins in the past, so that the break is over by today.
    began = int(time.time() * 1000) - (BREAK_DAYS + 1) * DAY_MS
    tutor, pupil = Tutor(client, f"example-{uuid.uuid4().hex[:8]}", began), Pupil()
    tutor.session(pupil, "placement", turns=40)
    tutor.session(pupil, "learn", turns=30)
    tutor.show_progress()
    print(f"\n{BREAK_DAYS} days pass.")
    tutor.now += BREAK_DAYS * DAY_MS
    tutor.show_progress()
    tutor.session(pupil, "review", turns=10)
    tutor.show_progress()


if __name__ == "__main__":
    url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
    with Client(url, os.environ.get("TUTORTRACE_KEY")) as client:
        play(client)
