"""Erases documents from every version of a corpus, and from the store.

Versions of a Lance table share files, so no version can be cleaned alone. Those that refs and pins
hold are copied to new tables without the documents; the rest lose their index. One transaction
then remaps them all, and what no version needs any more is deleted.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace

import sqlalchemy as sa

from corrie.access import policy
from corrie.catalog import retention
from corrie.catalog.schema.access import audit
from corrie.catalog.schema.documents import corpora, corpus_versions
from corrie.catalog.schema.jobs import jobs
from corrie.checkout import Checkout
from corrie.connection import Connection
from corrie.corpus import building, edits, ledger, versions, view
from corrie.corpus.documents import Removal
from corrie.corpus.kind import objects_of, unit
from corrie.corpus.manifest import Manifest, Record
from corrie.corpus.recipe import fingerprint
from corrie.corpus.versions import KIND, Version
from corrie.errors import NotFoundError, StaleError
from corrie.storage import layout
from corrie.storage.store import Store

# A version that no commit names yet may be part of a commit under way, for this long.
_IN_FLIGHT_SECONDS = 3600
_QUOTED_WORDS = 4
_BEYOND_REACH = (
    "the source: delete the file there, or the next sync adds it again",
    "backups of the catalog and the store, and object versions if the bucket keeps them",
    "tables, datasets and models made from it, and copies that readers took",
)


@dataclass(frozen=True)
class _Survey:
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
    here = versions.load(connection, entry).manifest if entry else Manifest()
    with connection.database.read() as sql:
        history = _survey(connection, sql, corpus.id).versions
    doomed = _choose(here, history, glob)
    if not doomed and not corpus.unswept:
        raise NotFoundError(f"No document of {name} matches {glob!r}, in any version.")
    ids = {record.id for record in doomed}
    contents = {r for version in history for r in _revisions(version.manifest, ids)}
    store = versions.store_of(connection, corpus.id)

    _redact(connection, name, ids, (_text(store, text_hash) for _, text_hash in contents))
    hashes = {hash for hash, _ in contents}
    _forget_uploads(connection, hashes)
    listed, remaining = _remap(connection, corpus.id, ids)
    needed = {unit(stored.key) for version in remaining for stored in objects_of(version)}
    # What came after the listing is a later write's, unless it lies in a table that goes.
    doomed_units = {unit(key) for key in listed} - needed
    store.delete(o.key for o in store.list(store.prefix) if unit(o.key) in doomed_units)
    _finish(connection, corpus.id)

    twins = {
        record.path
        for version in remaining
        for record, revision in version.manifest.keys.values()
        if revision.hash in hashes
    }
    notes = [f"other documents with the same content: {edits.some(twins)}"] if twins else []
    if not connection.database.is_sqlite:
        notes.append("PostgreSQL's dead rows and log, until it vacuums and recycles them")
    paths = tuple(sorted({record.path for record in doomed}))
    return Removal(paths, state.commit, (*notes, *_BEYOND_REACH))


def _choose(here: Manifest, history: list[Version], glob: str) -> list[Record]:
    """A document that still lives here under another name is not meant by its old one."""
    found = here.matching(glob)
    for version in history:
        found += [r for r in version.manifest.matching(glob) if r.id not in here.records]
    exact = [record for record in found if record.path == glob]
    return list({record.id: record for record in exact or found}.values())


def _revisions(manifest: Manifest, ids: Set[str]) -> Iterator[tuple[str, str]]:
    for id in ids & manifest.records.keys():
        yield from ((r.hash, r.text_hash) for r in manifest.records[id].revisions)


def _survey(connection: Connection, sql: sa.Connection, corpus: str) -> _Survey:
    query = corpus_versions.select().where(corpus_versions.c.corpus == corpus)
    rows = sql.execute(query.order_by(corpus_versions.c.created_at)).all()
    held = {entry.location for entry in retention.entries(sql, retention.held(sql))}
    committed = {entry.location for entry in retention.entries(sql, retention.kept(sql))}
    recent = {row.id for row in rows if row.created_at > time.time() - _IN_FLIGHT_SECONDS}
    return _Survey([versions.from_row(connection, row) for row in rows], held | recent - committed)


def _remap(connection: Connection, corpus: str, ids: Set[str]) -> tuple[list[str], list[Version]]:
    """Returns the corpus's objects just before the remapping, and its versions after it."""
    store = versions.store_of(connection, corpus)
    rights = ledger.rights(connection.database, corpus)
    copies: dict[tuple[str, bool], Version] = {}
    tips: dict[str, Version] = {}

    def copy(old: Version, held: bool) -> Version:
        records = {id: record for id, record in old.manifest.records.items() if id not in ids}
        if held and old.lance:
            # Each copy builds on the one before, so that tags share their rows as they did.
            tip = tips.get(fingerprint(old.recipe))
            new = building.build(
                store, rights, old.recipe, records.values(), tip, [old], exclusive=True
            )
            tips[fingerprint(old.recipe)] = new
        elif len(records) < len(old.manifest.records):
            new = versions.draft(store, old.recipe, Manifest(records), None)
        else:
            new = replace(old, lance=None)
        return replace(new, id=old.id)

    def wanted(sql: sa.Connection) -> dict[tuple[str, bool], Version]:
        survey = _survey(connection, sql, corpus)
        return {(version.id, version.id in survey.held): version for version in survey.versions}

    while True:  # until no write has come in between
        with connection.database.read() as sql:
            plan = wanted(sql)
        for key, old in plan.items():
            if key not in copies:
                copies[key] = copy(old, held=key[1])
        listed = [found.key for found in store.list(store.prefix)]
        with ledger.amending(connection, corpus) as amendment:
            if amendment.corpus.erasures != rights.erasures:
                raise StaleError("Another erasure of this corpus came first. Run this one again.")
            if wanted(amendment.sql).keys() != plan.keys():
                continue
            for key in plan:
                row = corpus_versions.update().where(corpus_versions.c.id == key[0])
                amendment.sql.execute(row.values(continued=True, **copies[key].columns()))
            amendment.forget(ids)
        return listed, [copies[key] for key in plan]


