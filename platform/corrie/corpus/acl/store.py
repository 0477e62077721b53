"""Reads and changes a corpus's readers and approvals in the catalog."""

import time
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.catalog.auth import audit
from corrie.catalog.database import Database, batches, insert, moment
from corrie.catalog.schema.documents import (
    corpora,
    document_aliases,
    document_approvals,
    document_revisions,
    documents,
)
from corrie.catalog.schema.lineage import lineage_documents
from corrie.connections.connection import Connection
from corrie.corpus.acl.rights import Approval, FormerReaders, Readers, Rights
from corrie.corpus.records.record import Brief, Revision
from corrie.errors import CorruptDataError
from corrie.storage import layout


def corpus_id(database: Database, name: str) -> str:
    """The id that goes with a corpus's name, made at first use."""
    query = sa.select(corpora.c.id).where(corpora.c.name == name)
    with database.read() as sql:
        if found := sql.scalar(query):
            return found
    row = {"name": name, "approve_rule": [], "epoch": 0, "erasures": 0, "unswept": False}
    with database.write() as sql:
        sql.execute(insert(sql, corpora).values(id=layout.new_id(), **row).on_conflict_do_nothing())
        return sql.execute(query).scalar_one()


def rights(database: Database, corpus: str, ids: Iterable[str] = ()) -> Rights:
    """The rights of these documents as they are now, all from one moment."""
    with database.snapshot() as sql:
        return _rights(sql, corpus, ids)


def rights_by_example(
    database: Database, corpus: str, contents: Mapping[str, Sequence[Brief]]
) -> tuple[dict[str, str], Rights]:
    """For each document, the first whose rights are stored alike, and the rights of those few.

    Decoding takes most of the time that `rights` does.
    """
    d, a = documents.c, document_approvals.c
    lists = (sa.cast(column, sa.Text) for column in (d.mirrored, d.manual, d.requested))
    # Former readers name contents, so a document that has any is like no other.
    own = sa.case((d.holdbacks.is_not(None), d.id))
    acls = sa.select(d.corpus, d.id, own, *lists)
    approvals = sa.select(a.corpus, a.document, a.hash, a.epoch)
    readers, approved = dict[str, Hashable](), dict[tuple[str, str], int]()
    with database.snapshot() as sql:
        for some in batches(contents):
            found = sql.execute(acls.where(d.id.in_(some))).all()
            readers |= {row[1]: row[2:] for row in found if row[0] == corpus}
            found = sql.execute(approvals.where(a.document.in_(some))).all()
            approved |= {(id, key): epoch for owner, id, key, epoch in found if owner == corpus}
        firsts, examples = dict[Hashable, str](), {}
        for id, revisions in contents.items():
            epochs = [(each.epoch, approved.get((id, each.approval_key))) for each in revisions]
            examples[id] = firsts.setdefault((readers.get(id), *epochs), id)
        return examples, _rights(sql, corpus, firsts.values())


def changed(database: Database, corpus: str, since: int, limit: int | None = None) -> Iterator[str]:
    """The documents whose rights changed after that epoch, some twice. It may stop at `limit`."""
    with database.read() as sql:
        for column in (documents.c.id, document_approvals.c.document):
            later = column.table.c.corpus == corpus, column.table.c.epoch > since
            chosen = sa.select(column).where(*later).distinct().limit(limit)
            yield from sql.scalars(chosen.execution_options(yield_per=1000))


def aliases(database: Database, digests: Collection[str]) -> dict[str, str]:
    """The id of the document that once had each digest of a path and a content."""
    found: dict[str, str] = {}
    with database.read() as sql:
        for some in batches(digests):
            rows = sql.execute(document_aliases.select().where(document_aliases.c.digest.in_(some)))
            found.update((row.digest, row.document) for row in rows)
    return found


