"""The SQL checks that a merge into a protected branch must pass."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from corrie.catalog.listing import Item, item
from corrie.catalog.model import RefInfo, State
from corrie.connections.checkout import Checkout
from corrie.connections.connection import DirectConnection
from corrie.errors import ConflictError, InvalidInputError, LimitError, NotFoundError

_SHOWN_ROWS = 5


@dataclass(frozen=True)
class CheckResult:
    """A check passed if it has no `fault`. Only an admin gets some of the `rows` that it found."""

    query: str
    fault: str | None = None
    rows: tuple[Item, ...] = ()


def run(connection: DirectConnection, branch: RefInfo, merged: State) -> Iterator[CheckResult]:
    """`merged` is what the branch would hold."""
    caller = connection.principal
    # An admin wrote the checks, so they see every table. The caller learns only a count.
    checker = replace(caller, role="admin") if connection.serves_caller else None
    checkout = Checkout(connection.acting_as(checker), branch.commit, merged)
    for check in branch.checks:
        try:
            result = _result(checkout, check)
        except (InvalidInputError, LimitError, NotFoundError) as error:
            result = CheckResult(check, f"cannot run: {error}" if caller.is_admin else "cannot run")
        yield result if caller.is_admin else replace(result, rows=())


def require_passing(connection: DirectConnection, branch: RefInfo, merged: State) -> None:
    for result in run(connection, branch, merged):
        if result.fault:
            raise ConflictError(
                f"{branch.name} is protected, and nothing was merged: "
                f"the check `{result.query}` {result.fault.rstrip('.')}."
            )


def _result(checkout: Checkout, check: str) -> CheckResult:
    from corrie.sql import query

    found = query(checkout, check)
    if found.shape == (1, 1) and found.schema.types[0] == "bool":
        return CheckResult(check, None if found[0][0].as_py() else "is not true")
    if not len(found):
        return CheckResult(check)
    rows: tuple[Item, ...] = ()
    with suppress(OverflowError, ValueError):  # a date such as `infinity`, which Python lacks
        rows = tuple(map(item, found[:_SHOWN_ROWS].to_pylist()))
    return CheckResult(check, f"finds {len(found):,} row(s)", rows)