def _text(store: Store, hash: str) -> str:
    try:
        return store.get(versions.file_key(store, hash)).decode()
    except NotFoundError:  # damage must not stand in the way of an erasure
        return ""


def _redact(connection: Connection, name: str, ids: Set[str], texts: Iterable[str]) -> None:
    """Blank the logged queries that found these documents, or that quote them."""
    with connection.database.read() as sql:
        rows = sql.execute(audit.select().where(audit.c.action.in_(["search", "ask"])))
        asked = {r.id: r.detail for r in rows if r.detail.get("corpus") == name}
    tainted = {id for id, detail in asked.items() if ids & set(detail.get("documents", ()))}
    phrases: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for id, detail in asked.items():
        words = _words(detail.get("query") or "")
        for phrase in _phrases(words, min(len(words), _QUOTED_WORDS)):
            phrases[phrase].add(id)
    for words in map(_words, texts if phrases else ()):
        for length in range(1, _QUOTED_WORDS + 1):
            for phrase in _phrases(words, length):
                tainted.update(phrases.pop(phrase, ()))
    with connection.database.write() as sql:
        for id in tainted:
            blanked = asked[id] | {"query": None}
            sql.execute(audit.update().where(audit.c.id == id).values(detail=blanked))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _phrases(words: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(length)), strict=False)


def _forget_uploads(connection: Connection, hashes: Set[str]) -> None:
    """Delete waiting uploads of these originals, and the ended jobs that name them."""
    root = connection.storage.root
    root.delete(o.key for o in root.list(layout.UPLOADS) if o.key.rpartition("/")[2] in hashes)
    with connection.database.write() as sql:
        ended = sa.select(jobs.c.id, jobs.c.payload).where(jobs.c.finished_at.is_not(None))
        for job in sql.execute(ended).all():
            if hashes & set(re.findall("[0-9a-f]{64}", str(job.payload))):
                sql.execute(jobs.delete().where(jobs.c.id == job.id))


def _finish(connection: Connection, corpus: str) -> None:
    view.drop_caches()
    with connection.database.write() as sql:
        sql.execute(corpora.update().where(corpora.c.id == corpus).values(unswept=False))
    if connection.database.is_sqlite:  # its log still has the old pages
        with connection.database.read() as sql:
            sql.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
