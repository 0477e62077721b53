"""What runs beside the catalog for a set of files. No file's bytes pass through it."""

from dataclasses import replace
from operator import itemgetter

from corrie.access import policy
from corrie.catalog.auth import rights
from corrie.catalog.model import Entry
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError, LimitError
from corrie.files import erasure, layout
from corrie.files.records import KIND, Part, Record, check_part, check_path, check_record
from corrie.sortedmap import Edit
from corrie.storage.signing import SignedPut, signed_put

_MOST_SIGNED = 1000


class FileSets:
    """Clients get no keys that write here, so none can overwrite an object or forge one."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def root(self, location: str) -> str:
        """The object that lists a version. An erasure replaces it."""
        return layout.root_of(self._connection, location)

    def begin(self, name: str) -> None:
        """Check that the caller may write this set, and let them read it before it has a commit."""
        self._writable(name)

    def sign(self, name: str, parts: list[Part]) -> list[SignedPut]:
        """For each part, a request that stores exactly those bytes."""
        if len(parts) > _MOST_SIGNED:
            raise LimitError(f"Ask for at most {_MOST_SIGNED:,} parts at a time.")
        store = self._connection.storage.reader(self._writable(name))
        keys = store.credentials
        endpoint = self._connection.settings.s3_public_endpoint or keys.endpoint
        return [
            signed_put(keys, endpoint, layout.part_key(store, part), part.sha256, part.size)
            for part in map(check_part, parts)
        ]

    def derive(
        self,
        name: str,
        location: str = "",
        put: tuple[Record, ...] = (),
        remove: tuple[str, ...] = (),
    ) -> str:
        """The location of a new version, for a commit, which checks that its parts are stored."""
        entry = replace(self._writable(name), location=location)
        edits: list[Edit] = [(record.path, check_record(record).row()) for record in put]
        edits += [(check_path(path), None) for path in remove]
        if len(dict(edits)) < len(edits):
            raise InvalidInputError("A change names each path once.")
        files = layout.load(self._connection, layout.check_entry(entry) if location else entry)
        return layout.derive(files, sorted(edits, key=itemgetter(0)))

    def erase(self, name: str, glob: str) -> erasure.Erased:
        """Erase the matching files from every version of the set, and from the store."""
        policy.require(self._connection.principal, "erase files")
        return erasure.erase(self._connection, name, glob)

    def _writable(self, name: str) -> Entry:
        caller, database = self._connection.principal, self._connection.database
        entry = layout.entry_of(name)
        with database.read() as sql:
            rights.Access.load(sql, caller, [entry.id]).require(entry, "write")
            is_known = rights.names_of(sql, KIND, entry.id)
        if not is_known:
            with database.write() as sql:
                rights.bind(sql, KIND, entry.id, name)
        return entry
