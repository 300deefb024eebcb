"""The two records: an interaction and an item. CSV columns and JSON fields share these names."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainSerializer,
    StrictFloat,
    StringConstraints,
    model_validator,
)

from tutortrace.schemas import clock, limits
from tutortrace.schemas.errors import TutorTraceError


def _digits(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


def _truth(value: Any) -> bool:
    if value not in (0, 1):
        raise ValueError("must be true, false, 1 or 0")
    return bool(value)


def _milliseconds(value: Any) -> Any:
    return round(value) if isinstance(value, float) and abs(value) < 2**63 else value


def _moment(value: Any) -> Any:
    if not isinstance(value, str):
        return _milliseconds(value)
    try:
        return int(value) if value.isdecimal() else clock.from_iso(value)
    except ValueError:
        raise ValueError("must be ISO 8601 or epoch milliseconds") from None


Id = Annotated[
    str,
    StringConstraints(min_length=1, max_length=limits.ID_LENGTH),
    AfterValidator(_without_nul),
    BeforeValidator(_digits, json_schema_input_type=str | int),
]
Text = Annotated[
    str, StringConstraints(max_length=limits.TEXT_LENGTH), AfterValidator(_without_nul)
]
Truth = Annotated[bool, BeforeValidator(_truth, json_schema_input_type=bool | int)]
Score = Annotated[float, Field(ge=0, le=1, strict=True, allow_inf_nan=False)]
Duration = Annotated[
    int, Field(ge=0, le=limits.ELAPSED_MS, strict=True), BeforeValidator(_milliseconds)
]
Moment = Annotated[
    int,
    Field(strict=True),
    BeforeValidator(_moment, json_schema_input_type=str | int),
    PlainSerializer(clock.to_iso, return_type=str, when_used="json"),
]
Response = Annotated[
    str,
    StringConstraints(max_length=limits.RESPONSE_LENGTH),
    AfterValidator(_without_nul),
    BeforeValidator(_digits, json_schema_input_type=str | int),
]
Number = Annotated[StrictFloat, Field(allow_inf_nan=False)]
Embedding = Annotated[list[Number], Field(min_length=1, max_length=limits.EMBEDDING)]
FeatureValue = Number | Text | bool
Part = Annotated[dict[Id, FeatureValue], Field(max_length=limits.FEATURES)]


def _fail_fast(schema: Any) -> None:
    """Makes every list and dict in a pydantic core schema stop at its first bad member."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict", "set", "frozenset", "tuple"):
            schema["fail_fast"] = True
        schema = [child for name, child in schema.items() if name not in ("default", "metadata")]
    if isinstance(schema, list | tuple):
        for child in schema:
            _fail_fast(child)


class Strict(BaseModel):
    """Refuses unknown fields, so that a misspelt one is not silently dropped.

    It gathers few errors, since a million of them cost far more than the body that has them.
    """

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        schema = handler(source)
        _fail_fast(handler.resolve_ref_schema(schema))
        return schema

    @model_validator(mode="before")
    @classmethod
    def _few_unknown_fields(cls, body: Any) -> Any:
        """Drops most unknown keys of an oversized body, since one is enough to refuse it."""
        fields = cls.__pydantic_fields__
        if not isinstance(body, dict) or len(body) <= len(fields):
            return body
        first = dict(islice(body.items(), len(fields) + 1))
        return first | {name: body[name] for name in fields if name in body}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        """States defaults in words, since client generators make a field with one required."""
        schema = handler(core)
        for field in handler.resolve_ref_schema(schema)["properties"].values():
            if (default := field.pop("default", None)) is not None:
                words = f"{field.get('description', '')} Default: {json.dumps(default)}."
                field["description"] = words.lstrip()
        return schema


class Interaction(Strict):
    """One answer."""

    student_id: Id
    item_id: Id
    correct: Truth
    score: Score | None = Field(None, description="Partial credit.")
    timestamp: Moment | None = Field(
        None, description="When the answer was submitted. Absent: now. Null: unknown."
    )
    elapsed_ms: Duration | None = Field(None, description="Time spent on this answer.")
    shown_at: Moment | None = Field(None, description="When the item was shown.")
    saw_explanation: Truth | None = Field(
        None, description="Whether the student read an explanation after this answer."
    )
    group_id: Id | None = Field(
        None, description="Consecutive answers with the same value were asked together."
    )
    event_id: Id | None = Field(
        None, description="The sender's key, unique per student. A resend stores nothing."
    )
    response: Response | None = Field(None, description="The option chosen.")
    hints: Annotated[int, Field(ge=0, le=limits.HINTS, strict=True)] | None = Field(
        None, description="How many were shown first."
    )
    rating: Annotated[int, Field(ge=1, le=4, strict=True)] | None = Field(
        None, description="A flashcard's button: 1 Again, 2 Hard, 3 Good, 4 Easy."
    )


