"""Recording, reading, amending and erasing answers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tutoring import (
    AmendmentReceipt,
    ItemVoid,
    StudentPage,
    StudentSummary,
    VoidReceipt,
)
from tutortrace.serving.live import ledger, relearn
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.store import histories, recording, student_pages, voiding
from tutortrace.serving.store.database import in_chunks
from tutortrace.serving.store.deduplication import Rejection, Submission
from tutortrace.serving.store.pseudonyms import HashedBatches, KeyChangedError

AMENDED_AT_ONCE = 50  # in one transaction, which other writers may have to wait for


class AnswerService(ServicePart):
    def record(self, interactions: Sequence[Interaction]) -> api.InteractionReceipt:
        taken, refused, now = [], [], clock.now()
        for place, interaction in enumerate(interactions):
            answer = Answer.of(interaction)
            stamped = "timestamp" not in interaction.model_fields_set
            if reason := _wrong_clock(answer):
                refused.append(Rejection(place, "bad_timestamp", reason))
            else:
                answer = answer._replace(timestamp=now) if stamped else answer
                taken.append((interaction.student_id, Submission(place, answer, stamped)))
        try:
            receipt = self.worker.record(HashedBatches(self.worker.pseudonyms, taken))
        except KeyChangedError:
            receipt = self.worker.record(HashedBatches(self.worker.current_pseudonyms(), taken))
        rejected = [
            api.Rejected(index=place, code=code, detail=detail)
            for place, code, detail in sorted(refused + receipt.rejected)
        ]
        return api.InteractionReceipt(
            stored=receipt.stored, duplicates=receipt.duplicates, rejected=rejected
        )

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
        student_id = amendment.student_id
        stored_id = self.stored_id(student_id)
        with self.database.write() as connection:
            answer, void, change = _amend(connection, stored_id, amendment)
            ledger.apply(connection, change)
        self.worker.renew_snapshots([stored_id])
        return api.AmendedInteraction(student_id=student_id, void=void, **answer._asdict())

    def amend_batch(self, amendments: Sequence[api.Amendment]) -> AmendmentReceipt:
        """One student's amendments apply in the order given."""
        # Sorted, because writers must lock students in one order.
        ordered = sorted((self.stored_id(a.student_id), n) for n, a in enumerate(amendments))
        rejected = []
        for chunk in in_chunks(ordered, AMENDED_AT_ONCE):
            added: list[Outcome] = []
            removed: list[Outcome] = []
            with self.database.write() as connection:
                for stored_id, place in chunk:
                    try:
                        change = _amend(connection, stored_id, amendments[place])[2]
                    except NotFoundError as e:
                        rejected.append(api.Rejected(index=place, code=e.code, detail=str(e)))
                    else:
                        added += change.added
                        removed += change.removed
                ledger.apply(connection, recording.Change(added, removed))
        self.worker.renew_snapshots(list(dict(ordered)))
        rejected.sort(key=lambda rejection: rejection.index)
        return AmendmentReceipt(amended=len(amendments) - len(rejected), rejected=rejected)

    def void_item(self, request: ItemVoid) -> VoidReceipt:
        """Works in short transactions. If it is cut off, the same request does the rest."""
        item_id, void, changed, last = request.item_id, request.void, 0, None
        while True:
            with self.database.read() as connection:
                found = voiding.next_answers(connection, item_id, void, request.before, last)
            if not found:
                return VoidReceipt(changed=changed)
            with self.database.write() as connection:
                change = voiding.set_void(connection, item_id, found, void)
                ledger.apply(connection, change)
            changed, last = changed + len(change.added) + len(change.removed), found[-1]

    def students(self, limit: int, cursor: str | None, search: str | None = None) -> StudentPage:
        """A whole email address finds its student even where addresses are stored as hashes."""
        search = search and self.stored_id(search)
        with self.database.read() as connection:
            rows, following = student_pages.page(connection, limit, cursor, search)
        students = [StudentSummary(**row._asdict()) for row in rows]
        return StudentPage(students=students, next_cursor=following)

    def relearn(self, show: Callable[[float, str], None] = lambda done, note: None) -> int:
        """Makes the live model exactly that of a replay. Returns the number of answers."""
        return relearn.relearn(self.database, self.worker.promoted_prior(), show)

    def erase(self, student_id: str) -> api.Erased:
        stored_id = self.stored_id(student_id)
        with self.database.write() as connection:
            deleted, change = recording.erase(connection, stored_id)
            ledger.apply(connection, change)
        self.worker.forget_students()
        return api.Erased(deleted=deleted, pending=not self.database.empty_log())


def _amend(
    connection: sa.Connection, stored_id: str, amendment: api.Amendment
) -> tuple[Answer, bool, recording.Change]:
    changes = amendment.model_dump(include={"correct", "void"}, exclude_none=True)
    changes |= amendment.model_dump(include={"score"}, exclude_unset=True)
    amended = recording.amend(connection, stored_id, amendment.event_id, changes)
    if "void" in changes:
        voiding.release(connection, stored_id, amendment.event_id)
    return amended


def _wrong_clock(answer: Answer) -> str | None:
    for name, moment in (("timestamp", answer.timestamp), ("shown_at", answer.shown_at)):
        if moment is not None and (reason := clock.implausibility(moment)):
            return f"{name} {reason}"
    return None
