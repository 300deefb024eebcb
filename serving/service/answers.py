"""Recording, reading, amending and voiding answers."""

from collections.abc import Sequence
from concurrent.futures import Future

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import ForbiddenError, NotFoundError, TutorTraceError
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.schemas.stored import Rejection, Submission
from tutortrace.schemas.turns import InteractionReceipt
from tutortrace.schemas.tutoring import AmendmentReceipt, ItemVoid, Regrade, VoidReceipt
from tutortrace.serving.catalogue import ItemRows
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import FOREIGN_ITEM, FOREIGN_STUDENT, Scope
from tutortrace.serving.store.answers import histories, samples, voiding
from tutortrace.serving.store.answers.deduplication import PendingAnswers
from tutortrace.serving.store.derived.snapshots import INTERVAL
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.writing.posting import Writer
from tutortrace.serving.writing.snapshots import renew_snapshots
from tutortrace.serving.writing.unit_of_work import UnitOfWork, unit_of_work

TRANSACTION_AMENDMENTS = 50  # few, since other writers may have to wait for them


class AnswerService(ScopedPart):
    def __init__(self, scope: Scope, writer: Writer) -> None:
        super().__init__(scope)
        self._writer = writer

    def record(self, interactions: Sequence[Interaction]) -> InteractionReceipt:
        return self.submit(interactions).result()

    def submit(self, interactions: Sequence[Interaction]) -> Future[InteractionReceipt]:
        """The receipt comes once the answers are on the disk. Only a bound key waits at all."""
        taken: dict[str, list[Submission]] = {}
        refused, now, foreign = [], clock.now(), self.beyond_scope(interactions)
        for place, interaction in enumerate(interactions):
            answer = Answer.of(interaction)
            stamped = "timestamp" not in interaction.model_fields_set
            if place in foreign:
                refused.append(Rejection(place, "forbidden", foreign[place]))
            elif reason := _wrong_clock(answer):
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

    def beyond_scope(self, interactions: Sequence[Interaction]) -> dict[int, str]:
        """Returns why the key may not send an answer, by its place."""
        if not self.scope.key.is_bound:
            return {}
        reached = self.scope.reachable({answer.student_id for answer in interactions})
        hidden = self.scope.hidden_items(answer.item_id for answer in interactions)
        return {
            place: FOREIGN_ITEM if answer.student_id in reached else FOREIGN_STUDENT
            for place, answer in enumerate(interactions)
            if answer.student_id not in reached or answer.item_id in hidden
        }

    def history(
        self,
        student_id: str,
        limit: int,
        cursor: str | None,
        newest_first: bool = False,
        voided: bool = False,
    ) -> api.InteractionPage:
        """Answers to other classes' items are left out, so a bound key's page may be short."""
        stored_id = self.scope.stored_id(student_id)
        interactions: list[api.ListedInteraction] = []
        while True:
            with self.database.read() as connection:
                found, cursor = histories.page(
                    connection, stored_id, limit, cursor, newest_first, voided
                )
            hidden = self.scope.hidden_items(answer.item_id for answer, _ in found)
            interactions += [
                api.ListedInteraction(
                    student_id=student_id, void=void if voided else None, **answer._asdict()
                )
                for answer, void in found
                if answer.item_id not in hidden
            ]
            if interactions or cursor is None:
                return api.InteractionPage(interactions=interactions, next_cursor=cursor)

    def amend(self, amendment: api.Amendment) -> api.AmendedInteraction:
        (outcome,) = self._amend([amendment])
        if isinstance(outcome, TutorTraceError):
            raise outcome
        return outcome

    def amend_batch(self, amendments: Sequence[api.Amendment]) -> AmendmentReceipt:
        rejected = [
            api.Rejected(index=place, code=outcome.code, detail=str(outcome))
            for place, outcome in enumerate(self._amend(amendments))
            if isinstance(outcome, TutorTraceError)
        ]
        return AmendmentReceipt(amended=len(amendments) - len(rejected), rejected=rejected)

    def _amend(
        self, amendments: Sequence[api.Amendment], stored_ids: dict[str, str] | None = None
    ) -> list[api.AmendedInteraction | TutorTraceError]:
        stored_ids = stored_ids or self.scope.reachable({a.student_id for a in amendments})
        rows = self.scope.view().catalogue.rows if self.scope.key.is_bound else ItemRows()
        outcomes: list[api.AmendedInteraction | TutorTraceError] = []
        to_replay: set[int] = set()
        for chunk in in_chunks(amendments, TRANSACTION_AMENDMENTS):
            locked = {stored_ids[a.student_id] for a in chunk if a.student_id in stored_ids}
            with unit_of_work(self.database, locked) as work:
                for given in chunk:
                    if given.student_id in stored_ids:
                        outcomes.append(_amended(work, stored_ids[given.student_id], given, rows))
                    else:
                        outcomes.append(ForbiddenError(f"student_id: {FOREIGN_STUDENT}."))
            students = work.status.students.values()
            to_replay |= {s.id for s in students if s.id in work.revised and s.answers >= INTERVAL}
        if to_replay:
            renew_snapshots(self.scope.view().caches, list(to_replay))
        return outcomes

    def regrade(self, request: Regrade) -> VoidReceipt:
        """Marks answers by their responses. If it is cut off, the same request does the rest."""
        self.scope.require_editable([request.item_id])
        amendments, unchosen = [], set(request.keys)
        with self.database.read() as connection:
            for row in samples.with_responses(connection, request.item_id, request.before):
                unchosen.discard(row.response)
                if (correct := row.response in request.keys) != row.correct:
                    score = None if row.score is None else float(correct)
                    fields = {"student_id": row.student_id, "event_id": row.event_id}
                    amendments.append(api.Amendment(**fields, correct=correct, score=score))
        if unchosen == set(request.keys):  # a slip of the keyboard would mark every answer wrong
            raise TutorTraceError("keys: no answer to this item has such a response.")
        # The item is the key's own, so its answers are, even those of a student who has left.
        outcomes = self._amend(amendments, {a.student_id: a.student_id for a in amendments})
        return VoidReceipt(changed=sum(isinstance(o, api.AmendedInteraction) for o in outcomes))

    def void_item(self, request: ItemVoid) -> VoidReceipt:
        """Works in short transactions. If it is cut off, the same request does the rest."""
        self.scope.require_editable([request.item_id])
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


def _amended(
    work: UnitOfWork, stored_id: str, given: api.Amendment, rows: ItemRows
) -> api.AmendedInteraction | NotFoundError:
    changes = given.model_dump(include={"correct", "void"}, exclude_none=True)
    changes |= given.model_dump(include={"score"}, exclude_unset=True)
    try:
        answer, void = work.amend(stored_id, given.event_id, changes, rows.hides)
    except NotFoundError as error:
        return error
    return api.AmendedInteraction(student_id=given.student_id, void=void, **answer._asdict())


def _wrong_clock(answer: Answer) -> str | None:
    for name, moment in (("timestamp", answer.timestamp), ("shown_at", answer.shown_at)):
        if moment is not None and (reason := clock.implausibility(moment)):
            return f"{name} {reason}"
    return None
