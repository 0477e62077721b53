"""Chooses and reads the documents that a model for some audience may learn."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from corrie.access import policy
from corrie.access.principal import check_identities
from corrie.connections.checkout import Checkout
from corrie.corpus.corpus import Corpus
from corrie.corpus.records.documents import Document
from corrie.errors import InvalidInputError
from corrie.lineage.records import UsedDocument
from corrie.lineage.texts import MOST_DOCUMENTS, Documents, Texts

_BYTES_AT_A_TIME = 32 * 2**20


def audience_of(audience: str | Sequence[str] | None) -> tuple[str, ...]:
    if not audience:
        raise InvalidInputError(
            "Name the audience that may use the model: everyone, group:NAME or user:NAME."
        )
    return check_identities(audience)


def eligible(corpus: str, visible: Iterable[Document], audience: Sequence[str]) -> list[Document]:
    """Those of the caller's documents that are approved, and open to the whole audience."""
    fit = [d for d in visible if d.serving and policy.audience_may_read(audience, d.serving_allow)]
    if not fit:
        raise InvalidInputError(
            f"{corpus} has no approved document that both you and {', '.join(audience)} may read. "
            "Choose another audience, or see `corrie docs list`."
        )
    return fit


def used(corpus: str, documents: Iterable[Document]) -> Documents:
    return tuple(UsedDocument(corpus, each.id, str(each.serving)) for each in documents)


def batches(documents: Sequence[Document]) -> Iterator[Sequence[Document]]:
    """As many as one call to `Texts` should ask for."""
    start = size = 0
    for end, document in enumerate(documents, 1):
        size += document.size
        if size >= _BYTES_AT_A_TIME or end - start == MOST_DOCUMENTS or end == len(documents):
            yield documents[start:end]
            start, size = end, 0


def corpus_rows(checkout: Checkout, corpus: str, audience: tuple[str, ...]) -> pa.RecordBatchReader:
    """The eligible documents as rows: `key`, which is the path, and `text`."""
    at = checkout.frozen()
    texts = at.connection.service(Texts)
    documents = eligible(corpus, Corpus(at, corpus).documents(), audience)
    schema = pa.schema({"key": pa.string(), "text": pa.large_string()})

    def read(some: Sequence[Document]) -> pa.RecordBatch:
        found = texts.texts(at.ref, audience, used(corpus, some))
        return pa.record_batch([[each.path for each in some], found], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, map(read, batches(documents)))
