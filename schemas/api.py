"""Bodies of the HTTP API."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from tutortrace.schemas import clock, limits
from tutortrace.schemas.manifest import Metrics
from tutortrace.schemas.records import Id, Interaction, Item, Moment, Score, Strict, Truth

BASELINE = "baseline"  # the model version before any is promoted


def example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


def optional(default: Any, description: str) -> Any:
    """A field that a reply leaves out while it has its default."""
    return Field(default, exclude_if=lambda value: value is default, description=description)


def _plausible(moment: int) -> int:
    if reason := clock.implausibility(moment):
        raise ValueError(reason)
    return moment


def _at_most_a_year_ahead(moment: int) -> int:
    now = clock.now()
    if now <= moment <= now + limits.DAYS_AHEAD * clock.DAY_MS:
        return moment
    if now < moment < 1000 * clock.EARLIEST:
        raise ValueError("is more than a year in the future")
    if reason := clock.implausibility(moment):
        raise ValueError(reason)
    return moment


def _not_too_early(moment: int) -> int:
    return moment if moment >= clock.EARLIEST else _plausible(moment)


Dated = Annotated[Moment, AfterValidator(_not_too_early)]  # which catches epoch seconds
Ahead = Annotated[Moment, AfterValidator(_at_most_a_year_ahead)]
Shown = Annotated[Moment, AfterValidator(_plausible)]
Ids = Annotated[list[Id], Field(max_length=limits.CANDIDATES)]


class Rejected(BaseModel):
    index: int
    code: str
    detail: str


class ListedInteraction(Interaction):
    void: bool | None = optional(None, "Present if voided answers were asked for.")


class InteractionPage(BaseModel):
    interactions: list[ListedInteraction]
    next_cursor: str | None


class Amendment(Strict):
    model_config = example(student_id="ada", event_id="e1", correct=False)
    student_id: Id
    event_id: Id
    correct: Truth | None = None
    score: Score | None = Field(None, description="Null clears it.")
    timestamp: Moment | None = Field(None, description="Moves the answer to this time.")
    void: Truth | None = Field(None, description="True leaves the answer out of the history.")


class AmendedInteraction(Interaction):
    void: bool


class Erased(BaseModel):
    deleted: int = Field(description="Answers removed.")
    pending: bool = optional(
        False,
        "Present if a long read keeps the removed rows in SQLite's files for now. "
        "The service clears them by itself when that read ends.",
    )
    accounts: list[str] | None = optional(
        None, "For a student_id: the ids that were found for the person. Empty if none was."
    )
    students: int | None = optional(None, "Present for a prefix, and in a dry run.")
    examples: list[str] | None = optional(None, "In a dry run, some of their ids.")


class PredictRequest(Strict):
    model_config = example(student_id="ada", item_ids=["sim-item-1", "sim-item-2"])
    student_id: Id
    item_ids: list[Id] = Field(min_length=1, max_length=limits.CANDIDATES)
    at: Ahead | None = Field(
        None, description="When the items are shown; now by default. It hides no answer."
    )
    group_id: Id | None = Field(None, description="Hides the trailing answers of this group.")


class Prediction(BaseModel):
    item_id: str
    probability: float
    item_status: Literal["trained", "catalogued", "unknown"]


class Predictions(BaseModel):
    model_version: str
    history_length: int = Field(description="Answers that the predictions could draw on.")
    predictions: list[Prediction]


class PredictBatch(Strict):
    model_config = example(requests=[{"student_id": "ada", "item_ids": ["sim-item-1"]}])
    requests: list[PredictRequest] = Field(max_length=limits.BATCH_REQUESTS)

    @model_validator(mode="before")
    @classmethod
    def _bounded(cls, body: Any) -> Any:
        """Counts the ids before validating any, since the lists together could hold millions."""
        requests = body.get("requests") if isinstance(body, dict) else None
        if not isinstance(requests, list):
            return body
        id_lists = (
            request.get("item_ids")
            if isinstance(request, dict)
            else getattr(request, "item_ids", 0)
            for request in requests[: limits.BATCH_REQUESTS]
        )
        if sum(len(ids) for ids in id_lists if isinstance(ids, list)) > limits.CANDIDATES:
            raise ValueError(f"requests must name at most {limits.CANDIDATES} item_ids in all")
        return body


class BatchResults(BaseModel):
    results: list[Predictions]


class ItemBatch(Strict):
    model_config = example(items=[{"item_id": "new-item", "skills": ["fractions"]}])
    items: list[Item] = Field(max_length=limits.BATCH)
    shared: Truth | None = Field(
        None, description="True gives those that belong to a class to the whole installation."
    )
    expected_skills: dict[Id, Annotated[list[Id], Field(max_length=limits.SKILLS)]] | None = Field(
        None,
        max_length=limits.BATCH,
        description="By id, the skills that you last saw on any of `items`. If someone has changed "
        "them since, nothing is stored, and the reply is a 409 `skills_changed`.",
    )


class ItemReceipt(BaseModel):
    stored: int
    private: int | None = optional(
        None, "For an admin: how many of them belong to a class, and are hidden from the others."
    )


class ItemPage(BaseModel):
    items: list[Item]
    next_cursor: str | None
    html: dict[str, str] | None = optional(
        None, "If asked for: by id, each text as HTML and MathML that run and load nothing."
    )


SUPPORT = "Answers to the least answered item. Of a trained model, those that it learned from."
Signal = Literal["skills", "text", "behaviour", "embedding"]
SIGNALS: tuple[Signal, ...] = get_args(Signal)


class SimilarRequest(Strict):
    model_config = example(item_ids=["sim-item-1", "sim-item-2"], k=3, diversity=0.5)
    item_ids: list[Id] = Field(
        min_length=1, max_length=limits.SIMILAR_TO, description="A score is the mean over these."
    )
    k: int = Field(10, ge=1, le=limits.NEIGHBOURS, strict=True)
    exclude: Ids = Field([], description="Never these.")
    min_score: Score = 0
    diversity: Score = Field(0, description="How far to prefer items unlike those listed before.")
    by: Signal | None = Field(None, description="Scores by this signal alone.")
    skill: Ids | Id | None = Field(None, description="Only items with one of these.")
    topic: Ids | Id | None = Field(None, description="Only items with one of these.")
    course: Id | None = Field(None, description="Only items of this one.")


class Neighbour(BaseModel):
    item_id: str
    score: float
    support: int = Field(description=SUPPORT)
    signals: dict[str, float] = Field(
        {}, description=f"The score by each of {', '.join(SIGNALS)} that is known of both items."
    )


class Neighbours(BaseModel):
    model_version: str
    items: list[Neighbour]


class PairBatch(Strict):
    model_config = example(pairs=[["sim-item-1", "sim-item-2"]])
    pairs: list[tuple[Id, Id]] = Field(max_length=limits.BATCH)


class PairScore(BaseModel):
    a: str
    b: str
    score: float | None = Field(description="Null if nothing is known of either, or it is retired.")
    support: int = Field(description=SUPPORT)


class PairScores(BaseModel):
    model_version: str
    pairs: list[PairScore]


class ModelInfo(BaseModel):
    version: str
    promoted: bool
    created_at: str
    parameters: int
    metrics: dict[str, Metrics]
    trained_until: Moment | None = Field(None, description="Its `later` figures begin then.")


class TrainingRun(BaseModel):
    started_at: Moment
    ended_at: Moment | None = Field(description="Null while it runs.")
    outcome: str = Field(description="started, promoted, not_promoted, registered or failed.")
    version: str | None
    detail: str | None = Field(description="Why it failed, or was not promoted.")


class ModelList(BaseModel):
    promoted: str
    previous: str = Field(description="What a rollback would serve.")
    pinned: bool = Field(description="Whether `train --promote` must leave the promoted model.")
    models: list[ModelInfo]
    trainings: list[TrainingRun] = Field([], description="The latest runs, newest first.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness(Health):
    model_version: str
    device: str
    settled: bool = Field(True, description="False while it is relearning after a change.")


class Problem(BaseModel):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str
    field: str | None = None
