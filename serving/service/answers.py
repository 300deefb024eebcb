"""Recording, reading, amending and voiding answers."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import ForbiddenError, NotFoundError, TutorTraceError
from tutortrace.schemas.records import Interaction
from tutortrace.schemas.stored import SHARED
from tutortrace.schemas.tables import NEVER
from tutortrace.schemas.turns import InteractionReceipt
from tutortrace.schemas.tutoring import (
    AmendmentReceipt,
    ItemVoid,
    RecommendRequest,
    Regrade,
    VoidReceipt,
)
from tutortrace.serving.engine.checkpointing import renew_checkpoints
from tutortrace.serving.engine.sweeping import sweep
from tutortrace.serving.engine.unit_of_work import UnitOfWork, unit_of_work
from tutortrace.serving.engine.view import FOREIGN_STUDENT
from tutortrace.serving.service import recommending
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.store.answers import histories, rules, samples
from tutortrace.serving.store.answers.rules import Rule
from tutortrace.serving.store.derived import backlog
from tutortrace.serving.store.derived.checkpoints import DUE
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.tutoring.item_statistics import LISTED_RESPONSES, SAMPLE, most_chosen

TRANSACTION_AMENDMENTS = 50  # few, since other writers may have to wait for them


class AnswerService(ScopedPart):
    def record(self, interactions: Sequence[Interaction]) -> InteractionReceipt:
        return self.submit(interactions).result()

    def submit(
        self,
        interactions: Sequence[Interaction],
        recommend: RecommendRequest | None = None,
        sent_at: int | None = None,
    ) -> Future[InteractionReceipt]:
        """The receipt comes once the answers are on the disk, with a recommendation if asked."""
        return self.scope.submit(
            interactions, recommending.as_read(recommend) if recommend else None, sent_at
        )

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
        self, amendments: Sequence[api.Amendment]
    ) -> list[api.AmendedInteraction | TutorTraceError]:
        stored_ids = self.scope.reachable({a.student_id for a in amendments})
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
            to_replay |= {s.id for s in students if s.id in work.revised and s.answers >= DUE}
        if to_replay:
            renew_checkpoints(self.scope.view().caches, list(to_replay))
        return outcomes

    def regrade(self, request: Regrade) -> VoidReceipt:
        self.scope.writers([request.item_id])
        item_id, until = request.item_id, request.before or NEVER
        rule = Rule(item_id, "regrade", until, request.undo, request.keys)
        with self.database.read() as connection:
            responses = samples.responses(connection, item_id, until, self.scope.key.classes)
            if len(responses) > LISTED_RESPONSES:  # nobody has been shown the rarer ones
                latest = samples.of_item(connection, item_id, SAMPLE, self.scope.key.classes)
                rule = rule._replace(wrong=most_chosen(answer.response for answer in latest))
        if request.keys and responses.isdisjoint(request.keys):  # a slip would mark all wrong
            raise TutorTraceError("keys: no answer to this item has such a response.")
        return self._impose(rule)

    def void_item(self, request: ItemVoid) -> VoidReceipt:
        self.scope.writers([request.item_id])
        item_id, void = request.item_id, request.void
        if not self.scope.key.is_bound or item_id in self.scope.view().catalogue:
            with self.database.write() as connection:  # a bundle may hold such answers too
                catalogue.set_voided_at(connection, item_id, clock.now() if void else 0)
        return self._impose(Rule(item_id, "void", request.before or NEVER, not void))

    def _impose(self, rule: Rule) -> VoidReceipt:
        key_classes = self.scope.key.classes
        with self.database.write() as connection:
            for owner in [SHARED] if key_classes is None else key_classes:
                rules.add(connection, rule._replace(owner=owner))
        if changed := sweep(self.database, rule.item_id, rule.kind, key_classes):
            with self.database.write() as connection:
                backlog.request_replay(connection)
        return VoidReceipt(changed=changed)


def _amended(
    work: UnitOfWork, stored_id: str, amendment: api.Amendment, key_classes: Collection[int] | None
) -> api.AmendedInteraction | TutorTraceError:
    changes = amendment.model_dump(include={"correct", "void"}, exclude_none=True)
    changes |= amendment.model_dump(include={"score"}, exclude_unset=True)
    if amendment.timestamp is not None:
        if reason := clock.implausibility(amendment.timestamp):
            return TutorTraceError(f"timestamp {reason}.", code="bad_timestamp")
        changes["moment"] = amendment.timestamp
    try:
        answer, void = work.amend(stored_id, amendment.event_id, changes, key_classes)
    except NotFoundError as error:
        return error
    return api.AmendedInteraction(student_id=amendment.student_id, void=void, **answer._asdict())
