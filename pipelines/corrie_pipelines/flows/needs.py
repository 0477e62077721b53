"""Whether a flow's steps use MLflow, told from their code before any of it runs."""

import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any

from corrie_pipelines.flows.plan import Plan

_USERS = (
    "mlflow.",
    "corrie_pipelines.tracking.",
    "corrie_pipelines.track.",
    "corrie_pipelines.predict.",
)


def mlflow(plan: Plan) -> bool:
    if plan.needs_mlflow is not None:
        return plan.needs_mlflow
    seen: set[Callable[..., Any]] = set()
    used = (name for step in plan.steps.values() for name in _used(step.function, seen))
    return any(f"{name}.".startswith(_USERS) for name in used)


def _used(function: Callable[..., Any], seen: set[Callable[..., Any]]) -> Iterator[str]:
    """The dotted names of what it uses, also through the functions of its own file."""
    if (function := inspect.unwrap(function)) in seen:
        return
    seen.add(function)
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            scope[name] = cell.cell_contents
    module = ""  # the one that was last imported or named
    for each in _instructions(function.__code__):
        if each.opname == "IMPORT_NAME":
            yield (module := each.argval)
        elif each.opname in ("IMPORT_FROM", "LOAD_ATTR", "LOAD_METHOD"):
            yield f"{module}.{each.argval}"
        elif each.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = scope.get(each.argval)
            module = value.__name__ if isinstance(value, ModuleType) else ""
            yield module or str(getattr(value, "__module__", ""))
            if inspect.isfunction(value) and value.__module__ == function.__module__:
                yield from _used(value, seen)
        elif each.opname.startswith("LOAD"):
            module = ""


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
