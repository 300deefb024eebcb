"""Recording, reading, amending and erasing answers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.schemas.stored import Rejection, Submission
from tutortrace.schemas.turns import InteractionReceipt
from tutortrace.schemas.tutoring import (
    AmendmentReceipt,
    ItemVoid,
    StudentPage,
    StudentSummary,
    VoidReceipt,
)
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.store.answers import histories, voiding
from tutortrace.serving.store.answers.deduplication import PendingAnswers
from tutortrace.serving.store.derived.snapshots import INTERVAL
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import pages
from tutortrace.serving.worker import Worker
from tutortrace.serving.writing import relearning
from tutortrace.serving.writing.posting import Writer
from tutortrace.serving.writing.snapshots import renew_snapshots
from tutortrace.serving.writing.unit_of_work import unit_of_work

TRANSACTION_AMENDMENTS = 50  # few, since other writers may have to wait for them


class AnswerService(ServicePart):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self._writer = Writer(worker)

    def record(self, interactions: Sequence[Interaction]) -> InteractionReceipt:
        return self.submit(interactions).result()

    def submit(self, interactions: Sequence[Interaction]) -> Future[InteractionReceipt]:
        """Does not wait. The receipt comes once the answers are on the disk."""
        taken: dict[str, list[Submission]] = {}
        refused, now = [], clock.now()
        for place, interaction in enumerate(interactions):
            answer = Answer.of(interaction)
            stamped = "timestamp" not in interaction.model_fields_set
            if reason := _wrong_clock(answer):
                refused.append(Rejection(place, "bad_timestamp", reason))
            else:
                sent = Submission(
                    place, answer._replace(timestamp=now) if stamped else answer, stamped
                )
                taken.setdefault(interaction.student_id, []).append(sent)

        def receipt(stored: list[PendingAnswers]) -> InteractionReceipt:
            rejected = sorted([*refused, *(r for own in stored for r in own.rejected)])
            return InteractionReceipt(
                stored=sum(len(own.new) for own in stored),
                duplicates=sum(own.duplicates for own in stored),
                rejected=[
                    api.Rejected(index=n, code=code, detail=why) for n, code, why in rejected
                ],
            )

        return self._writer.submit(taken, receipt)

    def history(
        self, student_id: str, limit: int, cursor: str | None, newest_first: bool = False
    ) -> api.InteractionPage:
        stored_id = self.stored_id(student_id)
        with self.database.read() as connection:
            answers, following = histories.page(connection, stored_id, limit, cursor, newest_first)
        interactions = [Interaction(student_id=student_id, **a._asdict()) for a in answers]
        return api.InteractionPage(interactions=interactions, next_cursor=following)

    def all_rows(self) -> Iterator[Sequence[Any]]:
        """Yields each answer's place in the order of arrival, its student's id and its fields."""
        with self.database.read() as connection:
            yield from histories.everything(connection, None, numbered=True)

    def amend(self, amendment: api.Amendment) -> api.AmendedInteraction:
        (outcome,) = self._amend([amendment])
        if isinstance(outcome, NotFoundError):
            raise outcome
        return outcome

    def amend_batch(self, amendments: Sequence[api.Amendment]) -> AmendmentReceipt:
        rejected = [
            api.Rejected(index=place, code=outcome.code, detail=str(outcome))
            for place, outcome in enumerate(self._amend(amendments))
            if isinstance(outcome, NotFoundError)
        ]
        return AmendmentReceipt(amended=len(amendments) - len(rejected), rejected=rejected)

    def _amend(
        self, amendments: Sequence[api.Amendment]
    ) -> list[api.AmendedInteraction | NotFoundError]:
        stored_ids = self.worker.stored_ids([amendment.student_id for amendment in amendments])
        outcomes: list[api.AmendedInteraction | NotFoundError] = []
        to_replay: set[int] = set()
        for chunk in in_chunks(amendments, TRANSACTION_AMENDMENTS):
            with unit_of_work(self.database, {stored_ids[a.student_id] for a in chunk}) as work:
                for given in chunk:
                    changes = given.model_dump(include={"correct", "void"}, exclude_none=True)
                    changes |= given.model_dump(include={"score"}, exclude_unset=True)
                    try:
                        answer, void = work.amend(
                            stored_ids[given.student_id], given.event_id, changes
                        )
                    except NotFoundError as error:
                        outcomes.append(error)
                    else:
                        fields = {"student_id": given.student_id, "void": void, **answer._asdict()}
                        outcomes.append(api.AmendedInteraction(**fields))
            students = work.status.students.values()
            to_replay |= {s.id for s in students if s.id in work.revised and s.answers >= INTERVAL}
        if to_replay:
            renew_snapshots(self.worker.view().caches, list(to_replay))
        return outcomes

    def void_item(self, request: ItemVoid) -> VoidReceipt:
        """Works in short transactions. If it is cut off, the same request does the rest."""
        item_id, void, changed, last = request.item_id, request.void, 0, None
        while True:
            with self.database.read() as connection:
                found = voiding.next_answers(connection, item_id, void, request.before, last)
            if not found:
                break
            with unit_of_work(self.database, {answer.student_id for answer in found}) as work:
                changed += work.set_void(item_id, [answer.id for answer in found], void)
            last = found[-1]
        with self.database.write() as connection:  # a bundle may hold such answers too
            catalogue.set_voided_at(connection, item_id, clock.now() if void else 0)
        return VoidReceipt(changed=changed)

    def students(self, limit: int, cursor: str | None, search: str | None = None) -> StudentPage:
        """A whole email address finds its student even where addresses are stored as hashes."""
        search = search and self.stored_id(search)
        with self.database.read() as connection:
            rows, following = pages.page(connection, limit, cursor, search)
        students = [StudentSummary(**row._asdict()) for row in rows]
        return StudentPage(students=students, next_cursor=following)

    def relearn(self, show: Callable[[float, str], None] = lambda done, note: None) -> int:
        """Makes the live model exactly that of a replay. Returns the number of answers."""
        return relearning.relearn(self.database, self.worker.promoted_prior(), show)

    def erase(self, student_id: str) -> api.Erased:
        stored_id = self.stored_id(student_id)
        with unit_of_work(self.database, [stored_id]) as work:
            deleted = work.erase(stored_id)
        self.worker.forget_erased()
        return api.Erased(deleted=deleted, pending=not self.database.empty_log())


def _wrong_clock(answer: Answer) -> str | None:
    for name, moment in (("timestamp", answer.timestamp), ("shown_at", answer.shown_at)):
        if moment is not None and (reason := clock.implausibility(moment)):
            return f"{name} {reason}"
    return None
