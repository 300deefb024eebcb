"""Finding wrong answer keys, and how many sound items are flagged on the way."""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import real
from benchmarks.tutoring.classroom import Classroom, Students, real_students, samples_of
from benchmarks.tutoring.teaching import DAILY, School
from tests.support.commands import Site
from tutortrace.schemas import limits
from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.schemas.tutoring import ItemStatistics
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.answers import samples
from tutortrace.serving.tutoring import item_statistics as health
from tutortrace.training.data.learners import Learner
from tutortrace.training.data.simulation import OPENING

FLIPPED, DRAWS, CLASS, WITH_OPTIONS = 0.05, 5, 160, 300
ADAPTIVE_STUDENTS, ADAPTIVE_ANSWERS = 200, 120

Trial = tuple[list[list[StoredAnswer]], set[str]]  # answers, and the items whose keys are flipped


def run(folder: Path) -> None:
    for name in ("dbe_kt22", "statics"):
        items, students, _ = real_students(name)
        _report(f"{name}, all", [_flipped(items, students, draw) for draw in range(DRAWS)])
        classes = (random.Random(draw).sample(students, CLASS) for draw in range(DRAWS))
        trials = [_flipped(items, members, draw) for draw, members in enumerate(classes)]
        _report(f"{name}, classes of {len(trials[0][0])}", trials)
    school = School(Learner, 1)
    for strategy in (school.target, school.learn):
        _report(f"simulated, under {strategy.__name__}", [_adaptive(school, strategy)])
    _options(folder)


def _draw(item_ids: Sequence[str], seed: int) -> set[str]:
    count = round(FLIPPED * len(item_ids))
    return set(np.random.default_rng(seed).choice(item_ids, count, replace=False))


def _flipped(items: list[Item], students: Students, seed: int) -> Trial:
    flipped = _draw([item.item_id for item in items], seed)
    marked = [
        [a._replace(correct=a.correct != (a.item_id in flipped)) for a in answers]
        for answers in students
    ]
    return Classroom(items, marked).earlier, flipped


def _adaptive(school: School, strategy: Callable[..., int]) -> Trial:
    flipped, students = _draw(list(school.room.catalogue), 0), []
    for number in range(ADAPTIVE_STUDENTS):
        learner, student, answers = school.learner(number), school.room.newcomer(), []
        for turn in range(ADAPTIVE_ANSWERS):
            at = OPENING + turn // DAILY * DAY_MS + turn * 30_000
            item = strategy(student, at)
            correct = learner.answer(item, at) != (str(item) in flipped)
            answers.append(Answer(str(item), correct, None, at))
            student = school.room.after(student, answers[-1])
        students.append(answers)
    return school.room.estimated(students), flipped


def _statistics(rows: Sequence[Any]) -> ItemStatistics:
    counts, estimate = health.Counts(len(rows)), health.Difficulty(0, 0, 0)
    return health.statistics("", counts, estimate, health.ItemSample.of(rows))


def _verdicts(trial: Trial) -> Iterator[tuple[bool, bool, bool]]:
    """Yields, for each item with enough answers, whether it is flipped and each rule's flag."""
    students, flipped = trial
    for item_id, rows in samples_of(students).items():
        sample = health.ItemSample.of(rows := rows[: health.SAMPLE])
        if (first := sample.is_first).sum() >= health.MIN_ANSWERS:
            flags = _statistics(rows).flags
            shares = np.array([(row[4] - row[0]) / max(row[3] - 1, 1) for row in rows])[first]
            correct = sample.correct[first]
            correlation = np.corrcoef(correct, shares)[0, 1] if np.ptp(correct) else 0
            yield (
                item_id in flipped,
                "suspect_key" in flags,
                correlation * first.sum() ** 0.5 < -1.3,
            )


def _report(name: str, trials: list[Trial]) -> None:
    """The plain rule flags a correlation with the share right of -1.3 standard errors."""
    flipped, ours, plain = np.array([v for trial in trials for v in _verdicts(trial)]).T
    for label, rows, most in (("flipped keys found", flipped, None), ("sound", ~flipped, 0.01)):
        detail = f"of {rows.sum():,}; the plain rule {plain[rows].mean():.3f}"
        text = f"{name}: {label}" if most is None else "  sound items flagged"
        report(text, ours[rows].mean(), detail, most=most)


def _options(folder: Path) -> None:
    """Marks EdNet's most answered items by their commonest wrong option, one at a time."""
    Site(folder).run("import", real("raw") / "ednet.zip")
    service, cursor, items = Service(Settings(home=folder)), "", []
    while cursor is not None:
        page = service.items.statistics(limits.STATISTICS_PAGE, cursor)
        items, cursor = items + page.items, page.next_cursor
    judged = [item for item in items if item.answers >= health.MIN_ANSWERS and item.likely_key]
    flagged = np.mean(["suspect_key" in item.flags for item in judged])
    keys = {i.item_id: [o.response for o in i.responses if o.share_correct > 0.5] for i in judged}
    kept = np.mean([item.likely_key in keys[item.item_id] for item in judged])
    detail = f"of {len(judged):,}; their own key named for {kept:.3f}"
    report("ednet with options: sound items flagged", flagged, detail, most=0.01)
    verdicts = []
    divided = (item for item in judged if 0 < (item.share_correct or 0) < 1)
    for item in sorted(divided, key=lambda item: -item.answers)[:WITH_OPTIONS]:
        key = keys[item.item_id][0]
        wrong = next(option.response for option in item.responses if option.response != key)
        with service.worker.database.read() as connection:
            rows = samples.of_item(connection, item.item_id, health.SAMPLE)
        verdict = _statistics([(row.response == wrong, *row[1:]) for row in rows])
        verdicts.append(("suspect_key" in verdict.flags, verdict.likely_key == key))
    flagged, named = np.mean(verdicts, axis=0)
    report("  wrong keys found", flagged, f"the true key named for {named:.2f}")
