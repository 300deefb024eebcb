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

    @property
    def store_file(self) -> Path:
        return self.home / "tutortrace.db"
