"""Recording, reading, amending and erasing answers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tutortrace.schemas import api, clock
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.serving.live import ledger, relearn
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.store import histories, recording
from tutortrace.serving.store.deduplication import Rejection, Submission


class AnswerService(ServicePart):
    def record(self, interactions: Sequence[Interaction]) -> api.InteractionReceipt:
        batches, refused, now = defaultdict(list), [], clock.now()
        for place, interaction in enumerate(interactions):
            answer = Answer.of(interaction)
            stamped = "timestamp" not in interaction.model_fields_set
            if reason := _wrong_clock(answer):
                refused.append(Rejection(place, "bad_timestamp", reason))
            else:
                answer = answer._replace(timestamp=now) if stamped else answer
                batches[self.stored_id(interaction.student_id)].append(
                    Submission(place, answer, stamped)
                )
        receipt = self.worker.record(batches)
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
        with self.database.read() as connection:
            answers, following = histories.page(
                connection, self.stored_id(student_id), limit, cursor, newest_first
            )
        interactions = [Interaction(student_id=student_id, **a._asdict()) for a in answers]
        return api.InteractionPage(interactions=interactions, next_cursor=following)

    def all_rows(self) -> Iterator[Sequence[Any]]:
        """Yields each answer's place in the order of arrival, its student's id and its fields."""
        with self.database.read() as connection:
            yield from histories.everything(connection, None, numbered=True)

    def amend(self, amendment: api.Amendment) -> api.AmendedInteraction:
        student_id, event_id = amendment.student_id, amendment.event_id
        changes = amendment.model_dump(include={"correct", "void"}, exclude_none=True)
        changes |= amendment.model_dump(include={"score"}, exclude_unset=True)
        with self.database.write() as connection:
            answer, void, change = recording.amend(
                connection, self.stored_id(student_id), event_id, changes
            )
            ledger.apply(connection, change)
        return api.AmendedInteraction(student_id=student_id, void=void, **answer._asdict())

    def relearn(self, show: Callable[[float, str], None] = lambda done, note: None) -> int:
        """Makes the live model exactly that of a replay. Returns the number of answers."""
        return relearn.relearn(self.database, self.worker.promoted_prior(), show)

    def erase(self, student_id: str) -> int:
        with self.database.write() as connection:
            deleted, change = recording.erase(connection, self.stored_id(student_id))
            ledger.apply(connection, change)
        self.worker.forget_students()
        self.database.empty_log()
        return deleted


def _wrong_clock(answer: Answer) -> str | None:
    for name, moment in (("timestamp", answer.timestamp), ("shown_at", answer.shown_at)):
        if moment is not None and (reason := clock.implausibility(moment)):
            return f"{name} {reason}"
    return None
