import pyarrow as pa
import pytest

from support import flight
from support.service import serving


@pytest.fixture(scope="package")
def service(new_lake):
    with new_lake() as lake:
        main = lake.branch("main")
        trips = {"id": range(4), "zone": [*"aabc"], "fare": [1.5, 2.5, 4.0, None]}
        main.import_table("trips", pa.table(trips))
        main.tag("v1")
        main.execute("""
            create table hr.pay as select 123456 as salary;
            create view zones as select distinct zone from trips
        """)
        lake.access.grant("namespace", "hr", "group:hr")
        limits = {"sql_max_rows": 1000, "sql_memory_bytes": 2**29, "sql_workers": 2}
        with serving(lake, **limits) as service:
            yield service


@pytest.fixture(scope="package")
def reader(service):
    with flight.connect(service.flight_url, service.token()) as connection:
        yield connection


@pytest.fixture
def client(service):
    with flight.Client(service.flight_url, service.token()) as client:
        yield client
