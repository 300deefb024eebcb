"""Stores any answers within a unit of work: new ones, repeats and corrections."""

from collections import defaultdict
from collections.abc import Mapping

from tutortrace.schemas.stored import Batches
from tutortrace.serving.engine.owners import answer_owners
from tutortrace.serving.engine.unit_of_work import UnitOfWork
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features import estimates
from tutortrace.serving.store.answers import holds, recording, rules
from tutortrace.serving.store.answers.deduplication import Sender, deduplicate
from tutortrace.serving.store.answers.pending import PendingAnswers
from tutortrace.serving.store.answers.recording import Importing

Estimates = Mapping[tuple[str, int], bytes]  # by stored id, and the answer's place among those sent


def record(
    work: UnitOfWork,
    batches: Batches,
    sender: Sender,
    by_place: Estimates,
    catalogue: Catalogue,
    late_before: int,
    importing: Importing | None = None,
) -> dict[str, PendingAnswers]:
    connection = work.connection
    by_student = dict(sorted(deduplicate(connection, work.status, batches, sender).items()))
    pending = by_student.values()
    places = ((name, sent.place) for name, answers in by_student.items() for sent in answers.new)
    # An answer lacks an estimate only if its stored twin has been removed in the meantime.
    packed = (by_place.get(place, estimates.UNLEARNED) for place in places)
    owners = answer_owners(connection, by_student, catalogue, sender.classes)
    key_ids = {answers.student.id: sender.key_id for answers in pending}
    inserted, event_ids = recording.insert(connection, pending, packed, owners, key_ids, importing)
    work.add(pending, inserted, late_before)

    ruled = {rule.item_id for rule in rules.of_items(connection, {o.item_id for o in inserted})}
    to_follow = defaultdict(list)
    for outcome, event_id in zip(inserted, event_ids, strict=True) if ruled else ():
        if outcome.item_id in ruled:
            to_follow[outcome.student].append(event_id)
    for kind in rules.KINDS if ruled else ():
        stored = [a for one in to_follow.items() for a in rules.by_event(connection, *one)]
        work.follow_rules(kind, stored)

    recording.set_event_ids(connection, {n: e for p in pending for n, e in p.named.items()})
    changed = {number: fields for p in pending for number, fields in p.changed.items()}
    if importing:
        holds.add(connection, importing.import_id, {p.student.id: p.repeated for p in pending})
        for answer in rules.by_number(connection, changed):
            earlier = rules.sent_values(answer, changed[answer.id])
            holds.save_change(connection, importing.import_id, answer.id, earlier)
        work.replace_sent(changed)
    else:
        holds.mark_posted(connection, [number for p in pending for number in p.repeated])
        # A post's correction is an amendment, so that a resend of the original does not undo it.
        for answer in rules.by_number(connection, changed):
            fields = changed[answer.id]
            marks = {name: fields[name] for name in fields.keys() & {"correct", "score"}}
            if "response" in fields and (marks or not rules.is_amended(answer)):
                work.replace_sent({answer.id: {"response": fields["response"]}})
            if marks:
                work.amend(answer.student_id, answer.event_id, marks, None)
    return by_student
