"""The event_ids that the store and the client make up for answers that come without one."""

import json
import re
import secrets
import uuid

_OF_THE_STORE = re.compile(r"[0-9a-f]{16}-\d+")


def new_prefix() -> str:
    """The store's ids are this and the answer's place in its request or file."""
    return f"{secrets.token_hex(8)}-"


def is_of_the_store(event_id: str) -> bool:
    return bool(_OF_THE_STORE.fullmatch(event_id))


def of_the_client(student_id: str, item_id: str, timestamp: int | None, attempt: int = 1) -> str:
    """It is the same every time. `attempt` counts the student's at this item and moment."""
    name = json.dumps([student_id, item_id, timestamp, attempt])
    return uuid.uuid5(uuid.NAMESPACE_OID, name).hex


def is_made_up(event_id: str | None, student_id: str, item_id: str, timestamp: int) -> bool:
    """Whether it says nothing that the student, the item and the moment do not."""
    return (
        not event_id
        or is_of_the_store(event_id)
        or event_id == of_the_client(student_id, item_id, timestamp)
    )
