"""Decides which class, if any, each new answer is private to."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from tutortrace.schemas.stored import SHARED
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.store.answers.pending import PendingAnswers
from tutortrace.serving.store.students import classes

# For each student whose answers a bound key sent, the key's classes that the student is in.
SenderClasses = Mapping[str, Collection[int]]


def answer_owners(
    connection: sa.Connection,
    pending: Mapping[str, PendingAnswers],
    catalogue: Catalogue,
    sender_classes: SenderClasses,
) -> dict[tuple[int, str], int]:
    """Returns the owners by student number and item id. Answers without one are left out.

    An item's class owns an answer only if the id is reserved for it or the student is its member.
    So a class gains nothing by being the first to send an id that others use too.
    """
    if not (sender_classes or catalogue.has_private_items):
        return {}
    item_owners = {
        (student_id, item_id): owner
        for student_id, answers in pending.items()
        for item_id in {sent.answer.item_id for sent in answers.new}
        if (owner := catalogue.owner_of(item_id)) != SHARED
    }
    unbound = {s for (s, _), owner in item_owners.items() if owner and s not in sender_classes}
    memberships = classes.numbers_by_student(connection, unbound)
    owners = {}
    for (student_id, item_id), owner in item_owners.items():
        student_classes = sender_classes.get(student_id) or memberships.get(student_id, ())
        if owner and (catalogue.is_reserved(item_id) or owner in student_classes):
            owners[pending[student_id].student.id, item_id] = owner
        elif student_id in sender_classes:
            owners[pending[student_id].student.id, item_id] = min(student_classes)
    return owners
