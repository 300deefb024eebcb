"""Serves the console's static files."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
HEADERS = {
    # Inline styles and data images are for a model's report, whose frame inherits this.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def console_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    contents = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    @router.get("/")
    async def front() -> Response:
        return RedirectResponse("console")

    @router.get("/console")
    async def page() -> Response:
        return await asset("index.html")

    @router.get("/console/{name}")
    async def asset(name: str) -> Response:
        if name not in contents:
            raise HTTPException(404)
        return Response(contents[name], 200, HEADERS, MEDIA_TYPES[name.rpartition(".")[2]])

    return router
