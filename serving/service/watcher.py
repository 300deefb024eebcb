"""Gives each new answer to the watches of the store, of its key and of its student's classes.

All that they know is in the store, so any worker may take the next turn. Windows are cut by count,
so what is raised does not depend on how often this runs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.stored import credit_of
from tutortrace.serving.engine.worker import Worker
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import numbered
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.service.part import OperatorPart
from tutortrace.serving.store import watches
from tutortrace.serving.store.students import classes
from tutortrace.serving.store.watches import Arrival, Cursor
from tutortrace.serving.tutoring import alerts

AT_ONCE, SPAN = 5000, 50_000  # answers that a step takes, and numbers that it looks through
STEPS = 10  # of one call
PATIENCE_POLLS = 10  # that fewer answers than a window's wait


class Subject(NamedTuple):
    """A key, a class, or with neither the store."""

    key_id: str | None = None
    class_number: int | None = None

    @property
    def name(self) -> str:
        return f"{self.key_id or ''}/{self.class_number or ''}"


class Changes(NamedTuple):
    watches: list[dict[str, Any]]
    alerts: list[dict[str, Any]]
    ended: list[int]


class Watcher(OperatorPart):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        # The stored cursor, and how far past it there is only imported history.
        self._passed: tuple[Cursor, Cursor] | None = None

    def poll(self) -> None:
        """A serving worker calls this. It writes nothing while history is being imported."""
        for _ in range(STEPS):
            if not self._step(is_patient=True):
                return

    def catch_up(self) -> None:
        for _ in range(STEPS):
            if not self._step(is_patient=False):
                return

    def _step(self, is_patient: bool) -> bool:
        """Returns whether there may be more to do."""
        with self.database.read() as connection:
            stored, passed = watches.cursor(connection), self._passed
            after = watches.place_of(
                connection, passed[1] if passed and passed[0] == stored else stored
            )
            if (first := watches.next_number(connection, after)) is None:
                return False
            end = watches.committed_until(connection, after, first + SPAN)
            if end < first:
                return False
            new = watches.arrivals(connection, after, end, AT_ONCE)
            end = new[-1].id if len(new) == AT_ONCE else end
            moved = Cursor(*watches.last_answer(connection, end), clock.now())
            if is_patient and not new:
                self._passed = stored, moved
                return True
            waited = abs(moved.moved_at - stored.moved_at) / 1000 / self.settings.poll_seconds
            if is_patient and moved.answer - after < alerts.WINDOW and waited < PATIENCE_POLLS:
                return False
            changes, predictor = Changes([], [], []), self.worker.caches.predictor
            # An import stores student by student, so their own times put its answers in order.
            new.sort(key=lambda answer: (answer.received_at, answer.moment))
            by_subject = _by_subject(connection, new)
            rows = watches.of_subjects(connection, [subject.name for subject in by_subject])
            for subject, answers in by_subject.items():
                _advance(connection, predictor, subject, rows.get(subject.name), answers, changes)
        with self.database.write() as connection:
            if watches.move_cursor(connection, stored, moved):
                watches.save(connection, changes.watches)
                watches.save_alerts(connection, changes.alerts, changes.ended)
        return True


def _by_subject(connection: sa.Connection, answers: list[Arrival]) -> dict[Subject, list[Arrival]]:
    numbers = classes.numbers_by_student(connection, {answer.student_id for answer in answers})
    by_key, by_class = defaultdict(list), defaultdict(list)
    for answer in answers:
        if answer.key_id:
            by_key[answer.key_id].append(answer)
        for number in numbers.get(answer.student_id, ()):
            if answer.owner in (None, number):
                by_class[number].append(answer)
    return {
        Subject(): answers,
        **{Subject(key_id=key_id): its for key_id, its in by_key.items()},
        **{Subject(class_number=number): its for number, its in by_class.items()},
    }


def _advance(
    connection: sa.Connection,
    predictor: Predictor,
    subject: Subject,
    row: Any,
    new: list[Arrival],
    changes: Changes,
) -> None:
    """Judges each window that the new answers complete, and adds the outcome to `changes`."""
    saved: dict[str, Any] = {"pending": b"", "figures": b"", "last_window": 0}
    saved |= row._asdict() if row else {}
    pending = np.frombuffer(saved["pending"], "<i8").tolist()
    if len(pending) + len(new) < alerts.WINDOW:
        pending += [answer.id for answer in new]
    else:
        # They are read again, since some may have been amended, erased or replaced meanwhile.
        earlier = watches.by_number(connection, set(pending) - {answer.id for answer in new})
        earlier.sort(key=lambda answer: (answer.received_at, answer.moment, answer.id))
        answers = _by_subject(connection, earlier).get(subject, []) + new
        pending = _judge(connection, predictor, subject, saved, answers, changes)
    saved["pending"] = np.array(pending, "<i8").tobytes()
    changes.watches.append(saved | subject._asdict() | {"subject": subject.name})


def _judge(
    connection: sa.Connection,
    predictor: Predictor,
    subject: Subject,
    saved: dict[str, Any],
    answers: list[Arrival],
    changes: Changes,
) -> list[int]:
    """Updates `saved`, and returns the numbers of the answers that are left over."""
    held = {row.code: row._asdict() for row in watches.alerts_of(connection, [subject.name])}
    watch = alerts.Watch(
        np.frombuffer(saved["figures"], "<f8").reshape(-1, len(alerts.FIGURES), 2),
        {c: alerts.Held(*(row[f.name] for f in fields(alerts.Held))) for c, row in held.items()},
    )
    while length := alerts.window_length([a.student for a in answers[: alerts.LONGEST_WINDOW]]):
        window, answers = answers[:length], answers[length:]
        earlier_logits = partial(_earlier_logits, connection, window, held.get("accuracy", {}))
        watch.judge(_columns(window, predictor), predictor.expected_auc, earlier_logits)
        ended = [held.pop(code) for code in held.keys() - watch.held.keys()]
        changes.ended.extend(row["id"] for row in ended if "id" in row)
        first = min(answer.id for answer in window)
        for code, alert in watch.held.items():
            held.setdefault(code, {}).update(asdict(alert))
            if "subject" not in held[code]:
                held[code] |= {
                    "subject": subject.name,
                    "since": window[0].received_at,
                    # The fault may have begun unnoticed in the window before.
                    "sound_before": saved["last_window"] or first,
                    "sender": _main_sender(answer.key_id for answer in window),
                }
        saved["last_window"] = first
    saved["figures"] = watch.figures.astype("<f8").tobytes()
    changes.alerts.extend(held.values())
    return [answer.id for answer in answers]


def _main_sender(key_ids: Iterable[str | None]) -> str | None:
    counts = Counter(key_ids)
    ((key_id, count),) = counts.most_common(1)
    return key_id if key_id and count > 0.9 * counts.total() else None


def _columns(window: list[Arrival], predictor: Predictor) -> alerts.Window:
    items = numbered([answer.item_id for answer in window])
    item = np.array([items[answer.item_id] for answer in window])
    estimated = estimates.unpack([answer.estimate for answer in window])
    return alerts.Window(
        student=np.array([answer.student for answer in window]),
        item=item,
        correct=np.array([answer.correct for answer in window], float),
        credit=np.array([credit_of(a.correct, a.score, a.hints) for a in window]),
        probability=estimates.probability(estimated),
        easiness=estimated[:, estimates.EASINESS],
        unknown=np.array([item_id not in predictor.catalogue for item_id in items], float)[item],
    )


def _earlier_logits(
    connection: sa.Connection, window: list[Arrival], alert: dict[str, Any]
) -> np.ndarray:
    """Predicts each answer by its item's easiness and its student's ability before the alert."""
    parts = []
    for name, column in (("item_id", estimates.EASINESS), ("student", estimates.ABILITY)):
        ids = [getattr(answer, name) for answer in window]
        last = watches.last_estimates(
            connection, name, set(ids), alert["sound_before"], alert["since"]
        )
        known = dict(zip(last, estimates.unpack([*last.values()])[:, column], strict=True))
        parts.append([known.get(one, np.nan) / estimates.SCALE for one in ids])
    return alerts.sum_of_known(*np.array(parts))
