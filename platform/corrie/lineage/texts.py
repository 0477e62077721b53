"""Serves documents' text to fine-tuning. Every read checks the whole audience's rights anew."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from corrie.access import policy
from corrie.connections.connection import Connection
from corrie.corpus.records.documents import passage
from corrie.corpus.records.record import Record, Revision
from corrie.corpus.versions import versions
from corrie.corpus.versions.view import View
from corrie.errors import LimitError
from corrie.lineage.documents import CorpusViews
from corrie.lineage.records import UsedDocument

MOST_DOCUMENTS = 256
Documents = tuple[UsedDocument, ...]


class Texts:
    """Approved documents that both the caller and a whole audience may read."""

    def __init__(self, connection: Connection) -> None:
        policy.require(connection.principal, "fine-tune models")
        self._connection = connection

    def texts(self, commit: str, audience: tuple[str, ...], documents: Documents) -> list[str]:
        """Each document's extracted text."""

        def read(view: View, _: Record, revision: Revision) -> str:
            return versions.read_file(view.version.store, revision.text_hash).decode()

        contents = self._contents(commit, audience, documents)
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda content: read(*content), contents))

    def passages(
        self, commit: str, audience: tuple[str, ...], documents: Documents
    ) -> list[list[str]]:
        """Each document's chunks, in order, as the embedder reads them."""
        contents = self._contents(commit, audience, documents)
        keys = [(view.name, record.key(revision)) for view, record, revision in contents]
        chunks = defaultdict(list)
        for name, view in {view.name: view for view, _, _ in contents}.items():
            wanted = [key for corpus, key in keys if corpus == name]
            for rows in view.version.chunks().scan(
                wanted, ["revision", "start", "context", "text"]
            ):
                for row in rows.to_pylist():
                    text = passage(row["context"], row["text"])
                    chunks[name, row["revision"]].append((row["start"], text))
        return [[text for _, text in sorted(chunks[key])] for key in keys]

    def _contents(
        self, commit: str, audience: tuple[str, ...], documents: Documents
    ) -> list[tuple[View, Record, Revision]]:
        if len(documents) > MOST_DOCUMENTS:
            raise LimitError(f"Ask for at most {MOST_DOCUMENTS} documents at a time.")
        corpora = CorpusViews(self._connection, commit)
        contents = [
            (corpora.view(used.corpus), *corpora.require(audience, used))
            for used in corpora.load(documents)
        ]
        for corpus in {used.corpus for used in documents}:
            ids = [used.id for used in documents if used.corpus == corpus]
            read = {"corpus": corpus, "commit": commit, "documents": ids}
            self._connection.record("docs.read", read)
        return contents
