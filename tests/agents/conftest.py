import pyarrow as pa
import pytest

from support import agent, corpus
from support.service import serving

URL = "https://wiki.example.com/handbook"
LEAVE = "Parental leave is 18 weeks at full pay."
LAPTOPS = "A laptop is kept for three years. " * 10


@pytest.fixture(scope="module")
def service(new_lake):
    """No test changes its main."""
    with new_lake() as lake, serving(lake) as service:
        main = lake.branch()
        main.import_table("trips", pa.table({"id": [1, 2, 3], "fare": [5.0, -1.0, 12.5]}))
        main.execute("create view paid as from trips where fare > 0")
        corpus.write(lake, {"leave.txt": LEAVE, "laptops.txt": LAPTOPS}, url=URL)
        yield service


@pytest.fixture(scope="module")
def reader(service):
    with agent.over_http(service.url, service.token("rae")) as tools:
        yield tools


@pytest.fixture(scope="module")
def writer(service):
    with agent.over_http(service.url, service.token("wen", "writer")) as tools:
        yield tools
