"""Bodies of the tutoring routes."""

from pydantic import BaseModel, Field

from tutortrace.schemas import limits
from tutortrace.schemas.api import Ids, Shown, example
from tutortrace.schemas.records import Id, Moment, Score, Strict


class SkillMastery(BaseModel):
    skill: str
    mastery: float = Field(description="The mean probability over items that stand for the skill.")
    attempts: int
    last_practice: Moment | None = Field(description="Null if there is none, or it has no time.")


class Mastery(BaseModel):
    model_version: str
    skills: list[SkillMastery]


class RecommendRequest(Strict):
    model_config = example(student_id="ada", k=3, target=0.7)

    student_id: Id
    k: int = Field(5, ge=1, le=limits.RECOMMENDATIONS, strict=True)
    target: Score = Field(0.7, description="The success rate to aim for.")
    skills: Ids | None = Field(None, description="Only items with one of these.")
    topics: Ids | None = Field(None, description="Only items of one of these.")
    item_ids: Ids | None = Field(None, description="Only these items of the catalogue.")
    exclude: Ids | None = Field(None, description="Never these items.")
    similar_to: Id | None = Field(None, description="Only items like this one.")
    recent: int = Field(
        50, ge=0, le=limits.RECENT, strict=True, description="Latest answers to pass over."
    )
    at: Shown | None = Field(None, description="When the items would be shown; now by default.")


class Recommendation(BaseModel):
    item_id: str
    probability: float
    reason: str = Field(
        description="near_target, easier_than_target, harder_than_target or similar_item."
    )


class Recommendations(BaseModel):
    model_version: str
    items: list[Recommendation] = Field(description="The best first. Fewer than k if few qualify.")
