"""The lake's side of a fine-tuning run: its documents, lineage record and checkpoints."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from corrie.access import policy
from corrie.catalog.model import SHORT_ID
from corrie.connections.checkout import Checkout
from corrie.corpus.corpus import Corpus
from corrie.corpus.records.documents import Document
from corrie.errors import ConflictError, CorrieError, InvalidInputError
from corrie.host.progress import notice
from corrie.lake import Lake
from corrie.lineage import audiences, models
from corrie.lineage.recorder import recorder
from corrie.lineage.records import Record, StoredModel
from corrie.lineage.texts import Documents, Texts
from corrie.models.weights import stored
from corrie.ref import Ref, checkout_of
from corrie.training.checkpoints.checkpoints import Checkpoints

T = TypeVar("T")
_RECORDED_AT_A_TIME = 10_000
_RESTART = "start again with --restart (restart=True)"


@dataclass(frozen=True)
class RunSpec:
    """A run's arguments. It resumes from a checkpoint only if all of them are the same."""

    name: str
    corpus: str
    audience: tuple[str, ...]
    settings: dict[str, str]


def training_checkout(ref: Ref) -> Checkout:
    if not isinstance(ref, Ref):
        raise InvalidInputError('Give the ref to train on, such as lake.ref("main").')
    checkout = checkout_of(ref)
    if checkout.in_transaction:
        raise InvalidInputError("Cannot fine-tune inside a transaction: it is not committed yet.")
    policy.require(checkout.connection.principal, "fine-tune models")
    return checkout


def fingerprint(text: str) -> str:
    """Hash a setting that may name a document, since any caller can see a record's settings."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class FineTuneRun:
    """One run, as a context manager. If it fails before its first checkpoint, no record stays.

    `visible` are the documents that the caller can search, and `eligible` those that the whole
    audience may read too. A resumed run keeps to its `recorded` ones, even if more are eligible.
    """

    def __init__(self, checkout: Checkout, spec: RunSpec, *, restart: bool) -> None:
        self._connection = connection = checkout.connection
        self._lake, self._spec = Lake(connection), spec
        self._settings = {"corpus": spec.corpus, "ref": checkout.ref, **spec.settings}
        self._texts = connection.service(Texts)
        self._earlier = models.service(connection).unfinished(spec.name)
        self._record = None if restart else self._resumable(self._earlier)
        at = Checkout(connection, self._record.commit) if self._record else checkout.frozen()
        self._commit = at.ref
        self.visible = [each for each in Corpus(at, spec.corpus).documents() if each.serving]
        fit = audiences.eligible(spec.corpus, self.visible, spec.audience)
        # By content, so that neither ids nor paths decide what a run does.
        self.eligible = sorted(fit, key=lambda document: (document.serving, document.path))
        self.recorded = self._recorded(self._record) if self._record else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure and self._record:
            with suppress(CorrieError):  # the failure itself is what the caller must see
                if not self.checkpoints().steps():
                    self._lake.lineage.forget(self._record.id)  # refused once its model is stored

    def begin(self, documents: Sequence[Document]) -> None:
        """Record the documents, before the model sees any."""
        if self._record:
            return
        if self._earlier:
            self._lake.lineage.forget(self._earlier.id)
        spec, settings = self._spec, self._settings | {"training_set": _fingerprint_of(documents)}
        self._record = models.service(self._connection).begin(
            spec.name, self._commit, spec.audience, settings
        )
        for start in range(0, len(documents), _RECORDED_AT_A_TIME):
            used = audiences.used(self._spec.corpus, documents[start : start + _RECORDED_AT_A_TIME])
            recorder(self._connection).add(self._record.id, documents=used)

    def texts(self, documents: Sequence[Document]) -> Iterator[str]:
        return self._read(self._texts.texts, documents)

    def passages(self, documents: Sequence[Document]) -> Iterator[list[str]]:
        return self._read(self._texts.passages, documents)

    def checkpoints(self) -> Checkpoints:
        assert self._record
        return self._lake.checkpoints(stored.run_of(self._record.id), keep=1)

    def require_unflagged(self) -> None:
        """Stop once the audience has lost a document that the model is learning."""
        assert self._record
        _require_unflagged(self._lake.lineage.of(self._record.id))

    def store(self, save: Callable[[Path], None], outcome: models.Outcome) -> StoredModel:
        assert self._record
        self.require_unflagged()
        with tempfile.TemporaryDirectory(prefix="corrie-model-") as folder:
            save(Path(folder))
            return models.store(self._connection, self._record.id, Path(folder), outcome)

    def _resumable(self, earlier: Record | None) -> Record | None:
        if earlier is None:
            return None
        was = earlier.settings | {"audience": str(earlier.audience)}
        now = self._settings | {"audience": str(self._spec.audience)}
        if changed := [name for name in now if was.get(name) != now[name]]:
            raise ConflictError(
                f"{earlier.name} has an unfinished run with another "
                f"{', '.join(changed)}. `corrie lineage {earlier.id}` shows its settings. "
                f"Give the same to go on with it, choose another name, or {_RESTART}."
            )
        if not (steps := self._lake.checkpoints(stored.run_of(earlier.id)).steps()):
            return None
        _require_unflagged(earlier)
        notice(f"Going on from step {steps[-1]:,}, at commit {earlier.commit[:SHORT_ID]}")
        return earlier

    def _recorded(self, record: Record) -> list[Document]:
        listed = {(used.id, used.hash) for used in self._lake.lineage.documents(record.id)}
        found = [each for each in self.eligible if (each.id, each.serving) in listed]
        if _fingerprint_of(found) != record.settings["training_set"]:
            raise ConflictError(
                f"The run of {record.name} cannot go on, as you may no longer read one of its "
                f"documents, or newer content of one was approved: {_RESTART}."
            )
        return found

    def _read(
        self,
        read: Callable[[str, tuple[str, ...], Documents], list[T]],
        documents: Sequence[Document],
    ) -> Iterator[T]:
        for batch in audiences.batches(documents):
            used = audiences.used(self._spec.corpus, batch)
            try:
                found = read(self._commit, self._spec.audience, used)
            except InvalidInputError:
                if self._record:
                    self.require_unflagged()
                raise
            yield from found


def _fingerprint_of(documents: Sequence[Document]) -> str:
    return fingerprint(" ".join(f"{document.id}/{document.serving}" for document in documents))


def _require_unflagged(record: Record) -> None:
    if record.flags:
        raise ConflictError(
            f"The run of {record.name} cannot go on: {record.flags[0]} began, and its checkpoints "
            f"may know it. Give the right back, or {_RESTART}. No model was stored."
        )
