"""Erases documents from every version of a corpus, and from the store.

Versions of a Lance table share files, so no version can be cleaned alone. Those that refs and pins
hold are copied to new tables without the documents; the rest lose their index. One transaction
then remaps them all, and what no version needs any more is deleted.
"""

import time
from collections.abc import Set
from dataclasses import dataclass, replace
from itertools import chain

import sqlalchemy as sa

from corrie.access import policy
from corrie.catalog.commits import retention
from corrie.catalog.schema.documents import corpora, corpus_versions
from corrie.catalog.schema.lineage import lineage_documents
from corrie.catalog.schema.models import stored_models
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus.acl import store as acl_store
from corrie.corpus.records.documents import Removal
from corrie.corpus.records.recipe import fingerprint
from corrie.corpus.records.record import Record, meant, prefix_of
from corrie.corpus.versions import versions, view
from corrie.corpus.versions.manifest import Manifest, fitting, range_writer
from corrie.corpus.versions.versions import KIND, Version, distinct_ranges, objects_of, unit
from corrie.corpus.write import building, edits, elsewhere, orphans, redaction
from corrie.corpus.write.orphans import Orphan
from corrie.errors import NotFoundError, StaleError
from corrie.storage.store import Store

# A version that no commit names yet may be part of a commit under way, for this long.
_IN_FLIGHT_SECONDS = 3600
_HASH = 32  # the digits of an original's hash that its rows have
_BEYOND_REACH = (
    "the source: delete the file there, or the next sync adds it again",
    "backups of the catalog and the store, and object versions if the bucket keeps them",
    "tables, datasets and models made from it, and copies that readers took",
)


@dataclass(frozen=True)
class _Inventory:
    """A corpus's versions, oldest first, and those of them that must stay searchable."""

    versions: list[Version]
    held: set[str]


def erase(checkout: Checkout, name: str, glob: str) -> Removal:
    """Erase the documents that match at this ref, and any that matched before they left it."""
    connection = checkout.connection
    policy.require(connection.principal, "erase documents")
    state = checkout.state()
    with connection.database.read() as sql:
        corpus = sql.execute(corpora.select().where(corpora.c.name == name)).first()
    if corpus is None:
        raise NotFoundError(f"There is no corpus {name!r} on any ref.")
    entry = state.get(KIND, name)
    store = versions.store_of(connection, corpus.id)
    empty = Manifest.empty(connection.database, store)
    here = versions.load(connection, entry).manifest if entry else empty
    with connection.database.read() as sql:
        history = _inventory(connection, sql, corpus.id).versions
    doomed, orphaned = _choose(here, history, glob)
    if not (doomed or orphaned or corpus.unswept):
        raise NotFoundError(f"No document of {name} matches {glob!r}, in any version.")
    ids = {record.id for record in doomed} | {each.id for each in orphaned if each.id}
    paths = {record.path for record in doomed} | {each.path for each in orphaned}
    forms = [record for version in history for record in version.manifest.with_ids(ids)]
    revisions = {revision for record in forms for revision in record.revisions}
    hashes = {r.hash[:_HASH] for r in revisions} | {each.content[:_HASH] for each in orphaned}

    def redact() -> None:
        texts = (_text(store, hash) for hash in {revision.text_hash for revision in revisions})
        redaction.blank_queries(connection, name, ids, chain(texts, (o.text for o in orphaned)))
        redaction.delete_uploads(connection, hashes)
        redaction.delete_jobs(
            connection, name, {n for record in forms for n in record.names} | paths
        )

    # Before, since a second run no longer knows the documents; after, for searches in between.
    redact()
    listed, remaining = _remap(connection, corpus.id, ids, corpus.erasures)
    redact()
    seen: set[str] = set()
    needed = {unit(stored.key) for version in remaining for stored in objects_of(version, seen)}
    # What came after the listing is a later write's, unless it lies in a table that goes.
    doomed_units = {unit(key) for key in listed} - needed
    store.delete(o.key for o in store.list(store.prefix) if unit(o.key) in doomed_units)
    _finish(connection, corpus.id, corpus.erasures + 1)

    copies = {
        row["path"]
        for rows in distinct_ranges(remaining)
        for row in rows.select(["path", "revisions"]).to_pylist()
        if any(revision["hash"][:_HASH] in hashes for revision in row["revisions"])
    }
    notes = [f"other documents with the same content: {edits.some(copies)}"] if copies else []
    notes += elsewhere.notes(connection, corpus.id, forms)
    if models := _models_of(connection, ids):
        notes.append(f"models that learnt it, which are now flagged: {edits.some(models)}")
    if not connection.database.is_sqlite:
        notes.append("PostgreSQL's dead rows and log, until it vacuums and recycles them")
    return Removal(tuple(sorted(paths)), state.commit, (*notes, *_BEYOND_REACH))


