"""Chooses the files of an import, and adds them to the table's record of what it has taken in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from corrie.errors import InvalidInputError
from corrie.formats import Origin
from corrie.host.wording import counted
from corrie.sortedmap import Row
from corrie.warehouse.iceberg import taken
from corrie.warehouse.iceberg.lineage import new_token
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.write.draft import Draft


class NothingNew(Exception):
    """The table has taken in every file."""


@dataclass
class Intake:
    """One import's files or cursor. `table` is the version that they were chosen against."""

    table: StoredTable | None
    mode: str
    # With --new-files or --cursor.
    incremental: bool
    notes: list[str] = field(default_factory=list)
    # The stamp and digest of each file that is read, by location.
    _taking: dict[str, tuple[str, str]] = field(default_factory=dict)

    def choose(self, files: Sequence[Origin]) -> Sequence[Origin]:
        """Those to read."""
        if self.incremental:
            files = self._new(files)
        self._taking |= {f.location: (f.stamp, f.digest) for f in files if f.location}
        return files

    def follow(self, cursor: str, database: str) -> None:
        """Take part in the record with a cursor, so that two imports by it cannot both land."""
        key = taken.CURSOR + cursor.casefold()
        last = _rows(self.table, [key]).get(key)
        if last and last["stamp"] != database:
            self.notes.append(
                f"The cursor {cursor!r} last followed {last['stamp']}. Rows of {database} that "
                "are older than the table's newest were passed over."
            )
        self._taking[key] = database, ""

    def is_overtaken(self, now: StoredTable | None) -> bool:
        """Whether another writer has since taken in some of the same."""
        return self.incremental and _rows(now, self._taking) != _rows(self.table, self._taking)

    def record(self, draft: Draft) -> None:
        # A file with no rows is recorded only so that it is not read again each time.
        has_files = self.incremental and any(digest for _, digest in self._taking.values())
        if not (self._taking and (draft.rows or has_files)):
            return
        earlier, load = _rows(draft.before, self._taking), new_token()
        once = self.incremental and self.mode == "append"
        edits = (
            (key, {"stamp": stamp, "digest": digest, "load": load, "loads": count, "once": once})
            for key, (stamp, digest) in sorted(self._taking.items())
            for count in [earlier[key]["loads"] + 1 if key in earlier else 1]
        )
        kept = draft.table.taken if draft.lineage.taken else taken.read(draft.uploads.store, None)
        draft.lineage = replace(draft.lineage, taken=taken.write(kept, edits, draft.uploads))

    def _new(self, files: Sequence[Origin]) -> list[Origin]:
        if other := next((file for file in files if not file.location), None):
            raise InvalidInputError(f"--new-files is for files, and {other.name} is not one.")
        distinct = {file.location: file for file in files}
        seen = _rows(self.table, distinct)
        changed = [
            file
            for key, file in distinct.items()
            if key in seen
            and not (file.stamp and file.stamp == seen[key]["stamp"])
            and file.digest != seen[key]["digest"]
        ]
        again = set(changed) if self.mode == "upsert" else set()
        new = [file for key, file in distinct.items() if key not in seen or file in again]
        if passed := len(distinct) - len(new):
            self.notes.append(f"Passed over {counted(passed, 'file')} that the table has taken in.")
        if changed and not again:
            self.notes.append(
                f"Warning: {counted(len(changed), 'file')} changed since, such as "
                f"{changed[0].name}, and the table has the old rows. To take in the new ones, use "
                "--mode upsert, or delete the old rows and import the file without --new-files."
            )
        if not new:
            raise NothingNew
        return new


def _rows(table: StoredTable | None, keys: Collection[str]) -> dict[str, Row]:
    found = table.taken.get(keys).to_pylist() if table and keys else []
    return {row["location"]: row for row in found}
