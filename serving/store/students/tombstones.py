"""Keyed hashes of erased students, which keep their earlier answers from coming back."""

import hmac
from collections.abc import Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.stored import Batches, Rejection
from tutortrace.schemas.tables import state, tombstones
from tutortrace.serving.store import sql
from tutortrace.serving.store.status import StoreStatus

T = TypeVar("T")
ERASED = "erased_student"


def _digest(key: bytes, *names: str) -> bytes:
    return hmac.digest(key, "\0".join(names).encode(), "sha256")


def _event(key: bytes, student_id: str, event_id: str | None) -> bytes:
    return _digest(key, student_id, event_id or "")


def _slot(key: bytes, student_id: str, item_id: str, moment: int) -> bytes:
    return _digest(key, student_id, item_id, str(moment))


def add(
    connection: sa.Connection,
    student_id: str,
    removed: Sequence[Any],
    other_ids: Sequence[str] = (),
    erased_at: int | None = None,
) -> None:
    """The erasure's time tells most resends. It cannot tell those sent without a time, or dated
    ahead by a wrong clock, so these get tombstones of their own.
    """
    now = erased_at or clock.now()
    count = state.update().values(erasures=state.c.erasures + 1)
    key = connection.execute(count.returning(state.c.tombstone_key)).scalar_one()
    digests = {_digest(key, student_id), *(_event(key, student_id, a.event_id) for a in removed)}
    digests |= {_digest(key, other_id) for other_id in other_ids}
    digests |= {_slot(key, student_id, a.item_id, a.moment) for a in removed if a.moment > now}
    connection.execute(
        sql.upsert(connection, tombstones).on_conflict_do_update(
            index_elements=["digest"], set_={"erased_at": now}, where=tombstones.c.erased_at < now
        ),
        [{"digest": digest, "erased_at": now} for digest in digests],
    )


def drop_erased(
    connection: sa.Connection, batches: Batches, now: StoreStatus
) -> tuple[Batches, dict[str, list[Rejection]]]:
    """Takes out erased students' answers, but for those given since the erasure."""
    kept, key = dict(batches), now.tombstone_key
    rejected: dict[str, list[Rejection]] = {}
    if not now.erasures:
        return kept, rejected

    def erased(digests: dict[bytes, T]) -> dict[T, int]:
        query = "SELECT digest, erased_at FROM tombstones WHERE digest IN (VALUES {rows})"
        rows = sql.execute_for(connection, query, [(digest,) for digest in digests])
        return {digests[digest]: moment for digest, moment in rows}

    for student_id, moment in erased({_digest(key, s): s for s in batches}).items():
        batch = batches[student_id]
        marks = [
            _event(key, student_id, s.answer.event_id)
            if s.stamped
            else _slot(key, student_id, s.answer.item_id, s.moment)
            for s in batch
        ]
        marked = erased({mark: mark for mark in marks})
        old = {
            sent.place
            for sent, mark in zip(batch, marks, strict=True)
            if mark in marked or (sent.moment <= moment and not sent.stamped)
        }
        detail = "the student was erased, and this answer is from before that"
        rejected[student_id] = [Rejection(place, ERASED, detail) for place in sorted(old)]
        kept[student_id] = [sent for sent in batch if sent.place not in old]
    return kept, rejected
