"""What a bundle says about itself, in `manifest.json`."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.schemas.inputs import Input

FORMAT_VERSION = 4
MANIFEST = "manifest.json"
MAX_JUMP = 0.02  # by which one more second may move a student's mean prediction


class Metrics(BaseModel):
    count: int
    auc: float | None = Field(description="None where every answer is right, or every one wrong.")
    accuracy: float
    rmse: float
    log_loss: float
    ece: float


class Jump(BaseModel):
    """How far one more second without an answer moved a student's mean prediction."""

    size: float
    lag_seconds: int = Field(description="Since the student's last answer, after that second.")

    @property
    def warning(self) -> str | None:
        if self.size <= MAX_JUMP:
            return None
        return (
            f"{self.lag_seconds:,} s after a student's last answer, their mean prediction jumps by "
            f"{self.size:.3f} within a second. It should move by {MAX_JUMP} at most."
        )


class SearchSummary(BaseModel):
    """The losses are log losses on the validation answers, under the supernet's weights."""

    evaluations: int = Field(description="Architectures scored. `search.jsonl` lists them.")
    seed_loss: float | None = Field(description="Of the best seed. None if there was none.")
    winner_loss: float
    winner_is_seed: bool


Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class SimilarityWeights(BaseModel):
    signals: dict[str, Weight]
    features: dict[str, Weight] = Field(description="Those that the answers showed to matter.")


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    created_at: str
    architecture: Architecture
    features: tuple[Input, ...] = Field(description="The graph's inputs, besides `cut`.")
    window: int = Field(ge=2, multiple_of=2)
    coarse_lag: bool = Field(description="Whether lags under 30 minutes count as 0.")
    trained_until: int | None = Field(
        None,
        description="The last timestamp that the network was fitted or calibrated on.",
        exclude_if=lambda value: value is None,
    )
    parameters: int
    fingerprint: str = Field(description="Of the training and validation answers and items.")
    settings: dict[str, Any] = Field(description="With the step counts that were run.")
    requested: dict[str, Any] | None = Field(
        None,
        description="The settings that were asked for, which a refresh keeps. From format 4.",
        exclude_if=lambda value: value is None,
    )
    as_of: int | None = Field(
        None,
        description="`--as-of`, or else when the store was read.",
        exclude_if=lambda value: value is None,
    )
    since: int | None = Field(
        None, description="`--since`.", exclude_if=lambda value: value is None
    )
    parent: str | None = Field(
        None,
        description="The `fingerprint` of the model whose weights it went on from.",
        exclude_if=lambda value: value is None,
    )
    search: SearchSummary | None = Field(
        None,
        description="None if the architecture was given, and before format 4.",
        exclude_if=lambda value: value is None,
    )
    metrics: dict[str, Metrics] = {}
    largest_jump: Jump | None = Field(
        None,
        description="The largest that training found. It needs timestamps.",
        exclude_if=lambda value: value is None,
    )
    similarity: SimilarityWeights | None = Field(
        None,
        description="None where the encoder alone gives the scores, as it did before format 4.",
        exclude_if=lambda value: value is None,
    )
    checksums: dict[str, str] = Field({}, description="SHA-256 of every other file.")


def damaged(reason: str) -> TutorTraceError:
    return TutorTraceError(f"The bundle is damaged: {reason}.", code="damaged_bundle")


def parse_manifest(text: bytes | str) -> Manifest:
    try:
        version = json.loads(text).get("format_version")
    except (ValueError, AttributeError):
        raise damaged(f"{MANIFEST} is not a JSON object") from None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TutorTraceError(
            f"The bundle has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade TutorTrace.",
            code="newer_format",
        )
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise damaged(f"in {MANIFEST}, {explain(error)}") from None
