"""How far the live model strays from a replay, and a bundle from a second dose (real data)."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.data import real
from benchmarks.harness import report
from tutortrace.schemas.api import Amendment, PredictRequest
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.live.beliefs import NO_BELIEFS
from tutortrace.serving.model.live.evidence import Evidence
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.replay import LearningReplay
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.training.data.cohort import Cohort
from tutortrace.training.data.live_fit import LiveFit

SHARE, SAMPLE = 0.02, 50  # of the answers that are changed; students and items that are compared


def run(folder: Path) -> None:
    for name in ("forget_se", "algebra05", "ednet"):
        data = real(f"by_time/{name}")
        log = Log(data / "past.csv.gz", folder / name, ReadOptions(), data / "items.csv")
        report(f"{name}: mean change from learning the training log again", _second_dose(log))
        if name != "ednet":
            _changes(Service(Settings(home=folder / name / "home", database_url=None)), log)


def _second_dose(log: Log) -> float:
    """Of a newcomer's predictions, between a bundle's prior alone and with its own log stored."""
    everyone = Cohort.everyone(log)
    fit = LiveFit.of(everyone, log.catalogue({}))
    model = LiveModel(fit.prior(), fit.items)
    before = estimates.probability(model.predict(NO_BELIEFS, model.rows.add(log.item_ids), 0))
    replay = LearningReplay.of(model, log.item_ids, everyone.histories())
    learned = (replay.evidence(replay.estimated(history)) for history in everyone.histories())
    model.set_weight_evidence(sum(learned, Evidence.none(len(log.item_ids))).weights)
    after = estimates.probability(model.predict(NO_BELIEFS, model.rows.add(log.item_ids), 0))
    return float(np.abs(after - before).mean())


def _changes(service: Service, log: Log) -> None:
    service.imports.store(log)
    random, rows = np.random.default_rng(0), [row[1:] for row in service.maintenance.all_answers()]
    students, items = (
        random.choice(ids, SAMPLE).tolist() for ids in (log.student_ids, log.item_ids)
    )
    at = max(row[4] for row in rows)
    requests = [PredictRequest(student_id=student, item_ids=items, at=at) for student in students]

    def some() -> list[tuple]:
        return [
            rows[n] for n in random.choice(len(rows), min(300, round(SHARE * len(rows))), False)
        ]

    def predicted() -> np.ndarray:
        results = service.predictions.predict(requests)
        return np.array([[p.probability for p in result.predictions] for result in results])

    def correct() -> None:
        for student, *fields in some():
            old = Answer._make(fields)
            service.answers.amend(
                Amendment(student_id=student, event_id=old.event_id, correct=not old.correct)
            )

    def late() -> None:
        service.answers.record(
            [
                Interaction(student_id=s, item_id=item, correct=right, timestamp=moment + 1)
                for s, item, right, _, moment, *_ in some()
            ]
        )

    def erase() -> None:
        for student in log.student_ids[::10]:
            service.students.erase(student)

    changes: dict[str, Callable[[], None]] = {
        f"{len(some())} corrected answers": correct,
        f"{len(some())} late answers": late,
        "a tenth of the students erased": erase,
    }
    for name, change in changes.items():
        change()
        approximate = predicted()
        service.maintenance.relearn()
        gaps = np.abs(predicted() - approximate)
        report(f"  {name}: mean gap to a replay", gaps.mean(), f"largest {gaps.max():.3f}")
