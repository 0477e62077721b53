"""Serves the console's static files, and its OIDC sign-in."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel

import corrie_services
from corrie.access.oidc import Provider
from corrie.errors import NotFoundError

router = APIRouter(include_in_schema=False)

_FOLDER = Path(corrie_services.__file__).with_name("console")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    path.relative_to(_FOLDER).as_posix(): path
    for path in _FOLDER.rglob("*")
    if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    # With no Trusted Types policy allowed, the browser refuses to parse any string as HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Authorization(BaseModel, extra="forbid"):
    code: str
    code_verifier: str
    redirect_uri: str
    nonce: str


@router.get("/")
def page(request: Request) -> Response:
    return asset("index.html", request)


@router.get("/console/provider")
def provider(request: Request) -> dict[str, str] | None:
    """Where a browser signs in, if an identity provider is set."""
    found: Provider | None = request.app.state.provider
    return found.sign_in_page() if found else None


@router.post("/console/provider")
def redeem(authorization: Authorization, request: Request) -> JSONResponse:
    """Trade an authorization code for a token, since the page may not call other origins."""
    found: Provider | None = request.app.state.provider
    if not found:
        raise NotFoundError("This lake has no identity provider. Sign in with a token.")
    token = found.redeem(**dict(authorization))
    return JSONResponse({"token": token}, headers={"Cache-Control": "no-store"})


@router.get("/console/{name:path}")
def asset(name: str, request: Request) -> Response:
    if name not in _FILES:
        raise NotFoundError("The console has no such file.")
    content = _FILES[name].read_bytes()
    # By content, so that replicas agree, and a browser fetches the large libraries once.
    headers = _HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    if headers["ETag"] in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=_MEDIA_TYPES[_FILES[name].suffix], headers=headers)
