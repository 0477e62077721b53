"""Clients of Flight SQL: the ADBC driver, and pyarrow's own for what that does not send."""

import adbc_driver_flightsql.dbapi as adbc
from pyarrow import flight

from corrie_services.flight import messages


def connect(url, token=None, ref=None, **options):
    if token:
        options["adbc.flight.sql.authorization_header"] = f"Bearer {token}"
    if ref:
        options["adbc.flight.sql.rpc.call_header.corrie-ref"] = ref
    return adbc.connect(url, db_kwargs=options, autocommit=True)


def rows(connection, query, params=None):
    with connection.cursor() as cursor:
        return cursor.execute(query, params).fetchall()


class Client(flight.FlightClient):
    def __init__(self, url, token, ref="main", **options):
        super().__init__(url, **options)
        self.headers = flight.FlightCallOptions(
            headers=[(b"authorization", f"Bearer {token}".encode()), (b"corrie-ref", ref.encode())]
        )

    def info(self, command):
        if isinstance(command, str):
            command = messages.CommandStatementQuery(query=command)
        descriptor = flight.FlightDescriptor.for_command(messages.pack(command))
        return self.get_flight_info(descriptor, self.headers)

    def get(self, info):
        return self.do_get(info.endpoints[0].ticket, self.headers)

    def act(self, name, body):
        return [r.body.to_pybytes() for r in self.do_action((name, body), self.headers)]
