"""Reads a label file or frame. The samples that they name tell its header and its key column."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, combinations, islice
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from corrie import formats
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.formats.options import RecordOptions
from corrie.host.progress import notice
from corrie.host.spill import SpillList
from corrie.training.pack.matching import Matcher
from corrie.training.pack.samples import is_missing, require_label
from corrie.training.shards.attributes import odd_one

_KEY_COLUMNS = ("key", "path", "file", "filename", "filepath", "image", "imageid", "name", "id")
_LABEL_COLUMNS = ("label", "class", "target", "category", "labels")
_LIKE_A_KEY = re.compile(r"key|path|file|image|img|photo|name|id$")
_LIKE_A_FILE = re.compile(r"path|file|image|img|photo|bild|datei|fichier|画像|ファイル")
_MEDIA = r"\.(?:jpe?g|png|tiff?|bmp|gif|webp|p[gp]m|dcm|npy|wav|flac|mp[34]|ogg|avi|txt|pdf)"
_FILE_NAME = re.compile(rf"(?!https?:).*{_MEDIA}", re.IGNORECASE)
_NAME_AND_LABEL = re.compile(rf"(.+?{_MEDIA}|\S+)\s+(.+)", re.IGNORECASE)
# What pandas, R and spreadsheets call the row numbers that they add.
_ROW_NUMBERS = re.compile(r"column1|unnamed0|index|indexlevel0|x|")
# The columns are told from at most so many rows, evenly spread.
_JUDGED = 50_000

Row = tuple[str, dict[str, Any]]
Labels: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | pa.Table | pa.RecordBatchReader
MatcherFor = Callable[[Iterable[str]], Matcher]
"""Gives a matcher for some names."""


class LabelRow(NamedTuple):
    where: str
    name: str
    label: Any
    cells: dict[str, Any]
    """The other columns, by their names as attributes."""


def read_labels(
    given: Labels,
    checkout: Checkout,
    matcher: MatcherFor,
    key: str | None,
    label: str | None,
    known: Collection[str] = (),
) -> Iterator[LabelRow]:
    """From a mapping, a frame, or any file that the table importer reads.

    A table whose other columns are all `known` attributes needs no label.
    """
    if isinstance(given, str | os.PathLike):
        path = os.fspath(given)
        expected = [*_KEY_COLUMNS, *_LABEL_COLUMNS, *filter(None, (key, label))]
        head = _head(path, checkout, expected)
        header = _has_header(head, matcher(chain(*head)), expected)
        records = formats.read_records(path, checkout, header=header, expected=expected)
        rows = _parted(records, header=header)
        return _label_rows(path, rows, matcher, key, label, known, header=header)
    if _is_frame(given):
        cells = (row for batch in _frame(given).to_batches(1024) for row in batch.to_pylist())
        rows = ((f"The frame's row {number}", row) for number, row in enumerate(cells, 1))
        return _label_rows("The frame", rows, matcher, key, label, known, header=True)
    if not hasattr(given, "items"):
        raise InvalidInputError("Give labels as a file, a frame, or a mapping of keys to labels.")
    return (LabelRow("The labels", str(name), _label(value), {}) for name, value in given.items())


def readable_twice(given: Labels) -> Labels:
    return _frame(given) if _is_frame(given) else given


def _is_frame(given: object) -> bool:
    """A pandas Series is a stream too, but of labels by its index."""
    is_series = hasattr(given, "items") and not hasattr(given, "columns")
    return hasattr(given, "__arrow_c_stream__") and not is_series


def _frame(given: Any) -> pa.Table:
    try:
        table = pa.table(given)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InvalidInputError(f"The frame of labels cannot be read: {error}") from error
    if len(set(table.column_names)) < table.num_columns:
        raise InvalidInputError("The frame of labels has two columns of one name.")
    return table


def _label_rows(
    path: str,
    given: Iterable[Row],
    matcher: MatcherFor,
    key: str | None,
    label: str | None,
    known: Collection[str],
    *,
    header: bool,
) -> Iterator[LabelRow]:
    every = SpillList[Row]()
    for row in given:
        every.add(row)
    rows = list(islice(every, 0, None, len(every) // _JUDGED + 1))
    columns = list(rows[0][1]) if rows else []
    if len(columns) < 2:
        raise InvalidInputError(f"{path} holds no labels. Give it rows of a key and a label.")
    key = key and _named(path, columns, key, "--key")
    label = label and _named(path, columns, label, "--label")
    label = label or _usual([column for column in columns if column != key], _LABEL_COLUMNS)
    if not key:
        texts = {c: [_text(row[c]) for _, row in rows] for c in columns if c != label}
        samples = matcher(chain(*texts.values())) if len(texts) > 1 else Matcher(())
        key = _key_column(path, texts, samples, header=header, has_label=bool(label))
    others = [column for column in columns if column not in (key, label)]
    if not label and not all(name in known for name in attribute_names(others).values()):
        label, *others = others
        if others or (header and _numbers_rows(label, rows)):
            raise _which(path, columns, "--label")
    if label and all(_label(row[label]) is None for _, row in every):
        raise InvalidInputError(f"The column {label} of {path} is empty.")
    # Row numbers are left out, unless their name may mean more.
    kept = (c for c in others if _plain(c) in ("id", "x", "index") or not _numbers_rows(c, rows))
    names = attribute_names(kept)
    for column in names:
        if odd := odd_one(row[column] for _, row in rows):
            notice(
                f"Warning: {column} in {path} is kept as text, since one value is {odd!r}. Write "
                "numbers like -1234.5, and leave missing ones empty."
            )
    for where, cells in every:
        values = {name: cells[column] for column, name in names.items()}
        yield LabelRow(where, _text(cells[key]), _label(cells[label]) if label else None, values)


def _label(cell: Any) -> Any:
    if is_missing(require_label(cell)):
        return None
    return cell.strip() if isinstance(cell, str) else cell


def attribute_names(columns: Iterable[str], fields: Iterable[str] = ()) -> dict[str, str]:
    """A name gains a `_` where SQL, which ignores case, or a batch has it already."""
    names, taken = {}, {"", "key", "label", "size", "seed", *fields}
    for column in columns:
        name = column.strip()
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        names[column] = name
    return names


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def _numbers_rows(column: str, rows: Sequence[Row]) -> bool:
    cells = {_text(row[column]) for _, row in rows}
    is_named = _plain(column) == "id" or _ROW_NUMBERS.fullmatch(_plain(column))
    return bool(is_named) and len(cells) == len(rows) and all(map(str.isdecimal, cells))


def _parted(rows: Iterable[Row], *, header: bool) -> Iterator[Row]:
    """Rows of one cell, such as `my cat.jpg Maine Coon`, as a name and a label."""
    for where, row in rows:
        if len(row) == 1:
            [(title, line)] = row.items()
            names = title.split(maxsplit=1) if header else ("column_1", "column_2")
            found = _NAME_AND_LABEL.fullmatch(_text(line))
            yield where, dict(zip(names, found.groups() if found else (line, None), strict=False))
        else:
            yield where, row


def _head(path: str, checkout: Checkout, expected: Sequence[str]) -> list[list[str]]:
    """The first rows, from the header on. Errors and warnings are left to the full read."""
    options = RecordOptions(header=False, expected=expected)
    with suppress(InvalidInputError), formats.read(path, options, checkout=checkout) as reading:
        rows = _parted(islice(reading.rows(), 50), header=False)
        return [[*map(_text, row.values())] for _, row in rows]
    return []


def _has_header(head: Sequence[Sequence[str]], samples: Matcher, expected: Sequence[str]) -> bool:
    """The first row is data if it names a file, or a sample as the rows below it do."""
    columns = [*zip(*head, strict=True)]
    if any(_FILE_NAME.fullmatch(first) for first, *_ in columns):
        return False
    known = set(samples.match(cell for row in head for cell in row).names.values())
    return not any(
        first in known - set(expected)
        and (not below or not known.isdisjoint(below))
        and all(cell.isdecimal() for cell in below) >= first.isdecimal()  # pandas' `0,1`
        for first, *below in columns
    )


@dataclass(frozen=True)
class _Candidate:
    """A column that may be the key."""

    name: str
    rows: dict[str, int]
    """The row that it gives to each sample."""
    has_files: bool
    has_numbers: bool
    has_urls: bool
    repeats: bool

    @classmethod
    def of(cls, name: str, cells: Sequence[str], samples: Matcher) -> "_Candidate":
        rows = {cell: number for number, cell in enumerate(cells) if cell}
        some = cells[:: len(cells) // 1000 + 1]
        return cls(
            name,
            {key: rows[cell] for key, cell in samples.match(rows).names.items()},
            has_files=2 * sum(bool(_FILE_NAME.fullmatch(cell)) for cell in some) > len(some),
            has_numbers=all(cell.isdecimal() for cell in rows),
            has_urls=any("://" in cell for cell in some),
            repeats=len(rows) < sum(map(bool, cells)),
        )

    @property
    def is_named(self) -> bool:
        return bool(_LIKE_A_KEY.search(_plain(self.name)))

    @property
    def promises_files(self) -> bool:
        """Whether its name says that it names files, and its values might."""
        is_key = not (self.repeats or self.has_numbers or self.has_urls)
        return self.has_files or (is_key and bool(_LIKE_A_FILE.search(_plain(self.name))))

    def contradicts(self, other: "_Candidate") -> bool:
        if self.is_named or other.is_named:
            return any(other.rows.get(key, row) != row for key, row in self.rows.items())
        return self.rows != other.rows


def _key_column(
    path: str, cells: dict[str, list[str]], samples: Matcher, *, header: bool, has_label: bool
) -> str:
    """The column that names the samples. Numbers can do so by chance, so they count least."""
    if len(cells) == 1:
        return next(iter(cells))
    columns = [_Candidate.of(name, column, samples) for name, column in cells.items()]
    most = max(len(column.rows) for column in columns)
    if not most:
        usual = _usual(cells, _KEY_COLUMNS)
        return next((c.name for c in columns if c.has_files), usual or columns[0].name)
    rivals = [column for column in columns if 2 * len(column.rows) >= most]
    is_pair = len(columns) == 2 and not has_label  # The other one must be the label.
    for preferred in (
        lambda column: column.has_files,
        lambda column: not column.has_numbers,
        lambda column: column.is_named or not column.repeats,
        lambda column: not (header and _ROW_NUMBERS.fullmatch(_plain(column.name))),
        lambda column: is_pair and _plain(column.name) in _KEY_COLUMNS,
    ):
        rivals = list(filter(preferred, rivals)) or rivals
    best = rivals[0]
    likelier = [c for c in columns if c.promises_files or (c.is_named and not best.is_named)]
    if best.has_numbers and (lost := next((c for c in likelier if c not in rivals), None)):
        raise InvalidInputError(
            f"{path}: the numbers in {best.name!r} may name the samples only by chance, while "
            f"{lost.name!r} has names like {cells[lost.name][0]!r}, and few or none of those are "
            "found. Name the right column with --key. Nothing was packed."
        )
    for one, other in combinations(rivals, 2):
        if one.contradicts(other):
            raise InvalidInputError(
                f"{path}: the columns {one.name!r} and {other.name!r} both name samples, but not "
                "the same ones. Name the right one with --key. Nothing was packed."
            )
    usual = _usual([column.name for column in rivals], _KEY_COLUMNS)
    return max(rivals, key=lambda c: (len(c.rows), c.name == usual, c.is_named)).name


def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column.lower())


def _usual(columns: Iterable[str], names: Iterable[str]) -> str | None:
    plain = {_plain(column): column for column in columns}
    return next((plain[name] for name in names if name in plain), None)


def _named(path: str, columns: list[str], name: str, option: str) -> str:
    if found := name if name in columns else _usual(columns, [_plain(name)]):
        return found
    raise _which(path, columns, option)


def _which(path: str, columns: list[str], option: str) -> InvalidInputError:
    return InvalidInputError(
        f"{path} has the columns {', '.join(map(repr, columns))}. Name one with {option}."
    )
