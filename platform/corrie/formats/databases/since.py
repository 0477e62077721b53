"""Where an incremental query starts."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from corrie.errors import InvalidInputError


@dataclass(frozen=True)
class Since:
    """Asks for the rows whose `column` is NULL, or at least `value`. None asks for all."""

    column: str
    value: pa.Scalar | None = None

    def place(self, names: Sequence[str]) -> int:
        """The position of the column in a result."""
        folded = [name.casefold() for name in names]
        if self.column.casefold() not in folded:
            raise InvalidInputError(
                f"--cursor names {self.column!r}, but the query gives {', '.join(names)}."
            )
        return folded.index(self.column.casefold())
