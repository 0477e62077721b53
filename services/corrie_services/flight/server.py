"""The Flight server: routes each call to `execution` or `listings`, and keeps no state."""

import ssl
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import flight
from pyarrow.flight import ServerCallContext as Context

from corrie.connections.connection import DirectConnection
from corrie.errors import InvalidInputError, UnavailableError
from corrie.settings import Settings
from corrie_services.flight import execution, listings
from corrie_services.flight import messages as m
from corrie_services.flight.calls import Call, Calls, Handshake, statuses

_SHUTDOWN_SECONDS = 5
_BATCH_BYTES = 3 * 2**20  # Many clients take no message past 4 MiB.
_CANCELLING, _NOT_CANCELLABLE = 2, 3
_ACTIONS = ("CreatePreparedStatement", "ClosePreparedStatement", "CancelFlightInfo")


@contextmanager
def serving(lake: DirectConnection, host: str, port: int) -> Iterator[str]:
    """Serves in threads of its own, and gives its URL. Port 0 is any free one."""
    certificates = _certificates(lake.settings)
    address = f"{'grpc+tls' if certificates else 'grpc'}://{f'[{host}]' if ':' in host else host}"
    try:
        server = Server(lake, f"{address}:{port}", certificates)
    except pa.ArrowException as error:
        raise UnavailableError(
            f"Flight SQL cannot listen on {host}:{port}. Choose another port with --flight-port."
        ) from error
    try:
        yield f"{address}:{server.port}"
    finally:
        server.stop()


class Server(flight.FlightServerBase):
    def __init__(
        self, lake: DirectConnection, url: str, certificates: list[tuple[str, str]]
    ) -> None:
        self._calls = Calls(lake)
        super().__init__(url, Handshake(), certificates, middleware={"call": self._calls})

    @statuses()
    def get_schema(self, context: Context, descriptor: flight.FlightDescriptor) -> object:
        checkout, (name, body) = _call(context).checkout, m.unpack(descriptor.command or b"")
        if name in listings.COMMANDS:
            return flight.SchemaResult(listings.schema(name, body))
        return flight.SchemaResult(execution.result_schema(checkout, _handle(name, body)))

    @statuses()
    def get_flight_info(self, context: Context, descriptor: flight.FlightDescriptor) -> object:
        checkout, (name, body) = _call(context).checkout, m.unpack(descriptor.command or b"")
        if name in listings.COMMANDS:
            schema, ticket = listings.schema(name, body), descriptor.command
        else:
            schema, handle = execution.start(checkout, _handle(name, body))
            ticket = m.pack(m.TicketStatementQuery(statement_handle=m.Handle.serialize(handle)))
        return flight.FlightInfo(schema, descriptor, [flight.FlightEndpoint(ticket, [])])

    @statuses()
    def do_get(self, context: Context, ticket: flight.Ticket) -> flight.FlightDataStream:
        call, (name, body) = _call(context), m.unpack(ticket.ticket)
        if name in listings.COMMANDS:
            rows = listings.rows(call.checkout, name, body)
            schema, batches = rows.schema, iter(rows.to_batches())
        else:
            handle = _of_ticket(ticket)
            self._calls.open_result(call, handle.id)
            schema, batches = execution.result(call.checkout, handle)
        return flight.GeneratorStream(schema, _messages(batches))

    @statuses()
    def do_put(
        self,
        context: Context,
        descriptor: flight.FlightDescriptor,
        reader: flight.MetadataRecordBatchReader,
        writer: flight.FlightMetadataWriter,
    ) -> None:
        checkout, (name, body) = _call(context).checkout, m.unpack(descriptor.command or b"")
        handle = _handle(name, body)
        if name.startswith("CommandPrepared"):
            execution.bind(handle, (chunk.data for chunk in reader if chunk.data is not None))
        if name.endswith("Update"):
            count, _ = execution.update(checkout, handle)
            writer.write(m.DoPutUpdateResult.serialize({"record_count": count}))
        else:
            bound = {"prepared_statement_handle": m.Handle.serialize(handle)}
            writer.write(m.DoPutPreparedStatementResult.serialize(bound))

    @statuses()
    def do_action(self, context: Context, action: flight.Action) -> list[bytes]:
        call, body = _call(context), action.body.to_pybytes()
        match action.type:
            case "CreatePreparedStatement":
                request = m.parse(m.ActionCreatePreparedStatementRequest, m.unpack(body)[1])
                return [m.pack(execution.prepare(call.checkout, request.query))]
            case "ClosePreparedStatement":
                return []
            case "CancelFlightInfo":
                return [m.CancelFlightInfoResult.serialize({"status": self._cancel(call, body)})]
        raise _not_offered(action.type)

    def list_actions(self, context: Context) -> list[tuple[str, str]]:
        return [(name, "") for name in _ACTIONS]

    @statuses()
    def list_flights(self, context: Context, criteria: bytes) -> None:
        raise _not_offered("ListFlights")

    @statuses()
    def do_exchange(self, context: Context, *_: object) -> None:
        raise _not_offered("DoExchange")

    def stop(self) -> None:
        """pyarrow waits for every call, also at exit, and a client may never read its result."""
        self._calls.cancel_all()
        for reference in weakref.getweakrefs(self):
            if isinstance(reference.__callback__, weakref.finalize):
                reference.__callback__.atexit = False
        stopping = threading.Thread(target=self.shutdown, daemon=True)
        stopping.start()
        stopping.join(_SHUTDOWN_SECONDS)

    def _cancel(self, call: Call, body: bytes) -> int:
        try:
            info = flight.FlightInfo.deserialize(m.parse(m.CancelFlightInfoRequest, body).info)
        except pa.ArrowException:
            raise InvalidInputError("A cancel needs the FlightInfo of its query.") from None
        ids = [_of_ticket(endpoint.ticket).id for endpoint in info.endpoints]
        found = [self._calls.cancel_result(call.subject, id) for id in ids]
        return _CANCELLING if any(found) else _NOT_CANCELLABLE


