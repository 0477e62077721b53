"""Flight SQL's tokens, streams, cancels, limits and replicas."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import adbc_driver_flightsql.dbapi as adbc
import pyarrow as pa
import pytest
from pyarrow import flight

from corrie.errors import InvalidInputError, UnavailableError
from corrie_services.flight import messages
from corrie_services.flight.server import serving
from support import program
from support.commands import wait_for
from support.flight import Client, connect, rows

ENDLESS = "select sum(hash(n)) from range(1000000000000000) t(n)"
LARGE = "from range(3000000)"


def replica(service, **settings):
    lake = service.connection.acting_as(None)
    lake.settings = replace(lake.settings, **settings)
    return serving(lake, "127.0.0.1", 0)


def test_every_call_needs_a_token_that_is_still_valid(service):
    issued = service.lake.access.create_token("tom", "reader")
    with Client(service.flight_url, issued.token) as client:
        info = client.info("from trips")
        service.lake.access.revoke_token(issued.id)
        for headers in (client.headers, None):
            for call in (
                lambda h: client.get_flight_info(info.descriptor, h),
                lambda h: client.get_schema(info.descriptor, h),
                lambda h: client.do_get(info.endpoints[0].ticket, h),
                lambda h: client.do_put(info.descriptor, pa.schema([]), h)[0].close(),
                lambda h: list(client.do_action(("ClosePreparedStatement", b""), h)),
                lambda h: client.list_actions(h),
            ):
                with pytest.raises((flight.FlightError, OSError), match="Unauthenticated"):
                    call(headers)


def test_the_token_serves_as_a_password(service, client):
    with connect(service.flight_url, username="any", password=service.token()) as connection:
        assert rows(connection, "select count(*) from trips") == [(4,)]
    token = service.token()
    assert client.authenticate_basic_token("", token)[1].decode() == f"Bearer {token}"
    for wrong in ("wrong", "é", ""):
        with pytest.raises(flight.FlightUnauthenticatedError):
            client.authenticate_basic_token("any", wrong)


def test_a_ticket_works_on_another_replica_at_its_commit_and_gives_no_rights(service, client):
    member = service.token("hal", groups=["hr"])
    with replica(service) as url, Client(url, member) as other:
        secret, info = other.info("from hr.pay"), client.info("show tables")
        service.lake.branch("main").execute("create table later (n int)")
        try:
            assert other.get(info).read_all()["name"].to_pylist() == ["hr.pay", "trips", "zones"]
        finally:
            service.lake.branch("main").drop_table("later")
    with pytest.raises(flight.FlightServerError, match="no table"):
        client.get(secret).read_all()


def test_a_result_has_no_cap_on_rows_and_wide_ones_fit_a_clients_messages(reader):
    with reader.cursor() as cursor:
        wide = cursor.execute("select n, repeat('x', 2000) from range(20000) t(n)")
        assert wide.fetch_arrow_table()["n"].to_pylist() == list(range(20000))


def test_an_error_late_in_a_result_is_still_an_error(client):
    late = "select if(n < 900000, n, error('late')) from range(1000000) t(n)"
    with pytest.raises(flight.FlightServerError, match="late"):
        client.get(client.info(late)).read_all()


def test_rows_arrive_while_the_query_runs_and_leaving_ends_it(service, client):
    sparse = "select n from range(1000000000000000) t(n) where hash(n) % 16 = 0"
    stream = client.get(client.info(sparse))
    assert len(stream.read_chunk().data) > 0
    assert service.slots.running == {"ada": 1}
    stream.cancel()
    wait_for(lambda: not service.slots.running, 30)


def test_a_drivers_cancel_ends_the_query(service, reader):
    with reader.cursor() as cursor, ThreadPoolExecutor() as pool:
        cursor.adbc_prepare("select 1")
        running = pool.submit(lambda: cursor.execute(ENDLESS).fetchall())
        wait_for(lambda: is_streaming(service), 30)
        cursor.adbc_cancel()
        with pytest.raises((adbc.Error, OSError, pa.ArrowException), match=r"(?i)cancel"):
            running.result(30)
    wait_for(lambda: not service.slots.running, 30)


def is_streaming(service):
    return any(service.connection.settings.cache_dir.glob("**/files/reply"))


def test_only_its_own_caller_cancels_a_query_by_its_info(service, client):
    def cancel(by):
        request = messages.CancelFlightInfoRequest.serialize({"info": info.serialize()})
        [reply] = by.act("CancelFlightInfo", request)
        return messages.parse(messages.CancelFlightInfoResult, reply).status

    info = client.info(ENDLESS)
    with ThreadPoolExecutor() as pool, Client(service.flight_url, service.token("bo")) as other:
        running = pool.submit(lambda: client.get(info).read_all())
        wait_for(lambda: is_streaming(service), 30)
        assert cancel(other) == 3
        assert other.get(other.info("select 1 n")).read_all().to_pydict() == {"n": [1]}
        assert cancel(client) == 2
        with pytest.raises(flight.FlightCancelledError):
            running.result(30)
    wait_for(lambda: not service.slots.running, 30)


def test_an_unread_result_holds_no_worker_and_a_caller_has_only_so_many(service, monkeypatch):
    monkeypatch.setattr("corrie_services.flight.calls._RESULTS_PER_CALLER", 2)
    with Client(service.flight_url, service.token("slow")) as client:
        info = client.info(LARGE)
        unread = [client.get(info), client.get(info)]
        wait_for(lambda: not service.slots.running, 30)
        with pytest.raises(flight.FlightUnavailableError, match="2 results open"):
            client.get(info)
        assert [len(stream.read_all()) for stream in unread] == [3_000_000] * 2


def test_the_limits_of_time_and_disk_are_errors(service, client, monkeypatch):
    with (
        replica(service, sql_seconds=1) as url,
        Client(url, service.token()) as strict,
        pytest.raises(flight.FlightServerError, match="limit of 1 s"),
    ):
        strict.get(strict.info(ENDLESS)).read_all()
    monkeypatch.setattr("corrie.sql.worker.DISK_PER_MEMORY", 0)
    with pytest.raises(flight.FlightServerError, match="larger than the limit"):
        client.get(client.info(LARGE)).read_all()


def test_what_is_not_flight_sql_is_refused_in_words(client):
    broken = messages.Handle.serialize({"query": "select ?", "parameters": b"\xff" * 9})
    for call in (
        lambda: client.get_flight_info(flight.FlightDescriptor.for_path("t"), client.headers),
        lambda: client.get_flight_info(
            flight.FlightDescriptor.for_command("select"), client.headers
        ),
        lambda: client.do_get(flight.Ticket(b"select 1"), client.headers),
        lambda: client.info(
            messages.CommandPreparedStatementQuery(prepared_statement_handle=broken)
        ),
        lambda: client.act("BeginTransaction", b""),
        lambda: client.act("CancelFlightInfo", b"\n\x01x"),
        lambda: list(client.list_flights(options=client.headers)),
    ):
        with pytest.raises(flight.FlightServerError, match=r"Flight SQL|cannot be read|FlightInfo"):
            call()


def test_stopping_the_server_ends_its_queries(service):
    with ExitStack() as clients, ThreadPoolExecutor() as pool:
        with replica(service) as url:
            client = clients.enter_context(Client(url, service.token()))
            running = pool.submit(lambda: client.get(client.info(ENDLESS)).read_all())
            wait_for(lambda: is_streaming(service), 30)
        assert isinstance(running.exception(30), flight.FlightError)
    wait_for(lambda: not service.slots.running, 30)


def test_with_a_certificate_it_speaks_only_tls(service, tmp_path):
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=lake -keyout key -out cert"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *make.split()], cwd=tmp_path, check=True)
    cert, key = ((tmp_path / name).read_text().strip() for name in ("cert", "key"))
    with replica(service, flight_tls_cert=cert, flight_tls_key=key) as url:
        trusting = {"adbc.flight.sql.client_option.tls_root_certs": cert}
        with connect(url, service.token(), **trusting) as connection:
            assert rows(connection, "select count(*) from trips") == [(4,)]
        with pytest.raises(flight.FlightUnavailableError):
            Client(url.replace("+tls", ""), "token").info("select 1")
    for wrong in ("", "/etc/corrie/key.pem"):
        with pytest.raises(InvalidInputError, match="add _FILE"):
            replica(service, flight_tls_cert=cert, flight_tls_key=wrong).__enter__()


def test_a_taken_port_is_named(service):
    port = int(service.flight_url.rpartition(":")[2])
    with pytest.raises(UnavailableError, match=f"cannot listen on 127.0.0.1:{port}"):
        serving(service.connection, "127.0.0.1", port).__enter__()
