"""What someone else can read. It acts with their rights, so the code that serves them decides."""

from dataclasses import dataclass

from corrie import sql
from corrie.access import policy
from corrie.access.principal import Principal, check_subject
from corrie.catalog.auth.directory import is_valid
from corrie.catalog.auth.rights import Access
from corrie.catalog.model import Entry
from corrie.connections.connection import DirectConnection
from corrie.corpus.records.documents import Document
from corrie.corpus.service import Corpora
from corrie.errors import InvalidInputError, NotFoundError
from corrie.sql.names import quote_table


@dataclass(frozen=True)
class Readable:
    """An entry that someone can read. Of a corpus they read so many `documents`.

    `obstacle` says why they get a view's query but not its rows.
    """

    kind: str
    name: str
    writable: bool
    documents: int | None = None
    obstacle: str | None = None


def principals_of(admin: DirectConnection, subject: str) -> list[Principal]:
    """The different rights that a person's valid tokens carry, those of the newest first."""
    valid = filter(is_valid, admin.directory.tokens())
    own = (Principal(t.subject, t.role, t.groups) for t in valid if t.subject == subject)
    return list(dict.fromkeys(own))


class AccessReview:
    """One person's view of a ref. It opens no contents, so it logs nothing in their name."""

    def __init__(self, admin: DirectConnection, person: Principal, ref: str) -> None:
        policy.require(admin.principal, "review the access of others")
        check_subject(person.subject)
        self._theirs = admin.acting_as(person)
        self.state = self._theirs.catalog.state(ref)

    def entries(self) -> list[Entry]:
        kinds = "corpus", "dataset", "files", "table", "view"
        return [entry for kind in kinds for entry in self.state.of(kind)]

    def describe(self, entries: list[Entry]) -> list[Readable]:
        with self._theirs.database.read() as catalog:
            access = Access.load(catalog, self._theirs.principal)
        return [
            Readable(
                entry.kind,
                entry.name,
                access.may(entry, "write"),
                self._count(entry) if entry.kind == "corpus" else None,
                self._obstacle(entry) if entry.kind == "view" else None,
            )
            for entry in entries
        ]

    def documents(self, corpus: str, limit: int, after: str) -> list[Document]:
        return Corpora(self._theirs).documents(self.state.commit, corpus, "*", limit, after)

    def _count(self, corpus: Entry) -> int:
        [info] = Corpora(self._theirs).describe(self.state.commit, corpus.name)
        return info.documents

    def _obstacle(self, view: Entry) -> str | None:
        """A view reads its tables with the rights of whoever queries it."""
        try:
            sql.describe(self._theirs, self.state, f"FROM {quote_table(view.name)}")
        except (InvalidInputError, NotFoundError) as error:
            return str(error)
        return None
