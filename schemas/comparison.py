"""The reply of `GET /v1/models/{version}/comparison`."""

from pydantic import BaseModel, Field

from tutortrace.schemas.manifest import Metrics


class Difference(BaseModel):
    """One model's figure less the other's on the same answers, with its 95% interval."""

    value: float
    low: float
    high: float


class Comparison(BaseModel):
    version: str
    against: str
    since: str | None = Field(description="The time of the first answer scored, if it has one.")
    metrics: Metrics
    against_metrics: Metrics
    auc: Difference = Field(description="Above 0, `version` is the better.")
    log_loss: Difference = Field(description="Below 0, `version` is the better.")
    is_worse: bool = Field(description="Whether `version` is, in either, beyond noise.")
