from dataclasses import dataclass

import pyarrow as pa
import pytest

from corrie import formats
from corrie.errors import CorrieError
from corrie.formats.readers import delimited, jsonrows, jsontext


@dataclass
class Loaded:
    table: pa.Table
    warnings: str
    detected: str

    @property
    def columns(self):
        return self.table.to_pydict()

    @property
    def types(self):
        return [str(type_) for type_ in self.table.schema.types]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Read a source to its end. Bytes, or text with a line end, are first saved as `name`."""
    monkeypatch.chdir(tmp_path)

    def load(source, name="data.csv", schema=None, checkout=None, **options):
        if isinstance(source, str) and ("\n" in source or "\r" in source):
            source = source.encode()
        if isinstance(source, bytes):
            (tmp_path / name).write_bytes(source)
            source = name
        schema = schema and pa.schema(schema)
        chosen = formats.ReadOptions(**options)
        with formats.read(source, chosen, schema=schema, checkout=checkout) as reading:
            table = pa.Table.from_batches(reading.batches(), reading.schema)
        table.validate(full=True)
        return Loaded(table, "\n".join(reading.warnings), "\n".join(map(str, reading.detected)))

    return load


@pytest.fixture
def refusal(load):
    """The message with which a source is refused."""

    def refusal(*args, **kwargs):
        with pytest.raises(CorrieError) as caught:
            load(*args, **kwargs)
        return str(caught.value)

    return refusal


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut files every few rows, as a large file is cut every few megabytes."""
    for module in (delimited, jsonrows, jsontext):
        monkeypatch.setattr(module, "BLOCK_BYTES", 64)
