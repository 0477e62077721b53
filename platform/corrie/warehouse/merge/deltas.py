"""What one side of a merge did to a table's files."""

from dataclasses import dataclass

from pyiceberg.manifest import DataFile, DataFileContent, ManifestFile

from corrie.warehouse.iceberg import lineage, partitions
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.merge.planning import Version


@dataclass(frozen=True)
class Delta:
    """The data and delete files that one side added and removed since the merge base."""

    table: StoredTable
    added: dict[str, DataFile]
    removed: dict[str, DataFile]
    manifests: list[ManifestFile]

    @classmethod
    def between(cls, base: StoredTable, table: StoredTable) -> "Delta":
        """Manifests that both list are not read, so the cost is the change's, not the table's."""
        shared = set(base.manifests()) & set(table.manifests())
        fresh = [manifest for manifest in table.manifests() if manifest not in shared]
        old = base.files(manifest for manifest in base.manifests() if manifest not in shared)
        new = table.files(fresh)
        return cls(table, minus(new, old), minus(old, new), fresh)

    def version(self) -> Version:
        touched = {path for path, file in self.removed.items() if _is_data(file)}
        for file in (*self.added.values(), *self.removed.values()):
            if not _is_data(file):
                touched |= self.table.deleted_from(file) - self.added.keys()
        metadata = self.table.metadata
        return Version(
            self.table.schema,
            self.table.lineage,
            tuple(partitions.terms(metadata.spec())),
            tuple(item for item in metadata.properties.items() if item[0] != lineage.PROPERTY),
            frozenset(path for path, file in self.added.items() if _is_data(file)),
            frozenset(touched),
            frozenset(id_ for schema in metadata.schemas for id_ in schema.field_ids),
        )


def minus(files: dict[str, DataFile], others: dict[str, DataFile]) -> dict[str, DataFile]:
    return {path: file for path, file in files.items() if path not in others}


def _is_data(file: DataFile) -> bool:
    return file.content == DataFileContent.DATA
