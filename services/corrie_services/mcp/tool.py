"""What all tools share: checked arguments, and replies that fit a model's context."""

from bisect import bisect
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field
from pydantic_core import to_json

from corrie.connections.connection import Connection
from corrie.errors import LimitError

MOST_BYTES = 32_000

Reply = dict[str, Any]
RefName = Annotated[
    str,
    Field(description="A branch, tag or commit. Pass a reply's `commit` to see the same data."),
]


class Tool(BaseModel, extra="forbid"):
    """One call. A subclass's fields are the arguments, and the model reads its docstring."""

    name: ClassVar[str]
    writes: ClassVar[bool] = False
    runs_a_model: ClassVar[bool] = False

    def run(self, lake: Connection) -> Reply | Callable[[], Reply]:
        """The reply, or the rest of the work, if that only waits and need not be throttled."""
        raise NotImplementedError


def fitted(
    count: int, first: Callable[[int], Reply], advice: Callable[[int], str], more: bool = False
) -> Reply:
    """The reply with as many of `count` items as fit. One that lacks any says what to do.

    `first(n)` is the reply with the first n of them. `more` says that others were left out before.
    """

    def cut(kept: int) -> Reply:
        return first(kept) | {"truncated": True, "note": advice(kept)}

    whole = cut(count) if more else first(count) | {"truncated": False}
    if len(to_json(whole)) <= MOST_BYTES:
        return whole
    if too_many := bisect(range(count), MOST_BYTES, key=lambda kept: len(to_json(cut(kept)))):
        return cut(too_many - 1)
    raise too_large()


def too_large() -> LimitError:
    return LimitError(f"The reply is past the limit of {MOST_BYTES:,} bytes. Ask for less.")


def listing(commit: str, key: str, names: list[str], after: str) -> Reply:
    """A page of sorted names."""
    names = [name for name in names if name > after]
    return fitted(
        len(names),
        lambda kept: {"commit": commit, key: names[:kept]},
        lambda _: "There are more. Pass the last name as `after`.",
    )
