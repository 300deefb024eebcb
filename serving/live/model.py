"""The live model in one process's memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.features.estimates import BEFORE_PRIOR
from tutortrace.serving.features.history import History, numbered, shown_alone, visible
from tutortrace.serving.live import kernels
from tutortrace.serving.live.evidence import Evidence, WeightEvidence
from tutortrace.serving.live.items import ItemTable
from tutortrace.serving.live.prior import NO_PRIOR, LivePrior
from tutortrace.serving.live.students import Beliefs, follow, follow_one

ANSWER_BYTES = 500


@dataclass(frozen=True)
class LiveStudent:
    """A student's beliefs after all their answers, and before the group that may still go on."""

    current: Beliefs = field(default_factory=Beliefs)
    settled: Beliefs = field(default_factory=Beliefs)
    open_group: Sequence[StoredAnswer] = ()

    @property
    def nbytes(self) -> int:
        settled = self.settled.nbytes if self.open_group else 0
        return 800 + self.current.nbytes + settled + ANSWER_BYTES * len(self.open_group)

    def hidden(self, group_id: str | None) -> Sequence[StoredAnswer]:
        """Returns the answers that a prediction within this group must not know."""
        return self.open_group[visible(self.open_group, group_id) :]


class LiveModel:
    """Holds what all students share. Only one thread at a time may use it."""

    def __init__(self, prior: LivePrior = NO_PRIOR, items: Sequence[Item] = ()) -> None:
        self.prior, self.items = prior, ItemTable(prior)
        self.items.describe(items)
        self.set_weight_evidence(WeightEvidence())

    def set_weight_evidence(self, stored: WeightEvidence) -> None:
        """The prior is left out if the store has learned most of the same answers itself."""
        prior = self.prior.evidence.weights
        same = stored.first_moment <= self.prior.until and 2 * stored.answers >= prior.answers
        self._pooled = stored if same else stored + prior

    def weights(self) -> np.ndarray:
        return self._pooled.weights

    def learners(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns copies of the weights and their covariance, for a replay to update."""
        return self.weights().copy(), np.linalg.inv(self._pooled.precision)

    def advance(self, student: LiveStudent, newer: Sequence[StoredAnswer]) -> LiveStudent:
        """Returns the student after further answers, each with the estimate that it was given."""
        if not newer:
            return student
        answers = [*student.open_group, *newer]
        closed = visible(answers, answers[-1].group_id)
        if student.open_group and newer[0].group_id != student.open_group[0].group_id:
            settled = self._followed(student.current, answers[len(student.open_group) : closed])
        else:
            settled = self._followed(student.settled, answers[:closed])
        return LiveStudent(self._followed(settled, answers[closed:]), settled, answers[closed:])

    def narrowed(self, student: LiveStudent, item_ids: Sequence[str]) -> LiveStudent:
        """Returns as much of the student as answers to these items need."""
        rows = self.items.add([*item_ids, *(answer.item_id for answer in student.open_group)])
        keys = np.unique(kernels.scope_keys(self.items.tables, rows))
        current = Beliefs(keys, student.current.of(keys))
        settled = Beliefs(keys, student.settled.of(keys)) if student.open_group else current
        return LiveStudent(current, settled, student.open_group)

    def _followed(self, beliefs: Beliefs, answers: Sequence[StoredAnswer]) -> Beliefs:
        if not answers:
            return beliefs
        if len(answers) == 1:
            row = self.items.row(answers[0].item_id)
            return follow_one(self.items.tables, answers[0], row, beliefs)
        history, rows = self._history(answers)
        _, after = follow(self.items.tables, history, rows, history.estimates, [beliefs])
        return Beliefs(after.keys, after.beliefs)

    def _history(self, answers: Sequence[StoredAnswer]) -> tuple[History, np.ndarray]:
        numbers = numbered([answer.item_id for answer in answers])
        return History.of_stored(answers, numbers), self.items.add(list(numbers))

    def predict(
        self, student: LiveStudent, item_ids: Sequence[str], at: float, group_id: str | None = None
    ) -> np.ndarray:
        """Returns an estimate for each item. Nothing of the group's own answers enters it."""
        hidden = student.hidden(group_id)
        beliefs = (student.settled if hidden else student.current).as_students()
        with self._without(hidden) if hidden else nullcontext(self.weights()) as weights:
            rows = self.items.find(item_ids)
            return kernels.predict(self.items.tables, beliefs, rows, float(at), weights)

    def estimate_answers(self, student: LiveStudent, answers: Sequence[StoredAnswer]) -> np.ndarray:
        """Returns the estimates of one group's answers, for the moment when it was shown."""
        group_id, item_ids = answers[0].group_id, [answer.item_id for answer in answers]
        group = [*student.hidden(group_id), *answers]
        for item_id in item_ids:
            self.items.row(item_id)
        shown = self._history(group)[0].shown()[-1] if group[1:] else shown_alone(group[0])
        found = self.predict(student, item_ids, shown, group_id)
        found[:, BEFORE_PRIOR] = [(a.timestamp or UNTIMED) <= self.prior.until for a in answers]
        return found

    @contextmanager
    def _without(self, answers: Sequence[StoredAnswer]) -> Iterator[np.ndarray]:
        """Takes the answers' evidence back while the block runs. Yields the weights."""
        history, rows = self._history(answers)
        columns = history.item, history.correct, history.timestamp, history.estimates
        rest = Evidence(self.items.evidence(rows), self._pooled) - Evidence.of(len(rows), *columns)
        with self.items.restoring(rows):
            self.items.set_evidence(rows, rest.items)
            yield rest.weights.weights
