"""The Flight SQL messages that Corrie reads and writes, which pyarrow does not ship.

Names and field numbers are the protocol's: https://arrow.apache.org/docs/format/FlightSql.html
"""

from typing import Any, TypeVar

import proto
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from corrie.errors import InvalidInputError, LimitError

__protobuf__ = proto.module(package="corrie.flight")

MOST_BYTES = 16 * 2**20
_PREFIX = "type.googleapis.com/arrow.flight.protocol.sql."

M = TypeVar("M", bound=proto.Message)


class Handle(proto.Message):
    """Corrie's own: all that any replica needs to run a prepared statement or serve a ticket.

    It grants nothing. Whoever sends one has it run with their own rights.
    """

    query = proto.Field(proto.STRING, number=1)
    parameters = proto.Field(proto.BYTES, number=2)  # an Arrow stream
    commit = proto.Field(proto.STRING, number=3)
    id = proto.Field(proto.BYTES, number=4)  # tells two runs of one query apart, for a cancel
    written = proto.Field(proto.INT64, number=5, optional=True)  # rows, of a write that is done
    names = proto.RepeatedField(proto.STRING, number=6)  # of the parameters


class CommandStatementQuery(proto.Message):
    query = proto.Field(proto.STRING, number=1)


class CommandStatementUpdate(proto.Message):
    query = proto.Field(proto.STRING, number=1)


class CommandPreparedStatementQuery(proto.Message):
    prepared_statement_handle = proto.Field(proto.BYTES, number=1)


class CommandPreparedStatementUpdate(proto.Message):
    prepared_statement_handle = proto.Field(proto.BYTES, number=1)


class TicketStatementQuery(proto.Message):
    statement_handle = proto.Field(proto.BYTES, number=1)


class ActionCreatePreparedStatementRequest(proto.Message):
    query = proto.Field(proto.STRING, number=1)


class ActionCreatePreparedStatementResult(proto.Message):
    prepared_statement_handle = proto.Field(proto.BYTES, number=1)
    dataset_schema = proto.Field(proto.BYTES, number=2)
    parameter_schema = proto.Field(proto.BYTES, number=3)
    is_update = proto.Field(proto.BOOL, number=4, optional=True)


class DoPutPreparedStatementResult(proto.Message):
    prepared_statement_handle = proto.Field(proto.BYTES, number=1)


class DoPutUpdateResult(proto.Message):
    record_count = proto.Field(proto.INT64, number=1)


class CancelFlightInfoRequest(proto.Message):
    info = proto.Field(proto.BYTES, number=1)  # a FlightInfo, which pyarrow can read


class CancelFlightInfoResult(proto.Message):
    status = proto.Field(proto.INT32, number=1)


class CommandGetSqlInfo(proto.Message):
    info = proto.RepeatedField(proto.UINT32, number=1)


class CommandGetXdbcTypeInfo(proto.Message):
    data_type = proto.Field(proto.INT32, number=1, optional=True)


class CommandGetDbSchemas(proto.Message):
    catalog = proto.Field(proto.STRING, number=1, optional=True)
    db_schema_filter_pattern = proto.Field(proto.STRING, number=2, optional=True)


class CommandGetTables(proto.Message):
    catalog = proto.Field(proto.STRING, number=1, optional=True)
    db_schema_filter_pattern = proto.Field(proto.STRING, number=2, optional=True)
    table_name_filter_pattern = proto.Field(proto.STRING, number=3, optional=True)
    table_types = proto.RepeatedField(proto.STRING, number=4)
    include_schema = proto.Field(proto.BOOL, number=5)


def parse(kind: type[M], data: bytes) -> M:
    return _decode(kind.deserialize, data)


def pack(message: proto.Message) -> bytes:
    """A command, as the protocol sends it: wrapped in an `Any`, which names its type."""
    kind = type(message)
    wrapped = any_pb2.Any(type_url=_PREFIX + kind.__name__, value=kind.serialize(message))
    return wrapped.SerializeToString()


def unpack(data: bytes) -> tuple[str, bytes]:
    """The name of a command's type, and its bytes."""
    wrapped = _decode(any_pb2.Any.FromString, data)
    return wrapped.type_url.removeprefix(_PREFIX), wrapped.value


def _decode(decode: Any, data: bytes) -> Any:
    if len(data) > MOST_BYTES:
        raise LimitError(f"The message is larger than {MOST_BYTES >> 20} MiB.")
    try:
        return decode(data)
    except DecodeError:
        raise InvalidInputError("This is not a Flight SQL message. Use a driver for it.") from None
