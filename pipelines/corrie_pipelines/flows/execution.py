"""Runs a flow's steps on its branch: skips unchanged ones, undoes failed tries, and merges."""

import json
from typing import Any, TypedDict

import numpy as np

from corrie import Branch, Lake
from corrie.catalog.model import Entry, EntryAt
from corrie.connections.checkout import Checkout
from corrie.errors import CorrieError
from corrie.lake import connection_of
from corrie_pipelines.flows import fingerprints
from corrie_pipelines.flows.plan import Plan, Step
from corrie_pipelines.flows.result import FlowResult, Outcome


class FinalError(CorrieError):
    """A failure that another try would only repeat."""


class Memo(TypedDict):
    """A step's cached result from the last good run, with the versions of the entries it used."""

    inputs: str
    entries: dict[str, str | None]
    result: Any


class Execution:
    """One run of a flow. Steps run one at a time, so each commit is known to be one step's."""

    def __init__(self, flow: Plan, lake: Lake, id: str, memos: dict[str, Memo]) -> None:
        self._flow = flow
        self._lake = lake
        self._earlier = memos
        self._name = lake.create_branch(f"flow/{flow.name}/{id[:8]}", flow.into).name
        # Now, since the file may be edited while earlier steps run.
        self._code = {name: fingerprints.code(flow, step) for name, step in flow.steps.items()}
        self._starts: dict[str, str] = {}
        self._writers: set[str] = set()
        self._steps: dict[str, Outcome] = dict.fromkeys(flow.steps, "not run")
        self._errors: dict[str, str] = {}
        self._merged: str | None = None
        self._is_done = False
        self.memos: dict[str, Memo] = {}

    def step(self, step: Step) -> Outcome:
        label = f"{'Check' if step.is_check else 'Step'} {step.name}"
        try:
            self._steps[step.name] = self._step(step)
        except Exception as error:
            self._steps[step.name] = "failed"
            self._note(label, error)
            raise
        self._errors.pop(label, None)
        return self._steps[step.name]

    def merge(self) -> None:
        try:
            branch, versions = self._lake.branch(self._name), self._versions()
            for memo in self.memos.values():
                memo["entries"] = {key: versions.get(key) for key in memo["entries"]}
            if self._writers:
                message = fingerprints.merge_message(self._flow)
                self._merged = branch.merge(self._flow.into, message=message).commit
        except CorrieError as error:
            self._note("The merge", error)
            raise
        self._is_done = True
        branch.delete()

    def result(self) -> FlowResult:
        results = {name: memo["result"] for name, memo in self.memos.items()}
        facts = self._steps, results, self._merged
        if self._is_done:
            return FlowResult(self._flow.name, "merged" if self._merged else "unchanged", *facts)
        error = "\n".join(self._errors.values()) or "The run was cut short."
        return FlowResult(self._flow.name, "failed", *facts, self._name, error)

    def _step(self, step: Step) -> Outcome:
        self._undo_failed_try(step)
        checkout, before = Checkout(connection_of(self._lake), self._name), self._versions()
        inputs = fingerprints.digest(
            {
                "code": self._code[step.name],
                "sources": [fingerprints.source(checkout, s) for s in step.sources],
                "results": {name: self.memos[name]["result"] for name in step.after},
            }
        )
        memo = self._earlier.get(step.name)
        if (
            memo
            and memo["inputs"] == inputs
            and all(before.get(key) == version for key, version in memo["entries"].items())
            and self._writers.isdisjoint(step.after)
        ):
            self.memos[step.name] = memo
            return "skipped"

        given = {name: _copy(self.memos[name]["result"]) for name in step.takes}
        with checkout.watch() as entries:
            result = step.function(Branch(checkout), **given)
        after = self._versions()
        read = {_key(entry) for entry in entries}
        written = {key for key in before | after if before.get(key) != after.get(key)}
        if written:
            self._writers.add(step.name)
        # A step with no input that we know of has one that we do not.
        always = step.always or any(isinstance(entry, EntryAt) for entry in entries)
        can_skip = not always and (step.sources or step.after or read - written)
        self.memos[step.name] = Memo(
            inputs=inputs if can_skip else "",
            entries=dict.fromkeys(read | written),
            result=_verdict(result) if step.is_check else _copy(result),
        )
        return "ran"

    def _undo_failed_try(self, step: Step) -> None:
        """Reset the branch to the step's start, or a retry could append its rows twice."""
        branch = self._lake.branch(self._name)
        if self._starts.setdefault(step.name, branch.commit) != branch.commit:
            branch.delete()
            self._lake.create_branch(self._name, self._starts[step.name])

    def _versions(self) -> dict[str, str]:
        entries = connection_of(self._lake).catalog.state(self._name).entries
        return {_key(entry): entry.location for entry in entries}

    def _note(self, what: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, CorrieError) else f"{type(error).__name__}: {error}"
        self._errors[what] = f"{what} failed: {cause}"


def _key(entry: Entry) -> str:
    return " ".join(entry.key)


def _verdict(result: Any) -> bool:
    """Only True passes: a forgotten `return`, or a table of bad rows, must not."""
    if not (isinstance(result, bool | np.bool_) and result):
        raise FinalError(f"it returned {repr(result)[:200]}, not True.")
    return True


def _copy(result: Any) -> Any:
    """Round-trip a result through JSON, so that later steps see the same when it is cached."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"a {type(value).__name__} is not JSON")

    try:
        return json.loads(json.dumps(result, default=plain))
    except (TypeError, ValueError) as error:
        raise FinalError(
            f"its result cannot be kept ({error}). Put data on the branch, and return small values."
        ) from error