@dataclass(frozen=True)
class AclTransaction:
    """Changes to one corpus's rights, in one transaction, each with its audit record."""

    sql: sa.Connection
    principal: Principal
    corpus: Any

    def mirror(self, given: Mapping[str, tuple[tuple[str, ...], str]], *, replace: bool) -> None:
        """Set the readers that the source gives, and why. Readers set by hand stay in force."""
        if not given:
            return
        rows = [
            {"id": id, "corpus": self.corpus.id, "mirrored": readers, "reason": reason}
            | self._signature()
            for id, (readers, reason) in given.items()
        ]
        statement = insert(self.sql, documents)
        if replace:
            new, by_hand = statement.excluded, documents.c.manual.is_not(None)
            changes: dict[str, Any] = {n: new[n] for n in ("mirrored", "reason", "epoch")}
            for name in ("set_by", "set_at"):
                changes[name] = sa.case((by_hand, documents.c[name]), else_=new[name])
            self.sql.execute(
                statement.on_conflict_do_update(index_elements=["id"], set_=changes), rows
            )
        else:
            self.sql.execute(statement.on_conflict_do_nothing(), rows)
        groups: dict[tuple[str, ...], list[str]] = {}
        for id, (readers, _) in given.items():
            groups.setdefault(readers, []).append(id)
        for readers, ids in groups.items():
            self._audit("docs.mirror", documents=ids, readers=readers)

    def request(self, readers: Mapping[str, tuple[str, ...] | None]) -> None:
        """Set the readers that wait for approval, by document. None withdraws them."""
        groups: dict[tuple[str, ...] | None, list[str]] = {}
        for id, wanted in readers.items():
            groups.setdefault(wanted, []).append(id)
        for wanted, ids in groups.items():
            for some in batches(ids):
                chosen = documents.update().where(documents.c.id.in_(some))
                self.sql.execute(chosen.values(requested=wanted, epoch=self.corpus.epoch))
            self._audit("docs.request", documents=ids, readers=wanted)

    def grant_requests(self, contents: Mapping[str, str]) -> None:
        """Before `approve`: give the readers that wait these contents, and none before them."""
        waiting = {
            id: (now.requested, now.reason)
            for id, now in self._readers(contents)
            if now.requested is not None and now.manual is None
        }
        self.keep_former_readers({id: (contents[id], new) for id, (new, _) in waiting.items()})
        self.mirror(waiting, replace=True)
        self.request(dict.fromkeys(waiting))

    def keep_former_readers(self, versions: Mapping[str, tuple[str, tuple[str, ...]]]) -> None:
        """Before `mirror`: where new readers are wider, keep older revisions to the former ones.

        `versions` has each document's new hash and new readers.
        """
        for id, now in self._readers(versions):
            hash, readers = versions[id]
            if not policy.audience_may_read(readers, now.mirrored):
                epoch, until_now = self.corpus.epoch, tuple(sorted({*now.mirrored, *now.allow}))
                self._set(id, (*now.former, FormerReaders(epoch, until_now, {hash: epoch})))

    def release(self, contents: Mapping[str, str]) -> None:
        """Open these approved contents, each a document's hash, to all its present readers."""
        for id, now in self._readers(contents):
            if now.former:
                opened = {contents[id]: 0}
                self._set(id, [replace(f, released={**f.released, **opened}) for f in now.former])

    def reject(self, contents: Mapping[str, str]) -> None:
        """Take back the readers that came with these pending contents."""
        for id, now in self._readers(contents):
            last = now.former[-1] if now.former else None
            approved = sa.select(document_approvals).where(
                document_approvals.c.document == id,
                document_approvals.c.epoch >= (last.epoch if last else 0),
            )
            if last and contents[id] in last.released and not self.sql.execute(approved).first():
                restored = policy.common_readers(now.mirrored, last.readers)
                self._set(id, now.former[:-1], mirrored=restored)
        self._audit("docs.reject", documents=list(contents))

    def override(self, ids: Collection[str], readers: tuple[str, ...] | None) -> None:
        """Set readers by hand, or with None go back to the source's."""
        for some in batches(ids):
            chosen = documents.update().where(documents.c.id.in_(some))
            self.sql.execute(chosen.values(manual=readers, **self._signature()))
        self._audit("docs.allow", documents=list(ids), readers=readers)

    def approve(self, contents: Collection[tuple[str, Revision]], *, by_rule: bool = False) -> None:
        """Approve revisions, each with its document's id. That covers them without hidden text."""
        if not contents:
            return
        by = "rule" if by_rule else self.principal.subject
        row = {"corpus": self.corpus.id, "epoch": self.corpus.epoch, "approved_at": time.time()}
        row["approved_by"] = by
        self.sql.execute(
            insert(self.sql, document_approvals).on_conflict_do_update(
                index_elements=["document", "hash"], set_=row
            ),
            [
                row | {"document": id, "hash": key}
                for id, revision in contents
                for key in {revision.hash, revision.approval_key}
            ],
        )
        self._audit("docs.approve", documents=[id for id, _ in contents], by_rule=by_rule)

    def set_rule(self, globs: list[str]) -> None:
        self._update(approve_rule=globs)
        self._audit("docs.rule", globs=globs)

    def alias(self, ids: Mapping[str, str]) -> None:
        """Remember the document that has each digest of a path and a content."""
        if ids:
            statement = insert(self.sql, document_aliases)
            changes = {"document": statement.excluded.document}
            self.sql.execute(
                statement.on_conflict_do_update(index_elements=["digest"], set_=changes),
                [{"digest": digest, "document": id} for digest, id in ids.items()],
            )

    def forget(self, ids: Collection[str]) -> None:
        """Delete every row about these documents."""
        others = document_approvals, document_aliases, document_revisions
        for column in (documents.c.id, *(table.c.document for table in others)):
            for some in batches(ids):
                self.sql.execute(column.table.delete().where(column.in_(some)))
        for some in batches(ids):  # a model's lineage keeps the id, to show that it used one
            used = lineage_documents.update().where(lineage_documents.c.document.in_(some))
            self.sql.execute(used.values(hash=""))
        self._update(erasures=corpora.c.erasures + 1, unswept=True)
        self._audit("docs.erase", documents=list(ids))

    def swept(self, erasures: int) -> None:
        """Mark erasure number `erasures` as finished, unless a later one has begun."""
        if self.corpus.erasures == erasures:
            self._update(unswept=False)

    def _readers(self, ids: Collection[str]) -> Iterator[tuple[str, Readers]]:
        for some in batches(ids):
            rows = self.sql.execute(documents.select().where(documents.c.id.in_(some))).all()
            yield from ((row.id, _readers(row)) for row in rows)

    def _set(self, id: str, former: Sequence[FormerReaders], **values: Any) -> None:
        values |= {"holdbacks": list(map(asdict, former)), "epoch": self.corpus.epoch}
        self.sql.execute(documents.update().where(documents.c.id == id).values(values))

    def _update(self, **values: Any) -> None:
        self.sql.execute(corpora.update().where(corpora.c.id == self.corpus.id).values(values))

    def _signature(self) -> dict[str, Any]:
        return {"set_by": self.principal.subject, "set_at": time.time(), "epoch": self.corpus.epoch}

    def _audit(self, action: str, **detail: Any) -> None:
        audit.add(self.sql, self.principal, action, {"corpus": self.corpus.name, **detail})


