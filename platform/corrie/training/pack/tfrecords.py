"""Reads TFRecord files of `tf.train.Example` as Arrow rows, without TensorFlow."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any

import google_crc32c
import proto
import pyarrow as pa
from google.protobuf.message import DecodeError

from corrie.errors import InvalidInputError

__protobuf__ = proto.module(package="corrie.tfrecords")

_HEADER = struct.Struct("<QI")
"""A record's length, and the checksum of that."""
_LARGEST = 2**31  # for a protocol buffer
_BATCH_ROWS, _BATCH_BYTES = 256, 16 * 2**20


class BytesList(proto.Message):
    value = proto.RepeatedField(proto.BYTES, number=1)


class FloatList(proto.Message):
    value = proto.RepeatedField(proto.FLOAT, number=1)


class Int64List(proto.Message):
    value = proto.RepeatedField(proto.INT64, number=1)


class Feature(proto.Message):
    bytes = proto.Field(BytesList, number=1, oneof="kind")
    floats = proto.Field(FloatList, number=2, oneof="kind")
    integers = proto.Field(Int64List, number=3, oneof="kind")


class Features(proto.Message):
    feature = proto.MapField(proto.STRING, Feature, number=1)


class Example(proto.Message):
    features = proto.Field(Features, number=1)
    feature_lists = proto.Field(proto.BYTES, number=2)  # Only a SequenceExample has them.


@dataclass
class _Column:
    kind: str
    is_list: bool = False
    is_text: bool = True

    @property
    def type(self) -> pa.DataType:
        of_bytes = pa.large_string() if self.is_text else pa.large_binary()
        item = {"floats": pa.float32(), "integers": pa.int64()}.get(self.kind, of_bytes)
        return pa.large_list(item) if self.is_list else item

    def cell(self, values: Any) -> Any:
        return values if values is None else values[:] if self.is_list else values[0]


class Examples:
    """The examples of a set of files. They declare no schema, so `survey` all before `rows`.

    A feature that always has one value is that value, and any other is a list.
    """

    def __init__(self) -> None:
        self._columns: dict[str, _Column] = {}

    def survey(self, name: str, path: Path) -> None:
        for example in _examples(name, path):
            for feature, (kind, values) in example.items():
                column = self._columns.setdefault(feature, _Column(kind))
                if column.kind != kind:
                    raise InvalidInputError(
                        f"{name}: {feature} holds {kind}, but {column.kind} in an earlier record. "
                        "Nothing was packed."
                    )
                column.is_list |= len(values) != 1
                column.is_text = column.is_text and kind == "bytes" and all(map(_is_text, values))

    def rows(self, name: str, path: Path) -> pa.RecordBatchReader:
        schema = pa.schema({name: self._columns[name].type for name in sorted(self._columns)})
        batches = (pa.RecordBatch.from_pylist(rows, schema) for rows in self._some(name, path))
        return pa.RecordBatchReader.from_batches(schema, batches)

    def _some(self, name: str, path: Path) -> Iterator[list[dict[str, Any]]]:
        rows, size = [], 0
        for example in _examples(name, path):
            rows.append({n: self._columns[n].cell(values) for n, (_, values) in example.items()})
            size += sum(
                sum(map(len, v)) if k == "bytes" else 8 * len(v) for k, v in example.values()
            )
            if len(rows) == _BATCH_ROWS or size > _BATCH_BYTES:
                yield rows
                rows, size = [], 0
        yield rows


def begins_like_one(path: Path) -> bool:
    """Whether a file starts with a record's header, gzipped or not."""
    try:
        with _open(path) as file:
            return _is_header(file.read(_HEADER.size))
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False


def _examples(name: str, path: Path) -> Iterator[dict[str, tuple[str, Any]]]:
    """Each example's features, as their kind and their values."""
    parse = Example.pb().FromString
    with _open(path) as file:
        for number in count(1):
            try:
                if (record := _record(file)) is None:
                    return
                example = parse(record)
                if example.feature_lists:
                    raise ValueError("is a SequenceExample, and only tf.train.Example is read")
                if not example.features.feature:
                    raise DecodeError
            except (ValueError, DecodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
                faults = {ValueError: error, DecodeError: "is not a tf.train.Example with features"}
                fault = faults.get(type(error), "is cut short or damaged")
                raise InvalidInputError(
                    f"{name}: record {number:,} {fault}. Nothing was packed."
                ) from error
            yield {
                name: (kind, getattr(feature, kind).value)
                for name, feature in example.features.feature.items()
                if (kind := feature.WhichOneof("kind"))
            }


def _record(file: IO[bytes]) -> bytes | None:
    if not (header := file.read(_HEADER.size)):
        return None
    if not _is_header(header):
        raise ValueError("has no valid header: the file is damaged, or is not a TFRecord file")
    if (length := _HEADER.unpack(header)[0]) > _LARGEST:
        raise DecodeError
    record, checksum = file.read(length), file.read(4)
    if len(checksum) < 4:
        raise EOFError
    if _checksum(record) != int.from_bytes(checksum, "little"):
        raise ValueError("fails its checksum")
    return record


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(_HEADER.size)
    # A plain file's first length may happen to look like gzip's magic number.
    is_gzip = start.startswith(b"\x1f\x8b") and not _is_header(start)
    return gzip.open(path) if is_gzip else path.open("rb")


def _is_header(data: bytes) -> bool:
    return len(data) == _HEADER.size and _HEADER.unpack(data)[1] == _checksum(data[:8])


def _checksum(data: bytes) -> int:
    """CRC-32C, masked as TensorFlow does."""
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
