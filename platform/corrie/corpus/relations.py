"""SQL's table functions on a corpus. Both ask the server, which applies the caller's rights."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from corrie.connections.checkout import Checkout
from corrie.corpus.corpus import Corpus
from corrie.corpus.search.hits import Mode
from corrie.corpus.search.query import Query
from corrie.errors import InvalidInputError
from corrie.sql.relations.rows import INSTANT, Rows

_PAGE = 10_000
_TEXT = pa.string()
_DOCUMENT = pa.schema(
    {
        "path": _TEXT,
        "title": _TEXT,
        "type": _TEXT,
        "size": pa.int64(),
        "modified": INSTANT,
        "status": _TEXT,
        "metadata": _TEXT,
    }
)
_HIT = pa.schema(
    {"path": _TEXT, "text": _TEXT, "score": pa.float64(), "page": pa.int32(), "section": _TEXT}
)


def documents(checkout: Checkout, corpus: str) -> Rows:
    def read(_: object) -> Iterator[pa.Table]:
        listed, after = Corpus(checkout.frozen(), corpus), ""
        while page := listed.documents(limit=_PAGE, after=after):
            rows = [
                vars(d) | {"metadata": json.dumps(d.metadata, ensure_ascii=False)} for d in page
            ]
            yield pa.Table.from_pylist(rows, _DOCUMENT)
            after = page[-1].path

    return Rows(_DOCUMENT, read, json=("metadata",))


def search(
    checkout: Checkout,
    corpus: str,
    query: str,
    k: int = 10,
    mode: Mode = "hybrid",
    rerank: bool = True,
    filter: dict[str, Any] | None = None,
) -> Rows:
    if not isinstance(rerank, bool):
        raise InvalidInputError(f"rerank is {rerank!r}. Use true or false.")
    Query(query, k, mode, rerank, filter)  # Refuses a bad argument before a view stores it.

    def read(_: object) -> Iterator[pa.Table]:
        hits = Corpus(checkout, corpus).search(query, k, mode=mode, rerank=rerank, filter=filter)
        yield pa.Table.from_pylist([vars(hit) for hit in hits], _HIT)

    return Rows(_HIT, read)
