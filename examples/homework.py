"""From a test on Friday to tonight's homework, against `make demo` or any service.

Usage: python examples/homework.py STUDENT SKILL [URL], with any key in TUTORTRACE_KEY.
It stores nothing.
"""

import os
import sys
import time
from itertools import islice

from tutortrace.client import Client

DAY_MS = 86_400_000


def plan(client: Client, student_id: str, skill: str) -> None:
    test = [item.item_id for item in islice(client.items(skill=skill), 10)]
    if not test:
        sys.exit(f"No item has the skill {skill!r}.")
    friday = int(time.time() * 1000) + 4 * DAY_MS
    forecast = client.forecast(student_id, test, at=friday, pass_mark=0.6, grouped=True)
    print(f"Expected {forecast.expected:.0%}, between {forecast.low:.0%} and {forecast.high:.0%}.")
    print(f"The chance to pass is {forecast.p_pass:.0%}.")

    goal = [practice.skill for practice in forecast.practise] or [skill]
    homework = client.recommend(
        student_id, 6, strategy="learn", goal=goal, max_per_skill=2, exclude=test
    )
    print("\nHomework" if homework.items else f"\nNo homework: {homework.empty_reason}.")
    for item in homework.items:
        print(f"  {item.item_id:<14} {item.skill}, for {item.for_skill}")

    hardest = min(client.predict(student_id, test).predictions, key=lambda p: p.probability)
    print(f"\nLike {hardest.item_id} ({hardest.probability:.0%}), but easier")
    easier = client.recommend(student_id, 3, similar_to=hardest.item_id, easier=True, exclude=test)
    for item in easier.items:
        print(f"  {item.item_id:<14} {item.probability:.0%}, similarity {item.similarity:.2f}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    url = sys.argv[3] if len(sys.argv) > 3 else "http://127.0.0.1:8000"
    with Client(url, os.environ.get("TUTORTRACE_KEY")) as client:
        plan(client, sys.argv[1], sys.argv[2])
