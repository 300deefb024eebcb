"""Refuses requests that are too many, too large or too slow, before any work is done on them."""

import asyncio
import gc
from dataclasses import dataclass

import numpy as np
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tutortrace.schemas import limits
from tutortrace.serving.http.problems import problem
from tutortrace.serving.settings import Settings

LIMITED = ("/v1/", "/xapi/")
OVERLOADED = "Too many requests are in progress."
TOO_LARGE = f"The limit is {limits.BODY_BYTES} bytes."
LARGE_BYTES = 2**16
UPLOAD_BYTES = 16 * limits.BODY_BYTES  # of all the bodies that are still arriving in one worker
# The arrays and objects of the fullest well-formed body: a batch of items with all their parts.
CONTAINERS = limits.BATCH * (limits.PARTS + 10)


@dataclass
class Load:
    in_progress: int = 0
    upload_bytes: int = 0


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings, self.load = app, settings, Load()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not any(part in scope["path"] for part in LIMITED):
            return await self.app(scope, receive, send)
        handler, received = self.app, False
        if self.load.in_progress >= self.settings.max_requests:
            handler = problem(503, "overloaded", OVERLOADED)
        elif int(Headers(scope=scope).get("content-length", 0)) > limits.BODY_BYTES:
            handler = problem(413, "body_too_large", TOO_LARGE)

        async def receive_whole() -> Message:
            nonlocal received
            if received:
                return await receive()
            received = True
            return await self._whole_body(receive)

        self.load.in_progress += 1
        try:
            await handler(scope, receive_whole, send)
        finally:
            self.load.in_progress -= 1

    async def _whole_body(self, receive: Receive) -> Message:
        """Runs once the caller's key is checked. The request holds no place while it waits."""
        seconds = self.settings.body_seconds
        self.load.in_progress -= 1
        try:
            async with asyncio.timeout(seconds):
                message = await self._gather(receive)
        except TimeoutError:
            detail = f"The body did not arrive within {seconds:g} seconds."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        finally:
            self.load.in_progress += 1
        if self.load.in_progress > self.settings.max_requests:
            raise HTTPException(503, OVERLOADED)
        if _too_many_containers(message["body"]):
            raise HTTPException(422, f"The body has over {CONTAINERS:,} arrays and objects.")
        if len(message["body"]) > LARGE_BYTES and gc.isenabled():
            # The body is parsed before the loop's next turn. Parsing leaves no garbage, yet would
            # set the collector off again and again, which can cost more than all the rest.
            gc.disable()
            asyncio.get_running_loop().call_soon(gc.enable)
        return message

    async def _gather(self, receive: Receive) -> Message:
        chunks, size = [], 0
        try:
            while (message := await receive()).get("more_body"):
                chunks.append(chunk := message.get("body", b""))
                size += len(chunk)
                self.load.upload_bytes += len(chunk)
                _require_within_limit(size)
                if self.load.upload_bytes > UPLOAD_BYTES:
                    raise HTTPException(503, "Too many uploads are in progress.")
        finally:
            self.load.upload_bytes -= size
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
