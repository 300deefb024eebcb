"""Ten answers chosen by `placement` against random ones, on real held-out students."""

from pathlib import Path

import numpy as np

from benchmarks.classroom import Classroom, Students, real_students, samples_of
from benchmarks.harness import report
from tutortrace.schemas.records import Answer
from tutortrace.serving.inference.metrics import measure
from tutortrace.serving.students.cache import Student
from tutortrace.serving.tutoring.placement import Discriminations, placement

CHOSEN, RANDOM = 10, 15
ROUNDS = 12  # for each student, each with other items kept back to be predicted
AT = 0


def run(folder: Path) -> None:
    for name in ("forget_se", "statics"):
        items, training, held_out = real_students(name)
        compare(name, Classroom(items, training), held_out)


def compare(name: str, room: Classroom, students: Students, rounds: int = ROUNDS) -> None:
    samples, random = samples_of(room.earlier), np.random.default_rng(0)
    discriminations = Discriminations(lambda item_id, count: samples[item_id][:count])
    firsts = [{a.item_id: a.correct for a in reversed(answers)} for answers in students]
    most = max(map(len, firsts))
    firsts = [own for own in firsts if len(own) > most / 2]

    def answered(student: Student, own: dict[str, bool], item_id: str) -> Student:
        return room.after(student, Answer(item_id, own[item_id]))

    outcomes, predictions = [], {"chosen": [], CHOSEN: [], RANDOM: []}
    for own in firsts * rounds:
        shuffled = random.permutation(sorted(own)).tolist()
        others, pool = shuffled[: len(own) // 4], shuffled[len(own) // 4 :]
        outcomes += [own[item_id] for item_id in others]
        student = room.newcomer()
        for _ in range(CHOSEN):
            candidates = room.candidates(student, AT, strategy="placement", item_ids=pool)
            (item,) = placement(candidates, discriminations)
            student = answered(student, own, item.item_id)
        predictions["chosen"] += room.predict(student, others, AT)
        student = room.newcomer()
        for number, item_id in enumerate(pool[:RANDOM], 1):
            student = answered(student, own, item_id)
            if number in predictions:
                predictions[number] += room.predict(student, others, AT)
    ours, few, many = (measure(np.array(outcomes), np.array(p)) for p in predictions.values())
    detail = f"ten random: {few.auc:.4f}; {len(firsts)} students"
    report(f"{name}: AUC after ten chosen", ours.auc or 0, detail, least=round(many.auc or 0, 4))
    detail = f"ten random: {few.log_loss:.4f}"
    report("  log loss", ours.log_loss, detail, most=round(many.log_loss, 4))