def _choose(here: Manifest, history: list[Version], glob: str) -> tuple[list[Record], list[Orphan]]:
    """A document that still lives here under another name is not meant by its old one."""
    found = [record for some in here.matching(glob) for record in some]
    scanned = distinct_ranges(history, prefix_of(glob))
    earlier = [record for rows in scanned for some in fitting(rows, glob) for record in some]
    orphaned = orphans.matching(here, history, glob)
    alive = {r.id for r in here.with_ids({*(r.id for r in earlier), *(o.id for o in orphaned)})}
    found += [record for record in earlier if record.id not in alive]
    orphaned = [each for each in orphaned if each.id not in alive]
    names = meant(chain(*(r.names for r in found), *(each.names for each in orphaned)), glob)
    records = {record.id: record for record in found if names.intersection(record.names)}
    return list(records.values()), [each for each in orphaned if names.intersection(each.names)]


def _inventory(connection: Connection, sql: sa.Connection, corpus: str) -> _Inventory:
    query = corpus_versions.select().where(corpus_versions.c.corpus == corpus)
    rows = sql.execute(query.order_by(corpus_versions.c.created_at)).all()
    held = {entry.location for entry in retention.entries(sql, retention.held(sql))}
    committed = {entry.location for entry in retention.entries(sql, retention.kept(sql))}
    recent = {row.id for row in rows if row.created_at > time.time() - _IN_FLIGHT_SECONDS}
    return _Inventory(
        [versions.from_row(connection, row) for row in rows], held | recent - committed
    )


def _remap(
    connection: Connection, corpus: str, ids: Set[str], erasures: int
) -> tuple[list[str], list[Version]]:
    """Returns the corpus's objects just before the remapping, and its versions after it."""
    store = versions.store_of(connection, corpus)
    ranges = range_writer(store)  # one for all, so that versions share their ranges as they did
    copies: dict[tuple[str, bool], Version] = {}
    tips: dict[str, Version] = {}

    def copy(old: Version, held: bool) -> Version:
        manifest, lance = old.manifest, None
        erased = sorted((record.path, None) for record in manifest.with_ids(ids))
        if not (erased or (held and old.lance)):
            return replace(old, lance=None)
        manifest = manifest.apply(erased, ranges)
        # Each copy builds on the one before, so that tags share their rows as they did.
        if held and old.lance:
            tip = tips.get(fingerprint(old.recipe))
            lance = building.index(manifest, old.recipe, tip, [old], exclusive=True)
        new = versions.draft(old.recipe, manifest, lance)
        tips.update({fingerprint(old.recipe): new} if lance else {})
        return replace(new, id=old.id)

    def wanted(sql: sa.Connection) -> dict[tuple[str, bool], Version]:
        inventory = _inventory(connection, sql, corpus)
        return {
            (version.id, version.id in inventory.held): version for version in inventory.versions
        }

    while True:  # until no write has come in between
        with connection.database.read() as sql:
            plan = wanted(sql)
        for key, old in plan.items():
            if key not in copies:
                copies[key] = copy(old, held=key[1])
        listed = [found.key for found in store.list(store.prefix)]
        with acl_store.transaction(connection, corpus) as acl:
            if acl.corpus.erasures != erasures:
                raise StaleError("Another erasure of this corpus came first. Run this one again.")
            if wanted(acl.sql).keys() != plan.keys():
                continue
            for key in plan:
                row = corpus_versions.update().where(corpus_versions.c.id == key[0])
                acl.sql.execute(row.values(continued=True, **copies[key].columns()))
            acl.forget(ids)
        return listed, [copies[key] for key in plan]


def _models_of(connection: Connection, ids: Set[str]) -> set[str]:
    used = lineage_documents.c
    erased = sa.select(stored_models.c.name, stored_models.c.version, used.document).where(
        used.record == stored_models.c.record, used.hash == ""
    )
    with connection.database.read() as sql:
        return {f"{name}/{version}" for name, version, id in sql.execute(erased) if id in ids}


def _text(store: Store, hash: str) -> str:
    try:
        return store.get(versions.file_key(store, hash)).decode()
    except NotFoundError:  # damage must not stand in the way of an erasure
        return ""


def _finish(connection: Connection, corpus: str, erasures: int) -> None:
    view.drop_caches()
    with acl_store.transaction(connection, corpus) as acl:
        acl.swept(erasures)
    if connection.database.is_sqlite:  # its log still has the old pages
        with connection.database.read() as sql:
            sql.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
