"""The table of the network's candidate inputs.

To add one, give it a row here and compute it in `serving/model/features/tokens.py`. The search
space, the embeddings and the ONNX graph all follow from its row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Self

from tutortrace.schemas.clock import DAY_MS


class Kind(Enum):
    ID = auto()
    """A code in the vocabulary of one of an item's tags."""
    ID_LIST = auto()
    """Several such codes, padded."""
    BUCKET = auto()
    """A code for a whole number of `unit`s, from 0 to `highest`."""
    VECTOR = auto()
    """`width` floats."""


@dataclass(frozen=True, kw_only=True)
class DataProfile:
    """What a log has."""

    tags: frozenset[str]  # the inputs of the kinds ID and ID_LIST that have any value
    timestamps: bool
    durations: bool
    explanations: bool
    coarse_lag: bool  # it has timestamps, but does not say when items were shown


@dataclass(frozen=True)
class InputSpec:
    kind: Kind
    meaning: str  # for the graph's metadata
    available: Callable[[DataProfile], bool] = lambda data: True
    width: int = 1
    unit: int = 1
    highest: int = 1
    in_paper: bool = True
    in_fixed_design: bool = False
    id_dropout: bool = False  # training sometimes replaces its code with the unknown one
    id_decay: bool = False  # it has many codes for its answers, so its table needs more decay


def _tag(name: str) -> Callable[[DataProfile], bool]:
    return lambda data: name in data.tags


def _retired(data: DataProfile) -> bool:
    return False


def _timed(data: DataProfile) -> bool:
    return data.timestamps


def _exactly_timed(data: DataProfile) -> bool:
    return data.timestamps and not data.coarse_lag


def _durations(data: DataProfile) -> bool:
    """With coarse lags, the gap between two answers stands in for a duration."""
    return data.durations or data.coarse_lag


def _live(
    meaning: str, width: int, available: Callable[[DataProfile], bool] = lambda data: True
) -> InputSpec:
    meaning = f"From the live model, as the item is shown: {meaning}"
    return InputSpec(Kind.VECTOR, meaning, available, width, in_paper=False, in_fixed_design=True)


_DURATION, _LAG = "The previous answer's duration", "The time since the previous answer"
_LOG_TIME = "log(1 + seconds) / 3 - 1, then a flag each for missing and for the start."


class Input(StrEnum):
    """Answer, elapsed time and explanation are those of the previous answer.

    The order is that of the search's genes and of a graph's inputs, so new rows go last.
    """

    spec: InputSpec

    def __new__(cls, name: str, spec: InputSpec | None = None) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        if spec:
            member.spec = spec
        return member

    ITEM = (
        "item",
        InputSpec(
            Kind.ID,
            "The item's id. One with too few training answers counts as unknown.",
            in_fixed_design=True,
            id_dropout=True,
            id_decay=True,
        ),
    )
    TOPIC = "topic", InputSpec(Kind.ID, "The item's topic, or else its first skill.", _tag("topic"))
    SKILLS = (
        "skills",
        InputSpec(Kind.ID_LIST, "The item's skills, padded.", _tag("skills"), in_fixed_design=True),
    )
    SKILL_SET = (
        "skill_set",
        InputSpec(Kind.ID, "One id for all the item's skills.", _tag("skill_set"), id_decay=True),
    )
    BUNDLE = (
        "bundle",
        InputSpec(Kind.ID, "The item's bundle.", _tag("bundle"), id_dropout=True, id_decay=True),
    )
    EXPLANATION = (
        "explanation",
        InputSpec(
            Kind.BUCKET,
            "Whether the previous answer's explanation was seen: no, yes.",
            lambda data: data.explanations,
        ),
    )
    ANSWER = (
        "answer",
        InputSpec(
            Kind.BUCKET, "The previous answer's credit, rounded: 0, 1.", in_fixed_design=True
        ),
    )
    ELAPSED = (
        "elapsed",
        InputSpec(
            Kind.VECTOR, f"{_DURATION}: {_LOG_TIME}", _durations, width=3, in_fixed_design=True
        ),
    )
    ELAPSED_SECONDS = (
        "elapsed_seconds",
        InputSpec(Kind.BUCKET, f"{_DURATION}: 0 to 300 s.", _durations, unit=1000, highest=300),
    )
    LAG = (
        "lag",
        InputSpec(Kind.VECTOR, f"{_LAG}: {_LOG_TIME}", _timed, width=3, in_fixed_design=True),
    )
    LAG_SECONDS = (
        "lag_seconds",
        InputSpec(Kind.BUCKET, f"{_LAG}: 0 to 300 s.", _exactly_timed, unit=1000, highest=300),
    )
    LAG_MINUTES = (
        "lag_minutes",
        InputSpec(Kind.BUCKET, f"{_LAG}: 0 to 1,440 minutes.", _timed, unit=60_000, highest=1440),
    )
    LAG_DAYS = (
        "lag_days",
        InputSpec(Kind.BUCKET, f"{_LAG}: 0 to 365 days.", _timed, unit=DAY_MS, highest=365),
    )
    # These three are read only by bundles of format 1. The live inputs have taken their place.
    DIFFICULTY = (
        "difficulty",
        InputSpec(Kind.VECTOR, "Statistics of the item.", _retired, width=6, in_paper=False),
    )
    PRACTICE = (
        "practice",
        InputSpec(Kind.VECTOR, "Counts of tries and wins.", _retired, width=32, in_paper=False),
    )
    SURPRISE = (
        "surprise",
        InputSpec(Kind.VECTOR, "Outcomes less item means.", _retired, width=16, in_paper=False),
    )
    LIVE = (
        "live",
        _live(
            "the item's easiness, its variance, its easiness relative to its skills, the effect of "
            "practice, the logit of the expected credit, the student's ability, and its variance.",
            width=7,
        ),
    )
    LIVE_PRACTICE = (
        "live_practice",
        _live(
            "11 columns of wins, losses, surprises, ability and time away, for each of the course, "
            "the item, its topic and its skills.",
            width=44,
        ),
    )
    SMOOTH_LAG = (
        "smooth_lag",
        InputSpec(
            Kind.VECTOR,
            f"{_LAG}: the share that has passed of each of nine spans from 0 to a year, in log "
            "time, then a flag each for missing and for the start.",
            _timed,
            width=11,
            in_paper=False,
            in_fixed_design=True,
        ),
    )
    MEMORY = (
        "memory",
        _live(
            "the student's stability, ratings and lapses on the item and its skills.", 17, _timed
        ),
    )
    CREDIT = (
        "credit",
        InputSpec(
            Kind.VECTOR,
            "The previous answer's credit, from 0 to 1, and 0 at the start.",
            in_paper=False,
        ),
    )


# One more second can make each of these jump, so only `inputs = "paper"` trains on them.
PAPER_LAGS = Input.LAG, Input.LAG_SECONDS, Input.LAG_MINUTES, Input.LAG_DAYS

SUCCESSORS = {
    Input.DIFFICULTY: Input.LIVE,
    Input.PRACTICE: Input.LIVE_PRACTICE,
    Input.SURPRISE: Input.LIVE_PRACTICE,
}


def available_inputs(data: DataProfile) -> tuple[Input, ...]:
    return tuple(name for name in Input if name.spec.available(data))
