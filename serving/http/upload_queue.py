"""Decides when each upload is read, so that one key's uploads cannot keep another's waiting."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from tutortrace.schemas.errors import BusyError
from tutortrace.schemas.roles import OPERATOR, Key

AT_ONCE = 2  # that one worker reads, each of another key
PER_KEY = 8  # that are arriving, waiting or being read
WAIT_SECONDS = 30


@dataclass
class Sender:
    in_progress: int = 0
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


class UploadQueue:
    """An upload that waits here holds no thread."""

    def __init__(self) -> None:
        self._readers = asyncio.Semaphore(AT_ONCE)
        self._senders: dict[str, Sender] = {}

    @contextmanager
    def admit(self, key: Key) -> Iterator[Sender]:
        """Callers without a key cannot be told apart, so each counts as a sender of its own."""
        sender = Sender() if key == OPERATOR else self._senders.setdefault(key.id, Sender())
        if sender.in_progress >= PER_KEY:
            raise BusyError(
                f"This key has {PER_KEY} uploads in progress. Try again soon.", code="overloaded"
            )
        sender.in_progress += 1
        try:
            yield sender
        finally:
            sender.in_progress -= 1

    @asynccontextmanager
    async def turn(self, sender: Sender) -> AsyncIterator[None]:
        async with AsyncExitStack() as locks:
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    await locks.enter_async_context(sender.reading)
                    await locks.enter_async_context(self._readers)
            except TimeoutError:
                detail = "Other uploads are being read. Try again soon."
                raise BusyError(detail, code="overloaded") from None
            yield
