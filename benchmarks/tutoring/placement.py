"""Ten answers chosen by `placement` against random ones, and where it leaves simulated students."""

from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.tutoring.classroom import Classroom, Students, real_students, samples_of
from tutortrace.schemas.records import Answer, Item
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.students.state import Student
from tutortrace.serving.tutoring.knowledge import Knowledge
from tutortrace.serving.tutoring.lessons import Lessons
from tutortrace.serving.tutoring.placement import Discriminations, is_placed, placement

CHOSEN, RANDOM = 10, 15
ROUNDS = 12  # for each student, each with other items kept back to be predicted
AT = 0
CHAIN, STUDENTS = 10, 330  # simulated
GUESSES_AND_SLIPS = (0.2, 0.1), (0.25, 0.15), (0.33, 0.1)


def run(folder: Path) -> None:
    for guess, slip in GUESSES_AND_SLIPS:
        on_a_chain(guess, slip, 12)
    on_a_chain(*GUESSES_AND_SLIPS[0], 1)
    for name in ("forget_se", "statics"):
        items, training, held_out = real_students(name)
        compare(name, Classroom(items, training), held_out)


def on_a_chain(guess: float, slip: float, size: int) -> None:
    """Each student knows the first so many skills, from none to all. Each has `size` items."""
    items = [Item(item_id=f"{s}-{n}", skills=[str(s)]) for s in range(CHAIN) for n in range(size)]
    needs = {str(skill): [str(skill - 1)] for skill in range(1, CHAIN)}
    room, random = Classroom(items, [[Answer("0-0", True)]], needs), np.random.default_rng(1)
    discriminations, lengths, near = Discriminations(lambda *_: ()), [], []
    for known in np.arange(STUDENTS) % (CHAIN + 1):
        student = room.newcomer()
        while True:
            candidates = room.candidates(student, AT, strategy="placement")
            knowledge = Knowledge(student.state, room.policy(AT))
            if is_placed(candidates, knowledge):
                break
            (item,) = placement(candidates, knowledge, discriminations)
            right = random.random() < (1 - slip if int(item.skill) < known else guess)
            student = room.after(student, Answer(item.item_id, right))
        first = Lessons(room.candidates(student, AT, strategy="learn"), room.policy(AT)).learn()
        near.append(abs((int(first[0].skill) if first else CHAIN) - known) <= 1)
        lengths.append(student.state.answers)
    detail = f"placed after {np.mean(lengths):.1f} answers, and {max(lengths)} at most"
    report(
        f"{size} items, guess {guess}, slip {slip}: starts within one skill",
        np.mean(near),
        detail,
        least=0.9,
    )


def compare(name: str, room: Classroom, students: Students, rounds: int = ROUNDS) -> None:
    samples, random = samples_of(room.earlier), np.random.default_rng(0)
    discriminations = Discriminations(lambda item_id, count: samples[item_id][:count])
    first_attempts = [{a.item_id: a.correct for a in reversed(answers)} for answers in students]
    most = max(map(len, first_attempts))
    first_attempts = [correct for correct in first_attempts if len(correct) > most / 2]

    def answered(student: Student, correct: dict[str, bool], item_id: str) -> Student:
        return room.after(student, Answer(item_id, correct[item_id]))

    outcomes, predictions = [], {"chosen": [], CHOSEN: [], RANDOM: []}
    for correct in first_attempts * rounds:
        shuffled = random.permutation(sorted(correct)).tolist()
        held_out, pool = shuffled[: len(correct) // 4], shuffled[len(correct) // 4 :]
        outcomes += [correct[item_id] for item_id in held_out]
        student = room.newcomer()
        for _ in range(CHOSEN):
            candidates = room.candidates(student, AT, strategy="placement", item_ids=pool)
            (item,) = placement(
                candidates, Knowledge(student.state, room.policy(AT)), discriminations
            )
            student = answered(student, correct, item.item_id)
        predictions["chosen"] += room.predict(student, held_out, AT)
        student = room.newcomer()
        for number, item_id in enumerate(pool[:RANDOM], 1):
            student = answered(student, correct, item_id)
            if number in predictions:
                predictions[number] += room.predict(student, held_out, AT)
    chosen, few, many = (measure(np.array(outcomes), np.array(p)) for p in predictions.values())
    detail = f"ten random: {few.auc:.4f}; {len(first_attempts)} students"
    report(f"{name}: AUC after ten chosen", chosen.auc or 0, detail, least=round(many.auc or 0, 4))
    detail = f"ten random: {few.log_loss:.4f}"
    report("  log loss", chosen.log_loss, detail, most=round(many.log_loss, 4))
