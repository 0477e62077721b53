"""Rows of TPC-H's `lineitem` through Flight SQL and the ADBC driver, against `Ref.sql`."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import adbc_driver_flightsql.dbapi as adbc

import corrie
from corrie_services.local import minio, processes
from harness import Figure, report, seconds
from tpch import loaded

ROWS_AT_SCALE_1 = 6_000_000


@contextmanager
def cursor() -> Iterator[adbc.Cursor]:
    """On a service in a process of its own, as a user has it."""
    port, flight_port = minio.free_port(), minio.free_port()
    serve = ["serve", "--port", str(port), "--flight-port", str(flight_port)]
    with corrie.connect() as lake:
        token = lake.access.create_token("bench", "reader").token
    with subprocess.Popen([sys.executable, "-m", "corrie_services", *serve]) as service:
        try:
            while service.poll() is None and not processes.is_healthy(
                f"http://127.0.0.1:{port}/readyz"
            ):
                time.sleep(0.1)
            login = {"username": "bench", "password": token}
            with (
                adbc.connect(f"grpc://127.0.0.1:{flight_port}", login, autocommit=True) as opened,
                opened.cursor() as cursor,
            ):
                yield cursor
        finally:
            service.terminate()


def measure(rows: int = 5_000_000, rounds: int = 5) -> list[Figure]:
    figures = []
    with loaded(rows / ROWS_AT_SCALE_1, ["lineitem"]) as (main, _), cursor() as flight:
        for what, columns in {"all 16 columns": "*", "4 columns": "#1, #5, #6, #11"}.items():
            query = f"select {columns} from lineitem"
            ways = (
                lambda query=query: main.sql(query),
                lambda query=query: flight.execute(query).fetch_arrow_table(),
            )
            local, remote = (way() for way in ways)
            assert remote.equals(local)
            size = f"{len(local):,} rows, {local.nbytes / 1e6:,.0f} MB"
            del local, remote
            samples = [[seconds(way) for way in ways] for _ in range(rounds)]
            library, served = map(statistics.median, zip(*samples, strict=True))
            detail = f"{served:.2f} s against {library:.2f} s; {size}"
            figures.append(
                Figure(f"Flight SQL / Ref.sql, {what}", served / library, 1.5, detail=detail)
            )
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    report(measure(**vars(parser.parse_args())))
