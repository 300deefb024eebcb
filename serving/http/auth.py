"""Decides who may call `/v1` and `/xapi`, before any body is read."""

import asyncio
import base64
import ipaddress
import time
from typing import Any

from fastapi import Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tutortrace.schemas.roles import Role
from tutortrace.serving.http.problems import OUTAGES, outage, problem
from tutortrace.serving.service import Service
from tutortrace.serving.service.keys import TRUST_SECONDS

GUARDED, XAPI = "/v1/", "/xapi/"
XAPI_VERSION = "X-Experience-API-Version"


class AuthMiddleware:
    """Checks the caller's key, and puts the service for that key in `scope["service"]`."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app, self.service, self.settings = app, service, service.settings
        self._lookups: dict[
            str, tuple[asyncio.Task[Service | None], float]
        ] = {}  # with their expiry
        self._origins = [origin.lower().rstrip("/") for origin in self.settings.xapi_origins]
        # Outside the check of the key, which a browser's preflight request does not carry.
        self._xapi_for_pages = CORSMiddleware(
            self._xapi,
            allow_origins=self._origins,
            allow_methods=["GET", "POST", "PUT"],
            allow_headers=["Authorization", "Content-Type", "X-Requested-With", XAPI_VERSION],
            expose_headers=[XAPI_VERSION],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self.app
        if scope["type"] == "http" and GUARDED in scope["path"]:
            handler = await self._refusal(scope) or self.app
        elif scope["type"] == "http" and XAPI in scope["path"]:
            handler = self._xapi_for_pages
        await handler(scope, receive, send)

    async def _xapi(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def versioned(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers[XAPI_VERSION] = "1.0.3"
                if message["status"] == 401:
                    headers["WWW-Authenticate"] = 'Basic realm="TutorTrace"'
            await send(message)

        is_public = _route(scope) == "/xapi/about"
        refusal = None if is_public else await self._refusal(scope, xapi=True)
        if not (is_public or refusal) and scope["service"].key.role is Role.TEACHER:
            refusal = problem(403, "forbidden", "A teacher's key may not send statements.")
        await (refusal or self.app)(scope, receive, versioned)

    async def _refusal(self, scope: Scope, xapi: bool = False) -> Response | None:
        headers, settings = Headers(scope=scope), self.settings
        scope["service"] = self.service
        if settings.auth or "authorization" in headers:
            if (secret := sent_key(headers, basic=xapi)) is None:
                how = "the Basic password, or as " if xapi else ""
                detail = f"Send a key as {how}`Authorization: Bearer KEY`."
                return problem(401, "missing_key", detail)
            try:
                service = await self._service_for(secret)
            except OUTAGES as error:
                return outage(error)
            if service is None:
                return problem(401, "bad_key", "The key is unknown or revoked.")
            # With authentication off, a class's key still applies, so that it can be tried out.
            if settings.auth or service.key.is_bound:
                scope["service"] = service
        if settings.auth:
            return None
        if xapi and (headers.get("origin") in self._origins or "*" in self._origins):
            return None
        return _refuse_foreign(headers, settings.allowed_hosts)

    async def _service_for(self, secret: str) -> Service | None:
        """A key's requests share one lookup, or a burst of them would take every connection."""
        lookup, until = self._lookups.get(secret, (None, 0.0))
        if (now := time.monotonic()) >= until or lookup is None:
            lookup = asyncio.create_task(self._look_up(secret))
            self._lookups[secret] = lookup, now + TRUST_SECONDS
        return lookup.result() if lookup.done() else await asyncio.shield(lookup)

    async def _look_up(self, secret: str) -> Service | None:
        key = None
        try:
            key = await run_in_threadpool(self.service.keys.find, secret)
        finally:
            if key is None:  # neither a guess nor an outage is remembered
                self._lookups.pop(secret, None)
        return None if key is None else self.service.for_key(key)


def sent_key(headers: Headers, basic: bool = True) -> str | None:
    """Returns the bearer token, or else the Basic password. It may not be a valid key."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if basic and scheme.lower() == "basic":
        return _password(credentials).strip()
    return credentials.strip() if scheme.lower() == "bearer" else None


def _route(scope: Scope) -> str:
    return scope["path"].removeprefix(scope.get("root_path", ""))


def _password(credentials: str) -> str:
    try:
        return base64.b64decode(credentials).decode().rpartition(":")[2]
    except ValueError:
        return ""


def document_keys(schema: dict[str, Any]) -> dict[str, Any]:
    """Marks the routes that need a key in an OpenAPI schema. A dependency would slow every call."""
    schema["components"]["securitySchemes"] = {"HTTPBearer": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        if GUARDED in path:
            for operation in operations.values():
                operation["security"] = [{"HTTPBearer": []}]
    return schema


def _refuse_foreign(headers: Headers, allowed_hosts: list[str]) -> Response | None:
    """Refuses other sites' pages, which could reach a keyless service through a local browser."""
    host = headers.get("host", "").lower()
    same_origin = headers.get("origin", f"://{host}").lower().partition("://")[2] == host
    if not same_origin or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        return problem(403, "foreign_origin", "Pages of other origins may not call this service.")
    # A page can also point its own public name at this machine (DNS rebinding).
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if "." in name and name not in allowed_hosts and not _is_address(name):
        return problem(
            403, "foreign_host", "Without keys, list this host in TUTORTRACE_ALLOWED_HOSTS."
        )
    return None


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
