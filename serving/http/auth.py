"""Decides who may call `/v1`, before any body is read."""

import ipaddress
import time
from typing import Any

from fastapi import Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from tutortrace.schemas.roles import Role
from tutortrace.serving.http.problems import OUTAGES, outage, problem
from tutortrace.serving.service import Service
from tutortrace.serving.service.keys import TRUST_SECONDS

GUARDED = "/v1/"


class AuthMiddleware:
    """Leaves the caller's role in `scope["role"]`."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app, self.keys, self.settings = app, service.keys, service.settings
        self._trusted: dict[str, tuple[Role | None, float]] = {}  # until when

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or GUARDED not in scope["path"]:
            return await self.app(scope, receive, send)
        await (await self._refusal(scope) or self.app)(scope, receive, send)

    async def _refusal(self, scope: Scope) -> Response | None:
        headers, settings = Headers(scope=scope), self.settings
        if not settings.auth:
            scope["role"] = Role.ADMIN
            return _from_elsewhere(headers, settings.allowed_hosts)
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return problem(401, "missing_key", "Send a key as `Authorization: Bearer KEY`.")
        scope["role"], until = self._trusted.get(key, (None, 0.0))
        if (now := time.monotonic()) >= until:
            try:
                scope["role"] = await run_in_threadpool(self.keys.role_of, key.strip())
            except OUTAGES as error:
                return outage(error)
            if scope["role"] and key == key.strip():
                self._trusted[key] = scope["role"], now + TRUST_SECONDS
        return None if scope["role"] else problem(401, "bad_key", "The key is unknown or revoked.")


def document_keys(schema: dict[str, Any]) -> dict[str, Any]:
    """Marks the routes that need a key in an OpenAPI schema. A dependency would slow every call."""
    schema["components"]["securitySchemes"] = {"HTTPBearer": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        if GUARDED in path:
            for operation in operations.values():
                operation["security"] = [{"HTTPBearer": []}]
    return schema


def _from_elsewhere(headers: Headers, allowed_hosts: list[str]) -> Response | None:
    """Without keys, a page open in the operator's browser could otherwise reach the service."""
    host = headers.get("host", "").lower()
    own_origin = headers.get("origin", f"://{host}").lower().partition("://")[2] == host
    if not own_origin or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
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
