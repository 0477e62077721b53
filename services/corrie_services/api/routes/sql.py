"""SQL for callers."""

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Header
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, field_validator
from pydantic_core import PydanticCustomError

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie_services.api.auth import WatchedCaller

if TYPE_CHECKING:
    from corrie.sql.rendering import Format

router = APIRouter(prefix="/v1", tags=["sql"])

_MEDIA_TYPES: dict["Format", str] = {
    "json": "application/json",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
}
_CHUNK_BYTES = 2**20
_DEEPEST_PARAMETER = 250


class SqlRequest(BaseModel, extra="forbid"):
    query: str = Field(min_length=1, examples=["select count(*) from trips where fare > ?"])
    params: list[Any] | dict[str, Any] | None = Field(
        None, description="A list for `?` and `$1`, or an object for `$name`.", examples=[[10]]
    )
    ref: str = MAIN
    max_rows: int | None = Field(None, ge=0, description="Lowers the server's cap.")
    write: bool = Field(False, description="Allows statements that write, which are one commit.")
    message: str | None = Field(None, description="That commit's message.")

    @field_validator("params", mode="before")
    @classmethod
    def _check_params(cls, params: Any) -> Any:
        """Pydantic would report on each type of the union, and name each level on the way."""
        if not isinstance(params, list | dict | None):
            raise PydanticCustomError("params", "Give a list for ? and $1, or an object for $name.")
        level = [params]
        for _ in range(_DEEPEST_PARAMETER + 1):
            groups = (v.values() if isinstance(v, dict) else v or () for v in level)
            level = [v for group in groups for v in group if isinstance(v, list | dict)]
        if level:
            raise PydanticCustomError(
                "params",
                "A parameter is past the limit of {most} levels of nesting. Send it as JSON text.",
                {"most": _DEEPEST_PARAMETER},
            )
        return params


class Column(BaseModel):
    name: str
    type: str


class SqlResult(BaseModel):
    """Decimals, integers past 2^53, NaN and infinities are strings. Instants are in UTC."""

    columns: list[Column]
    rows: list[list[Any]]
    commit: str
    truncated: bool


@router.post(
    "/sql",
    response_model=SqlResult,
    responses={200: {"content": {_MEDIA_TYPES["csv"]: {}, _MEDIA_TYPES["arrow"]: {}}}},
)
def sql(
    request: SqlRequest,
    caller: WatchedCaller,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> StreamingResponse:
    """One read-only statement on the tables of a ref, as JSON, CSV or Arrow by `Accept`.

    With `write` it can be a script, and the reply then has a row for each statement.
    The headers `Corrie-Commit` and `Corrie-Truncated` come with every format.
    """
    from corrie import statements
    from corrie.sql.queries import answer

    format, checkout = _preferred(accept), Checkout(caller, request.ref)
    if request.write and not statements.is_query(caller, request.query):
        executed = statements.execute(checkout, request.query, request.params, request.message)
        file, sent = statements.report(executed, format)
    else:
        file, sent = answer(checkout, request.query, request.params, format, request.max_rows)
    headers = {
        "Corrie-Commit": sent.commit,
        "Corrie-Truncated": str(sent.truncated).lower(),
        "Vary": "Accept",
    }
    return StreamingResponse(_chunks(file), headers=headers, media_type=_MEDIA_TYPES[format])


def _preferred(accept: str) -> "Format":
    """The format with the highest `q`, the earliest among equals. JSON if none is named."""
    formats = {media_type: format for format, media_type in _MEDIA_TYPES.items()}
    best: tuple[float, Format] = (0, "json")
    for item in accept.lower().replace(" ", "").split(","):
        media_type, *parameters = item.split(";")
        try:
            quality = next((float(p[2:]) for p in parameters if p.startswith("q=")), 1.0)
        except ValueError:
            continue
        if media_type in formats and quality > best[0]:
            best = quality, formats[media_type]
    return best[1]


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
