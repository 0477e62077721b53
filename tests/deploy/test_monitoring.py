"""The files of the monitoring profile, in a real Prometheus that scrapes a real lake."""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pyarrow as pa
import pytest
import yaml

import corrie
from corrie.host import programs
from corrie_services.local import minio, mlflow
from support.commands import ROOT, wait_for

FOLDER = ROOT / "deploy" / "monitoring"
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A MinIO with the compose file's switches, which open its metrics."""
    folder, port = tmp_path_factory.mktemp("minio"), minio.free_port()
    user, password = secrets.token_hex(8), secrets.token_hex(16)
    switches = COMPOSE["services"]["minio"]["environment"]
    env = {name: value for name, value in switches.items() if not name.endswith("_FILE")}
    env |= {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    options = ["--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir", folder / "certs"]
    command = [programs.find("minio", minio.PACKAGE), "server", *options, folder / "objects"]
    with running(*command, env=os.environ | env) as process:
        minio.wait_until_ready(process, folder, port)
        yield {
            "CORRIE_S3_ENDPOINT": f"http://127.0.0.1:{port}",
            "CORRIE_S3_ACCESS_KEY": user,
            "CORRIE_S3_SECRET_KEY": password,
        }


@pytest.fixture
def lake(s3, tmp_path, monkeypatch):
    for name, value in (s3 | {"CORRIE_HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    with corrie.connect() as lake:
        yield lake


@contextmanager
def prometheus(folder, api, store, loader):
    """Only the addresses and the intervals are changed."""
    shutil.copytree(FOLDER, folder)
    config = (folder / "prometheus.yml").read_text().replace("15s", "1s")
    config = config.replace("minio:9000", store).replace("/etc/corrie/", "")
    (folder / "prometheus.yml").write_text(config)
    address = COMPOSE["configs"]["api-address"]["content"]
    (folder / "api.yml").write_text(re.sub(r"api:\$\{.*\}", api, address))
    (folder / "targets" / "loaders.yml").write_text(json.dumps([{"targets": [loader]}]))
    listen = f"127.0.0.1:{minio.free_port()}"
    program = programs.find("prometheus", "prometheus")
    with (
        running(program, f"--web.listen-address={listen}", cwd=folder),
        httpx.Client(base_url=f"http://{listen}", timeout=60) as http,
    ):
        wait_for(lambda: http.get("/-/ready").is_success)
        yield lambda route, **params: http.get(f"/api/v1/{route}", params=params).json()["data"]


def test_every_panel_has_data_and_every_rule_names_metrics_that_exist(lake, server, tmp_path):
    dashboard = json.loads((FOLDER / "grafana" / "dashboards" / "corrie.json").read_text())
    panels = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    lake.branch().pack("samples", pa.table({"text": ["a", "b"]}))
    loader, client = lake.ref().dataset("samples").loader(batch_size=1), server.client()
    exporter = corrie.serve_metrics(0)
    source = lake.sources.add("wiki", str(tmp_path / "gone"), every="1h")
    store = os.environ["CORRIE_S3_ENDPOINT"]
    targets = [url.removeprefix("http://") for url in (server.url, store)]
    targets.append(f"127.0.0.1:{exporter.server_port}")

    with ExitStack() as cleanup:
        cleanup.callback(exporter.shutdown)
        ask = cleanup.enter_context(prometheus(tmp_path / "prometheus", *targets))

        def values(query):
            found = ask("query", query=query.replace("$__rate_interval", "1m"))["result"]
            return [series["value"][1] for series in found if series["value"][1] != "NaN"]

        # A scrape that takes over a second leaves a gap, so the panels need not have data together.
        without_data = {query for query in panels if "DCGM_" not in query}

        def all_had_data():
            list(loader)
            client.get("/v1/refs")
            without_data.difference_update(list(filter(values, without_data)))
            return not without_data

        with suppress(TimeoutError):
            wait_for(all_had_data, seconds=90)
        assert without_data == set()

        def evaluated_rules():
            rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
            return all(rule["health"] != "unknown" for rule in rules) and rules

        rules = wait_for(evaluated_rules, 60)
        assert {rule["health"] for rule in rules} == {"ok"}
        queries = " ".join([*panels, *(rule["query"] for rule in rules)])
        named = set(re.findall(r"\b(?:corrie|minio)_\w+", queries))
        assert named - set(ask("label/__name__/values")) == set()

        # A job that fails, here for want of a handler, raises its alert.
        lake._connection.jobs.submit("unknown", {})
        wait_for(lambda: values('ALERTS{alertname="CorrieJobsFailing", alertstate="firing"}'), 60)

        stale = f'ALERTS{{alertname="CorrieSourceStale", id="{source.id}"}}'
        assert not values(stale)
        with lake._connection.database.write() as sql:
            sql.exec_driver_sql("update schedules set created_at = created_at - 5 * 3600")
        wait_for(lambda: values(stale), 60)


def test_profiles_are_pinned_on_loopback_and_keep_the_lakes_keys_to_themselves():
    command = [programs.find("docker-compose", "docker-compose"), "--env-file", os.devnull]
    command += ["--profile", "mlflow", "--profile", "monitoring", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT))["services"]
    for name in ("mlflow", "prometheus", "grafana"):
        service = services[name]
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
        assert "secrets" not in [volume["source"] for volume in service["volumes"]]
        assert all(Path(v["source"]).is_dir() for v in service["volumes"] if v["type"] == "bind")
    assert mlflow.SWITCHES.items() <= services["mlflow"]["environment"].items()
    dockerfile = ROOT / services["mlflow"]["build"]["dockerfile"]
    assert f"mlflow=={mlflow.VERSION} " in dockerfile.read_text()
