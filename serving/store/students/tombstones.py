"""Keyed hashes of erased students, which keep their earlier answers from coming back."""

import hmac
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.stored import Batches, Rejection
from tutortrace.schemas.tables import state, tombstones
from tutortrace.serving.store import sql
from tutortrace.serving.store.status import StoreStatus
from tutortrace.serving.store.students import pseudonyms, tags

ERASED = "erased_student"


def _digest(key: bytes, *names: str) -> bytes:
    return hmac.digest(key, "\0".join(names).encode(), "sha256")


def _event(key: bytes, student_id: str, event_id: str | None) -> bytes:
    return _digest(key, student_id, event_id or "")


def _slot(key: bytes, student_id: str, item_id: str, moment: int) -> bytes:
    return _digest(key, student_id, item_id, str(moment))


def account_digest(key: bytes, student_id: str) -> bytes:
    return _digest(key, student_id)


def person_digest(key: bytes, student_id: str) -> bytes:
    """This one says that every account of the id was erased, and so also any `CLASS/id`."""
    return _digest(key, "", "", pseudonyms.folded(student_id))


def _variants(student_id: str) -> set[str]:
    """Returns the ids under which a resend of this student's answers must be caught."""
    return {student_id, pseudonyms.folded(tags.untagged(student_id) or student_id)}


def digests(key: bytes, student_id: str) -> list[bytes]:
    """Returns the digest of the account, and one that its other spellings or tags share.

    The second differs from any account's, so a restore erases no account for its spelling alone.
    """
    untagged = tags.untagged(student_id)
    if not (untagged or "@" in student_id):
        return [_digest(key, student_id)]
    return [_digest(key, student_id), _digest(key, "", pseudonyms.folded(untagged or student_id))]


def add(
    connection: sa.Connection,
    student_ids: Collection[str],
    removed: Sequence[Any] = (),
    moment: int | None = None,
) -> None:
    """Marks the ids of one student, whose `removed` answers these are.

    The erasure's time tells most resends. It cannot tell those sent without a time, or dated ahead
    by a wrong clock, so these get tombstones of their own.
    """
    now = moment or clock.now()
    count = state.update().values(erasures=state.c.erasures + 1)
    key = connection.execute(count.returning(state.c.tombstone_key)).scalar_one()
    marks = {digest for student_id in student_ids for digest in digests(key, student_id)}
    for name in {variant for student_id in student_ids for variant in _variants(student_id)}:
        marks |= {_event(key, name, a.event_id) for a in removed}
        ahead = (a for a in removed if a.moment > now or a.sent_moment)
        marks |= {_slot(key, name, a.item_id, a.sent_moment or a.moment) for a in ahead}
    save(connection, dict.fromkeys(marks, now))


def add_person(connection: sa.Connection, now: StoreStatus, student_ids: Collection[str]) -> None:
    """Marks all the ids of one person, whether or not each has an account."""
    key = now.tombstone_key
    spellings = {spelling for one in student_ids for spelling in pseudonyms.spellings(one, key)}
    add(connection, spellings)
    save(connection, {person_digest(key, spelling): clock.now() for spelling in spellings})


def inherit(connection: sa.Connection, now: StoreStatus, sources: Mapping[str, bytes]) -> None:
    """Gives each new account a tombstone, if the digest that comes with it has one."""
    erased = moments_of(connection, sources.values()) if now.erasures else {}
    marks = {
        digest: erased[source]
        for account, source in sources.items()
        if source in erased
        for digest in digests(now.tombstone_key, account)
    }
    save(connection, marks)


def save(connection: sa.Connection, moments: Mapping[bytes, int]) -> None:
    """A tombstone keeps the later of two moments."""
    insert = sql.upsert(connection, tombstones)
    later = insert.excluded.erased_at
    upsert = insert.on_conflict_do_update(
        index_elements=["digest"], set_={"erased_at": later}, where=tombstones.c.erased_at < later
    )
    if moments:
        connection.execute(upsert, [{"digest": d, "erased_at": at} for d, at in moments.items()])


def moments_of(connection: sa.Connection, marks: Iterable[bytes]) -> dict[bytes, int]:
    query = "SELECT digest, erased_at FROM tombstones WHERE digest IN (VALUES {rows})"
    return dict(sql.execute_for(connection, query, [(digest,) for digest in set(marks)]))


def erased_at(
    connection: sa.Connection, now: StoreStatus, student_ids: Collection[str]
) -> dict[str, int]:
    """Returns when those of the students who were erased last were."""
    if not now.erasures:
        return {}
    by_student = {student_id: digests(now.tombstone_key, student_id) for student_id in student_ids}
    moments = moments_of(connection, chain(*by_student.values()))
    return {
        student_id: latest
        for student_id, marks in by_student.items()
        if (latest := max(moments.get(mark, 0) for mark in marks))
    }


def drop_erased(
    connection: sa.Connection, batches: Batches, now: StoreStatus
) -> tuple[Batches, dict[str, list[Rejection]]]:
    """Takes out erased students' answers, but for those given since the erasure."""
    kept, key = dict(batches), now.tombstone_key
    rejected: dict[str, list[Rejection]] = {}
    for student_id, moment in erased_at(connection, now, batches).items():
        batch = batches[student_id]
        marks = [
            (sent.place, _event(key, name, sent.answer.event_id))
            if sent.stamped
            else (sent.place, _slot(key, name, sent.answer.item_id, sent.as_sent().moment))
            for name in _variants(student_id)
            for sent in batch
        ]
        marked = moments_of(connection, (mark for _, mark in marks))
        old = {place for place, mark in marks if mark in marked}
        # A resend's `sent_at` may be stale, and so move an old answer past the erasure.
        timed = (sent for sent in batch if not sent.stamped)
        old |= {sent.place for sent in timed if min(sent.moment, sent.as_sent().moment) <= moment}
        detail = "the student was erased, and this answer is from before that"
        rejected[student_id] = [Rejection(place, ERASED, detail) for place in sorted(old)]
        kept[student_id] = [sent for sent in batch if sent.place not in old]
    return kept, rejected
