"""Describes tables and views. Their rows come through SQL."""

from dataclasses import dataclass

from fastapi import APIRouter

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.lineage.records import Input
from corrie_services.api.auth import Caller

router = APIRouter(prefix="/v1", tags=["tables"])


@dataclass
class TableColumn:
    """`type` is Iceberg's. `feature` says how the column was computed, if it was."""

    name: str
    type: str
    feature: str | None


@dataclass
class TableSummary:
    """A table that was made from a `query` is stale when it has `changed_inputs`."""

    name: str
    commit: str
    rows: int
    bytes: int
    columns: list[TableColumn]
    query: str | None
    changed_inputs: tuple[str, ...]


@dataclass
class ViewSummary:
    """`inputs` are the entries that its query reads, also through other views."""

    name: str
    commit: str
    query: str
    inputs: list[Input]


@router.get("/tables/{name}")
def describe_table(name: str, caller: Caller, ref: str = MAIN) -> TableSummary:
    """A table's size and columns."""
    from corrie.table import Table

    info = Table(Checkout(caller, ref), name).info()
    made = {each.name: str(each).removeprefix(each.name).strip() for each in info.features}
    columns = [TableColumn(column, type, made.get(column)) for column, type in info.columns.items()]
    return TableSummary(
        info.name, info.commit, info.rows, info.bytes, columns, info.query, info.changed_inputs
    )


@router.get("/views/{name}")
def describe_view(name: str, caller: Caller, ref: str = MAIN) -> ViewSummary:
    """A view's query, and what it reads."""
    from corrie.views.describing import describe

    info = describe(Checkout(caller, ref), name)
    return ViewSummary(info.name, info.commit, info.query, [Input(*key) for key in info.inputs])
