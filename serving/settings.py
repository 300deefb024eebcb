"""Settings from the environment. Each is `TUTORTRACE_` and its name in capitals."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from tutortrace.schemas.device import Device

Chance = Annotated[float, Field(gt=0, lt=1)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TUTORTRACE_", env_ignore_empty=True)

    home: Path = Path(".tutortrace")
    database_url: str | None = None
    """Replaces the SQLite file under `home`."""
    device: Device = Device.AUTO
    threads: PositiveInt = 1
    """That one prediction may use."""
    auth: bool = True
    poll_seconds: PositiveFloat = 1.0
    """How often a worker looks for a newly promoted model."""
    batching: bool | None = None
    """Pad each call of the network to one of a few shapes. By default, on a GPU only."""
    cache_mb: PositiveInt = 96
    """Of students' recent answers and summaries, in each worker."""
    allowed_hosts: list[str] = []
    """Without keys: host names to answer to, besides localhost and IP addresses."""
    max_requests: PositiveInt = 320
    """In progress in one worker, of which one key may have four fifths. Further ones get a 503."""
    body_seconds: PositiveFloat = 30.0
    """How long a request's body may take to arrive."""
    xapi_origins: list[str] = []
    """Origins of web pages that may send xAPI statements."""
    hash_emails: bool = False
    """Store a keyed hash in place of a student id that is an email address."""
    mastery_threshold: Chance = 0.85
    """The level at which a skill is mastered."""
    review_threshold: Chance = 0.7
    """It stays mastered down to this level, and is due once its chance has faded to this."""
    struggle_threshold: Chance = 0.35
    """A student whose level is below this is struggling."""
    mastery_answers: PositiveInt = 3
    """The fewest different items that a student must have right for `mastered`."""
    reviews: bool = True
    """Whether skills and cards ever fall due."""
    retention: Chance = 0.9
    """The chance of recall at which a card falls due."""
    longest_review_days: Annotated[int, Field(ge=1, le=36_500)] = 180
    """A mastered skill is due after this long at the latest."""
    patience: PositiveInt = 12
    """Answers in one skill without mastery, after which `learn` turns to another for a while."""
    new_item_share: Annotated[float, Field(ge=0, le=1)] = 0.05
    """Of the turns of `learn` and `review`, the share that goes to an item with few answers."""
    xapi_blanks: Literal["skip", "wrong"] = "wrong"
    """Whether a posted statement of an unanswered question is dropped, or is a wrong answer."""

    @property
    def store_file(self) -> Path:
        return self.home / "tutortrace.db"
