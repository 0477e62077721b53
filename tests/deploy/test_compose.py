"""The compose file: what it says, and how its services work together across their network."""

import dataclasses
import json
import re
from urllib.parse import urlsplit

import pytest

from corrie import models
from corrie.settings import Settings
from deploy.stack import GATEWAY, Stack, configuration
from support.commands import ROOT, wait_for

pytestmark = pytest.mark.integration

# tests/tracking runs the one that needs MLflow.
NOTEBOOKS = sorted(
    p.stem for p in (ROOT / "notebooks").glob("*.ipynb") if p.stem != "tracked_model"
)
PORTS = {"CORRIE_PORT": 18470, "CORRIE_S3_PORT": 19000, "CORRIE_NOTEBOOK_PORT": 18888}
# Both ways to a table's files: Corrie's own client, and an engine through the Iceberg catalog.
CLIENT = """
import sys, corrie
from pyiceberg.catalog.rest import RestCatalog

url, token, name = sys.argv[1:]
with corrie.connect(token=token) as lake:
    lake.branch().create_table(name, "select * from demo.trips")
table = RestCatalog("lake", uri=f"{url}/iceberg", token=token).load_table(name)
print(table.scan().to_arrow().num_rows, table.io.properties["s3.endpoint"])
"""


def test_images_are_pinned_ports_are_loopback_and_no_secret_is_fixed(tmp_path):
    dockerfile = (ROOT / "deploy" / "Dockerfile").read_text()
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)(.*?)(?=^FROM|\Z)", dockerfile, re.M | re.S))
    for name, service in configuration(tmp_path).items():
        if "build" in service:
            assert service["build"]["dockerfile"] == "deploy/Dockerfile"
            assert re.findall(r"^USER (.*)", stages[service["build"]["target"]], re.M) == ["corrie"]
        else:
            assert re.search(r"@sha256:|:v?\d+\.\d+", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert "healthcheck" in service or name == "secrets"
        for variable, value in service.get("environment", {}).items():
            if re.search("PASSWORD|KEY|TOKEN", variable) and value:
                assert (variable[-5:], value[:9]) == ("_FILE", "/secrets/")

    sent = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    copied = re.findall(r"^COPY (?:--\S+ )?(.*) \S+$", dockerfile, re.M)
    assert {path for paths in copied for path in paths.split()} == sent
    assert all((ROOT / path).exists() for path in sent)


def test_gpu_file_builds_every_image_for_cuda_and_gives_the_gpus_to_the_models(tmp_path):
    files = ["-f", "docker-compose.yml", "-f", "deploy/gpu.yml"]
    services = configuration(tmp_path, *files, dotenv={"CORRIE_TORCH": "cu126"})
    assert {s["build"]["args"]["TORCH"] for s in services.values() if "build" in s} == {"cu126"}
    assert {name for name, service in services.items() if "deploy" in service} == {"api", "jupyter"}


def test_every_setting_reaches_the_service_and_jupyterlab_from_dotenv(tmp_path):
    names = {f"CORRIE_{setting.name.upper()}" for setting in dataclasses.fields(Settings)}
    names |= {f"{name}_FILE" for name in names}
    page = (ROOT / "docs/reference/settings.md").read_text()
    dotenv = {name: name.lower() for name in {*names, *re.findall(r"`((?:AWS|HF)_\w+)`", page)}}
    assert "HF_TOKEN" in dotenv
    services = configuration(tmp_path, dotenv=dotenv, shell={"CORRIE_LLM_MODEL": "from the shell"})

    # A client's own would turn the service and the notebooks into callers of another lake.
    clients = ["CORRIE_URL", "CORRIE_URL_FILE", "CORRIE_TOKEN", "CORRIE_TOKEN_FILE"]
    expected = dotenv | dict.fromkeys(clients, "") | {"CORRIE_LLM_MODEL": "from the shell"}
    for name, withheld in {"api": {}, "jupyter": {"CORRIE_OIDC_CLIENT_SECRET": ""}}.items():
        given = {variable: services[name]["environment"][variable] for variable in dotenv}
        assert given == expected | withheld


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    from huggingface_hub.constants import HF_HUB_CACHE

    model_dir, preset = Settings.load().model_dir, models.PRESETS["english"]
    models.prepare(
        model_dir, embedder=preset.embedder, reranker=preset.reranker, reader=preset.reader
    )
    cached = {"CORRIE_MODEL_DIR": str(model_dir), "HF_HUB_CACHE": HF_HUB_CACHE}
    folder = tmp_path_factory.mktemp("compose")
    services = configuration(folder, dotenv=PORTS)
    with Stack(services, folder, cached | {"HF_HUB_OFFLINE": "1"}) as stack:
        stack.up()
        yield stack


@pytest.fixture(scope="module")
def printed(stack):
    """The addresses and tokens at the end of the demo."""
    tour = stack.run("api", "corrie", "demo")
    return dict(re.findall(r"^(console|JupyterLab|\w+ token) +(\S+)$", tour, re.M))


def test_client_on_the_host_is_given_the_published_store(stack, printed):
    url, token = printed["console"], printed["admin token"]
    found = stack.run(None, "python", "-c", CLIENT, url, token, "demo.host", CORRIE_URL=url)
    assert found.split() == ["2000", "http://127.0.0.1:19000"]


def test_client_in_a_container_needs_only_a_token_and_is_given_the_inner_store(stack, printed):
    arguments = "http://api:18470", printed["admin token"], "demo.container"
    found = stack.run("jupyter", "python", "-c", CLIENT, *arguments)
    assert found.split() == ["2000", "http://minio:9000"]


def test_flight_sql_answers_on_the_host(stack, printed):
    client = """if True:
        import sys, adbc_driver_flightsql.dbapi as adbc
        login = {"username": "any", "password": sys.argv[1]}
        with adbc.connect("grpc://127.0.0.1:8815", login, autocommit=True) as c, c.cursor() as sql:
            print(*sql.execute("select count(*) from demo.trips").fetchone())"""
    assert stack.run(None, "python", "-c", client, printed["admin token"]) == "2000\n"


def test_jupyterlab_opens_from_the_host_with_the_printed_token_only(stack, printed):
    contents = printed["JupyterLab"].replace("/lab?", "/api/contents?")
    assert "feature_branching.ipynb" in stack.run(None, "curl", "-sS", contents)
    refusal = stack.run(None, "curl", "-sS", contents.partition("?")[0])
    assert json.loads(refusal)["message"] == "Forbidden"


def test_documented_address_of_a_language_model_leads_to_the_host(stack):
    [url] = re.findall(r"^CORRIE_LLM_URL=(\S+)", (ROOT / "docs/operations.md").read_text(), re.M)
    (stack.folder / "v1").write_text("on the host")
    server = ["http.server", "-b", GATEWAY, "-d", stack.folder, str(urlsplit(url).port)]
    stack.spawn(None, "python", "-m", *server)
    wait_for(lambda: stack.spawn("api", "curl", "-fsS", url).wait() == 0, 30)
    assert stack.run("jupyter", "curl", "-fsS", url) == "on the host"


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_runs_in_jupyterlabs_container_and_works_on_the_lake(stack, name):
    def objects():
        return set((stack.folder / "objects/corrie").rglob("*"))

    before = objects()
    stack.run("jupyter", "jupyter", "execute", "--timeout=300", f"/notebooks/{name}.ipynb")
    assert objects() - before
