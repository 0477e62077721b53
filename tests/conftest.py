"""Lakes on real MinIO and PostgreSQL. Each test gets a bucket and a catalog of its own."""

import json
import os
import secrets
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from corrie import Lake
from corrie.connections.connection import DirectConnection
from corrie.settings import Settings
from corrie_services.local import minio
from support import fuzz, lacking, postgres
from support.folder import Folder
from support.seaweedfs import empty_seaweedfs
from support.service import serving
from support.store import empty_store

DATA = Path(os.environ.get("CORRIE_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")

# A developer's own lake and cloud keys must stay out of reach of every test.
_KEPT = ("CORRIE_TEST_", "CORRIE_MODEL_DIR", "CORRIE_PROGRAM_DIR", "AWS_CA_BUNDLE")
for _name in list(os.environ):
    if _name.startswith(("CORRIE_", "AWS_")) and not _name.startswith(_KEPT):
        del os.environ[_name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Else a thread of torch spins while it waits for one that another test has pushed off its core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
fuzz.make_repeatable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"s3", "new_postgres_url", "data"} & set(item.fixturenames):
            item.add_marker("integration")


@pytest.fixture(scope="session", autouse=True)
def _no_default_lake(tmp_path_factory):
    os.environ["CORRIE_HOME"] = str(tmp_path_factory.mktemp("no-lake"))
    os.environ["CORRIE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """Real public data, which is kept outside the repository."""
    return DATA if DATA.is_dir() else lacking(f"no test data at {DATA}: set CORRIE_TEST_DATA")


@pytest.fixture(scope="session")
def store_name():
    return os.environ.get("CORRIE_TEST_STORE") or "minio"


@pytest.fixture(scope="session")
def s3(store_name, tmp_path_factory):
    """The variables that name a running store."""
    start = {"minio": empty_store, "seaweedfs": empty_seaweedfs}[store_name]
    with start(tmp_path_factory.mktemp(store_name)) as variables:
        yield variables


@pytest.fixture(scope="session")
def new_postgres_url():
    try:
        import psycopg
    except ImportError:
        lacking("psycopg is not installed")
    port, password = minio.free_port(), secrets.token_hex(8)
    server = f"postgresql://corrie:{password}@127.0.0.1:{port}"

    def create():
        name = f"lake_{secrets.token_hex(6)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as sql:
            sql.execute(f"create database {name}")
        return f"{server}/{name}"

    with postgres.running(port, "corrie", password):
        yield create


@pytest.fixture(scope="session")
def new_lake(s3, tmp_path_factory, request):
    """`with new_lake() as lake:` for fixtures of any scope. `lake.env` opens it again."""

    @contextmanager
    def create(catalog_url=""):
        if not catalog_url and os.environ.get("CORRIE_TEST_CATALOG") == "postgresql":
            catalog_url = request.getfixturevalue("new_postgres_url")()
        folder = tmp_path_factory.mktemp("lake")
        env = s3 | {
            "CORRIE_HOME": str(folder / "home"),
            "CORRIE_CACHE_DIR": str(folder / "cache"),
            "CORRIE_S3_BUCKET": f"lake-{secrets.token_hex(6)}",
            "CORRIE_CATALOG_URL": catalog_url,
        }
        with Lake(DirectConnection.as_owner(Settings.load(os.environ | env))) as lake:
            lake.env = env
            yield lake

    return create


@pytest.fixture
def lake(new_lake):
    with new_lake() as lake:
        yield lake


@pytest.fixture
def server(lake):
    """The service on `lake`."""
    with serving(lake) as service:
        yield service


@pytest.fixture(params=["sqlite", "postgresql", "remote"])
def any_lake(request, new_lake):
    """An admin's lake, through each of the three catalogs."""
    if request.param == "postgresql":
        with new_lake(request.getfixturevalue("new_postgres_url")()) as lake:
            yield lake
    elif request.param == "remote":
        yield request.getfixturevalue("server").connect("root", "admin")
    else:
        yield request.getfixturevalue("lake")


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "source")


@pytest.fixture
def cli(lake):
    """`cli("log", "--json").json`, as the owner of `lake` or with `env=server.env(...)`."""
    from corrie_services.cli import main

    def run(*arguments, env=None, exit_code=0, input=None):
        result = CliRunner().invoke(
            main,
            [str(argument) for argument in arguments],
            env=env or lake.env,
            input=input,
            catch_exceptions=False,
        )
        assert result.exit_code == exit_code, result.output
        if "--json" in arguments and result.stdout:
            result.json = json.loads(result.stdout)
        return result

    return run
