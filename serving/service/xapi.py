"""Receiving xAPI statements."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from tutortrace.schemas import api, clock, limits
from tutortrace.schemas.errors import ForbiddenError, NotFoundError, TutorTraceError
from tutortrace.schemas.records import Interaction, Item
from tutortrace.schemas.stored import SHARED
from tutortrace.serving.engine.posting import Post, store
from tutortrace.serving.engine.unit_of_work import unit_of_work
from tutortrace.serving.files.statements import MOODLE_ATTEMPT, Statement, StatementReader, event_id
from tutortrace.serving.files.values.json_values import parse_json
from tutortrace.serving.service.alignment import Attempt, attempt_of
from tutortrace.serving.service.answers import AnswerService
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.store.answers import holds, statements

RESEND_MS = 3_600_000  # within this, the twin of a statement without an id or a time is a resend


class MalformedBodyError(TutorTraceError):
    """The request holds no statement or array of statements."""


@dataclass(frozen=True)
class StatementReceipt:
    ids: list[str]
    outcomes: Counter[str]  # stored, duplicate, corrected, voiding, ignored, invalid or rejected
    problem: str | None  # of the first that was invalid or rejected


class StatementService(ScopedPart):
    def __init__(self, scope: Scope, answers: AnswerService) -> None:
        super().__init__(scope)
        self._answers = answers

    def receive(self, body: bytes, statement_id: str | None = None) -> StatementReceipt:
        """Takes a statement or an array, or with `statement_id` one statement.

        Only a malformed body raises. Senders retry a refused request for ever, so a statement that
        cannot be taken is counted and dropped.
        """
        reader = StatementReader(cache(self.scope.pseudonym))
        read = [reader.read(value) for value in _parse_body(body, statement_id)]
        if self.settings.xapi_blanks == "skip":
            read = [Statement(s.id) if s.is_blank else s for s in read]
        if any(statement.is_bare for statement in read):
            read = self._with_arrival_ids(read)
        count, read = sum(bool(s.answer) for s in read), self._without_reported(read)
        answers = [statement.answer for statement in read if statement.answer]
        voids = [statement.voids for statement in read if statement.voids]
        problems = [statement.problem for statement in read if statement.problem]
        outcomes = Counter(
            voiding=len(voids), invalid=len(problems), duplicate=count - len(answers)
        )
        outcomes["ignored"] = len(read) - len(answers) - outcomes.total()
        if answers:
            self._fill_catalogue([(s.answer, s.item) for s in read if s.answer and s.item])
            receipt = self._answers.record(answers)
            outcomes.update(stored=receipt.stored, duplicate=receipt.duplicates)
            rejections = [r for r in receipt.rejected if r.code != "conflict"]
            if differing := [answers[r.index] for r in receipt.rejected if r.code == "conflict"]:
                view = self.scope.partial_view({answer.student_id for answer in differing})
                rejections += store(
                    Post.screened(view, differing, clock.now()), corrects=True
                ).rejected
            outcomes.update(
                rejected=len(rejections), corrected=len(receipt.rejected) - len(rejections)
            )
            problems += [rejection.detail for rejection in rejections]
        self.void(voids, among=voids + [statement.id for statement in read if statement.answer])
        return StatementReceipt([s.id for s in read], +outcomes, next(iter(problems), None))

    def void(self, statement_ids: Sequence[str], among: Sequence[str] | None = None) -> None:
        """Voids these statements' answers, now or on arrival, and those that have since arrived.

        `among` limits the search for the latter. A void and its answer each look for the other
        after their own commit, so one finds the other however they race.
        """
        if statement_ids:
            with self.database.write() as connection:
                key = self.scope.key
                statements.add_voids(connection, statement_ids, key.id if key.is_bound else "")
        with self.database.read() as connection:
            due = statements.due_voids(connection, among)
        reached = self.scope.reachable({answer.student_id for answer in due}) if due else {}
        due = [answer for answer in due if answer.student_id in reached]
        for answer in due:
            if not answer.void:
                with suppress(NotFoundError, ForbiddenError):  # the student has just left
                    self._answers.amend(
                        api.Amendment(
                            student_id=answer.student_id, event_id=answer.event_id, void=True
                        )
                    )
        if due:
            with self.database.write() as connection:
                statements.remove_voids(connection, due)

    def _without_reported(self, read: list[Statement]) -> list[Statement]:
        ends = {
            place: (s.answer.student_id, s.answer.timestamp)
            for place, s in enumerate(read)
            if s.answer and s.answer.timestamp and MOODLE_ATTEMPT in (s.answer.group_id or "")
        }
        if not ends:
            return read
        reached = self.scope.reachable({name for name, _ in ends.values()})
        attempts = {n: attempt_of(reached[s], end) for n, (s, end) in ends.items() if s in reached}
        reported = self.reported(set(attempts.values()))
        self.keep_reported(reported)
        return [Statement(s.id) if attempts.get(n) in reported else s for n, s in enumerate(read)]

    def reported(self, attempts: set[Attempt]) -> dict[Attempt, list[int]]:
        """Returns the answers of those of Moodle's attempts that have come in its Grades report.

        The report only numbers the questions, so its answers are found by the attempt's end.
        """
        key_classes = self.scope.key.classes
        with self.database.read() as connection:
            numbers = {a: statements.from_report(connection, *a, key_classes) for a in attempts}
        return {attempt: numbers[attempt] for attempt in attempts if numbers[attempt]}

    def keep_reported(
        self, reported: dict[Attempt, list[int]], import_id: int | None = None
    ) -> None:
        """Lets the answers outlive an undo of their report, as posted or as held by this import."""
        for (student_id, _), numbers in reported.items():
            with unit_of_work(self.database, [student_id]) as work:
                student = work.status.students[student_id]
                if not import_id:
                    holds.mark_posted(work.connection, numbers)
                elif not student.is_fresh:
                    holds.add(work.connection, import_id, {student.id: numbers})

    def _with_arrival_ids(self, read: list[Statement]) -> list[Statement]:
        """Gives a bare statement the id of a recent twin, or else one that no older twin has.

        The first of its kind keeps the id that a file would give it. Later ones are named after
        the hour of their arrival, so a recent twin has one of three ids.
        """
        now = clock.now()
        hours = (now // RESEND_MS - 1, now // RESEND_MS)
        choices = {
            s.id: [s.id, *(event_id(f"{s.id} {h}") for h in hours)] for s in read if s.is_bare
        }
        with self.database.read() as connection:
            wanted = [i for ids in choices.values() for i in ids]
            arrivals = statements.stored_moments(connection, wanted)

        def renamed(statement: Statement) -> Statement:
            if statement.id not in arrivals or not (statement.is_bare and statement.answer):
                return statement
            ids = choices[statement.id]
            new = next((i for i in ids if arrivals.get(i, 0) > now - RESEND_MS), ids[-1])
            answer = statement.answer.model_copy(update={"event_id": new})
            return replace(statement, id=new, answer=answer)

        return [renamed(statement) for statement in read]

    def _fill_catalogue(self, sent: list[tuple[Interaction, Item]]) -> None:
        """Describes the items of the answers that will be taken, as far as the key may.

        Most requests say nothing new, and so need not wait for the catalogue's lock.
        """
        known, key_classes = self.scope.view().catalogue, self.scope.key.classes

        def says_more(item: Item) -> bool:
            if key_classes is not None and known.owner_of(item.item_id) not in (None, *key_classes):
                return False
            stored = known.get(item.item_id)
            return stored is None or bool(item.model_fields_set - stored.model_fields_set)

        if not (news := [(answer, item) for answer, item in sent if says_more(item)]):
            return
        answers = [answer for answer, _ in news]
        view = self.scope.partial_view({answer.student_id for answer in answers})
        post = Post.screened(view, answers, clock.now())
        by_writer = defaultdict[int, list[int]](list)
        for stored_id, pending in post.pending().items():
            rejected = {rejection.place for rejection in pending.rejected}
            places = [sent.place for sent in post.batches[stored_id] if sent.place not in rejected]
            for writer in view.classes_of(stored_id) or [SHARED]:
                by_writer[writer] += places
        for writer, places in sorted(by_writer.items()):
            with self.database.write() as connection:
                items = [news[place][1] for place in sorted(places)]
                self.scope.fill_items(connection, items, writer)


def _parse_body(body: bytes, statement_id: str | None) -> list[Any]:
    try:
        value = parse_json(body.decode("utf-8-sig"))
    except ValueError as error:
        raise MalformedBodyError(f"The body cannot be read as JSON in UTF-8: {error}.") from None
    if statement_id is not None:
        if not isinstance(value, dict):
            raise MalformedBodyError("The body must be one statement.")
        if event_id(str(value.get("id") or statement_id)) != event_id(statement_id):
            raise MalformedBodyError("The statement's id is not statementId.")
        return [value | {"id": statement_id}]
    if not isinstance(value, dict | list):
        raise MalformedBodyError("The body must be a statement or an array of them.")
    if isinstance(value, list) and len(value) > limits.BATCH:
        raise MalformedBodyError(f"A request holds at most {limits.BATCH:,} statements.")
    return value if isinstance(value, list) else [value]
