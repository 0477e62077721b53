"""Who sent each content that waits for approval, and when."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from corrie.catalog.database import Database, batches, moment
from corrie.catalog.schema.documents import document_revisions
from corrie.connections.connection import Connection

_columns = document_revisions.c


def record(connection: Connection, keys: Iterable[int]) -> None:
    """Name the caller as the sender of these revisions, which a manifest has listed."""
    signed = document_revisions.update().values(
        sent_by=connection.principal.subject, sent_at=time.time()
    )
    for some in batches(keys):
        with connection.database.write(serial=False) as sql:
            sql.execute(signed.where(_columns.key.in_(some)))


def of(database: Database, hashes: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """`sent_by` and `sent_at` of a content of each document, by id: the last to send it."""
    sent = document_revisions.select().where(_columns.sent_by.is_not(None))
    with database.read() as sql:
        return {
            row.document: {"sent_by": row.sent_by, "sent_at": moment(row.sent_at)}
            for some in batches(hashes)
            for row in sql.execute(sent.where(_columns.document.in_(some)).order_by("sent_at"))
            if row.hash == hashes[row.document]
        }
