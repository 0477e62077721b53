"""What dbt asks of a database, beyond the macros in `dbt/include/corrie`."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar

from dbt.adapters.base import BaseRelation, ConstraintSupport, available
from dbt.adapters.contracts.relation import Policy
from dbt.adapters.corrie.connections import CorrieConnections
from dbt.adapters.sql import SQLAdapter
from dbt_common.contracts.constraints import ConstraintType

if TYPE_CHECKING:
    import agate


@dataclass(frozen=True, eq=False, repr=False)
class CorrieRelation(BaseRelation):
    include_policy: Policy = field(default_factory=lambda: Policy(database=False))


class CorrieAdapter(SQLAdapter):
    ConnectionManager = CorrieConnections
    Relation = CorrieRelation
    CONSTRAINT_SUPPORT: ClassVar = dict.fromkeys(ConstraintType, ConstraintSupport.NOT_SUPPORTED)

    @classmethod
    def date_function(cls) -> str:
        return "now()"

    @classmethod
    def quote(cls, identifier: str) -> str:
        return '"' + identifier.replace('"', '""') + '"'

    @classmethod
    def convert_number_type(cls, agate_table: "agate.Table", col_idx: int) -> str:
        values = agate_table.columns[col_idx].values_without_nulls()
        return "bigint" if all(value == value.to_integral_value() for value in values) else "double"

    @classmethod
    def convert_integer_type(cls, agate_table: "agate.Table", col_idx: int) -> str:
        return "bigint"

    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "delete+insert", "merge"]

    @available
    def columns_as_text(self, agate_table: "agate.Table") -> list[list[str | None]]:
        """A seed's values, as one parameter for each column."""
        return [list(map(_text, column.values())) for column in agate_table.columns]

    def _make_match_kwargs(self, database: str, schema: str, identifier: str) -> dict[str, str]:
        """Names ignore case, also in quotes, and the lake lists them in lower case."""
        parts = super()._make_match_kwargs(database, schema, identifier)
        return {part: name.lower() for part, name in parts.items()}


def _text(value: Any) -> str | None:
    if value is None:
        return None
    return format(value, "f") if isinstance(value, Decimal) else str(value)
