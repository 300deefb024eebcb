"""Refuses requests that are too many, too large or too slow, before any work is done on them."""

import asyncio
import gc
from collections import Counter

import numpy as np
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tutortrace.schemas import limits
from tutortrace.serving.http.auth import sent_key
from tutortrace.serving.http.problems import problem
from tutortrace.serving.settings import Settings

LIMITED = ("/v1/", "/xapi/")
OVERLOADED = "Too many requests are in progress."
TOO_LARGE = f"The limit is {limits.BODY_BYTES} bytes."
LARGE_BYTES = 2**16
UPLOAD_BYTES = 16 * limits.BODY_BYTES  # of all the bodies that are still arriving in one worker
# The arrays and objects of the fullest well-formed body: a batch of items with all their parts.
CONTAINERS = limits.BATCH * (limits.PARTS + 10)
KEY_SHARE = 4  # a key may hold this many times what it leaves free


class Capacity:
    """What a worker has of one resource, of which no key may take all.

    A lone key gets four fifths, and any key gets `minimum` while that much is free. The key None
    stands for a service without keys, and may take all.
    """

    def __init__(self, total: int, minimum: int) -> None:
        self._free, self._minimum, self._held = total, minimum, Counter[str | None]()

    def take(self, key: str | None, amount: int) -> bool:
        """Returns whether the key is within its share. Call `release` in either case."""
        self._free -= amount
        self._held[key] += amount
        share = max(self._minimum, KEY_SHARE * self._free)
        return self._free >= 0 and (key is None or self._held[key] <= share)

    def release(self, key: str | None, amount: int) -> None:
        self._free += amount
        self._held[key] -= amount
        if not self._held[key]:
            del self._held[key]


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings
        self._places = Capacity(settings.max_requests, minimum=1)
        self._body_bytes = Capacity(UPLOAD_BYTES, minimum=limits.BODY_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not any(part in scope["path"] for part in LIMITED):
            return await self.app(scope, receive, send)
        handler, received, headers = self.app, False, Headers(scope=scope)
        key = (sent_key(headers) or "") if self.settings.auth else None

        async def receive_whole() -> Message:
            nonlocal received
            if received:
                return await receive()
            received = True
            return await self._whole_body(receive, key)

        try:
            if not self._places.take(key, 1):
                handler = problem(503, "overloaded", OVERLOADED)
            elif int(headers.get("content-length", 0)) > limits.BODY_BYTES:
                handler = problem(413, "body_too_large", TOO_LARGE)
            await handler(scope, receive_whole, send)
        finally:
            self._places.release(key, 1)

    async def _whole_body(self, receive: Receive, key: str | None) -> Message:
        """Runs once the caller's key is checked. The request holds no place while it waits."""
        seconds = self.settings.body_seconds
        self._places.release(key, 1)
        try:
            async with asyncio.timeout(seconds):
                message = await self._gather(receive, key)
        except TimeoutError:
            detail = f"The body did not arrive within {seconds:g} seconds."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        finally:
            has_place = self._places.take(key, 1)
        if not has_place:
            raise HTTPException(503, OVERLOADED)
        if _too_many_containers(message["body"]):
            raise HTTPException(422, f"The body has over {CONTAINERS:,} arrays and objects.")
        if len(message["body"]) > LARGE_BYTES and gc.isenabled():
            # The body is parsed before the loop's next turn. Parsing leaves no garbage, yet would
            # set the collector off again and again, which can cost more than all the rest.
            gc.disable()
            asyncio.get_running_loop().call_soon(gc.enable)
        return message

    async def _gather(self, receive: Receive, key: str | None) -> Message:
        chunks, size = [], 0
        try:
            while (message := await receive()).get("more_body"):
                chunks.append(chunk := message.get("body", b""))
                size += len(chunk)
                has_room = self._body_bytes.take(key, len(chunk))
                _require_within_limit(size)
                if not has_room:
                    raise HTTPException(503, "Too many uploads are in progress.")
        finally:
            self._body_bytes.release(key, size)
        if message["type"] == "http.disconnect":
            raise HTTPException(408, "The sender left before the body had arrived.")
        chunks.append(chunk := message.get("body", b""))
        _require_within_limit(size + len(chunk))
        return {**message, "body": b"".join(chunks)}


def _require_within_limit(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise HTTPException(413, TOO_LARGE)


def _too_many_containers(body: bytes) -> bool:
    """Parsing makes some 60 bytes of the two in `[]`, so these are counted before that."""
    if len(body) <= CONTAINERS or body.count(b"[") + body.count(b"{") <= CONTAINERS:
        return False
    text = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    outside = text[~np.logical_xor.accumulate(text == ord('"'))].tobytes()  # of strings
    return outside.count(b"[") + outside.count(b"{") > CONTAINERS
