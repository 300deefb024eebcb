"""Failures that a user can act on."""

from pydantic import ValidationError


class TutorTraceError(Exception):
    """A message that names the cause, and a stable code for programs."""

    def __init__(self, message: str, *, code: str = "bad_input") -> None:
        super().__init__(message)
        self.code = code


class NotFoundError(TutorTraceError):
    """The thing asked for does not exist."""


class ConflictError(TutorTraceError):
    """The request contradicts what is stored."""


def explain(error: ValidationError) -> str:
    """The first complaint of a validation error, as `field: reason`."""
    first = error.errors()[0]
    field = ".".join(str(part) for part in first["loc"])
    reason = first["msg"].removeprefix("Value error, ")
    return f"{field}: {reason}" if field else reason
