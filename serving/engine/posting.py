"""A post of answers: which of them its key may send, and the way to store any such answers."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from tutortrace.schemas import api, clock
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.schemas.stored import Batches, Rejection, Submission
from tutortrace.schemas.tables import NEVER
from tutortrace.schemas.turns import InteractionReceipt
from tutortrace.serving.engine.checkpointing import renew_checkpoints
from tutortrace.serving.engine.owners import SenderClasses
from tutortrace.serving.engine.recording import record
from tutortrace.serving.engine.unit_of_work import StaleViewError, unit_of_work
from tutortrace.serving.engine.view import FOREIGN_STUDENT, View
from tutortrace.serving.model.students.estimating import estimate_request
from tutortrace.serving.store.answers.deduplication import Sender, deduplicate
from tutortrace.serving.store.answers.pending import PendingAnswers
from tutortrace.serving.store.derived.checkpoints import DUE

FOREIGN_ITEM = "the item belongs to another class"
TRAVEL_MS = 2000  # a sender's clock that is off by less may be right, since a post takes time

Estimates = dict[tuple[str, int], bytes]  # by stored id, and the answer's place in its post


class Post(NamedTuple):
    view: View
    batches: Batches  # by stored id
    rejected: list[Rejection]

    @classmethod
    def screened(
        cls, view: View, interactions: Sequence[Interaction], now: int, sent_at: int | None = None
    ) -> "Post":
        """Answers without a timestamp get `now`. The view must have been made for the students."""
        batches: dict[str, list[Submission]] = {}
        rejected, key_classes = [], view.key.classes
        error = 0 if sent_at is None or abs(sent_at - now) < TRAVEL_MS else sent_at - now
        for place, interaction in enumerate(interactions):
            answer, stored_id = Answer.of(interaction), view.stored_ids.get(interaction.student_id)
            if stored_id is None:
                rejected.append(Rejection(place, "forbidden", FOREIGN_STUDENT))
            elif key_classes is not None and view.catalogue.refuses(answer.item_id, key_classes):
                rejected.append(Rejection(place, "forbidden", FOREIGN_ITEM))
            elif reason := _wrong_clock(answer, error):
                rejected.append(Rejection(place, "bad_timestamp", reason))
            else:
                is_stamped = "timestamp" not in interaction.model_fields_set
                answer = answer._replace(timestamp=now) if is_stamped else answer
                sent = Submission(place, answer, is_stamped).corrected(error, now)
                batches.setdefault(stored_id, []).append(sent)
        return cls(view, batches, rejected)

    @property
    def sender_classes(self) -> SenderClasses:
        if not self.view.key.is_bound:
            return {}
        return {stored_id: self.view.classes_of(stored_id) for stored_id in self.batches}

    def pending(self) -> dict[str, PendingAnswers]:
        """Tells the new answers from repeats, by the store as it is now."""
        with self.view.caches.database.read() as connection:
            return deduplicate(
                connection, self.view.status, self.batches, Sender(self.sender_classes)
            )

    def estimates(self, pending: Mapping[str, PendingAnswers]) -> Estimates:
        view = self.view
        new = {name: pending[name] for name in sorted(pending) if pending[name].new}
        students = (view.caches.students.load(p.student, view.catalogue) for p in new.values())
        by_place = estimate_request(
            view.predictor.live, [p.new for p in new.values()], map(attrgetter("state"), students)
        )
        return {(name, s.place): by_place[s.place] for name, p in new.items() for s in p.new}

    def receipt(self, pending: Mapping[str, PendingAnswers]) -> InteractionReceipt:
        outcomes = [pending[stored_id] for stored_id in self.batches]
        rejected = sorted([*self.rejected, *(r for answers in outcomes for r in answers.rejected)])
        return InteractionReceipt(
            stored=sum(len(answers.new) for answers in outcomes),
            duplicates=sum(answers.duplicates for answers in outcomes),
            rejected=[api.Rejected(index=n, code=code, detail=why) for n, code, why in rejected],
        )


def store(post: Post, corrects: bool = False) -> InteractionReceipt:
    """Takes answers that are late, repeated or many. All replays happen outside the lock.

    With `corrects`, other marks for a stored answer amend it.
    """
    caches = post.view.caches
    late_before, estimates = caches.late_before(), post.estimates(post.pending())
    with unit_of_work(caches.database, post.batches) as work:
        if work.status.generation != caches.generation:
            raise StaleViewError
        sender = Sender(
            post.sender_classes,
            corrects=corrects,
            corrects_untimed=corrects,
            key_id=post.view.key.id,
        )
        pending = record(work, post.batches, sender, estimates, caches.catalogue, late_before)
    renew_checkpoints(
        caches,
        [
            answers.student.id
            for answers in pending.values()
            if len(answers.new) >= DUE or (answers.is_late and answers.student.answers >= DUE)
        ],
    )
    return post.receipt(pending)


def _wrong_clock(answer: Answer, error: int) -> str | None:
    for name, moment in (("timestamp", answer.timestamp), ("shown_at", answer.shown_at)):
        if moment is not None and (reason := clock.implausibility(moment - error)):
            return f"{name} {reason}"
        if moment is not None and not 0 < moment < NEVER:
            return f"{name} is no time that a clock could show"
    return None
