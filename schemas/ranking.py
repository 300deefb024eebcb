"""Bodies of the route that ranks a class by who needs help."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from tutortrace.schemas import limits
from tutortrace.schemas.api import example, optional
from tutortrace.schemas.records import Id, Strict
from tutortrace.schemas.tutoring import NAME

MAX_STUDENTS = 5_000


class NamedSkill(Strict):
    skill: Id
    course: Id | None = None


class RankingRequest(Strict):
    model_config = example(student_ids=["ada", "grace"], skills=[{"skill": "fractions"}])

    student_ids: Annotated[list[Id], Field(max_length=MAX_STUDENTS)] | None = None
    class_id: Id | None = Field(None, description="All its students, in place of `student_ids`.")
    skills: Annotated[list[NamedSkill], Field(max_length=limits.CLASS_CELLS)] | None = Field(
        None, description="Only these count."
    )

    @model_validator(mode="after")
    def _names_students_once(self) -> Self:
        if (self.student_ids is None) == (self.class_id is None):
            raise ValueError("give either student_ids or class_id")
        return self


class RankedStudent(BaseModel):
    student_id: str
    name: str | None = optional(None, NAME)
    struggling: int = Field(description="Skills with this status.")
    review: int = Field(description="Skills with this status.")
    level: float | None = Field(description="The mean over the skills begun. Null without any.")


class RankedSkill(BaseModel):
    skill: str
    course: str | None
    struggling: int = Field(description="Students with this status.")
    attempts: int


class Ranking(BaseModel):
    struggling: int = Field(description="Students who struggle with any skill.")
    students: list[RankedStudent] = Field(
        description="All of them, by most `struggling`, then most `review`, then lowest `level`."
    )
    skills: list[RankedSkill] = Field(
        description="Those that any has begun, by most `struggling`, then most `attempts`."
    )
