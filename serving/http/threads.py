"""Threads for a turn's requests, as few as keep up with them.

Python runs one thread at a time, and hands over at each query and at many of numpy's calls. With a
thread for every request, the handing over costs a fifth of a busy worker's time.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

NAME = "tutortrace request"
PATIENCE_SECONDS = 0.01  # a call that takes longer is probably waiting, and gives up its place
IDLE_SECONDS = 10.0  # after which a thread ends

T = TypeVar("T")


class _Call(NamedTuple):
    function: Callable[[Any], Any]
    argument: Any
    outcome: asyncio.Future[Any]


class RequestThreads:
    """Runs calls in the order of arrival, `places` at a time. A slow call holds up no other."""

    def __init__(self, places: int) -> None:
        self._places, self._lock = places, threading.Lock()
        self._waiting: deque[_Call] = deque()
        # A thread is known by its inbox. These hold a place, each since the time given.
        self._running: dict[SimpleQueue[_Call], float] = {}
        self._idle: list[SimpleQueue[_Call]] = []  # the last one has the warmest caches
        self._watched_by: asyncio.AbstractEventLoop | None = None

    def run(self, function: Callable[[Any], T], argument: Any) -> asyncio.Future[T]:
        loop = asyncio.get_running_loop()
        call = _Call(function, argument, loop.create_future())
        self._waiting.append(call)
        self._start_calls(loop)
        return call.outcome

    def _start_calls(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            now = time.monotonic()
            if len(self._running) >= self._places:
                overdue = now - PATIENCE_SECONDS
                self._running = {k: since for k, since in self._running.items() if since > overdue}
            while self._waiting and len(self._running) < self._places:
                inbox = self._idle.pop() if self._idle else self._new_thread()
                self._running[inbox] = now
                inbox.put(self._waiting.popleft())
            if self._waiting and self._watched_by is not loop:
                self._watched_by = loop
                loop.call_later(PATIENCE_SECONDS, self._look_again, loop)

    def _look_again(self, loop: asyncio.AbstractEventLoop) -> None:
        self._watched_by = None
        self._start_calls(loop)

    def _new_thread(self) -> SimpleQueue[_Call]:
        inbox = SimpleQueue[_Call]()
        threading.Thread(target=self._work, args=(inbox,), name=NAME, daemon=True).start()
        return inbox

    def _work(self, inbox: SimpleQueue[_Call]) -> None:
        while True:
            try:
                self._make(inbox.get(timeout=IDLE_SECONDS), inbox)
            except Empty:
                with self._lock:
                    if inbox in self._idle:
                        return self._idle.remove(inbox)

    def _make(self, call: _Call, inbox: SimpleQueue[_Call]) -> None:
        result = error = None
        try:
            result = call.function(call.argument)
        except BaseException as raised:
            error = raised
        with self._lock:
            self._running.pop(inbox, None)
            if self._waiting and len(self._running) < self._places:
                self._running[inbox] = time.monotonic()
                inbox.put(self._waiting.popleft())
            else:
                self._idle.append(inbox)
        with suppress(RuntimeError):  # the loop has closed
            call.outcome.get_loop().call_soon_threadsafe(_settle, call.outcome, result, error)


def _settle(outcome: asyncio.Future[Any], result: Any, error: BaseException | None) -> None:
    if outcome.cancelled():
        return
    if error is None:
        outcome.set_result(result)
    else:
        outcome.set_exception(error)
