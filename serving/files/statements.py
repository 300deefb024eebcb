"""Reads xAPI statements as answers, for the receiver and for files alike."""

import json
import math
import re
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tutortrace.schemas import clock, limits
from tutortrace.schemas.errors import explain
from tutortrace.schemas.records import Interaction, Item
from tutortrace.serving.files.values.names import shortened

ANSWER_VERBS = ("answered", "responded", "evaluated")
QUIZZES, COURSES = ("assessment", "quiz"), ("course",)
CONTAINERS = ("attempt", "module", *QUIZZES, *COURSES)  # activities whose parts are the answers
WITH_OPTIONS = ("choice", "true-false")  # types of question; any other may have free text
MOODLE_ATTEMPT = "attempt.php"  # in the id of a quiz attempt
NAMESPACE = uuid.UUID("5b0c6f0e-6d0b-4f0e-9d55-2f6a3c1e7a41")  # of the ids that we derive
MILLISECOND = timedelta(milliseconds=1)
_DURATION = TypeAdapter(timedelta)


@dataclass(frozen=True)
class Statement:
    """A parsed statement. With only `id` set, it is valid but is not a marked answer."""

    id: str
    answer: Interaction | None = None
    item: Item | None = None  # what the statement says of the answered item
    voids: str | None = None  # the event_id of the answer that it takes back
    problem: str | None = None
    is_blank: bool = False  # the answer is a question that the student left unanswered
    is_bare: bool = False  # it has no id or time, so a resend looks the same as a new answer


class StatementReader:
    """Reads the statements of one request or one file, in order."""

    def __init__(
        self, stored_id: Callable[[str], str], pass_mark: float = 1.0, zone: tzinfo = UTC
    ) -> None:
        self._stored_id, self._pass_mark, self._zone = stored_id, pass_mark, zone
        self._occurrences: Counter[str] = Counter()
        self._group_items: dict[tuple[str, str], dict[str, int]] = {}

    def read(self, value: Any) -> Statement:
        """Never raises: a statement that cannot be read comes back with its `problem`."""
        sent_id = _text(value, "id")
        statement_id = event_id(sent_id) if sent_id else str(uuid.uuid4())
        try:
            verb = _iri_name(_text(value, "verb", "id"))
            if not verb or not isinstance(_at(value, "object"), dict):
                raise ValueError("it is not a statement with a verb and an object")
            if verb == "voided":
                return Statement(statement_id, voids=event_id(_object_id(value)))
            if verb in ANSWER_VERBS and _is_question(value["object"]):
                answer = self._answer(value, sent_id)
                if answer:
                    return Statement(
                        answer.event_id or "",
                        answer,
                        _item(value, answer.item_id),
                        is_blank=_is_blank(value["result"], answer),
                        is_bare=not sent_id and answer.timestamp is None,
                    )
        except ValidationError as error:
            return Statement(statement_id, problem=explain(error))
        except UnicodeError:
            return Statement(statement_id, problem="an id holds half a character")
        except ValueError as error:
            return Statement(statement_id, problem=str(error))
        return Statement(statement_id)

    def _answer(self, value: dict[str, Any], sent_id: str) -> Interaction | None:
        result = value.get("result")
        success, score = _success(result), _score(result)
        if (success is None and score is None) or _number(result, "score", "max") == 0:
            return None
        fields = {
            "student_id": self._stored_id(_student(value.get("actor"))),
            "item_id": shortened(_object_id(value)),
            "correct": (score or 0) >= self._pass_mark if success is None else success,
            "score": score,
            "timestamp": self._timestamp(value.get("timestamp") or value.get("stored")),
            "elapsed_ms": _elapsed(_text(result, "duration")),
            "group_id": _group(value),
        }
        fields = {name: field for name, field in fields.items() if field is not None}
        fields["event_id"] = event_id(sent_id) if sent_id else self._derived_id(fields, result)
        if _text(value, "object", "definition", "interactionType") in WITH_OPTIONS:
            fields["response"] = shortened(_text(result, "response")) or None
        answer = Interaction.model_validate(fields)
        if answer.group_id:  # a longer quiz is cut to the limit of a group
            positions = self._group_items.setdefault((answer.student_id, answer.group_id), {})
            if part := positions.setdefault(answer.item_id, len(positions)) // limits.GROUP:
                answer.group_id = shortened(f"{answer.group_id}, part {part + 1}")
        return answer

    def _derived_id(self, fields: dict[str, Any], result: Any) -> str:
        """The same answer gets the same id, so that a resend stores nothing."""
        kept = {name: field for name, field in fields.items() if name != "correct"}
        content = json.dumps([kept, _success(result), _text(result, "response")])
        if "timestamp" not in fields:  # copies in one request or file are separate answers
            self._occurrences[content] += 1
            # Stores hold ids of exactly this form, so a change would repeat their answers.
            if self._occurrences[content] > 1 or not fields.get("elapsed_ms"):
                content += f"0 {self._occurrences[content]}"
        return str(uuid.uuid5(NAMESPACE, content))

    def _timestamp(self, text: Any) -> int | None:
        if text is None:
            return None
        try:
            moment = datetime.fromisoformat(text.strip())
        except (AttributeError, ValueError):
            raise ValueError("its timestamp is not ISO 8601") from None
        epoch_ms = (moment.replace(tzinfo=moment.tzinfo or self._zone) - clock.EPOCH) // MILLISECOND
        if reason := clock.implausibility(epoch_ms):
            raise ValueError(f"its timestamp {reason}")
        return epoch_ms