@contextmanager
def transaction(connection: Connection, corpus: str) -> Iterator[AclTransaction]:
    """Change rights. Every search that starts after the block sees the change."""
    advance = corpora.update().where(corpora.c.id == corpus).values(epoch=corpora.c.epoch + 1)
    with connection.database.write() as sql:
        row = sql.execute(advance.returning(*corpora.c)).one()
        yield AclTransaction(sql, connection.principal, row)


def _rights(sql: sa.Connection, corpus: str, ids: Iterable[str]) -> Rights:
    readers, approvals = dict[str, Readers](), dict[tuple[str, str], Approval]()
    row = sql.execute(corpora.select().where(corpora.c.id == corpus)).first()
    if row is None:
        raise CorruptDataError(f"The catalog has no corpus {corpus}. Run `corrie fsck`.")
    for some in batches(set(ids)):
        found = sql.execute(documents.select().where(documents.c.id.in_(some)))
        readers |= {r.id: _readers(r) for r in found if r.corpus == corpus}
        chosen = document_approvals.select().where(document_approvals.c.document.in_(some))
        approvals |= {
            (r.document, r.hash): Approval(r.approved_by, moment(r.approved_at), r.epoch)
            for r in sql.execute(chosen)
            if r.corpus == corpus
        }
    rule = tuple(row.approve_rule)
    return Rights(corpus, rule, row.epoch, row.erasures, row.unswept, readers, approvals)


def _readers(row: Any) -> Readers:
    manual = None if row.manual is None else tuple(row.manual)
    former = (FormerReaders(**f | {"readers": tuple(f["readers"])}) for f in row.holdbacks or ())
    signature = row.set_by, moment(row.set_at)
    requested = None if row.requested is None else tuple(row.requested)
    return Readers(tuple(row.mirrored), row.reason, manual, *signature, tuple(former), requested)
