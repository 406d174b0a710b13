"""A page's own files, served from its package."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

from starlette.responses import Response
from starlette.routing import Route

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def asset_routes(package: str) -> list[Route]:
    """/NAME for each HTML, CSS, JS and SVG file in `package`, with `index.html` at /. Also /base.css and /base.js."""
    found = [file for name in (__package__, package) for file in files(name).iterdir()]
    return [_route(file) for file in found if PurePath(file.name).suffix in _TYPES]


def _route(file: Traversable) -> Route:
    response = Response(file.read_bytes(), media_type=_TYPES[PurePath(file.name).suffix])
    return Route("/" if file.name == "index.html" else f"/{file.name}", response, methods=["GET"])
