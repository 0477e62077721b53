"""Errors as replies: RFC 9457 problem documents, except where a protocol has its own form."""

import logging
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from corrie.connections.rpc import describe
from corrie.errors import CorrieError, InvalidInputError, MergeConflictError
from corrie_services.api import wording

MEDIA_TYPE = "application/problem+json"
_OWN_FORM = ("/iceberg/", "/v1/chat/", "/v1/models")
_ICEBERG_TYPES = {
    400: "BadRequestException",
    401: "NotAuthorizedException",
    403: "ForbiddenException",
}
_JSON_RPC_REFUSED = 1  # an application's codes lie outside -32768 to -32000
_log = logging.getLogger("corrie")


class Problem(BaseModel):
    """An RFC 9457 problem document. `error` is the name of the error's class in Python."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    error: str


def reply(path: str, error: CorrieError, status: int | None = None) -> JSONResponse:
    status = status or error.status
    name = type(error).__name__
    detail = wording.for_caller(str(error)).encode(errors="backslashreplace").decode()
    headers = {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        headers["Retry-After"] = "1"
    if path.startswith("/iceberg/"):
        fault = {"message": detail, "type": _ICEBERG_TYPES.get(status, name), "code": status}
        return JSONResponse({"error": fault}, status, headers)
    if path.rstrip("/") == "/mcp":
        fault = {"code": _JSON_RPC_REFUSED, "message": detail}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": fault}, status, headers)
    if path.startswith(_OWN_FORM):
        return JSONResponse(for_openai(detail, name, status), status, headers)
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, error=name)
    body = problem.model_dump()
    if isinstance(error, MergeConflictError):
        body["conflicts"] = wording.in_report([asdict(conflict) for conflict in error.conflicts])
    return JSONResponse(body, status, headers, MEDIA_TYPE)


def for_openai(detail: str, name: str, status: int) -> dict[str, Any]:
    return {"error": {"message": detail, "type": name, "param": None, "code": str(status)}}


def install(app: FastAPI) -> None:
    @app.exception_handler(CorrieError)
    async def refused(request: Request, error: CorrieError) -> JSONResponse:
        if error.status >= 500:
            _log.error("%s %s: %s", request.method, request.url.path, error)
        return reply(request.url.path, error)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        path = request.url.path
        status = 400 if path.startswith(_OWN_FORM) else 422
        return reply(path, InvalidInputError(describe(error.errors())), status)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        # FastAPI wraps whatever is raised while it reads a body.
        if isinstance(error.__cause__, CorrieError):
            return reply(request.url.path, error.__cause__)
        response = reply(request.url.path, InvalidInputError(error.detail), error.status_code)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def crashed(request: Request, _: Exception) -> JSONResponse:
        return reply(request.url.path, CorrieError("The server failed. Its log has the cause."))


def document(schema: dict[str, Any]) -> None:
    """Put the replies above into an OpenAPI document, in place of FastAPI's own 422."""
    models = schema["components"]["schemas"]
    models.pop("HTTPValidationError", None)
    models.pop("ValidationError", None)
    models["Problem"] = Problem.model_json_schema()
    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    own = {"application/json": {"schema": {"type": "object", "required": ["error"]}}}
    for path, operations in schema["paths"].items():
        content = own if path.startswith(_OWN_FORM) else problem
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "Refused", "content": content}
            operation["responses"]["5XX"] = {"description": "Not available", "content": content}
