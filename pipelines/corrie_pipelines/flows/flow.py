"""`Flow`, whose decorators define steps and checks."""

import inspect
import os
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

from corrie import Lake, connect
from corrie.catalog.model import MAIN
from corrie.errors import InvalidInputError, require
from corrie.training.loader.options import whole_number
from corrie_pipelines.flows.plan import Plan, Step
from corrie_pipelines.flows.result import FlowResult

Function = TypeVar("Function", bound=Callable[..., Any])
Source = str | os.PathLike[str]

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


class Flow:
    """Plain functions that run on a new branch, which merges `into` another if every check passes.

    Under `corrie flow serve` it starts by a `cron` schedule (in UTC), `on_new_objects` in any
    step's sources, or `on_commit` to a branch. A step that raises is tried `retries` more times,
    first after `retry_delay` seconds and then ever later.

    With `needs_mlflow`, a run fails before its first step unless MLflow answers.

    >>> flow = Flow("trips", cron="0 3 * * *")
    >>> @flow.step(sources=["s3://landing/trips/"])
    ... def ingest(branch): branch.import_table("trips", "s3://landing/trips/", mode="replace")
    >>> @flow.check
    ... def has_rows(branch): return branch.table("trips").info().rows > 0
    """

    def __init__(
        self,
        name: str,
        *,
        into: str = MAIN,
        cron: str | None = None,
        on_new_objects: bool = False,
        on_commit: str | None = None,
        retries: int = 0,
        retry_delay: float = 5.0,
        needs_mlflow: bool | None = None,
    ) -> None:
        if retry_delay < 0:
            raise InvalidInputError("retry_delay cannot be negative.")
        self._plan = Plan(
            name=_checked("flow", name),
            into=into,
            cron=cron,
            on_new_objects=on_new_objects,
            on_commit=on_commit,
            retries=whole_number("retries", retries, 0),
            retry_delay=retry_delay,
            needs_mlflow=bool(needs_mlflow),
        )

    def __repr__(self) -> str:
        return f"Flow({self._plan.name!r}, steps: {', '.join(self._plan.steps)})"

    def step(
        self,
        function: Function | None = None,
        /,
        *,
        after: Sequence[Callable[..., Any]] = (),
        sources: Sequence[Source] = (),
        retries: int | None = None,
        always: bool = False,
    ) -> Any:
        """Add `function(branch, ...)`. Each further parameter gets the result of the step so named.

        It is skipped when its code, its `sources` (paths, `s3://` or `corrie://`), what it
        read in the lake and the steps before it are as in the last good run, unless `always`.
        """
        listed = [sources] if isinstance(sources, str | os.PathLike) else sources
        places = tuple(os.fspath(place) for place in listed)
        waits = [_name_of(earlier) for earlier in ([after] if callable(after) else after)]
        tries = self._plan.retries if retries is None else whole_number("retries", retries, 0)

        def add(function: Function) -> Function:
            return self._add(function, waits, places, tries, always=always, is_check=False)

        return add(function) if function else add

    def check(self, function: Function) -> Function:
        """Add a test that runs after the steps above it, every time. It must return True."""
        above, retries = list(self._plan.steps), self._plan.retries
        return self._add(function, above, (), retries, always=True, is_check=True)

    def run(self, lake: Lake | None = None, *, force: bool = False) -> FlowResult:
        """Run now, in this process. The result is false after a failure. `force` skips nothing."""
        require("dagster", "flows")
        from corrie_pipelines.flows import orchestration

        with nullcontext(lake) if lake else connect() as opened:
            return orchestration.run(self._plan, opened, force)

    def _add(
        self,
        function: Function,
        waits: list[str],
        sources: tuple[str, ...],
        retries: int,
        *,
        always: bool,
        is_check: bool,
    ) -> Function:
        name, steps = _checked("step", _name_of(function)), self._plan.steps
        parameters = list(inspect.signature(function).parameters.values())
        is_lazy = inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function)
        if not parameters or is_lazy:
            raise InvalidInputError(f"Step {name} must be a plain function that takes the branch.")
        if name in steps:
            raise InvalidInputError(f"Flow {self._plan.name} already has a step {name}.")
        takes = [p.name for p in parameters[1:] if p.name in steps or p.default is p.empty]
        after = tuple(dict.fromkeys([*takes, *waits]))
        if unknown := [earlier for earlier in after if earlier not in steps]:
            raise InvalidInputError(f"Step {name} needs {unknown[0]}, which is no step above it.")
        step = Step(name, function, tuple(takes), after, sources, retries, always, is_check)
        steps[name] = step
        return function


def plan_of(flow: Flow) -> Plan:
    return flow._plan  # noqa: SLF001


def _name_of(step: object) -> str:
    if not inspect.isfunction(step):
        raise InvalidInputError(f"A step is a function written with def, and {step!r} is not.")
    return step.__name__


def _checked(what: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"{name!r} cannot name a {what}: use up to 64 ASCII letters, digits or '_', "
            "starting with a letter."
        )
    return name
