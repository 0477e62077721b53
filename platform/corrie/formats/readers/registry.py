"""Opens a file with the reader of its format.

To add a table format: write a reader in this folder that returns a `Part`, as `avro.py` does, and
call it in `_open_binary`, or in `_open_text` if it needs decoding. Then give its name to
`options.FORMATS`, and its suffixes and first bytes to the tables at the top of `sources.py`.
"""

import codecs
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

import pyarrow as pa

from corrie.errors import CorrieError, InvalidInputError
from corrie.formats.layout import name_key
from corrie.formats.options import ReadOptions
from corrie.formats.parts import Block, Part
from corrie.formats.readers import columnar
from corrie.formats.readers.delimited import open_delimited
from corrie.formats.readers.jsonrows import open_json
from corrie.formats.sources import File
from corrie.host.encoding import decode
from corrie.host.wording import shown

_TEXT = (None, "csv", "tsv", "json", "jsonl")


def open_file(file: File, options: ReadOptions, known: Collection[str], scratch: Path) -> Part:
    """Open a file. `known` are the columns of the table that it is for."""
    format_ = "delta" if file.path.is_dir() else options.format or file.format
    if format_ in _TEXT or (file.path.is_file() and not file.head(1)):
        part = _open_text(file, format_, options, known, scratch)
    else:
        with _damage_named(file.name, format_):
            part = _open_binary(file, format_, options, known, scratch)
        part.detected = {"format": format_, **part.detected}
        unguarded = part.blocks

        def guarded() -> Iterator[Block]:
            with _damage_named(file.name, format_):
                yield from unguarded()

        part.blocks = guarded
    if file.compression:
        part.detected["compression"] = file.compression
    return _with_partition(part, file.partition)


def _open_text(
    file: File, format_: str | None, options: ReadOptions, known: Collection[str], scratch: Path
) -> Part:
    with file.path.open("rb") as data, NamedTemporaryFile(dir=scratch, delete=False) as copy:
        text = decode(data, file.name, options.encoding)
        is_utf8 = codecs.lookup(text.encoding).name == "utf-8"
        for piece in text.pieces:  # This checks every byte. The readers take only UTF-8.
            if not is_utf8:
                copy.write(piece.encode())
    path = file.path if is_utf8 else Path(copy.name)
    start = replace(file, path=path).head()
    guessed = not options.format and format_ != "jsonl"
    if guessed and re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', start):
        format_ = "json"
    if format_ in ("json", "jsonl"):
        part = open_json(path, file.name, options, format_ == "jsonl", scratch)
    else:
        format_ = "tsv" if format_ == "tsv" else "csv"
        is_csv = options.format or re.search(r"(?i)\.csv(\.\w+)?$", file.name)
        usual = "\t" if format_ == "tsv" else "," if is_csv else " "
        part = open_delimited(path, file.name, options, known, usual)
    part.detected = {"format": format_, "encoding": text.encoding, **part.detected}
    if text.word is not None:
        part.warnings["encoding"] = (
            f"{file.name} is not UTF-8, and was read as {text.encoding}. "
            f"If {shown(text.word)} looks wrong, pass --encoding."
        )
    return part


def _open_binary(
    file: File, format_: str, options: ReadOptions, known: Collection[str], scratch: Path
) -> Part:
    if format_ == "xlsx":
        from corrie.formats.readers.workbook import open_workbook

        return open_workbook(file.path, file.name, options, known, scratch)
    if format_ == "avro":
        from corrie.formats.readers.avro import open_avro

        return open_avro(file.path, file.name)
    readers = {
        "parquet": columnar.open_parquet,
        "arrow": columnar.open_arrow,
        "orc": columnar.open_orc,
        "delta": columnar.open_delta,
    }
    return readers[format_](file.path, file.name)


@contextmanager
def _damage_named(name: str, format_: str) -> Iterator[None]:
    try:
        yield
    except CorrieError:
        raise
    except Exception as error:  # Decoders of damaged bytes raise errors of every class.
        cause = str(error).partition("\n")[0].rstrip(". ") or "it is cut short or damaged"
        raise InvalidInputError(f"{name} cannot be read as {format_}: {cause}.") from error


def _with_partition(part: Part, partition: dict[str, str | None]) -> Part:
    present = set(map(name_key, part.schema.names))
    added = {name: value for name, value in partition.items() if name_key(name) not in present}
    if not added:
        return part

    def blocks() -> Iterator[Block]:
        for block in part.blocks():
            batch = block.batch
            for name, value in added.items():
                batch = batch.append_column(name, pa.repeat(pa.scalar(value, "string"), len(batch)))
            yield replace(block, batch=batch)

    part.detected["columns from folders"] = ", ".join(added)
    schema = pa.schema([*part.schema, *(pa.field(name, pa.string()) for name in added)])
    untyped = part.untyped | set(range(len(part.schema), len(schema)))
    return replace(part, schema=schema, blocks=blocks, untyped=untyped)
