"""The store and the model as one request sees them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tutortrace.schemas.errors import ForbiddenError
from tutortrace.schemas.roles import Key
from tutortrace.serving.engine.caches import WorkerCaches
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.model.students.state import Student
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.answers import ownership
from tutortrace.serving.store.status import StoreStatus
from tutortrace.serving.store.students.rows import StudentRow

FOREIGN_STUDENT = "the student is in none of this key's classes"


class View(NamedTuple):
    """It has only what its key reaches, and one version of the model throughout."""

    key: Key
    settings: Settings
    caches: WorkerCaches
    catalogue: Catalogue
    status: StoreStatus
    stored_ids: Mapping[str, str]  # of the students that it was made for, if the key reaches them

    @property
    def predictor(self) -> Predictor:
        return self.caches.predictor

    def student_row(self, student_id: str) -> StudentRow:
        if student_id not in self.stored_ids:
            raise ForbiddenError(f"student_id: {FOREIGN_STUDENT}.")
        return self.status.students[self.stored_ids[student_id]]

    def load_student(self, student_id: str) -> Student:
        return self.caches.students.load(self.student_row(student_id), self.catalogue)

    def classes_of(self, stored_id: str) -> set[int]:
        """Returns the classes of a bound key that the student is in."""
        return self.status.classes.get((self.key.id, stored_id), set())

    def hidden_answers(self, student: int) -> Counter[str]:
        """Counts, by item, the student's answers that the key may not read."""
        key_classes, owners = self.key.classes, self.status.answer_owners.get(student)
        if (
            key_classes is None
            or not owners
            or (owners[0] == owners[1] and owners[0] in key_classes)
        ):
            return Counter()
        with self.caches.database.connect() as connection:
            return ownership.hidden_counts(connection, [student], key_classes)[student]

    def hidden_cards(self, student: int) -> set[str]:
        """Returns the items of which the key may read none of this student's answers."""
        hidden = self.hidden_answers(student)
        if usable := [item_id for item_id in hidden if not self.catalogue.is_reserved(item_id)]:
            with self.caches.database.connect() as connection:
                key_classes = self.key.classes or ()
                visible = ownership.visibly_answered(connection, student, usable, key_classes)
            return hidden.keys() - visible
        return set(hidden)
