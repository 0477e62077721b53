"""`connect`, and the `Lake` that it returns: where every program starts."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from corrie.branch import Branch
from corrie.catalog.auth.directory import Directory
from corrie.catalog.model import MAIN, RefInfo
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import AuthenticationError, InvalidInputError
from corrie.maintenance.backup import Backup, back_up, restore
from corrie.maintenance.fsck import FsckResult
from corrie.maintenance.upkeep import DEFAULT_GRACE, ExpireResult, GcResult, Upkeep
from corrie.ref import Ref, name_of
from corrie.settings import Settings

if TYPE_CHECKING:
    from corrie.lineage.records import StoredModel
    from corrie.lineage.service import Lineage
    from corrie.schedules import Sources
    from corrie.training.checkpoints.checkpoints import Checkpoints


def connect(url: str | None = None, *, token: str | None = None) -> Lake:
    """Open a lake: through the server at `url` or CORRIE_URL, as the token's subject.

    With neither, open the lake of this machine (or of CORRIE_S3_* and CORRIE_CATALOG_URL)
    directly, as its owner.
    """
    if token == "":
        raise AuthenticationError("The token is empty. Leave it out to use CORRIE_TOKEN.")
    settings = Settings.load()
    url, token = url or settings.url, token or settings.token
    if token and not url:
        # A token asks for that caller's rights, so it must never end in the owner's.
        url = settings.internal_url or settings.public_url
        if not url:
            raise InvalidInputError("A token needs a server. Set CORRIE_URL, or pass the URL.")
    return Lake(Connection.open(replace(settings, url=url, token=token)))


class Lake:
    """One store and one history. Get one from `connect`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._catalog = connection.catalog

    def __repr__(self) -> str:
        settings = self._connection.settings
        return f"Lake({settings.url or f'{settings.s3_endpoint}/{settings.s3_bucket}'!r})"

    def __enter__(self) -> Lake:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connections. A `with` block does this at its end."""
        self._connection.close()

    @property
    def access(self) -> Directory:
        """Tokens, grants and the audit log."""
        return self._connection.directory

    @property
    def lineage(self) -> Lineage:
        """Which data made each model, and which models used some data."""
        from corrie.lineage.service import Lineage

        return self._connection.service(Lineage)

    @property
    def sources(self) -> Sources:
        """The syncs that the service repeats."""
        from corrie.schedules import Sources

        return self._connection.service(Sources)

    def branch(self, name: str = MAIN) -> Branch:
        """An existing branch, to read and write."""
        if self._catalog.ref(name).kind != "branch":
            raise InvalidInputError(f"{name} is a tag, which cannot change. Use lake.ref to read.")
        return Branch(Checkout(self._connection, name))

    def ref(self, name: str = MAIN) -> Ref:
        """A branch, tag or commit, read-only. `main@2026-01-31T12:00Z` is main at that time."""
        self._catalog.resolve(name)
        return Ref(Checkout(self._connection, name))

    def refs(self) -> list[RefInfo]:
        """Every branch and tag."""
        return self._catalog.refs()

    def create_branch(self, name: str, source: str | Ref = MAIN) -> Branch:
        """A new branch at any ref or commit. It copies nothing."""
        self._catalog.create_ref(name, "branch", name_of(source))
        return Branch(Checkout(self._connection, name))

    def create_tag(self, name: str, source: str | Ref = MAIN) -> Ref:
        """A new tag at any ref or commit."""
        self._catalog.create_ref(name, "tag", name_of(source))
        return Ref(Checkout(self._connection, name))

    def delete_tag(self, name: str) -> str:
        """Delete a tag, and return its commit."""
        return self._catalog.delete_ref(name, "tag").commit

    def checkpoints(self, run: str, *, keep: int = 3) -> Checkpoints:
        """The checkpoints of a training run, of which the last `keep` stay."""
        from corrie.lineage.recorder import checkpointed
        from corrie.training.checkpoints.checkpoints import Checkpoints

        record = partial(checkpointed, self._connection)
        return Checkpoints(self._connection, run, keep=keep, record=record)

    def models(self) -> list[StoredModel]:
        """Every version of every fine-tuned model."""
        from corrie.lineage import models

        return models.service(self._connection).all()

    def download_model(self, name: str, folder: str | Path) -> Path:
        """Copy a fine-tuned model, `NAME` or `NAME/3`, into a new folder, and return that.

        It takes one of the model's audience who may still read every document that it learnt.
        """
        from corrie.lineage import models

        return models.download(self._connection, name, Path(folder))

    def delete_model(self, name: str) -> None:
        """Delete one version of a fine-tuned model, `NAME/3`. `gc` then frees its files."""
        from corrie.lineage import models

        models.service(self._connection).delete(name)

    def expire(
        self,
        *,
        days: float,
        dry_run: bool = False,
        job_days: float | None = None,
        audit_days: float | None = None,
    ) -> ExpireResult:
        """Give up the data of commits that were superseded more than so many days ago.

        Heads, tags, merge bases and pinned commits stay. `gc` then frees the space. Ended jobs go
        after `job_days`, by default `days`. The audit log stays, unless `audit_days` is given.
        """
        others = (None if age is None else age * 86400 for age in (job_days, audit_days))
        return self._upkeep().expire(days * 86400, dry_run, *others)

    def gc(self, grace: float = DEFAULT_GRACE, *, dry_run: bool = False) -> GcResult:
        """Delete what no kept commit reaches. A write that outlasts `grace` seconds can fail."""
        return self._upkeep().gc(grace, dry_run)

    def fsck(self, *, copied: bool = False) -> FsckResult:
        """Check that every object that a kept commit needs is there, and unchanged since.

        Pass `copied` once after another tool copied the bucket, which renews objects' times.
        """
        return self._upkeep().fsck(copied)

    def backup(self, folder: str | Path) -> Backup:
        """Copy the catalog and every object to a folder. It needs direct access."""
        return back_up(self._connection, Path(folder))

    def restore(self, folder: str | Path) -> Backup:
        """Fill this lake, which must be empty, from a backup. It needs direct access."""
        return restore(self._connection, Path(folder))

    def _upkeep(self) -> Upkeep:
        return self._connection.service(Upkeep)


def connection_of(lake: Lake) -> Connection:
    """For Corrie's pipelines and services. It is not part of the public interface."""
    return lake._connection
