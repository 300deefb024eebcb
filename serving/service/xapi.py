"""Receiving xAPI statements."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from tutortrace.schemas import api, clock, limits
from tutortrace.schemas.errors import NotFoundError, TutorTraceError
from tutortrace.schemas.records import Item
from tutortrace.serving.files.statements import StatementReader, event_id
from tutortrace.serving.files.values.json_values import parse_json
from tutortrace.serving.service.answers import AnswerService
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.store.answers import pending_voids
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.worker import Worker

RESEND_MS = 3_600_000  # the clock hour within which a bare statement's twin is a resend


@dataclass(frozen=True)
class StatementReceipt:
    ids: list[str]
    outcomes: Counter[str]  # stored, duplicate, voiding, ignored, invalid or rejected
    problem: str | None  # of the first that was invalid or rejected


class StatementService(ServicePart):
    def __init__(self, worker: Worker, answers: AnswerService) -> None:
        super().__init__(worker)
        self._answers = answers

    def receive(self, body: bytes, statement_id: str | None = None) -> StatementReceipt:
        """Takes a statement or an array, or with `statement_id` one statement.

        Only a malformed body raises. Senders retry a refused request for ever, so a statement that
        cannot be taken is counted and dropped.
        """
        reader = StatementReader(cache(self.stored_id), occasion=clock.now() // RESEND_MS)
        read = [reader.read(value) for value in _parse_body(body, statement_id)]
        answers = [statement.answer for statement in read if statement.answer]
        voids = [statement.voids for statement in read if statement.voids]
        problems = [statement.problem for statement in read if statement.problem]
        outcomes = Counter(voiding=len(voids), invalid=len(problems))
        outcomes["ignored"] = len(read) - len(answers) - len(voids) - len(problems)
        if answers:
            self._fill_catalogue([statement.item for statement in read if statement.item])
            receipt = self._answers.record(answers)
            outcomes.update(stored=receipt.stored, duplicate=receipt.duplicates)
            outcomes["rejected"] = len(receipt.rejected)
            problems += [rejected.detail for rejected in receipt.rejected]
        self.void(voids, among=voids + [statement.id for statement in read if statement.answer])
        return StatementReceipt([s.id for s in read], +outcomes, next(iter(problems), None))

    def void(self, statement_ids: Sequence[str], among: Sequence[str] | None = None) -> None:
        """Voids these statements' answers, now or on arrival, and those that have since arrived.

        `among` limits the search for the latter. A void and its answer each look for the other
        after their own commit, so one finds the other however they race.
        """
        if statement_ids:
            with self.database.write() as connection:
                pending_voids.add_voids(connection, statement_ids)
        with self.database.read() as connection:
            due = pending_voids.due_voids(connection, among)
        for answer in due:
            if not answer.void:
                with suppress(NotFoundError):  # the student has just been erased
                    self._answers.amend(
                        api.Amendment(
                            student_id=answer.student_id, event_id=answer.event_id, void=True
                        )
                    )
        if due:
            with self.database.write() as connection:
                pending_voids.remove_voids(connection, [answer.event_id for answer in due])

    def _fill_catalogue(self, items: list[Item]) -> None:
        """Most requests say nothing new, and so need not wait for the catalogue's lock."""
        known = self.worker.view().catalogue
        new = [
            item
            for item in items
            if item.item_id not in known
            or item.model_fields_set - known[item.item_id].model_fields_set
        ]
        if new:
            with self.database.write() as connection:
                catalogue.fill(connection, new)


def _parse_body(body: bytes, statement_id: str | None) -> list[Any]:
    def malformed(reason: str) -> TutorTraceError:
        return TutorTraceError(reason, code="invalid_request")

    try:
        value = parse_json(body.decode("utf-8-sig"))
    except ValueError as error:
        raise malformed(f"The body cannot be read as JSON in UTF-8: {error}.") from None
    if statement_id is not None:
        if not isinstance(value, dict):
            raise malformed("The body must be one statement.")
        if event_id(str(value.get("id") or statement_id)) != event_id(statement_id):
            raise malformed("The statement's id is not statementId.")
        return [value | {"id": statement_id}]
    if not isinstance(value, dict | list):
        raise malformed("The body must be a statement or an array of them.")
    if isinstance(value, list) and len(value) > limits.BATCH:
        raise malformed(f"A request holds at most {limits.BATCH:,} statements.")
    return value if isinstance(value, list) else [value]
