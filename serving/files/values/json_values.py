"""JSON text as values, within the stated limit on nesting."""

import json
from typing import Any

NESTING = 100  # arrays and objects inside each other


class TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is nested more than {NESTING} levels deep, the limit")


def parse_json(text: str) -> Any:
    """Raises ValueError if it is not JSON."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise TooDeepError from None
    level = [value] if text.count("[") + text.count("{") > NESTING else []
    for _ in range(NESTING):
        if not level:
            return value
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    if level:
        raise TooDeepError
    return value


def json_or_none(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return None
