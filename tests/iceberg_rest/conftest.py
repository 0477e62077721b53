import subprocess
import sys

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog

from support import lacking, uv


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Put a client's wheels in a folder of their own, apart from Corrie's dependencies."""

    def install(*wheels):
        folder = tmp_path_factory.mktemp("client")
        command = [uv(), "pip", "install", "--no-deps", "--python", sys.executable]
        done = subprocess.run(
            [*command, "--target", folder, *wheels], capture_output=True, cwd=folder
        )
        return (
            lacking(f"cannot install {wheels}: {done.stderr}") if done.returncode else str(folder)
        )

    return install


@pytest.fixture
def catalog(server):
    """Stock pyiceberg's catalog for a ref, with a new token."""

    def connect(ref="work", subject="ada", role="writer", groups=()):
        token = server.token(subject, role, groups)
        return RestCatalog("corrie", uri=f"{server.url}/iceberg", warehouse=ref, token=token)

    return connect


@pytest.fixture
def main(lake):
    branch = lake.branch("main")
    branch.import_table("trips", pa.table({"id": [1, 2, 3], "fare": [5.0, 10.0, 20.0]}))
    return branch


@pytest.fixture
def work(main):
    return main.fork("work")
