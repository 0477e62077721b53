"""The first pass of an import: names a file's columns, and scans them to infer their types."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import pyarrow as pa

from corrie.errors import InvalidInputError
from corrie.formats import limits
from corrie.formats.inference import Column
from corrie.formats.layout import distinct_names, name_key
from corrie.formats.options import ReadOptions, RecordOptions
from corrie.formats.parts import Part, ahead
from corrie.formats.values.casts import holdable, is_text
from corrie.host.wording import counted, shown


class SchemaInference:
    """Infers the columns of an import's files. Names match in any case; the first spelling wins."""

    def __init__(
        self,
        options: ReadOptions,
        table: pa.Schema,
        thread: Executor,
        advance: Callable[[int], None],
    ) -> None:
        self._options, self._thread, self._advance = options, thread, advance
        self._table = {field.name: field.type for field in table}
        self._stated = {name_key(n): holdable(t) for n, t in options.column_types().items()}
        self._spelling = {name_key(name): name for name in table.names}

    def columns(self, part: Part) -> dict[str, Column]:
        """A file's columns by name, without those that have neither a name nor a value."""
        given = self._given_names(part)
        columns = [self._column(part, *pair) for pair in enumerate(_names(part, given))]
        unnamed = [c for c in columns if not (given[c.index] or c.name in self._table or c.codes)]
        if self._table and len(unnamed) == len(columns):
            raise InvalidInputError(
                f"{part.name} has no header, and columns are matched by name. Pass --columns "
                f"with the names in the file's order. The table has {','.join(self._table)}."
            )
        inferred = part.untyped | part.maybe_dates
        empty = self._observe(part, columns, {column.index for column in unnamed} & inferred)
        if not any(given):
            # With no header, an empty column in the midst of others still holds a place.
            empty = {index for index in empty if set(range(index, len(given))) <= empty}
        if empty:
            part.detected["unnamed empty columns left out"] = str(len(empty))
        return {column.name: column for column in columns if column.index not in empty}

    def _given_names(self, part: Part) -> list[str]:
        limits.COLUMNS.check(len(part.schema), part.name)
        for field in part.schema:
            limits.NAME.check(len(field.name), f"{part.name}: the name {shown(field.name)}")
            limits.DEPTH.check(_depth(field.type), f"{part.name}: column {field.name!r}")
        own = [name.strip() for name in part.schema.names]
        given = [name.strip() for name in self._options.columns or own]
        if len(given) > len(own) or any(own[len(given) :]):
            raise InvalidInputError(
                f"--columns gives {counted(len(given), 'name')}, but {part.name} has "
                f"{counted(len(own), 'column')}."
            )
        return given + own[len(given) :]

    def _column(self, part: Part, index: int, name: str) -> Column:
        name = self._spelling.setdefault(name_key(name), name)
        stated = self._stated.get(name_key(name))
        target = self._table.get(name, stated)
        if isinstance(self._options, RecordOptions) and is_text(part.schema.field(index).type):
            target = pa.string()
        return Column(part, index, name, self._options, target, codes=stated is not None)

    def _observe(self, part: Part, columns: Sequence[Column], empty: set[int]) -> set[int]:
        """Read for as long as anything is undecided. Gives those of `empty` that stayed so."""
        blocks = ahead(part.blocks(), self._thread)
        while empty or any(column.candidates for column in columns):
            if (block := next(blocks, None)) is None:
                break
            for column in columns:
                if column.candidates:
                    column.observe(block.batch.column(column.index), block.positions)
            empty = {i for i in empty if block.batch.column(i).null_count == len(block.batch)}
            self._advance(len(block.batch))
        return empty


def _names(part: Part, given: Sequence[str]) -> list[str]:
    names = distinct_names(given)
    for number, (before, name) in enumerate(zip(given, names, strict=True), start=1):
        if before and name_key(name.rpartition("_")[0]) == name_key(before):
            part.warnings[f"duplicate {name}"] = (
                f"{part.name}: the name {before!r} comes again in column {number}, "
                f"which is now {name!r}."
            )
    return names


def _depth(type_: pa.DataType) -> int:
    levels, inner = 0, [type_]
    while inner := [t.field(n).type for t in inner for n in range(t.num_fields)]:
        levels += 1
    return levels
