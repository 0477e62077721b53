"""Temporary keys, lent to Ray's workers.

Renewing them takes a token or the lake's own keys, and workers get neither. So the driver renews
them, and leaves the newest with an actor.
"""

import functools
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from corrie.errors import CorrieError
from corrie.storage.credentials import Credentials
from corrie.storage.store import Store

_SECONDS_BETWEEN_RENEWALS = 30.0


def lend(store: Store, id: str | None = None) -> Store:
    """A store for workers, whose keys stay fresh while this process lives and may renew them."""
    if store.credentials.expires_at is None:
        raise ValueError("Only temporary keys are lent.")
    id = id or uuid.uuid4().hex
    keeper, loans = _lender(_job())
    loans[id], keys = store, store.credentials
    return Store(keys, store.prefix, functools.partial(_newest, keeper, id, keys))


@contextmanager
def lent(store: Store) -> Iterator[Store]:
    """As `lend`, until the block ends."""
    id, (_, loans) = uuid.uuid4().hex, _lender(_job())
    try:
        yield lend(store, id)
    finally:
        loans.pop(id, None)


class _Keeper:
    def __init__(self) -> None:
        self._keys: dict[str, Credentials] = {}

    def put(self, keys: dict[str, Credentials]) -> None:
        self._keys |= keys

    def get(self, id: str) -> Credentials | None:
        return self._keys.get(id)


def _job() -> str | None:
    return ray.get_runtime_context().get_job_id() if ray.is_initialized() else None


@functools.cache
def _lender(job: str) -> tuple[Any, dict[str, Store]]:
    """The job's actor, and the stores whose keys it is sent."""
    # On the driver's node, so that no other node's death takes it along.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    actor: Any = ray.remote(_Keeper)
    keeper = actor.options(
        num_cpus=0, max_restarts=-1, max_task_retries=-1, scheduling_strategy=here
    ).remote()
    loans: dict[str, Store] = {}
    threading.Thread(target=_renew, args=(keeper, loans, job), daemon=True).start()
    return keeper, loans


def _renew(keeper: Any, loans: dict[str, Store], job: str) -> None:
    while _job() == job:
        for id, store in list(loans.items()):
            # A caller who has lost the right gets no new keys, and those lent run out.
            with suppress(CorrieError):
                keys = store.credentials
                if _job() == job:  # Once disconnected, a call would start a cluster.
                    keeper.put.remote({id: keys})
        time.sleep(_SECONDS_BETWEEN_RENEWALS)


def _newest(keeper: Any, id: str, first: Credentials) -> Credentials:
    return ray.get(keeper.get.remote(id)) or first