def _call(context: Context) -> Call:
    call: Call = context.get_middleware("call")
    call.context = context
    return call


def _handle(name: str, body: bytes) -> m.Handle:
    if name in ("CommandStatementQuery", "CommandStatementUpdate"):
        return m.Handle(query=m.parse(getattr(m, name), body).query)
    if name in ("CommandPreparedStatementQuery", "CommandPreparedStatementUpdate"):
        return m.parse(m.Handle, m.parse(getattr(m, name), body).prepared_statement_handle)
    raise _not_offered(name)


def _of_ticket(ticket: flight.Ticket) -> m.Handle:
    name, body = m.unpack(ticket.ticket)
    if name != "TicketStatementQuery":
        raise InvalidInputError("This is not the ticket of a query. Get one with GetFlightInfo.")
    return m.parse(m.Handle, m.parse(m.TicketStatementQuery, body).statement_handle)


def _messages(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """As tables, since pyarrow would send a bare batch without its dictionaries."""
    with statuses():
        for batch in batches:
            if len(batch) > 1 and batch.nbytes > _BATCH_BYTES:
                yield from _messages(iter((batch[: len(batch) // 2], batch[len(batch) // 2 :])))
            elif len(batch):
                yield pa.Table.from_batches([batch])


def _not_offered(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"Corrie's Flight SQL does not offer {name or 'this call'}. "
        "It runs queries and statements, prepared or not, and lists tables."
    )


def _certificates(settings: Settings) -> list[tuple[str, str]]:
    pair = settings.flight_tls_cert, settings.flight_tls_key
    if not any(pair):
        return []
    # gRPC would only say that the server did not start.
    with tempfile.NamedTemporaryFile("w") as file:
        print(*pair, sep="\n", file=file, flush=True)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise InvalidInputError(
                "CORRIE_FLIGHT_TLS_CERT and CORRIE_FLIGHT_TLS_KEY must hold a certificate and its "
                "key, as PEM with no password. To name files, add _FILE to both variables."
            ) from None
    return [pair]
