"""Bodies of the routes that help the author of an item bank."""

from pydantic import BaseModel, Field

from tutortrace.schemas import limits
from tutortrace.schemas.api import example
from tutortrace.schemas.records import Id, Strict, Text


class MatchRequest(Strict):
    model_config = example(text="What is three quarters of 12?")
    text: Text
    k: int = Field(10, ge=1, le=limits.NEIGHBOURS, strict=True)
    course: Id | None = Field(None, description="Only items of this one.")


class MatchedItem(BaseModel):
    item_id: str
    score: float


class SuggestedSkill(BaseModel):
    skill: str
    score: float = Field(description="Its share of the nearest tagged items' votes, from 0 to 1.")


class Matches(BaseModel):
    items: list[MatchedItem]
    skills: list[SuggestedSkill]


class Suggestion(BaseModel):
    item_id: str
    skills: list[SuggestedSkill] = Field(description="The surest first. Empty if none is alike.")
    proposed: list[str] = Field(
        [], description="What to store on accepting: the first, and others that go with it."
    )


class SuggestionPage(BaseModel):
    items: list[Suggestion]
    total: int = Field(0, description="On all pages. Answered items outside the catalogue count.")
    not_editable: int = Field(
        0,
        description="Further ones that a teacher's students answered, which only an admin may tag.",
    )
    next_cursor: str | None


class ItemGroup(BaseModel):
    item_ids: list[str]


class GroupPage(BaseModel):
    groups: list[ItemGroup]
    next_cursor: str | None
