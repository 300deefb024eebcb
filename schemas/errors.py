"""Failures that a user can act on."""

import errno
import os

from pydantic import ValidationError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class TutorTraceError(Exception):
    """A message that names the cause, and a stable code for programs."""

    def __init__(self, message: str, *, code: str = "bad_input") -> None:
        super().__init__(message)
        self.code = code


class NotFoundError(TutorTraceError):
    """The thing asked for does not exist."""


class ForbiddenError(TutorTraceError):
    """The caller's key does not reach it. The message must not say whether it exists."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="forbidden")


class BusyError(TutorTraceError):
    """The same request may succeed later."""


class ConflictError(TutorTraceError):
    """The request contradicts what is stored."""


def is_disk_full(error: BaseException) -> bool:
    """Whether a write found no room. Libraries wrap that in their own errors, or only quote it."""
    phrases = ["database or disk is full", *map(os.strerror, NO_ROOM)]
    cause: BaseException | None = error
    while cause is not None:
        if any(phrase in str(cause) for phrase in phrases):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def explain(error: ValidationError) -> str:
    """The first complaint of a validation error, as `field: reason`."""
    first = error.errors()[0]
    field = ".".join(str(part) for part in first["loc"])
    reason = first["msg"].removeprefix("Value error, ")
    return f"{field}: {reason}" if field else reason
