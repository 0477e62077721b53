"""A cached property for a value that threads must agree on."""

from functools import cached_property
from threading import Lock
from typing import Any, TypeVar

T = TypeVar("T")


class once(cached_property[T]):
    """Since Python 3.12, threads that reach a `cached_property` together each get their own value.

    This one is computed by the first of them, and the others wait for it.
    """

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        held, name = vars(instance), f"{self.attrname} lock"
        with held.setdefault(name, Lock()):
            value = super().__get__(instance, owner)
        held.pop(name, None)  # a lock cannot be pickled
        return value