class Answer(NamedTuple):
    """An interaction of a known student, already validated, and light enough for bulk work."""

    item_id: str
    correct: bool
    score: float | None = None
    timestamp: int | None = None
    elapsed_ms: int | None = None
    shown_at: int | None = None
    saw_explanation: bool | None = None
    group_id: str | None = None
    event_id: str | None = None
    response: str | None = None
    hints: int | None = None
    rating: int | None = None

    @classmethod
    def of(cls, interaction: Interaction) -> "Answer":
        return cls(*(getattr(interaction, name) for name in cls._fields))


class SkillId(NamedTuple):
    """One name in two courses is two skills."""

    course: str  # empty for the course that items without one share
    name: str


class Item(Strict):
    """A question. In an update, an omitted field stays and null clears it."""

    item_id: Id
    skills: Annotated[list[Id], Field(max_length=limits.SKILLS)] | None = None
    topic: Id | None = None
    bundle: Id | None = None
    text: Text | None = None
    parts: Annotated[list[Part], Field(max_length=limits.PARTS)] | None = Field(
        None, description="Sub-problems in any order, each with named features."
    )
    active: Truth | None = Field(None, description="False retires the item from results.")
    features: Annotated[dict[Id, FeatureValue | None], Field(max_length=limits.FEATURES)] | None = (
        Field(None, description="Numbers and categories. They merge by name.")
    )
    course: Id | None = Field(
        None, description="Answers in one course say nothing about the student in another."
    )
    embedding: Embedding | None = Field(
        None, description="From your own model, for similarity. A course's have one length."
    )

    @property
    def skill_ids(self) -> list[SkillId]:
        return [SkillId(self.course or "", name) for name in dict.fromkeys(self.skills or ())]

    def in_course(self, name: str) -> str:
        """Returns a tag's name, made distinct from the same name in other courses."""
        return f"{self.course}\0{name}" if self.course else name

    @property
    def retired(self) -> bool:
        return self.active is False

    @property
    def tags(self) -> tuple[object, ...]:
        """The fields that the state of a student who has answered the item depends on."""
        return self.skills or None, self.topic, self.bundle, self.course

    def updated(self, update: "Item") -> "Item":
        """This item with the fields that `update` sets."""
        if len(update.model_fields_set) == 1:  # it only names the item
            return self
        if len(self.model_fields_set) == 1 and update.features is None:
            return update
        changes = {name: getattr(update, name) for name in update.model_fields_set}
        if update.features is not None:
            features = dict(self.features or {})
            spelt = {name.casefold(): name for name in features}  # a file's header has no case
            for name, value in update.features.items():
                features[name if name in features else spelt.get(name.casefold(), name)] = value
            changes["features"] = {k: v for k, v in features.items() if v is not None} or None
        return Item.model_validate(self.model_dump(exclude_unset=True) | changes)


def merge_items(catalogue: dict[str, Item], updates: list[Item]) -> dict[str, Item]:
    """The catalogue after the updates, in order."""
    merged = dict(catalogue)
    for update in updates:
        current = merged.get(update.item_id) or Item(item_id=update.item_id)
        merged[update.item_id] = current.updated(update)
    return merged


def require_comparable_embeddings(stored: Iterable[Item], updates: Sequence[Item]) -> None:
    """Raises if an update's embedding would differ in length from the others of its course."""
    updated = {u.item_id for u in updates if u.embedding or "course" in u.model_fields_set}
    if not updated:
        return
    items = merge_items({item.item_id: item for item in stored}, list(updates)).values()
    examples: dict[str | None, dict[int, str]] = defaultdict(dict)  # an id for each length
    for item in sorted(items, key=lambda item: item.item_id in updated):
        if not item.embedding:
            continue
        lengths = examples[item.course]
        if item.item_id in updated and lengths and len(item.embedding) not in lengths:
            length, other = next(iter(lengths.items()))
            raise TutorTraceError(
                f"embedding: {item.item_id!r} has {len(item.embedding):,} numbers, and {other!r} "
                f"has {length:,}. To change a course's, send them all at once or clear them first.",
                code="embedding_length",
            )
        lengths.setdefault(len(item.embedding), item.item_id)
