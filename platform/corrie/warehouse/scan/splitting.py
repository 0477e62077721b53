"""Splits of a table: conditions on a hash of each row's key, which hold at any commit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from corrie.connections.selections import HASHES, divide, split_name
from corrie.errors import InvalidInputError
from corrie.sql import check_expression
from corrie.sql.names import quote


@dataclass(frozen=True)
class Split:
    """The rows whose hash of `key` lies in `span`."""

    key: tuple[str, ...]
    span: tuple[int, int] = (0, HASHES)
    name: str = ""

    def __str__(self) -> str:
        return f"{self.name}, by {', '.join(self.key)}"

    def divided(self, key: tuple[str, ...], shares: Mapping[str, float]) -> dict[str, "Split"]:
        if key != self.key:
            raise InvalidInputError(
                f"This split is by {', '.join(self.key)}, so its parts are too."
            )
        return {
            name: replace(self, span=span, name=split_name(name, shares, self.name))
            for name, span in divide(self.span, shares).items()
        }

    def condition(self, also: str | None = None) -> str:
        # MD5 of the values as text, since DuckDB's `hash` may change from one version to the next.
        values = ", ".join(f"coalesce({quote(column)}::VARCHAR, chr(0))" for column in self.key)
        low, high = self.span
        own = f"md5_number_lower(concat_ws(chr(31), {values})) BETWEEN {low} AND {high - 1}"
        return f"({check_expression(also).sql}) AND {own}" if also else own
