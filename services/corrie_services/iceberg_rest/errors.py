"""The protocol's errors. A reply's `type` is the class's name."""

from collections.abc import Iterator
from contextlib import contextmanager

from corrie.errors import (
    AlreadyExistsError,
    ConflictError,
    CorrieError,
    InvalidInputError,
    NotFoundError,
)


class NoSuchWarehouseException(NotFoundError):
    pass


class NoSuchNamespaceException(NotFoundError):
    pass


class NoSuchTableException(NotFoundError):
    pass


class NoSuchViewException(NotFoundError):
    pass


class AlreadyExistsException(AlreadyExistsError):
    pass


class NamespaceNotEmptyException(ConflictError):
    pass


class CommitFailedException(ConflictError):
    """A conflict after which the client must reload. A StaleError would be retried here."""


class CommitStateUnknownException(CorrieError):
    """A commit that may have landed. After a 503 a client would resend it, and misread a 409."""


class UnprocessableEntityException(InvalidInputError):
    status = 422


@contextmanager
def taken_names() -> Iterator[None]:
    """Report a name that is taken as the protocol does."""
    try:
        yield
    except AlreadyExistsError as error:
        raise AlreadyExistsException(str(error)) from error
