"""Every error that Corrie raises, each with the HTTP status that carries it."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType


class CorrieError(Exception):
    """The base of all Corrie's errors. The message gives the cause and the next step."""

    status = 500


class InvalidInputError(CorrieError):
    """A name, option, query or file cannot be used as given."""

    status = 400


class AuthenticationError(CorrieError):
    """The token is missing, unknown, expired or revoked."""

    status = 401


class AccessDeniedError(CorrieError):
    """The caller is known, but may not do this."""

    status = 403


class NotFoundError(CorrieError):
    """The ref, table, corpus, dataset, document or file does not exist."""

    status = 404


class CancelledError(CorrieError):
    """The caller cancelled its request to a server, or closed the connection."""

    status = 408


class ConflictError(CorrieError):
    """The request does not fit the present state of the lake."""

    status = 409


class AlreadyExistsError(ConflictError):
    """The name is taken."""


class StaleError(ConflictError):
    """Another writer changed the same entry first. Read it again and retry."""


@dataclass(frozen=True)
class Conflict:
    """Why one table, corpus or dataset cannot be merged."""

    kind: str
    name: str
    cause: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}: {self.cause}"


class MergeConflictError(ConflictError):
    """Both sides changed something in ways that cannot be combined. See `conflicts`."""

    def __init__(self, message: str, conflicts: Sequence[Conflict] = ()) -> None:
        super().__init__(message)
        self.conflicts = tuple(conflicts)


class LimitError(CorrieError):
    """The input or the work is past a limit of size, time or memory."""

    status = 413


class UnavailableError(CorrieError):
    """The store, the catalog, the server or a model cannot be reached now."""

    status = 503


class BusyError(UnavailableError):
    """The server is overloaded. The request did nothing, and can be sent again."""

    status = 429


class CorruptDataError(CorrieError):
    """Stored bytes are missing, or are not what was committed."""


class FormatVersionError(CorrieError):
    """A newer release of Corrie wrote this data."""


class MissingExtraError(CorrieError):
    """An optional dependency is not installed."""

    status = 501


def named(name: str | None) -> type[CorrieError]:
    """The class of an error that arrived by name, from a server or a job."""
    found = globals().get(name or "")
    return found if isinstance(found, type) and issubclass(found, CorrieError) else CorrieError


def check_format(what: str, found: int, known: int) -> None:
    """Refuse a stored layout whose version is past the one this code reads."""
    if found > known:
        raise FormatVersionError(
            f"{what} has format version {found}, but this release reads up to {known}. "
            "Upgrade Corrie."
        )


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which is not installed. {how_to_install(extra)}"
        ) from error


def how_to_install(extra: str) -> str:
    return f'In Corrie\'s checkout, run `make install EXTRAS={extra}` or pip install ".[{extra}]".'
