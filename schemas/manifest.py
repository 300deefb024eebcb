"""What a bundle says about itself, in `manifest.json`."""

from typing import Any

from pydantic import BaseModel, Field

from tutortrace.schemas.architecture import Architecture, Input

FORMAT_VERSION = 1


class Metrics(BaseModel):
    count: int
    auc: float | None = Field(description="None where every answer is right, or every one wrong.")
    accuracy: float
    rmse: float
    log_loss: float
    ece: float


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    created_at: str
    architecture: Architecture
    features: tuple[Input, ...] = Field(description="The graph's inputs, besides `cut`.")
    window: int = Field(ge=2, multiple_of=2)
    coarse_lag: bool = Field(description="Whether lags under 30 minutes count as 0.")
    parameters: int
    fingerprint: str = Field(description="Of the training and validation answers and items.")
    settings: dict[str, Any] = Field(description="With the step counts that were run.")
    metrics: dict[str, Metrics] = {}
    checksums: dict[str, str] = Field({}, description="SHA-256 of every other file.")
