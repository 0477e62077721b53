import json
import socket
import stat
import subprocess
import sys

import psutil
import pytest

from support import flight
from support.commands import corrie

pytestmark = pytest.mark.integration


@pytest.fixture
def home(tmp_path):
    env = {"CORRIE_HOME": str(tmp_path / "my lake")}
    yield env
    corrie("down", env=env)


def processes(tmp_path):
    recorded = json.loads((tmp_path / "my lake" / "run.json").read_text())
    return {name: psutil.Process(pid) for name, (pid, _) in recorded.items()}


def alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_lake_is_private_and_its_data_survives_a_killed_run(home, tmp_path):
    up = corrie("up", "--detach", "--json", env=home).json
    assert corrie("up", "--detach", "--json", env=home).json == up
    assert "already runs" in corrie("up", env=home, exit_code=1).stderr
    (tmp_path / "t.csv").write_text("n\n7\n")
    corrie("table", "import", "t", tmp_path / "t.csv", env=home)

    token = corrie("token", "create", "ada", "--json", env=home).json["token"]
    client = flight.Client(up["flight_url"], token)
    assert client.get(client.info("from t")).read_all().to_pydict() == {"n": [7]}

    first = processes(tmp_path)
    secret = json.loads((tmp_path / "my lake" / "lake.json").read_text())["s3"]["s3_secret_key"]
    for process in first.values():
        listening = [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {c.laddr.ip for c in listening} - {"::1", "::ffff:127.0.0.1"} == {"127.0.0.1"}
        assert secret not in " ".join(process.cmdline())
    for name in ("", "lake.json", "catalog.db"):
        assert stat.S_IMODE((tmp_path / "my lake" / name).stat().st_mode) & 0o077 == 0

    first["service"].kill()  # leaves MinIO behind
    assert not corrie("status", "--json", env=home, exit_code=1).json["ready"]
    assert corrie("up", "--detach", "--json", env=home).json["url"] == up["url"]
    assert not alive(first["minio"])
    cold = home | {"CORRIE_CACHE_DIR": str(tmp_path / "cache")}
    assert corrie("sql", "from t", "--json", env=cold).json["rows"] == [[7]]

    second = processes(tmp_path)
    corrie("down", env=home)
    assert not any(map(alive, second.values()))


def test_taken_port_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        failed = corrie("up", "--detach", "--port", port, env=home, exit_code=1)
    assert f"Cannot listen on 127.0.0.1:{port}" in failed.stderr


def test_command_without_a_lake_says_how_to_start_one(home):
    assert "corrie up" in corrie("log", env=home, exit_code=1).stderr


def test_help_and_import_load_no_heavy_library():
    code = "import sys, corrie, corrie_pipelines, corrie_services.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"torch", "lancedb", "pyarrow", "duckdb", "numpy", "sqlalchemy", "fastapi", "pydantic"}
    assert "click" in loaded
    assert not heavy & set(loaded)
