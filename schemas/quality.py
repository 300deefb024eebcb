"""The reply of `GET /v1/quality`."""

from pydantic import BaseModel, Field

from tutortrace.schemas.manifest import Metrics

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
    alerts: list[Alert] = Field(
        [], description="From the latest answers of the store or the class."
    )