def event_id(statement_id: str) -> str:
    """Returns the id as a canonical UUID, or a UUID derived from it if it is not one."""
    try:
        return str(uuid.UUID(statement_id))
    except ValueError:
        return str(uuid.uuid5(NAMESPACE, ascii(statement_id)))


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Any, *path: str) -> str:
    field = _at(value, *path)
    return str(field).strip() if type(field) in (str, int) else ""


def _number(value: Any, *path: str) -> float | None:
    field = _at(value, *path)
    if field is None:
        return None
    try:
        number = float(field)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"its {'.'.join(path)} is not a number")
    return number


def _iri_name(iri: str) -> str:
    return re.split("[/#]", iri.rstrip("/"))[-1].lower()


def _type(activity: Any) -> str:
    return _iri_name(_text(activity, "definition", "type"))


def _object_id(value: dict[str, Any]) -> str:
    if not (object_id := _text(value, "object", "id")):
        raise ValueError("its object has no id")
    return object_id


def _is_question(activity: dict[str, Any]) -> bool:
    """Open edX's GroupActivity and H5P's compound sum up parts that have their own statements."""
    is_container = (
        _type(activity) in CONTAINERS
        or _text(activity, "definition", "interactionType") == "compound"
    )
    return _text(activity, "objectType").lower() in ("", "activity") and not is_container


def _student(actor: Any) -> str:
    """The actor's `name` is a person's, and is never read."""
    if address := re.sub("(?i)^mailto:", "", _text(actor, "mbox")):
        return address
    if account := _text(actor, "account", "name"):
        # Each site numbers its own users, but an address is the same person everywhere.
        site = re.sub("(?i)^https?://", "", _text(actor, "account", "homePage")).rstrip("/")
        return account if "@" in account or not site else f"{site}|{account}"
    if digest := _text(actor, "mbox_sha1sum"):
        return f"sha1:{digest.lower()}"
    if openid := _text(actor, "openid"):
        return openid
    raise ValueError("its actor has no account, mbox, mbox_sha1sum or openid")


def _success(result: Any) -> bool | None:
    success = _at(result, "success")
    if success is None:
        return None
    if (word := str(success).strip().lower()) not in ("true", "false", "1", "0"):
        raise ValueError("its success is not true or false")
    return word in ("true", "1")


def _score(result: Any) -> float | None:
    """From raw marks where they are given, since senders differ on the range of `scaled`."""
    raw, least, most, scaled = (
        _number(result, "score", n) for n in ("raw", "min", "max", "scaled")
    )
    least = max(least or 0, 0)
    if raw is not None and most is not None and most > least:
        scaled = (raw - least) / (most - least)
    return None if scaled is None else min(max(scaled, 0.0), 1.0)


def _is_blank(result: dict[str, Any], answer: Interaction) -> bool:
    """Whether the answer has no credit and an empty response. A missing response is not blank."""
    if answer.correct or answer.score or "response" not in result:
        return False
    response = result["response"]
    if response is None:  # Moodle means a skipped question; record stores, any missing value
        return MOODLE_ATTEMPT in (answer.group_id or "")
    return isinstance(response, str) and not response.replace("[,]", "").strip()


def _elapsed(duration: str) -> int | None:
    """Returns milliseconds, or None for an unreadable duration, so that the answer is kept."""
    try:
        elapsed = round(_DURATION.validate_python(duration) / MILLISECOND) if duration else -1
    except ValueError:
        return None
    return elapsed if elapsed >= 0 else None


def _context_activities(value: dict[str, Any], *relations: str) -> list[Any]:
    listed = [_at(value, "context", "contextActivities", relation) for relation in relations]
    return [a for entry in listed if entry for a in (entry if isinstance(entry, list) else [entry])]


def _group(value: dict[str, Any]) -> str | None:
    """Moodle names the attempt. Open edX refers each part to the whole problem's statement."""
    related = _context_activities(value, "parent", "grouping", "other")
    group_id = next((_text(a, "id") for a in related if _type(a) == "attempt"), "")
    # Other senders' attempts span a whole lesson, whose answers were not asked together.
    group_id = group_id if MOODLE_ATTEMPT in group_id else ""
    if not group_id and any(_text(a, "objectType") == "GroupActivity" for a in related):
        group_id = _text(value, "context", "statement", "id") or _text(value, "timestamp")
    if not group_id and _iri_name(_text(value, "verb", "id")) == "evaluated":
        group_id = _text(value, "context", "statement", "id")
    return shortened(group_id) or None


def _localized_text(activity: Any, key: str) -> str:
    """The English text of a language map, or else its first."""
    texts = _at(activity, "definition", key)
    texts = texts if isinstance(texts, dict) else {"": texts}
    ordered = sorted(texts, key=lambda language: not language.startswith("en"))
    text = next(filter(None, (_text(texts, language) for language in ordered)), "")
    return text.replace("\0", "").encode(errors="replace").decode()


def _item(value: dict[str, Any], item_id: str) -> Item:
    related = [a for a in _context_activities(value, "parent", "grouping") if _type(a) != "attempt"]
    quizzes, courses = ([a for a in related if _type(a) in kinds] for kinds in (QUIZZES, COURSES))
    parents = [
        a for a in _context_activities(value, "parent") if _type(a) in ("", "cmi.interaction")
    ]
    text = _localized_text(value["object"], "description") or _localized_text(
        value["object"], "name"
    )
    topics = (_localized_text(a, "name") or _text(a, "id") for a in quizzes + courses)
    fields = {
        "text": text[: limits.TEXT_LENGTH],
        "topic": shortened(next(topics, "")),
        "course": shortened(next((_text(a, "id") for a in courses), "")),
        "bundle": shortened(next((_text(a, "id") for a in quizzes + parents), "")),
    }
    return Item.model_validate({"item_id": item_id} | {k: v for k, v in fields.items() if v})
