"""Settings from the environment. Each is `TUTORTRACE_` and its name in capitals."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from tutortrace.schemas.device import Device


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
    """Join concurrent predictions into one padded call. By default, on a GPU only."""
    cache_mb: PositiveInt = 96
    """Of students' recent answers and summaries, in each worker."""
    allowed_hosts: list[str] = []
    """Without keys: host names to answer to, besides localhost and IP addresses."""
    max_requests: PositiveInt = 256
    """In progress in one worker. Further ones get a 503."""
    body_seconds: PositiveFloat = 30.0
    """How long a request's body may take to arrive."""
    xapi_origins: list[str] = []
    """Origins of web pages that may send xAPI statements."""
    hash_emails: bool = False
    """Store a keyed hash in place of a student id that is an email address."""

    @property
    def store_file(self) -> Path:
        return self.home / "tutortrace.db"
