"""Bodies of the route that takes answers, and may give the next items in the same call."""

from pydantic import BaseModel, Field, field_validator

from tutortrace.schemas import limits
from tutortrace.schemas.api import Rejected, example, optional
from tutortrace.schemas.records import Interaction, Moment, Strict
from tutortrace.schemas.tutoring import Recommendations, RecommendRequest


class InteractionBatch(Strict):
    model_config = example(
        interactions=[
            {"student_id": "ada", "item_id": "sim-item-1", "correct": True, "event_id": "e1"}
        ]
    )
    interactions: list[Interaction] = Field(max_length=limits.BATCH)
    sent_at: Moment | None = Field(
        None, description="The sender's clock now. The answers' times are corrected by its error."
    )
    recommend: RecommendRequest | None = Field(
        None, description="Asks for recommendations that know these answers."
    )

    @field_validator("recommend")
    @classmethod
    def _for_one_student(cls, request: RecommendRequest | None) -> RecommendRequest | None:
        if request and request.class_id:
            raise ValueError("a class's recommendations are asked for at /v1/recommend")
        return request


class InteractionReceipt(BaseModel):
    stored: int
    duplicates: int
    rejected: list[Rejected]
    recommendation: Recommendations | None = optional(
        None, "Present if asked for, unless the store failed after taking the answers."
    )
