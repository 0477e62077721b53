"""`Ref`: a read-only view of the lake at a branch, a tag or a commit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from corrie.catalog.model import MAIN, Commit
from corrie.connections.checkout import Checkout
from corrie.versioning.changes import Diff
from corrie.versioning.history import History

if TYPE_CHECKING:
    import pyarrow as pa

    from corrie.corpus import Corpus
    from corrie.corpus.answers import Answer
    from corrie.corpus.search.hits import Mode, SearchResults
    from corrie.files import Files
    from corrie.table import Table
    from corrie.training.dataset import Dataset


class Ref:
    """Files, tables, corpora and datasets at one ref. Get one from `Lake.ref`.

    Each read resolves the name anew. To stay at one commit while a branch moves on, use
    `lake.ref(ref.commit)`.
    """

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._catalog = checkout.connection.catalog
        self._history = checkout.connection.service(History)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def name(self) -> str:
        """The branch, tag or commit as it was given."""
        return self._checkout.ref

    @property
    def commit(self) -> str:
        """The id of the commit that the name stands for now."""
        return self._catalog.resolve(self.name).id

    def tables(self) -> list[str]:
        """The names of the tables that you may read."""
        return self._names("table")

    def views(self) -> list[str]:
        """The names of the views that you may read. `sql` reads one like a table."""
        return self._names("view")

    def corpora(self) -> list[str]:
        """The names of the corpora in which you may read something."""
        return self._names("corpus")

    def datasets(self) -> list[str]:
        """The names of the datasets that you may read."""
        return self._names("dataset")

    def file_sets(self) -> list[str]:
        """The names of the sets of raw files that you may read."""
        return self._names("files")

    def files(self, name: str) -> Files:
        """A set of raw files."""
        from corrie.files import Files

        return Files(self._checkout, name)

    def table(self, name: str) -> Table:
        """An Iceberg table, by `name` or `namespace.name`."""
        from corrie.table import Table

        return Table(self._checkout, name)

    def corpus(self, name: str) -> Corpus:
        """Documents to search and to ask."""
        from corrie.corpus import Corpus

        return Corpus(self._checkout, name)

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        corpora: Sequence[str] | None = None,
        mode: Mode = "hybrid",
        rerank: bool = True,
        filter: dict[str, Any] | None = None,
        explain: bool = False,
    ) -> SearchResults:
        """As `Corpus.search`, over several corpora: by default all that you may read."""
        from corrie.corpus.search.query import Query
        from corrie.corpus.search.search import search

        asked = Query(query, k, mode, rerank, filter, explain)
        return search(self._checkout, self._noted(corpora), asked)

    def ask(
        self,
        question: str,
        *,
        corpora: Sequence[str] | None = None,
        history: Sequence[Mapping[str, str]] = (),
        filter: dict[str, Any] | None = None,
        threshold: float | None = None,
    ) -> Answer:
        """As `Corpus.ask`, over several corpora: by default all that you may read."""
        from corrie.corpus import answers

        names = self._noted(corpora)
        return answers.ask(self._checkout, names, question, history, filter, threshold)

    def dataset(self, name: str) -> Dataset:
        """Packed samples to train on."""
        from corrie.training.dataset import Dataset

        return Dataset(self._checkout, name)

    def sql(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> pa.Table:
        """Run one DuckDB SELECT over this ref's tables. `params` fill `?` or `$name`."""
        from corrie import sql

        return sql.query(self._checkout, query, params)

    def log(self, limit: int = 50) -> list[Commit]:
        """The commits that led here, newest first."""
        return self._catalog.log(self.name, limit)

    def diff(
        self, against: str | Ref = MAIN, *, key: str | Sequence[str] = (), limit: int = 20
    ) -> Diff:
        """What changed here since this ref parted from `against`.

        With `key` columns, it also shows up to `limit` of each table's changed rows.
        """
        columns = (key,) if isinstance(key, str) else tuple(key)
        return self._history.diff(self.name, name_of(against), columns, limit)

    def _noted(self, corpora: Sequence[str] | None) -> list[str] | None:
        """Tell a flow or a tracked run which corpora are read."""
        from corrie.corpus.search.query import check_corpora

        names = check_corpora(corpora)
        for name in names or self.corpora():
            self._checkout.note("corpus", name)
        return names

    def _names(self, kind: str) -> list[str]:
        return [entry.name for entry in self._checkout.state().of(kind)]


def name_of(ref: str | Ref) -> str:
    return ref if isinstance(ref, str) else ref.name


def checkout_of(ref: Ref) -> Checkout:
    """For Corrie's pipelines. It is not part of the public interface."""
    return ref._checkout
