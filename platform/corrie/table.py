"""`Table` and `WritableTable`: one Iceberg table at one ref."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from corrie import sql
from corrie.connections import selections
from corrie.connections.checkout import Checkout
from corrie.connections.selections import Selection
from corrie.errors import InvalidInputError
from corrie.executors import Cluster, Executor
from corrie.host.wording import counted
from corrie.sql.names import table_name
from corrie.warehouse import scanning
from corrie.warehouse.features import features
from corrie.warehouse.features.features import Feature
from corrie.warehouse.iceberg import partitions, schemas
from corrie.warehouse.iceberg.staleness import Staleness
from corrie.warehouse.iceberg.stored import KIND, find
from corrie.warehouse.scan import exporting, reading
from corrie.warehouse.scan.splitting import Split
from corrie.warehouse.write import compaction, deleting, evolution, relations, tables
from corrie.warehouse.write.draft import Written

if TYPE_CHECKING:
    import ray.data

    from corrie.training.loader.loader import Loader
    from corrie.training.loader.options import LoaderOptions


@dataclass(frozen=True)
class TableInfo:
    """A table at one commit. `columns` maps each name to its Iceberg type.

    One that was made from a `query` is `stale` when it has `changed_inputs`.
    """

    name: str
    commit: str
    rows: int
    files: int
    bytes: int
    columns: dict[str, str]
    features: tuple[Feature, ...]
    partitioning: tuple[str, ...]
    query: str | None
    metadata_location: str
    stale: bool = False
    changed_inputs: tuple[str, ...] = ()

    def __str__(self) -> str:
        width = max(map(len, self.columns))
        made = {f.name: str(f).removeprefix(f.name) for f in self.features}
        lines = [
            f"{self.name}: {counted(self.rows, 'row')} in "
            f"{counted(self.files, 'file')}, {self.bytes / 1e6:,.2f} MB",
            *(f"  {n:{width}}  {kind}{made.get(n, '')}" for n, kind in self.columns.items()),
        ]
        if self.partitioning:
            lines.append(f"partitioned by {', '.join(self.partitioning)}")
        if self.query:
            lines.append(f"created from: {self.query.strip()}")
        if self.stale:
            lines.append(
                f"stale: older than {', '.join(self.changed_inputs)}. "
                f"Run `corrie table refresh {self.name} --rebuild`."
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


class Table:
    """A table to read. Get one from `Ref.table`. Each call sees the ref as it is then."""

    def __init__(self, checkout: Checkout, name: str) -> None:
        self._checkout = checkout
        self.name = table_name(name)
        self._split: Split | None = None
        checkout.state().require(KIND, self.name)

    def __repr__(self) -> str:
        split = f", split {self._split}" if self._split else ""
        return f"{type(self).__name__}({self.name!r} at {self._checkout.ref!r}{split})"

    def _repr_html_(self) -> str:
        return self.info()._repr_html_()

    @property
    def schema(self) -> pa.Schema:
        """The columns, as `to_arrow` gives them."""
        return find(self._checkout, self.name).arrow_schema

    @property
    def features(self) -> dict[str, Feature]:
        """The computed columns by name: how each was made, and whether it is stale."""
        return {f.name: f for f in features.features_of(find(self._checkout, self.name)).values()}

    @property
    def metadata_location(self) -> str:
        """The Iceberg metadata file, from which any engine reads this version."""
        return self._checkout.state().require(KIND, self.name).location

    def info(self) -> TableInfo:
        """Its size, columns, features and partitioning, all at one commit."""
        checkout = self._checkout.frozen()
        table = find(checkout, self.name)
        files = [task.file for task in table.tasks()]
        with sql.Engine(checkout.connection) as engine:
            rows = relations.row_count(engine, table, self._where(None))
        changed = Staleness(checkout.connection, checkout.state()).changed_inputs(table.entry)
        return TableInfo(
            self.name,
            checkout.state().commit,
            rows,
            len(files),
            sum(file.file_size_in_bytes for file in files),
            {field.name: schemas.describe(field.field_type) for field in table.schema.fields},
            tuple(features.features_of(table).values()),
            partitions.describe(table.metadata.spec(), table.schema),
            table.lineage.query,
            table.entry.location,
            bool(changed),
            changed,
        )

    def to_arrow(
        self,
        columns: Sequence[str] | None = None,
        filter: str | None = None,
        *,
        limit: int | None = None,
    ) -> pa.Table:
        """The rows, or those that meet `filter`, an SQL condition such as `"fare > 10"`."""
        checkout = self._reading(filter)
        table = find(checkout, self.name)
        return reading.to_arrow(checkout.connection, table, columns, self._where(filter), limit)

    def export(self, file: str | os.PathLike[str]) -> int:
        """Write the rows, exactly, to a `.parquet`, `.csv` or `.jsonl` file. Returns how many."""
        table = find(checkout := self._reading(None), self.name)
        return exporting.export(checkout.connection, table, file, self._where(None))

    def split(self, key: str | Sequence[str] | None = None, **shares: float) -> dict[str, Table]:
        """Read-only tables that divide the rows by a hash: `split("id", train=0.9, val=0.1)`.

        Rows with the same `key` columns stay together, and keep their split as the table changes.
        By default the key is every column but the features. Sizes are near the shares, not exact.
        """
        table = find(self._checkout, self.name)
        if key is None:
            made = {feature.name for feature in features.features_of(table).values()}
            names = [name for name in table.arrow_schema.names if name not in made]
            key = self._split.key if self._split else names
        columns = tuple(reading.selected(table, key))
        parts = {}
        for name, split in (self._split or Split(columns)).divided(columns, shares).items():
            parts[name] = Table(self._checkout, self.name)
            parts[name]._split = split
        return parts

    def loader(
        self,
        batch_size: int,
        *,
        columns: Sequence[str] | None = None,
        filter: str | None = None,
        **options: Unpack[LoaderOptions],
    ) -> Loader:
        """Stream shuffled batches, each a dict of arrays, pinned to the present commit.

        `filter` is an SQL condition on a row. The other options, such as `seed`, `rank` and
        `world_size`, are those of `Dataset.loader`.
        """
        from corrie.training.readers.tables import table_loader

        scan = partial(
            scanning.scan, name=self.name, columns=columns, filter=filter, split=self._split
        )
        return table_loader(self._checkout, scan, batch_size=batch_size, **options)

    def to_ray(
        self, columns: Sequence[str] | None = None, filter: str | None = None
    ) -> ray.data.Dataset:
        """The rows as a lazy Ray dataset, pinned to the present commit.

        It joins the Ray cluster at hand, unless this process has joined one. Workers read the
        store with temporary keys for this table alone, which this process renews while it lives.
        """
        Cluster("auto", for_ray_data=True)
        from corrie.training.readers import ray_data

        checkout = self._reading(filter)
        scan = scanning.scan(checkout, self.name, columns, filter, self._split)
        schema = pa.schema(map(find(checkout, self.name).arrow_schema.field, scan.columns))
        return ray_data.of_table(checkout.connection, scan, partial(schemas.fit, schema=schema))

    def _where(self, filter: str | None) -> str | None:
        return self._split.condition(filter) if self._split else filter

    def _reading(self, filter: str | None) -> Checkout:
        """The ref as it is now, for one read, of which a tracked run is told."""
        checkout = self._checkout.frozen()
        selections.note(
            Selection(KIND, self.name, checkout.ref, str(self._split or ""), filter or "")
        )
        return checkout


class WritableTable(Table):
    """A table on a branch. Each change is one commit. Rows come in by `Branch.import_table`."""

    def add_columns(
        self,
        values: Mapping[str, str] | Callable[[pa.RecordBatch], Any] | Any,
        *,
        on: str | Sequence[str] | None = None,
        join: str | None = None,
        replace: bool = False,
        batch_size: int | None = None,
        ray: str | None = None,
    ) -> Written:
        """Add feature columns, and record how they were made. This rewrites the table's files.

        `values` is one of:
          - SQL expressions by name, `{"tip_rate": "tip / fare"}`. They may use windows and
            subqueries, and the tables of `join`, such as `"LEFT JOIN zones USING (zone)"`.
          - A function from a `pyarrow.RecordBatch` to a dict of arrays or a frame, row for row.
            It gets at most `batch_size` rows at a time. With `ray`, the address of a Ray
            cluster, it runs on that cluster's workers.
          - A frame or a file, joined by the key columns `on`.

        With `replace`, a feature of the same name is defined anew.
        """
        checkout, name = self._checkout, self.name
        if callable(values) and on is None and join is None:
            executor = Executor() if ray is None else Cluster(ray)
            return features.add_function(checkout, name, values, replace, executor, batch_size)
        if ray is not None or batch_size is not None:
            raise InvalidInputError("ray= and batch_size= go with a function, and no on= or join=.")
        is_sql = isinstance(values, Mapping) and all(isinstance(v, str) for v in values.values())
        if isinstance(values, Mapping) and is_sql and values and on is None:
            return features.add_expressions(checkout, name, values, join or "", replace)
        if not is_sql and not callable(values) and on is not None and join is None:
            return features.add_frame(checkout, name, values, on, replace)
        raise InvalidInputError(
            'Give SQL expressions by name, such as {"tip_rate": "tip / fare"}, with join= if they '
            "need other tables; or a function over batches; or a frame with on=KEY."
        )

    def refresh_features(self) -> Written:
        """Compute stale row-wise features, and all those with windows or joins, again."""
        return features.refresh(self._checkout, self.name)

    def rebuild(self) -> Written:
        """Run the query that made the table again, after those of its stale ancestors."""
        return tables.rebuild(self._checkout, self.name)

    def delete(self, filter: str) -> Written:
        """Delete the rows for which an SQL condition is true. Other files are not rewritten."""
        return deleting.delete_rows(self._checkout, self.name, filter)

    def add_empty_column(self, name: str, type: str | pa.DataType) -> Written:
        """Add a column that is NULL in the present rows, of a type such as `"decimal(10,2)"`.

        `"p.b"` adds a field to the struct `p`.
        """
        return evolution.add_column(self._checkout, self.name, name, type)

    def rename_column(self, old: str, new: str) -> Written:
        """Rename a column. Features that read it go on working."""
        return evolution.rename_column(self._checkout, self.name, old, new)

    def widen_column(self, name: str, type: str | pa.DataType) -> Written:
        """Widen int to long, float to double, or a decimal to more digits.

        Other widenings, such as long to double, rewrite the table's files, and change no value.
        """
        return evolution.widen_column(self._checkout, self.name, name, type)

    def drop_columns(self, *names: str) -> Written:
        """Drop columns or features. Their values stay in the files until those are rewritten."""
        return evolution.drop_columns(self._checkout, self.name, names)

    def partition_by(self, *terms: str) -> Written:
        """Partition new files, as by `"region"`, `"day(pickup)"` or `"bucket(16, id)"`.

        With no terms they are not partitioned. Present files stay as they are until `compact`.
        """
        return evolution.set_partitioning(self._checkout, self.name, terms)

    def compact(self) -> Written:
        """Rewrite small files, files with deletes, and those of an earlier partitioning."""
        return compaction.compact(self._checkout, self.name)
