"""Tables of corpus versions, and of documents' readers and approvals."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from corrie.catalog.schema import metadata

# A name has one id on every ref, so that its rights are the same on all of them.
corpora = Table(
    "corpora",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("approve_rule", JSON, nullable=False),
    Column("epoch", BigInteger, nullable=False),  # grows with every change of rights
    Column("erasures", Integer, nullable=False),
    Column("unswept", Boolean, nullable=False),  # an erasure has objects left to delete
)

corpus_versions = Table(
    "corpus_versions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("corpus", Text, nullable=False, index=True),
    Column("format", Integer, nullable=False),
    Column("recipe", JSON, nullable=False),
    Column("manifest", Text, nullable=False),
    Column("lance", JSON(none_as_null=True)),  # NULL: no documents, or expired by an erasure
    Column("continued", Boolean, nullable=False),  # a write has taken its Lance branch further
    Column("created_at", Double, nullable=False),
)

documents = Table(
    "documents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("corpus", Text, nullable=False),
    Column("mirrored", JSON, nullable=False),  # the readers that the source gave
    Column("reason", Text, nullable=False),
    Column("manual", JSON(none_as_null=True)),  # readers set by hand, which come first
    Column("holdbacks", JSON(none_as_null=True)),  # see `FormerReaders` in corpus/acl/
    Column("requested", JSON(none_as_null=True)),  # wider readers, until an admin approves them
    Column("set_by", Text, nullable=False),
    Column("set_at", Double, nullable=False),
    Column("epoch", BigInteger, nullable=False),
    Index("documents_by_epoch", "corpus", "epoch"),
)

document_approvals = Table(
    "document_approvals",
    metadata,
    Column("document", Text, primary_key=True),
    Column("hash", Text, primary_key=True),  # a `Revision.approval_key`
    Column("corpus", Text, nullable=False),
    Column("approved_by", Text, nullable=False),
    Column("approved_at", Double, nullable=False),
    Column("epoch", BigInteger, nullable=False),
    Index("document_approvals_by_epoch", "corpus", "epoch"),
)

# A document's id is a digest of its first path and content. These are the digests of its later
# ones, so that the same file at the same path gets its id and its rights back after a removal.
document_aliases = Table(
    "document_aliases",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("document", Text, nullable=False, index=True),
)

# Every path and content that a document has had, on any ref. A version lists its documents by
# path, so this is how one is found by id or by hash.
document_revisions = Table(
    "document_revisions",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),  # a `Record.key`
    Column("corpus", Text, nullable=False),
    Column("document", Text, nullable=False, index=True),
    Column("hash", Text, nullable=False, index=True),
    Column("path", Text, nullable=False),
    Column("sent_by", Text),  # only of a content that came without approval
    Column("sent_at", Double),
)

# Fencing tokens, which order the syncs of a source: see corpus/write/fencing.py.
sync_turns = Table(
    "sync_turns",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("turn", BigInteger, nullable=False),
    Column("found", Text),
)
