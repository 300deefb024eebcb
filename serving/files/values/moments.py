"""A time that a user has typed for an option."""

from pydantic import TypeAdapter, ValidationError

from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Moment


def parse_moment(text: str, flag: str) -> int:
    try:
        moment: int = TypeAdapter(Moment).validate_python(text.strip())
    except ValidationError:
        hint = "write it like 2025-03-01 or 2025-03-01T09:00Z, or in epoch milliseconds"
        raise TutorTraceError(f"{flag}: {hint}.") from None
    if reason := clock.implausibility(moment):
        raise TutorTraceError(f"{flag}: it {reason}.")
    return moment
