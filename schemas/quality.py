"""The models of `/v1/quality` and `/v1/alerts`."""

from pydantic import BaseModel, Field

from tutortrace.schemas import limits
from tutortrace.schemas.api import example
from tutortrace.schemas.manifest import Metrics
from tutortrace.schemas.records import Strict

BASELINE_FIGURES = "Of the baseline, on the same answers."


class QualityDay(BaseModel):
    day: str = Field(description="In UTC.")
    answers: int
    metrics: Metrics | None = Field(description="Of the answers scored, which may be a sample.")
    baseline: Metrics | None = Field(None, description=BASELINE_FIGURES)


class CalibrationBin(BaseModel):
    count: int
    predicted: float
    observed: float


class Alert(BaseModel):
    code: str = Field(description="accuracy, calibration, share_correct or unknown_items.")
    detail: str
    id: int
    advice: str = Field(description="What to look at.")
    since: str = Field(description="When the answers that raised it began to arrive.")
    class_id: str | None = Field(None, description="If it is about one class's answers.")
    key_id: str | None = Field(None, description="If it is about what one key has posted.")


class AlertList(BaseModel):
    alerts: list[Alert]


class Acknowledgement(Strict):
    model_config = example(alert_ids=[3])

    alert_ids: list[int] = Field(max_length=limits.BATCH)


class Acknowledged(BaseModel):
    alert_ids: list[int] = Field(description="Those of them that were still held.")


class Quality(BaseModel):
    model_version: str
    overall: Metrics | None = None
    baseline: Metrics | None = Field(None, description=BASELINE_FIGURES)
    days: list[QualityDay] = []
    calibration: list[CalibrationBin] = []
    sampled: bool = Field(False, description="Whether only some of the answers were scored.")
    retrain: bool = Field(False, description="Whether it is time to train a model.")
    advice: str = Field("", description="Why or why not, for people.")
    last_answer: str | None = Field(None, description="When the latest answer arrived.")
    alerts: list[Alert] = Field([], description="All that are held, or those of the class.")
