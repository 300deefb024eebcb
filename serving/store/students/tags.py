"""Tags on the ids that teachers' uploads make.

An upload's new student is `CLASS_ID/id`. If someone outside the class has that id, the new account
gets a random tag, which the class's keys never see: it would tell them that the id was taken.
"""

import re
import secrets

from tutortrace.schemas import limits

_TAGGED = re.compile(r"(.+/.+)~~[0-9a-f]{8}", re.DOTALL)
TAG_LENGTH = 10


def tagged(student_id: str) -> str:
    return f"{student_id[: limits.ID_LENGTH - TAG_LENGTH]}~~{secrets.token_hex(4)}"


def untagged(student_id: str) -> str | None:
    """Returns None for an id without a tag."""
    match = _TAGGED.fullmatch(student_id)
    return match[1] if match else None
