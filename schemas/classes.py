"""Bodies of the routes of classes, keys and students' accounts."""

from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from tutortrace.schemas import limits
from tutortrace.schemas.api import example, optional
from tutortrace.schemas.records import Id, Strict, Truth
from tutortrace.schemas.roles import Role


class ClassUpdate(Strict):
    """It makes the class if need be. An omitted name stays, and null clears it."""

    class_id: Id
    new: Truth | None = Field(None, description="True makes it a 409 if the class exists.")
    strict: Truth | None = Field(
        None,
        description="True makes it a 404 if the class is unknown, and a 409 if a student to "
        "remove is not in it, or if it has a student as `CLASS_ID/id` who is named `id` here.",
    )
    name: Id | None = Field(None, description="For people.")
    add: list[Id] | None = Field(None, description="Students, who need have no answers yet.")
    remove: list[Id] | None = Field(None, description="Their answers stay.")
    names: dict[Id, Id | None] | None = Field(
        None, description="Of students, by id. It adds them too. Only teachers and admins see them."
    )

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        if not set(self.remove or ()).isdisjoint([*(self.add or ()), *(self.names or ())]):
            raise ValueError("a student is both added and removed")
        return self


class ClassBatch(Strict):
    model_config = example(classes=[{"class_id": "7b", "name": "Year 7 B", "add": ["ada"]}])
    classes: list[ClassUpdate] = Field(max_length=limits.BATCH)

    @model_validator(mode="before")
    @classmethod
    def _bounded(cls, body: Any) -> Any:
        """Counts before any id is checked, since a body can hold millions."""
        classes = body.get("classes") if isinstance(body, dict) else None
        id_lists = (
            update.get(field)
            for update in (classes[: limits.BATCH] if isinstance(classes, list) else ())
            for field in ("add", "remove", "names")
            if isinstance(update, dict)
        )
        if sum(len(ids) for ids in id_lists if isinstance(ids, list | dict)) > limits.MEMBERS:
            raise ValueError(f"classes must name at most {limits.MEMBERS} students in all")
        return body


class ClassReceipt(BaseModel):
    stored: int


class ClassSummary(BaseModel):
    class_id: str
    name: str | None
    students: int


class ClassPage(BaseModel):
    classes: list[ClassSummary]
    next_cursor: str | None


class ClassDeleted(BaseModel):
    erased: int = Field(description="Students. In a dry run, those who would be.")
    pending: bool = optional(False, "As in the erasure of a student.")


class Merge(Strict):
    model_config = example(student_id="7b/93992", into="ada")
    student_id: Id = Field(description="The account that goes.")
    into: Id


class Merged(BaseModel):
    moved: int = Field(description="Answers, voided ones included.")


class Caller(BaseModel):
    role: Role
    bound: bool = Field(description="Whether the key reaches only the students of its classes.")
