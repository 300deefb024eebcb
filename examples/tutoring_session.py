"""A tutoring session with a simulated student, against `make demo` or any running service.

Usage: python examples/tutoring_session.py [URL], with a key in TUTORTRACE_KEY if one is needed.
"""

import os
import random
import sys

from tutortrace.client import Client, Interaction

STUDENT, TURNS = "example-student", 12


def play(client: Client) -> None:
    dice = random.Random(0)
    before = {s.skill: s.mastery for s in client.mastery(STUDENT).skills}
    missed = None
    for _ in range(TURNS):
        # After a miss, another like it. Otherwise, whatever is nearest a 70% chance.
        advice = client.recommend(STUDENT, k=1, similar_to=missed).items
        if not advice:
            print("Nothing is left to practise.")
            break
        item = advice[0]
        correct = dice.random() < item.probability  # a real app shows the item here
        answer = Interaction(student_id=STUDENT, item_id=item.item_id, correct=correct)
        for rejected in client.record([answer]).rejected:
            print(f"Not stored: {rejected.detail}")
        outcome = "right" if correct else "wrong"
        print(f"{item.item_id:<14} {item.probability:.0%} {item.reason:<19} {outcome}")
        missed = None if correct else item.item_id
    for skill in client.mastery(STUDENT).skills:
        if skill.attempts:
            print(f"{skill.skill}: mastery {before[skill.skill]:.0%} to {skill.mastery:.0%}")


if __name__ == "__main__":
    url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
    with Client(url, os.environ.get("TUTORTRACE_KEY")) as client:
        play(client)
