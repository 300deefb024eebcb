"""Keyed hashes of erased students, which keep their earlier answers from coming back."""

import hmac
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from tutortrace.schemas.tables import state, tombstones
from tutortrace.serving.store.database import in_chunks, upsert
from tutortrace.serving.store.screening import Rejection, Sent

ERASED = "erased_student"


def _digest(key: bytes, *names: str) -> bytes:
    return hmac.digest(key, "\0".join(names).encode(), "sha256")


def add(connection: sa.Connection, student_id: str, event_ids: list[str], moment: int) -> None:
    """`event_ids` are of answers sent without a time, which only that id would tell again."""
    count = state.update().values(erasures=state.c.erasures + 1)
    key = connection.execute(count.returning(state.c.tombstone_key)).scalar_one()
    digests = [_digest(key, student_id), *(_digest(key, student_id, e) for e in event_ids)]
    connection.execute(
        upsert(connection, tombstones).on_conflict_do_update(
            index_elements=["digest"], set_={"erased_at": moment}
        ),
        [{"digest": digest, "erased_at": moment} for digest in digests],
    )


def sift(
    connection: sa.Connection, batches: Mapping[str, Sequence[Sent]]
) -> tuple[dict[str, Sequence[Sent]], list[Rejection]]:
    """Takes out erased students' answers, but for those given since the erasure."""
    kept, rejected = dict(batches), []
    erasures, key = connection.execute(sa.select(state.c.erasures, state.c.tombstone_key)).one()
    if not erasures:
        return kept, []

    def erased(digests: dict[bytes, str]) -> dict[str, int]:
        return {
            digests[digest]: moment
            for chunk in in_chunks(list(digests))
            for digest, moment in connection.execute(
                tombstones.select().where(tombstones.c.digest.in_(chunk))
            )
        }

    for student_id, moment in erased({_digest(key, s): s for s in batches}).items():
        batch = batches[student_id]
        ids = [sent.answer.event_id for sent in batch if sent.answer.event_id]
        events = erased({_digest(key, student_id, event_id): event_id for event_id in ids})
        old = {s.place for s in batch if s.moment <= moment or s.answer.event_id in events}
        detail = "the student was erased, and this answer is from before that"
        rejected += [Rejection(place, ERASED, detail) for place in sorted(old)]
        kept[student_id] = [sent for sent in batch if sent.place not in old]
    return kept, rejected
