"""`Branch`: a ref that takes writes and merges."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Unpack

from corrie.catalog.commits.merge import Side
from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout, Transaction
from corrie.errors import InvalidInputError
from corrie.ref import Ref, name_of
from corrie.versioning.changes import Merged

if TYPE_CHECKING:
    from corrie.corpus import WritableCorpus
    from corrie.files import WritableFiles
    from corrie.statements import Executed
    from corrie.table import WritableTable
    from corrie.training.pack.label_files import Labels
    from corrie.training.pack.packing import Packable, PackResult
    from corrie.training.tokens.packing import PackOrTokenOptions
    from corrie.warehouse.write.draft import Written


class Branch(Ref):
    """A line of commits. Each write is one commit, unless it is inside `transaction`."""

    def table(self, name: str) -> WritableTable:
        """An Iceberg table, with the methods that change it on this branch."""
        from corrie.table import WritableTable

        return WritableTable(self._checkout, name)

    def corpus(self, name: str) -> WritableCorpus:
        """A corpus, with the methods that approve, share and remove its documents."""
        from corrie.corpus import WritableCorpus

        return WritableCorpus(self._checkout, name)

    def execute(
        self,
        sql: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        message: str | None = None,
    ) -> Executed:
        """Run statements that write, such as CREATE TABLE, INSERT or MERGE, as one commit or none.

        They are in DuckDB's dialect, separated by `;`, and each sees what the earlier ones did.
        `params` fill `?`, counted through the whole script, or `$name`.
        """
        from corrie import statements

        return statements.execute(self._checkout, sql, params, message)

    def files(self, name: str) -> WritableFiles:
        """A set of raw files, with the methods that change it on this branch."""
        from corrie.files import WritableFiles

        return WritableFiles(self._checkout, name)

    def drop_files(self, name: str) -> str:
        """Remove a set of files from this branch. Other refs and earlier commits keep it."""
        self._checkout.state().require("files", name)
        return self._checkout.update("files", name, lambda _: None, f"Drop the files {name}")

    def import_table(
        self,
        name: str,
        source: Any,
        *,
        mode: str = "create",
        key: str | Sequence[str] | None = None,
        partition_by: str | Sequence[str] | None = None,
        add_columns: bool = False,
        new_files: bool = False,
        query: str | None = None,
        cursor: str | None = None,
        message: str | None = None,
        **options: Any,
    ) -> Written:
        """Write files, a Delta table, a database's rows, or frames: one, or an iterator of them.

        mode: create, append, replace, or upsert, which matches rows by `key`.
        add_columns: take in the columns and nested fields that the table lacks.
        new_files: pass over the files that the table has taken in before.
        query: what to read from a `postgresql://` or `sqlite://` URL.
        cursor: a column of that query that only grows. Rows that the table has are passed over.
        options: `file_column`, which records each row's file; and what overrides detection, such
            as `delimiter`, `encoding`, `date_format` and `types`.
        """
        from corrie.warehouse.write.importing import import_table

        return import_table(
            self._checkout,
            name,
            source,
            mode=mode,
            key=key,
            partition_by=partition_by,
            add_columns=add_columns,
            new_files=new_files,
            query=query,
            cursor=cursor,
            message=message,
            **options,
        )

    def create_table(
        self,
        name: str,
        query: str,
        *,
        replace: bool = False,
        partition_by: str | Sequence[str] | None = None,
        message: str | None = None,
    ) -> Written:
        """Store a query's result as a table, and record the query with it."""
        from corrie.warehouse.write.tables import create_table

        return create_table(
            self._checkout, name, query, replace=replace, partition_by=partition_by, message=message
        )

    def rename_table(self, old: str, new: str) -> str:
        """Give a table another name on this branch, and return the commit."""
        from corrie.warehouse.write.tables import rename_table

        return rename_table(self._checkout, old, new)

    def drop_table(self, name: str) -> str:
        """Remove a table from this branch. Other refs and earlier commits keep it."""
        from corrie.warehouse.write.tables import drop_table

        return drop_table(self._checkout, name)

    def pack(
        self,
        name: str,
        source: Packable | None = None,
        *,
        query: str | None = None,
        corpus: str | None = None,
        audience: str | Sequence[str] | None = None,
        ray: str | None = None,
        **options: Unpack[PackOrTokenOptions],
    ) -> PackResult:
        """Make a dataset hold what a `source`, SQL `query` or `corpus` holds, writing what is new.

        source: a folder, `s3://` or `corrie://` URL, of files or WebDataset shards; or Arrow rows.
            TFRecord and Hugging Face Parquet files give a sample for each row.
        format: "files", "tfrecord" or "parquet", where the files' names and contents mislead.
        arrays: store the numbers of rows as NumPy arrays, not as JSON. A dataset keeps this.
        mode: "append" keeps the dataset's other samples, which "replace" removes.
        labels: a file, frame or mapping, in place of class folders. Other columns are attributes.
        key, label: columns of that file, or of the rows.
        group: make one sample of the files that share a stem.
        rewrite: write every sample again, mixing old with new and leaving removed ones behind.
        plain: write shards without tar's headers, which only Corrie reads. A dataset keeps this.
        shard_bytes: the size at which a shard ends.
        message: the commit's.
        tokenizer: store text as its tokens. A name on the hub, a path or a tokenizer; it is kept.
        eos_token, text, encoding: the token that ends a document, its column, its file's encoding.
        audience: `everyone`, `group:NAME` or `user:NAME`, who must all be able to read a document.
        ray: the address of a Ray cluster, whose workers then tokenise, or write the shards.
        """
        from corrie.executors import Cluster
        from corrie.training.tokens.packing import pack

        if sum(given is not None for given in (source, query, corpus)) != 1:
            raise InvalidInputError("Give either a source or a query, or a corpus.")
        if audience and corpus is None:
            raise InvalidInputError("An audience is for a corpus, whose documents it chooses.")
        self._checkout.require_writable()
        cluster = None if ray is None else Cluster(ray)
        checkout = self._checkout.deriving(afresh=options.get("mode") != "append")
        if corpus is not None:
            from corrie.lineage.audiences import audience_of, corpus_rows

            readers = audience_of(audience)
            source = corpus_rows(checkout, corpus, readers)
            options["message"] = options.get("message") or f"Pack {name} for {', '.join(readers)}"
        if query is None:
            return pack(checkout, name, source, cluster, **options)
        from corrie.sql import Engine

        with Engine(checkout.connection) as engine:
            rows = engine.select(query, checkout.state()).to_arrow_reader(1024)
            return pack(checkout, name, rows, cluster, **options)

    def relabel(
        self,
        name: str,
        labels: Labels,
        *,
        key: str | None = None,
        label: str | None = None,
        message: str | None = None,
    ) -> PackResult:
        """Change the labels or attributes of some samples of a dataset. It writes no shard.

        `labels` is a mapping from keys, or a file or frame with the columns `key` and `label`.
        """
        from corrie.training.pack.editing import relabel

        return relabel(self._checkout.deriving(), name, labels, key, label, message)

    def remove_samples(
        self, name: str, keys: Iterable[str], *, message: str | None = None
    ) -> PackResult:
        """Take samples out of a dataset. Their bytes stay in its shards until `compact_dataset`."""
        from corrie.training.pack.editing import remove_samples

        return remove_samples(self._checkout, name, keys, message)

    def compact_dataset(self, name: str, *, message: str | None = None) -> PackResult:
        """Write again the shards that hold removed samples or old labels. It needs no source."""
        from corrie.training.pack.compacting import compact

        return compact(self._checkout, name, message)

    def drop_dataset(self, name: str) -> str:
        """Remove a dataset from this branch. Other refs and earlier commits keep it."""
        self._checkout.state().require("dataset", name)
        return self._checkout.update("dataset", name, lambda _: None, f"Drop dataset {name}")

    def transaction(self, message: str | None = None) -> AbstractContextManager[Transaction]:
        """`with branch.transaction():` makes the writes inside it one commit, or none.

        Reads through this object see them at once. If another writer changes one of the same
        entries meanwhile, the block ends with `StaleError` and commits nothing.
        """
        return self._checkout.transaction(message)

    def fork(self, name: str) -> Branch:
        """A new branch that starts here. It copies nothing."""
        self._outside_transaction("fork")
        self._catalog.create_ref(name, "branch", self.name)
        return Branch(Checkout(self._checkout.connection, name))

    def tag(self, name: str) -> Ref:
        """Name the present commit for good. Its data is kept as long as the tag is."""
        self._outside_transaction("tag")
        self._catalog.create_ref(name, "tag", self.name)
        return Ref(Checkout(self._checkout.connection, name))

    def merge(
        self,
        into: str | Branch = MAIN,
        *,
        keep: Mapping[str, Side] | None = None,
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
        expect_target: str | None = None,
        keep_rows: Mapping[str, Side] | None = None,
        key: str | Sequence[str] = (),
        recompute: bool = False,
    ) -> Merged:
        """Bring this branch's changes to `into`, or raise `MergeConflictError` and change nothing.

        `keep={"trips": "source"}` settles an entry that both sides changed, and `keep_rows` only
        a table's clashing rows, which `key` may name the columns of. `recompute` computes SQL
        features again on the merged rows.

        To take in main's changes instead, call `main.merge(into=branch)`. With `expect`, such as a
        diff's `commit`, it is refused unless this branch is still at that commit; `expect_target`
        is for `into`.
        """
        self._outside_transaction("merge")
        return self._history.merge(
            self.name,
            name_of(into),
            dict(keep or {}),
            message,
            dry_run,
            expect,
            expect_target,
            dict(keep_rows or {}),
            (key,) if isinstance(key, str) else tuple(key),
            recompute,
        )

    def revert(
        self,
        commit: str,
        *,
        keep: Mapping[str, Side] | None = None,
        keep_rows: Mapping[str, Side] | None = None,
        key: str | Sequence[str] = (),
        recompute: bool = False,
    ) -> Merged:
        """Undo one commit with a new one, as a merge whose source is the lake before it."""
        self._outside_transaction("revert")
        columns = (key,) if isinstance(key, str) else tuple(key)
        return self._history.revert(
            self.name, commit, dict(keep or {}), dict(keep_rows or {}), columns, recompute
        )

    def protect(self, checks: Sequence[str] = ()) -> None:
        """Let this branch change only by merges whose result passes every SQL check.

        A check passes when it returns no rows, or the single value true.
        """
        self._catalog.protect(self.name, [checks] if isinstance(checks, str) else list(checks))

    def unprotect(self) -> None:
        """Let writers commit to this branch directly again."""
        self._catalog.protect(self.name, None)

    def delete(self) -> str:
        """Delete the branch. Returns its head, from which `Lake.create_branch` restores it."""
        return self._catalog.delete_ref(self.name, "branch").commit

    def _outside_transaction(self, verb: str) -> None:
        if self._checkout.in_transaction:
            raise InvalidInputError(f"Cannot {verb} inside a transaction: it is not committed yet.")
