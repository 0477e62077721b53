"""One real MLflow, started as a user starts it."""

import configparser
import contextlib
import os
import re
import runpy
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import mlflow
import nbformat
import numpy as np
import psutil
import pyarrow as pa
import pytest
from click.testing import CliRunner
from mlflow.models.cli import commands as model_commands
from nbclient import NotebookClient
from sklearn.ensemble import RandomForestRegressor

import corrie
from corrie.storage.store import Store
from corrie_pipelines import predict, track
from corrie_services.demo import samples
from corrie_services.local import minio
from support import commands
from support.commands import BIN, ROOT

pytestmark = pytest.mark.integration

FEATURES = ["distance", "fare", "per_mile"]


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    env = {"CORRIE_HOME": str(tmp_path_factory.mktemp("home"))}
    up = ["up", "--detach", "--port", minio.free_port(), "--with", "mlflow", "--json"]
    try:
        status = commands.corrie(*up, env=env).json
        yield env, status
    finally:
        commands.corrie("down", env=env)
    with pytest.raises(httpx.ConnectError):
        httpx.get(status["mlflow_url"])


@pytest.fixture
def env(embedded):
    os.environ.update(embedded[0])
    mlflow.set_tracking_uri(None)
    return embedded[0]


@pytest.fixture
def lake(env):
    with corrie.connect() as lake:
        yield lake


def training_rows(ref):
    return ref.table("taxis").to_arrow([*FEATURES, "tip"], filter="payment = 'credit card'")


def fit(rows):
    frame = rows.to_pandas()
    return RandomForestRegressor(5, max_depth=4, random_state=0).fit(frame[FEATURES], frame["tip"])


def log(model, example, **options):
    signature = mlflow.models.infer_signature(example)
    return mlflow.sklearn.log_model(
        model,
        name="model",
        signature=signature,
        pip_requirements=["scikit-learn"],
        serialization_format="cloudpickle",
        **options,
    )


def test_models_name_alone_gives_back_its_rows_and_the_same_model(lake, env, embedded, data):
    main = lake.branch()
    main.import_table("taxis", next(data.rglob("taxis.csv")))
    token = lake.access.create_token("ada", "writer").token
    with corrie.connect(embedded[1]["url"], token=token) as remote:
        branch = remote.branch().fork("per-mile")
        branch.table("taxis").add_columns({"per_mile": "fare / greatest(distance, 0.1)"})
        with track(branch, experiment="tips") as run:
            branch.table("taxis").delete("tip > 5")  # the run does not see its branch move
            original = training_rows(run.data)
            log(fit(original), original.select(FEATURES).to_pandas(), registered_model_name="tips")
        moved_on = branch.commit
        branch.delete()
    main.import_table("taxis", pa.table({"other": [1]}), mode="replace")
    assert lake.expire(days=0).commits > 0
    assert lake.gc(0).objects > 0
    with pytest.raises(corrie.NotFoundError, match="expired"):
        lake.ref(moved_on).tables()

    (record,) = commands.corrie("lineage", "tips", "--json", env=env).json["made_by"]
    assert record["inputs"] == [{"kind": "table", "name": "taxis"}]
    rows = training_rows(lake.ref(record["commit"]))
    assert len(rows) > 4000
    assert rows.equals(original)
    registered, frame = mlflow.sklearn.load_model("models:/tips/1"), rows.to_pandas()[FEATURES]
    assert np.array_equal(fit(rows).predict(frame), registered.predict(frame))

    tracked = mlflow.get_run(record["run"])
    assert tracked.data.tags["corrie.commit"] == record["commit"]
    assert [given.dataset.name for given in tracked.inputs.dataset_inputs] == ["taxis"]
    [selection] = record["selections"]
    assert (selection["name"], selection["filter"]) == ("taxis", "payment = 'credit card'")
    assert tracked.data.tags["corrie.selections"] == "taxis: where payment = 'credit card'"


def test_model_registered_after_its_run_is_traced_and_predicts_into_a_branch(lake):
    rows = pa.table({"id": range(10), "x": np.arange(10.0)})
    branch = lake.branch().fork("lines")
    branch.import_table("points", rows)
    frame, runs, models = rows.to_pandas(), [], []
    for slope in (2, 3):
        with track(branch) as run:
            branch.table("points").to_arrow()  # not through run.data, and still recorded
            models.append(RandomForestRegressor(2).fit(frame[["x"]], frame.x * slope))
            runs.append((run.record, log(models[-1], frame[["x"]]).model_uri))
    for _, uri in runs:
        mlflow.register_model(uri, "it's a line")
    mlflow.MlflowClient().set_registered_model_alias("it's a line", "champion", "1")

    names = ("it's a line@champion", "it's a line/1", "it's a line")
    assert [lake.lineage.of(name).id for name in names] == [runs[0][0], runs[0][0], runs[1][0]]
    users = lake.lineage.trace("points").used_by
    assert [str(record.models[0]) for record in users] == ["it's a line/2", "it's a line/1"]

    options = {"output": "scores", "key": "id"}
    predict(branch, names[0], "points", filter="id >= 3", batch_size=4, **options)
    assert branch.sql("from scores order by id").to_pydict() == {
        "id": list(range(3, 10)),
        "prediction": models[0].predict(frame[["x"]][3:]).tolist(),
        "model": ["it's a line/1"] * 7,
    }
    assert "scores" not in lake.ref().tables()

    branch.import_table("points", pa.table({"id": [1], "x": ["text"]}), mode="replace")
    before = branch.commit
    with pytest.raises(corrie.InvalidInputError, match="failed on the rows of points"):
        predict(branch, names[0], "points", **options)
    with pytest.raises(corrie.NotFoundError, match="no registered model 'nope'"):
        predict(branch, "nope", "points", **options)
    assert branch.commit == before


