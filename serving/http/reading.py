"""Answers the predictions and recommendations that arrive together with one call to the service."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from tutortrace.serving.http.problems import OUTAGES

AT_ONCE = 32  # requests in one batch
PATIENCE_SECONDS = 0.1  # after which the next batch begins beside a slow one

Request = TypeVar("Request")
Reply = TypeVar("Reply")
Answerer = Callable[[Sequence[Request]], Sequence[Reply]]


class _Read(NamedTuple):
    answerer: Answerer[Any, Any]
    request: Any
    reply: asyncio.Future[Any]


class Reader:
    """A batch takes all that queued during the one before. There is no batching delay."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "tutortrace reader")
        self._queue: list[_Read] = []
        self._next_batch: asyncio.Handle | None = None

    def alone(self, function: Callable[[Request], Reply], request: Request) -> Awaitable[Reply]:
        return asyncio.wrap_future(self._threads.submit(function, request))

    def batched(self, answerer: Answerer[Request, Reply], request: Request) -> Awaitable[Reply]:
        loop = asyncio.get_running_loop()
        self._queue.append(read := _Read(answerer, request, loop.create_future()))
        self._next_batch = self._next_batch or loop.call_soon(self._begin_batch, loop)
        return read.reply

    def _begin_batch(self, loop: asyncio.AbstractEventLoop) -> None:
        batch, self._queue, self._next_batch = self._queue[:AT_ONCE], self._queue[AT_ONCE:], None
        if not batch:
            return
        self._next_batch = timer = loop.call_later(PATIENCE_SECONDS, self._begin_batch, loop)

        def finish(outcomes: list[tuple[_Read, Any]]) -> None:
            for (_, _, reply), outcome in outcomes:
                settle = reply.set_exception if isinstance(outcome, Exception) else reply.set_result
                if not reply.cancelled():
                    settle(outcome)
            if self._next_batch is timer:
                timer.cancel()
                self._begin_batch(loop)

        self._threads.submit(lambda: loop.call_soon_threadsafe(finish, _answer(batch)))


def _answer(batch: list[_Read]) -> list[tuple[_Read, Any]]:
    """Returns each read with its reply or its error. Each key's service has its own answerers."""
    by_answerer, outcomes = defaultdict(list), list[tuple[_Read, Any]]()
    for read in batch:
        by_answerer[read.answerer].append(read)
    for answerer, reads in by_answerer.items():
        try:
            outcomes += zip(reads, answerer([read.request for read in reads]), strict=True)
        except Exception as error:
            is_of_all = len(reads) == 1 or isinstance(error, OUTAGES)
            for read in reads:  # one request's fault must not fail the others
                outcomes += [(read, error)] if is_of_all else _answer([read])
    return outcomes
