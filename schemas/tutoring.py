"""Bodies of the tutoring routes."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from tutortrace.schemas import limits
from tutortrace.schemas.api import Ahead, Amendment, Ids, Rejected, Shown, example, optional
from tutortrace.schemas.records import Id, Moment, Response, Score, SkillId, Strict, Truth

Status = Literal["unseen", "learning", "struggling", "mastered", "review"]
Strategy = Literal["target", "learn", "review", "placement"]
Flag = Literal["suspect_key", "too_easy", "too_hard", "drifted"]


Search = Annotated[Id | None, BeforeValidator(lambda text: text or None)]  # a blank finds all


class SkillMastery(BaseModel):
    skill: str
    course: str | None
    level: float | None = Field(
        description="What the student has shown, from 0 to 1. Null if unseen."
    )
    mastery: float = Field(description="The mean probability over items that stand for the skill.")
    attempts: int
    items_answered: int = Field(description="Different ones.")
    last_practice: Moment | None = Field(description="Null if there is none, or it has no time.")
    low: float = Field(description="With `high`, a 90% interval for `mastery`.")
    high: float
    status: Status = Field(description="From `level`, and how many answers are behind it.")
    presumed: bool = Field(description="Whether later skills show that this one is known.")
    review_at: Moment | None = Field(
        description="When a mastered skill falls due. Null without times, or if reviews are off."
    )
    needs: str | None = Field(
        None,
        description="The next thing that a `learning` skill lacks for `mastered`: level, items "
        "(different ones right), answers (right ones), occasion (a right answer at a later "
        "sitting) or harder_item. Null for any other status.",
    )
    needs_amount: float | None = Field(
        None, description="The level to reach, or how many more items or answers."
    )


class Mastery(BaseModel):
    model_version: str
    skills: list[SkillMastery]


class MasteryBatch(Strict):
    model_config = example(student_ids=["ada", "grace"], skills=["addition", "fractions"])

    student_ids: Annotated[list[Id], Field(max_length=limits.CLASS)] | None = None
    class_id: Id | None = Field(None, description="Its students by id, in place of `student_ids`.")
    limit: int = Field(100, ge=1, le=limits.CLASS, strict=True, description="Of a class's page.")
    cursor: Id | None = None
    skills: Ids | None = Field(None, description="Only these.")
    course: Id | None = Field(None, description="Only skills of this one.")
    at: Ahead | None = Field(None, description="Up to a year ahead; now by default.")
    practised: bool = Field(False, description="Only skills that one of the students has answered.")

    @model_validator(mode="after")
    def _names_students_once(self) -> Self:
        if (self.student_ids is None) == (self.class_id is None):
            raise ValueError("give either student_ids or class_id")
        if self.class_id is None and {"limit", "cursor"} & self.model_fields_set:
            raise ValueError("limit and cursor need a class_id")
        return self


NAME = "From a roster. Present only for teachers and admins."


class StudentMastery(BaseModel):
    student_id: str
    name: str | None = optional(None, NAME)
    skills: list[SkillMastery]


class ClassMastery(BaseModel):
    model_version: str
    students: list[StudentMastery] = Field(description="In the order asked for.")
    next_cursor: str | None = Field(None, description="Of a class.")


class MasteryPoint(BaseModel):
    at: Moment | None = Field(description="Of the answer or group. Null if it has no time.")
    level: float = Field(description="Just after it.")
    mastery: float = Field(description="The live model's expected credit, as known then.")
    attempts: int


class MasteryHistory(BaseModel):
    model_version: str
    points: list[MasteryPoint] = Field(
        description="The latest, oldest first. A group is one point."
    )


class ForecastRequest(Strict):
    model_config = example(student_id="ada", item_ids=["sim-item-1", "sim-item-2"], pass_mark=0.5)

    student_id: Id | None = None
    class_id: Id | None = Field(None, description="Its students by id, in place of `student_id`.")
    item_ids: list[Id] = Field(
        min_length=1,
        max_length=limits.GROUP,
        description="In the order asked. Each weighs the same.",
    )
    at: Ahead | None = Field(None, description="When they will be asked; now by default.")
    pass_mark: Score = Field(0.6, description="The least share of full marks that passes.")
    grouped: Truth | None = Field(
        None,
        description="True for a test, with no feedback between its items; false for practice. "
        "By default, as the student's latest answers came.",
    )
    cursor: Id | None = None

    @model_validator(mode="after")
    def _names_students_once(self) -> Self:
        if (self.student_id is None) == (self.class_id is None):
            raise ValueError("give either student_id or class_id")
        if self.cursor and not self.class_id:
            raise ValueError("cursor needs a class_id")
        return self


class Practice(BaseModel):
    skill: str
    course: str | None
    gain: float = Field(
        description="What five right answers in it would add to `expected`, by the model."
    )


class StudentForecast(BaseModel):
    student_id: str
    name: str | None = optional(None, NAME)
    expected: float = Field(description="The score, as a share of full marks.")
    low: float = Field(description="With `high`, a 90% interval for the score.")
    high: float
    p_pass: float = Field(description="The chance of reaching `pass_mark`.")
    practise: list[Practice] = Field(description="Up to five skills, the largest gain first.")


class Forecasts(BaseModel):
    model_version: str
    students: list[StudentForecast]
    unknown_items: list[str] = Field(
        description="Those that are not in the catalogue, and so have no skills."
    )
    next_cursor: str | None = Field(description="Of a class that is too large for one reply.")


class RecommendRequest(Strict):
    model_config = example(student_id="ada", k=3, target=0.7)

    student_id: Id | None = None
    class_id: Id | None = Field(
        None, description="In place of `student_id`, for `target`: one set for all its students."
    )
    k: int = Field(5, ge=1, le=limits.RECOMMENDATIONS, strict=True)
    strategy: Strategy = Field(
        "target",
        description="`target`: nearest the success rate. `learn`: skill by skill, with reviews. "
        "`review`: what is due. `placement`: what tells most about the student.",
    )
    target: Score = Field(0.7, description="The success rate to aim for.")
    skills: Ids | None = Field(None, description="Only items with one of these.")
    topics: Ids | None = Field(None, description="Only items of one of these.")
    course: Id | None = Field(None, description="Only items of this one.")
    item_ids: Ids | None = Field(None, description="Only these items of the catalogue.")
    exclude: Ids | None = Field(None, description="Never these items.")
    similar_to: Id | None = Field(None, description="Only items like this one.")
    easier: Truth = Field(
        False,
        description="Only items that are easier than `similar_to`, and closely related to it.",
    )
    goal: Annotated[list[Id], Field(min_length=1, max_length=limits.PREREQUISITES)] | None = Field(
        None, description="Only items of these skills, and of all their prerequisites."
    )
    max_per_skill: Annotated[int, Field(ge=1, le=limits.RECOMMENDATIONS, strict=True)] | None = (
        Field(
            None,
            description="The most items of one skill. `learn` then goes on to the next skills.",
        )
    )
    recent: int = Field(
        50,
        ge=0,
        le=limits.RECENT,
        strict=True,
        description="Latest answers to pass over. Unless it is given, `learn` and `review` come "
        "back to them once a skill has no other item.",
    )
    at: Ahead | None = Field(None, description="When the items would be shown; now by default.")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.student_id is None) == (self.class_id is None):
            raise ValueError("give either student_id or class_id")
        if self.class_id and self.strategy != "target":
            raise ValueError("class_id goes only with the strategy target")
        if self.easier and not self.similar_to:
            raise ValueError("easier needs similar_to")
        return self


class Recommendation(BaseModel):
    item_id: str
    probability: float
    reason: str = Field(
        description="near_target, easier_than_target, harder_than_target, similar_item, new_skill, "
        "current_skill, prerequisite, weak_prerequisite, change_of_skill, review, placement or "
        "new_item."
    )
    skill: str | None = Field(description="The skill that it is for. Null if the item has none.")
    course: str | None
    similarity: float | None = Field(None, description="To `similar_to`. Null without that.")
    for_skill: str | None = Field(
        None,
        description="The skill of `goal` that it leads to. Without a goal, the skill in progress "
        "that needs this prerequisite, or else null.",
    )


class Recommendations(BaseModel):
    model_version: str
    items: list[Recommendation] = Field(description="The best first. Fewer than k if few qualify.")
    empty_reason: str | None = Field(
        description="Null unless `items` is empty: no_items, no_match, all_recent, nothing_due or "
        "all_mastered."
    )
    placed: bool | None = Field(
        None,
        description="For `placement`: whether more of it would not change where `learn` starts.",
    )
    stuck: list[str] = Field([], description="For `learn`: the skills that need a teacher.")


class Review(BaseModel):
    skill: str | None = Field(description="Null for a card.")
    item_id: str | None = Field(description="Of a card, which is an item without skills.")
    course: str | None
    review_at: Moment


class ReviewPage(BaseModel):
    reviews: list[Review] = Field(description="The earliest first, future ones too.")
    next_cursor: str | None


class Skill(Strict):
    """In an update, an omitted field stays and null clears it."""

    skill: Id
    name: Id | None = Field(None, description="For people.")
    prerequisites: Annotated[list[Id], Field(max_length=limits.PREREQUISITES)] | None = Field(
        None, description="Skills to master first. A list replaces the earlier one."
    )
    course: Id | None = Field(None, description="Of the skill and of its prerequisites.")
    order: Annotated[float, Field(ge=-1e12, le=1e12, strict=True, allow_inf_nan=False)] | None = (
        Field(
            None,
            description="Its place in its course. Skills are numbered from 1 as they first come.",
        )
    )
    items: int | None = Field(None, description="Its active ones. An update ignores this.")

    @property
    def id(self) -> SkillId:
        return SkillId(self.course or "", self.skill)


class SkillBatch(Strict):
    model_config = example(
        skills=[{"skill": "fractions", "name": "Fractions", "prerequisites": ["division"]}]
    )
    skills: list[Skill] = Field(max_length=limits.BATCH)


class SkillReceipt(BaseModel):
    stored: int
    warnings: list[str] = Field([], exclude_if=lambda warnings: not warnings)


class SkillRename(Strict):
    model_config = example(skill="addition", to="addition")

    skill: Id
    to: Id = Field(description="If there is a skill of this name, the two become one.")
    course: Id | None = Field(None, description="Needed if several have a skill of this name.")


class SkillRenamed(BaseModel):
    items: int = Field(description="That had the skill, retired ones too.")


class SkillRemoved(BaseModel):
    removed: int


class SkillPage(BaseModel):
    skills: list[Skill]
    next_cursor: str | None


class StudentSummary(BaseModel):
    student_id: str
    name: str | None = optional(None, NAME)
    answers: int
    last_answer: Moment | None = Field(description="Null if no answer has a time.")


class StudentPage(BaseModel):
    students: list[StudentSummary]
    next_cursor: str | None


class ResponseStatistics(BaseModel):
    response: str
    answers: int
    share_correct: float = Field(description="As they were marked.")
    ability: float = Field(description="Of its choosers, in logits above all who took the item.")


class Drift(BaseModel):
    logits: float = Field(description="By which it has become harder, or if negative, easier.")
    recent_answers: int
    recent_share_correct: float
    expected_share_correct: float = Field(
        description="Their mean credit, had the item stayed as it was."
    )


class ItemStatistics(BaseModel):
    item_id: str
    answers: int
    share_correct: float | None = Field(description="Null without answers.")
    mean_credit: float | None = Field(None, description="Of the latest 1,000 answers.")
    difficulty: float = Field(description="In logits; higher is harder.")
    difficulty_error: float = Field(description="Its standard error.")
    discrimination: float | None = Field(
        description="The correlation of first attempts with what else is known of the students."
    )
    median_elapsed_ms: int | None
    flags: list[Flag]
    key_evidence: float = Field(
        0.0, description="The log likelihood ratio of a wrong key to a sound one."
    )
    responses: list[ResponseStatistics] = Field(
        [], description="The most chosen first, among the latest 1,000 answers."
    )
    other_responses: int = Field(0, description="How many different ones `responses` leaves out.")
    earlier_keys: list[str] | None = Field(
        None, description="The responses that were right before a regrade. Null without one."
    )
    likely_key: str | None = Field(None, description="Null without responses that tell.")
    voided: int = Field(0, description="Answers, which the other figures leave out.")
    drift: Drift | None = Field(None, description="Of an item that has the flag `drifted`.")


class ItemStatisticsPage(BaseModel):
    items: list[ItemStatistics]
    next_cursor: str | None


class ItemVoid(Strict):
    model_config = example(item_id="sim-item-9")

    item_id: Id
    before: Shown | None = Field(None, description="Only earlier answers, and untimed ones.")
    void: Truth = Field(True, description="False brings back what this route voided.")


class Regrade(Strict):
    model_config = example(item_id="sim-item-9", keys=["b"])

    item_id: Id
    keys: list[Response] = Field([], max_length=100, description="The right responses.")
    before: Shown | None = Field(None, description="Only earlier answers, and untimed ones.")
    undo: Truth = Field(False, description="In place of `keys`: puts back the earlier marks.")

    @model_validator(mode="after")
    def _keys_or_undo(self) -> Self:
        if bool(self.keys) == self.undo:
            raise ValueError("give either keys or undo")
        return self


class VoidReceipt(BaseModel):
    changed: int = Field(description="Answers.")


class AmendmentBatch(Strict):
    model_config = example(amendments=[{"student_id": "ada", "event_id": "e1", "correct": True}])
    amendments: list[Amendment] = Field(max_length=limits.BATCH)


class AmendmentReceipt(BaseModel):
    amended: int
    rejected: list[Rejected]