def test_mlflow_holds_keys_to_its_own_bucket_and_no_other(lake, env):
    lake.branch().import_table("private", pa.table({"x": [1]}))
    with track(lake.ref()) as run:
        mlflow.log_text("hello", "note.txt")
    keys = configparser.ConfigParser()
    keys.read(Path(env["CORRIE_HOME"], "mlflow", "credentials"))
    root = lake._connection.storage.root
    own = dict(zip(("access_key", "secret_key"), keys["default"].values(), strict=True))

    artifacts = Store(replace(root.credentials, bucket="corrie-mlflow", **own))
    assert any(found.key.endswith(f"{run.id}/artifacts/note.txt") for found in artifacts.list(""))
    with pytest.raises(corrie.AccessDeniedError):
        Store(replace(root.credentials, **own)).get(next(root.list("tables/")).key)

    started = re.search(r"\d+", Path(env["CORRIE_HOME"], "mlflow", "run.json").read_text())
    (worker,) = psutil.Process(int(started[0])).children()
    assert root.credentials.secret_key not in str(worker.environ())
    assert worker.environ()["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert {c.laddr.ip for c in worker.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}


def test_unreachable_or_missing_mlflow_fails_before_the_work(lake, closed_url, monkeypatch):
    os.environ["MLFLOW_TRACKING_URI"] = closed_url
    with pytest.raises(corrie.UnavailableError, match="--with mlflow"), track(lake.ref()):
        pytest.fail("the block ran")
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(corrie.MissingExtraError, match=r"\.\[mlflow\]"), track(lake.ref()):
        pytest.fail("the block ran")


def test_mlflow_that_refuses_the_login_fails_before_the_work(lake):
    class Locked(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Locked) as locked:
        threading.Thread(target=locked.handle_request, daemon=True).start()
        os.environ["MLFLOW_TRACKING_URI"] = f"http://ada:hunter2@127.0.0.1:{locked.server_port}"
        with pytest.raises(corrie.UnavailableError) as refusal, track(lake.ref()):
            pytest.fail("the block ran")
    assert "MLFLOW_TRACKING_TOKEN" in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_failure_to_tell_mlflow_does_not_hide_the_training_error(lake, monkeypatch):
    def refuse(*_):
        raise mlflow.MlflowException("its disk is full")

    lake.branch().import_table("divisors", pa.table({"x": [0]}))
    monkeypatch.setattr(mlflow.MlflowClient, "log_inputs", refuse)
    with pytest.raises(ZeroDivisionError), track(lake.ref()) as run:
        print(1 / run.data.table("divisors").to_arrow()["x"][0].as_py())
    assert list(map(str, lake.lineage.of(run.record).inputs)) == ["table divisors"]


def test_example_flow_registers_a_model_and_then_has_nothing_to_do(lake, env, cli, tmp_path):
    example = ROOT / "examples" / "flow_digits.py"
    with contextlib.chdir(tmp_path):
        runpy.run_path(example, run_name="__main__")
        first, second = (cli("flow", "run", example, "--json", env=env).json for _ in range(2))
    assert (first["status"], second["status"]) == ("merged", "unchanged")
    assert [name for name, outcome in second["steps"].items() if outcome == "ran"] == ["accurate"]
    assert len(lake.ref().dataset("digits")) == 1797
    assert list(map(str, lake.lineage.of("digits/1").inputs)) == ["dataset digits"]


def test_the_manuals_page_runs_and_its_model_is_packaged(lake, tmp_path):
    samples.write(tmp_path)
    page, names = (ROOT / "docs" / "mlops.md").read_text(), {}
    with contextlib.chdir(tmp_path):
        for code in re.findall(r"^```py\n(.*?)^```", page, re.S | re.M):
            exec(code, names)
        (command,) = re.findall(r"^mlflow models (generate-dockerfile .*)", page, re.M)
        packaged = CliRunner().invoke(model_commands, command.split(), catch_exceptions=False)
    assert len(names["rows"]) == len(lake.ref("scoring").table("predictions").to_arrow()) == 2000
    assert packaged.exit_code == 0
    assert (tmp_path / "tipper-image" / "Dockerfile").is_file()
    assert list((tmp_path / "tipper-image").rglob("MLmodel"))


def test_notebook_serves_a_prediction_over_http_and_finds_its_data(lake, tmp_path):
    notebook = nbformat.read(ROOT / "notebooks" / "tracked_model.ipynb", as_version=4)
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    NotebookClient(notebook, timeout=300, kernel_name="python3").execute(env=env, cwd=tmp_path)
    record = lake.lineage.of("progression")
    assert "bmi_bp" in lake.ref(record.commit).table("study.patients").schema.names
