"""Recording, reading, amending and voiding answers."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import ForbiddenError, NotFoundError, TutorTraceError
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.schemas.stored import Batches, Rejection, Submission
from tutortrace.schemas.turns import InteractionReceipt
from tutortrace.schemas.tutoring import AmendmentReceipt, ItemVoid, Regrade, VoidReceipt
from tutortrace.serving.engine.owners import SenderClasses
from tutortrace.serving.engine.posting import Writer
from tutortrace.serving.engine.snapshots import renew_snapshots
from tutortrace.serving.engine.unit_of_work import UnitOfWork, unit_of_work
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import FOREIGN_ITEM, FOREIGN_STUDENT, Scope
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import histories, samples, voiding
from tutortrace.serving.store.answers.deduplication import PendingAnswers, deduplicate
from tutortrace.serving.store.derived.snapshots import INTERVAL
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.sql import in_chunks

TRANSACTION_AMENDMENTS = 50  # few, since other writers may have to wait for them


class AnswerService(ScopedPart):
    def __init__(self, scope: Scope, writer: Writer) -> None:
        super().__init__(scope)
        self._writer = writer

    def record(self, interactions: Sequence[Interaction]) -> InteractionReceipt:
        return self.submit(interactions).result()

    def submit(self, interactions: Sequence[Interaction]) -> Future[InteractionReceipt]:
        """The receipt comes once the answers are on the disk.

        For a bound key, the call itself blocks on a query of the classes' members.
        """
        taken, refused, sender_classes = self._screen(interactions)

        def receipt(stored: list[PendingAnswers]) -> InteractionReceipt:
            rejected = sorted([*refused, *(r for own in stored for r in own.rejected)])
            return InteractionReceipt(
                stored=sum(len(own.new) for own in stored),
                duplicates=sum(own.duplicates for own in stored),
                rejected=[
                    api.Rejected(index=n, code=code, detail=why) for n, code, why in rejected
                ],
            )

        return self._writer.submit(taken, sender_classes, receipt)

    def _screen(
        self, interactions: Sequence[Interaction]
    ) -> tuple[Batches, list[Rejection], SenderClasses]:
        """Returns the answers that the key may send, by student, and the others' rejections."""
        taken: dict[str, list[Submission]] = {}
        refused, now, is_bound = [], clock.now(), self.scope.key.is_bound
        members = self.scope.members({a.student_id for a in interactions}) if is_bound else {}
        foreign_items = self.scope.refused_items(answer.item_id for answer in interactions)
        for place, interaction in enumerate(interactions):
            answer, member = Answer.of(interaction), members.get(interaction.student_id)
            stamped = "timestamp" not in interaction.model_fields_set
            if is_bound and not member:
                refused.append(Rejection(place, "forbidden", FOREIGN_STUDENT))
            elif answer.item_id in foreign_items:
                refused.append(Rejection(place, "forbidden", FOREIGN_ITEM))
            elif reason := _wrong_clock(answer):
                refused.append(Rejection(place, "bad_timestamp", reason))
            else:
                sent = Submission(
                    place, answer._replace(timestamp=now) if stamped else answer, stamped
                )
                student_id = member.stored_id if member else interaction.student_id
                taken.setdefault(student_id, []).append(sent)
        return taken, refused, dict(members.values())

    def would_reject(self, interactions: Sequence[Interaction]) -> set[int]:
        """Returns the places of the answers that `record` would reject now."""
        taken, rejections, _ = self._screen(interactions)
        batches: dict[str, list[Submission]] = {}
        for student_id, stored_id in self.scope.reachable(taken).items():
            batches.setdefault(stored_id, []).extend(taken[student_id])
        with self.database.read() as connection:
            pending = deduplicate(connection, status.read(connection, batches), batches)
        rejections += [r for answers in pending.values() for r in answers.rejected]
        return {rejection.place for rejection in rejections}

    def history(
        self,
        student_id: str,
        limit: int,
        cursor: str | None,
        newest_first: bool = False,
        voided: bool = False,
    ) -> api.InteractionPage:
        """Answers that are private to other classes are left out."""
        stored_id = self.scope.stored_id(student_id)
        with self.database.read() as connection:
            page, following = histories.page(
                connection, stored_id, limit, cursor, newest_first, voided, self.scope.key.classes
            )
        interactions = [
            api.ListedInteraction(
                student_id=student_id, void=void if voided else None, **answer._asdict()
            )
            for answer, void in page
        ]
        return api.InteractionPage(interactions=interactions, next_cursor=following)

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
        key_classes = self.scope.key.classes
        outcomes: list[api.AmendedInteraction | TutorTraceError] = []
        to_replay: set[int] = set()
        for chunk in in_chunks(amendments, TRANSACTION_AMENDMENTS):
            locked = {stored_ids[a.student_id] for a in chunk if a.student_id in stored_ids}
            with unit_of_work(self.database, locked) as work:
                for amendment in chunk:
                    if stored_id := stored_ids.get(amendment.student_id):
                        outcomes.append(_amended(work, stored_id, amendment, key_classes))
                    else:
                        outcomes.append(ForbiddenError(f"student_id: {FOREIGN_STUDENT}."))
            students = work.status.students.values()
            to_replay |= {s.id for s in students if s.id in work.revised and s.answers >= INTERVAL}
        if to_replay:
            renew_snapshots(self.scope.view().caches, list(to_replay))
        return outcomes

    def regrade(self, request: Regrade) -> VoidReceipt:
        """Marks answers by their responses. If it is cut off, the same request does the rest."""
        self.scope.writers([request.item_id])
        amendments, unchosen, key_classes = [], set(request.keys), self.scope.key.classes
        with self.database.read() as connection:
            rows = samples.with_responses(connection, request.item_id, request.before, key_classes)
            for row in rows:
                unchosen.discard(row.response)
                if (correct := row.response in request.keys) != row.correct:
                    score = None if row.score is None else float(correct)
                    fields = {"student_id": row.student_id, "event_id": row.event_id}
                    amendments.append(api.Amendment(**fields, correct=correct, score=score))
        if unchosen == set(request.keys):  # a slip of the keyboard would mark every answer wrong
            raise TutorTraceError("keys: no answer to this item has such a response.")
        # These answers are the key's own, even those of a student who has left.
        outcomes = self._amend(amendments, {a.student_id: a.student_id for a in amendments})
        return VoidReceipt(changed=sum(isinstance(o, api.AmendedInteraction) for o in outcomes))

    def void_item(self, request: ItemVoid) -> VoidReceipt:
        """Works in short transactions. If it is cut off, the same request does the rest."""
        self.scope.writers([request.item_id])
        item_id, void, changed, last = request.item_id, request.void, 0, None
        while True:
            with self.database.read() as connection:
                found = voiding.next_answers(
                    connection, item_id, void, request.before, self.scope.key.classes, last
                )
            if not found:
                break
            with unit_of_work(self.database, {answer.student_id for answer in found}) as work:
                changed += work.set_void(item_id, [answer.id for answer in found], void)
            last = found[-1]
        if not self.scope.key.is_bound or item_id in self.scope.view().catalogue:
            with self.database.write() as connection:  # a bundle may hold such answers too
                catalogue.set_voided_at(connection, item_id, clock.now() if void else 0)
        return VoidReceipt(changed=changed)


def _amended(
    work: UnitOfWork, stored_id: str, amendment: api.Amendment, key_classes: Collection[int] | None
) -> api.AmendedInteraction | NotFoundError:
    changes = amendment.model_dump(include={"correct", "void"}, exclude_none=True)
    changes |= amendment.model_dump(include={"score"}, exclude_unset=True)
    try:
        answer, void = work.amend(stored_id, amendment.event_id, changes, key_classes)
    except NotFoundError as error:
        return error
    return api.AmendedInteraction(student_id=amendment.student_id, void=void, **answer._asdict())


def _wrong_clock(answer: Answer) -> str | None:
    for name, moment in (("timestamp", answer.timestamp), ("shown_at", answer.shown_at)):
        if moment is not None and (reason := clock.implausibility(moment)):
            return f"{name} {reason}"
    return None
