"""Tests on two Ray nodes of one CPU each. `test_ray.py` runs them in a network namespace.

The nodes see neither the tests' files nor the models, and have none of the lake's settings.
"""

import gc
import os
import random
import signal
import socket
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import lancedb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import corrie
from corrie.executors import Cluster
from corrie.settings import Settings
from corrie.storage import store as stores
from corrie_pipelines import rebuild, sync
from corrie_pipelines.documents.staging import Stager
from support import capped, commands, ray_nodes
from support.ray_nodes import CLIENT, HEAD
from warehouse.write.test_outside_writes import delete_outside

ray_nodes.bring_up_loopback()
OPEN = {"allow": ["everyone"], "approve": True}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    hidden = [tmp_path_factory.getbasetemp(), Settings.load().model_dir]
    with ray_nodes.Nodes(hidden) as nodes:
        nodes.start(client=True)
        nodes.second = nodes.start()
        Cluster(HEAD)
        import ray

        yield nodes
        ray.shutdown()


@pytest.fixture
def sent(nodes, lake, monkeypatch):
    """All that goes to workers as work or as an item. None of it may hold a lasting secret."""
    import ray

    pickles, spread = [], Cluster.map

    def noted(value):
        pickles.append(ray.cloudpickle.dumps(value))
        return value

    def watched(self, work, items, **options):
        return spread(self, noted(work), map(noted, items), **options)

    monkeypatch.setattr(Cluster, "map", watched)
    yield noted
    assert pickles
    secret = lake.env["CORRIE_S3_SECRET_KEY"].encode()
    assert not any(secret in pickled for pickled in pickles)


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def handbook(count):
    return {
        f"{n}.md": f"# Rule {n}\n\nAsk team {n} first.\n\n## Why\n\nThat is reason {n}."
        for n in range(count)
    }


def index(lake, name):
    corpus = lake.branch().corpus(name)
    at, keys = corpus.location(), lake._connection.storage.root.credentials
    table = lancedb.connect(at.uri, storage_options=keys.lance_options()).open_table(
        at.table, branch=at.branch, version=at.version
    )
    rows = table.to_arrow().select(["path", "start", "text", "vector"]).to_pylist()
    documents = [(d.path, d.status, d.allow, d.chunks, d.hash) for d in corpus.documents()]
    return sorted(tuple(row.values()) for row in rows), documents


def shards(lake, name):
    dataset = lake.ref().dataset(name)
    root = lake._connection.storage.root
    return dataset.index(), [root.get(shard.key) for shard in dataset._manifest.shards]


def test_a_wrong_address_fails_before_the_source_is_read(cli, lake):
    """First, while this process has joined no cluster."""

    def refusal(address):
        pack = cli("dataset", "pack", "d", "no-such-folder", "--ray", address, exit_code=1)
        docs = cli("docs", "sync", "d", "no-such-folder", "--ray", address, exit_code=1)
        assert pack.stderr == docs.stderr
        return pack.stderr

    assert "Ray cannot be reached at 127.0.0.1:1: Connection refused" in refusal("127.0.0.1:1")
    assert "Ray cannot be reached" in refusal("ray://127.0.0.1:1")
    assert "Cannot join Ray at auto" in refusal("auto")
    for address in ("local", "", "head:port", "http://127.0.0.1:8265"):
        assert "is no Ray address" in refusal(address)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as dashboard:
        threading.Thread(target=dashboard.serve_forever, daemon=True).start()
        assert "something else answers" in refusal(f"127.0.0.1:{dashboard.server_port}")
        dashboard.shutdown()
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.MonkeyPatch.context() as patch:
        patch.setattr("corrie.executors.cluster._SECONDS_TO_ANSWER", 0.1)
        assert "timed out" in refusal(f"127.0.0.1:{mute.getsockname()[1]}")
    assert len(lake.ref().log()) == 1


def test_a_wrong_token_or_a_second_cluster_is_refused(nodes, lake):
    env = lake.env | {"RAY_AUTH_TOKEN": "0" * 64}
    done = commands.corrie("dataset", "pack", "d", ".", "--ray", HEAD, env=env, exit_code=1)
    assert f"Cannot join Ray at {HEAD}" in done.stderr
    with pytest.raises(corrie.InvalidInputError, match="cannot also use"):
        lake.branch().pack("d", ".", ray="127.0.0.1:1")


def test_pack_command_works_through_ray_client_but_ray_data_is_refused(nodes, lake, tmp_path):
    script = f"""
        from ray.util.client.worker import Worker
        from corrie_services.cli import main

        def fail_once(*_, real=Worker._server_init):
            Worker._server_init = real
            raise ConnectionAbortedError("Starting Ray client server failed.")

        Worker._server_init = fail_once
        main(["dataset", "pack", "d", ".", "--ray", "{CLIENT}"], standalone_mode=False)
        refused(corrie.connect().ref().dataset("d").to_ray)
    """
    packed, refusal = capped.run(script, lake.env, write(tmp_path, handbook(3)), memory=2**35)
    assert packed.startswith("d: 3 samples")
    assert "does not work through Ray Client" in refusal


def test_sync_and_rebuild_give_the_rows_of_a_local_run(sent, lake, tmp_path, monkeypatch):
    main, folder = lake.branch(), write(tmp_path, handbook(30) | {"broken.pdf": b"%PDF-1.4 no"})

    def both(run, *arguments, **options):
        local = run(main, "local", *arguments, **options)
        commits = len(main.log())
        with monkeypatch.context() as patch:
            patch.delattr("corrie.models.Embedder.embed_passages")  # not in this process
            spread = run(main, "spread", *arguments, ray=HEAD, **options)
        assert len(main.log()) == commits + 1
        assert replace(spread, commit="") == replace(local, commit="")
        assert index(lake, "spread") == index(lake, "local")
        return spread

    first = both(sync, folder, **OPEN)
    assert (first.added, first.embedded, first.failed[0].path) == (30, 60, "broken.pdf")
    write(
        folder,
        {"3.md": handbook(4)["3.md"] + " It has changed, and now takes many more tokens." * 2},
    )
    second = both(sync, folder, **OPEN)
    assert (second.updated, second.embedded, second.reused) == (1, 1, 1)
    assert both(rebuild, chunk_tokens=16).embedded > 0


@pytest.mark.parametrize("kind", ["folder", "bucket", "query"])
def test_pack_gives_the_shards_of_a_local_run(sent, lake, server, tmp_path, kind):
    dice = random.Random(0)
    files = {f"{n % 3}/a b+{n}%.bin": dice.randbytes(5000) for n in range(60)}
    main, source = lake.branch(), {"source": write(tmp_path, files)}
    if kind == "bucket":
        root = lake._connection.storage.root
        for path, content in files.items():
            root.put(f"raw/{path}", content)
        source = {"source": root.uri("raw")}
    elif kind == "query":
        main.import_table("t", pa.table({"key": list(files), "data": list(files.values())}))
        main, source = server.connect("wim", "writer").branch(), {"query": "from t"}
    main.pack("local", shard_bytes=50_000, **source)
    commits = len(main.log())
    assert main.pack("spread", shard_bytes=50_000, ray=HEAD, **source).written == 60
    assert len(main.log()) == commits + 1
    assert shards(lake, "spread") == shards(lake, "local")
    assert len(shards(lake, "spread")[1]) > 5
    assert main.pack("spread", shard_bytes=50_000, ray=HEAD, **source).written == 0
    assert lake.fsck().ok


def test_tokenising_gives_the_tokens_of_a_local_run(sent, lake, monkeypatch):
    from tokenizers import Tokenizer, models, pre_tokenizers

    monkeypatch.setattr("corrie.training.tokens.documents.CHUNK_BYTES", 500)
    tokenizer = Tokenizer(models.WordLevel({str(n): n for n in range(100)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    main, rows = lake.branch(), pa.table({"text": [f"{n} " * n for n in range(1, 100)]})
    for name, ray in (("local", None), ("spread", HEAD)):
        packed = main.pack(name, rows, tokenizer=tokenizer, eos_token="0", ray=ray)
        assert packed.bytes == 2 * (sum(range(100)) + 99)
    assert main.dataset("spread").index() == main.dataset("local").index()


def test_feature_function_runs_on_both_nodes_in_order_though_a_worker_is_killed(sent, lake):
    import ray

    @ray.remote(num_cpus=0)
    class Once:
        fired = False

        def fire(self):
            fired, self.fired = self.fired, True
            return not fired

    main, once, catalog = lake.branch(), Once.remote(), lake._connection.settings.home
    main.import_table("t", pa.table({"n": range(2000)}))

    def square(batch):
        assert not catalog.exists()
        if batch["n"][0].as_py() == 700 and ray.get(once.fire.remote()):
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.1)
        node = [ray.get_runtime_context().get_node_id()] * len(batch)
        return {"square": pc.multiply(batch["n"], batch["n"]), "node": node}

    main.table("t").add_columns(square, batch_size=100, ray=HEAD)
    rows = main.table("t").to_arrow().to_pydict()
    assert not ray.get(once.fire.remote())
    assert (rows["n"], rows["square"]) == ([*range(2000)], [n * n for n in range(2000)])
    assert len(set(rows["node"])) == 2
    assert len(main.log()) == 3


def test_a_failing_function_commits_nothing(nodes, lake, monkeypatch):
    main, lock = lake.branch(), threading.Lock()
    main.import_table("t", pa.table({"n": range(10)}))
    monkeypatch.setattr("corrie.executors.cluster._RETRIES", 0)
    for function, kind, message in (
        (lambda batch: {"x": [1 // batch["n"][0].as_py()]}, ZeroDivisionError, "by zero"),
        (lambda batch: {"x": [1]}, corrie.InvalidInputError, "one value for each row"),
        (lambda batch: __import__("absent"), corrie.InvalidInputError, "has no module absent"),
        (lambda batch: lock, corrie.InvalidInputError, "cannot be sent to Ray"),
        (lambda batch: os._exit(1), corrie.UnavailableError, "nothing was committed"),
    ):
        with pytest.raises(kind, match=message):
            main.table("t").add_columns(function, ray="auto")
    monkeypatch.setattr("importlib.metadata.version", lambda _: "0.0.1")
    with pytest.raises(corrie.InvalidInputError, match="Install the same"):
        main.table("t").add_columns(lambda batch: {"x": batch["n"]}, ray="auto")
    assert len(main.log()) == 2


def test_table_opens_as_a_ray_dataset_that_stays_at_its_commit(sent, lake):
    main = lake.branch()
    main.import_table("trips", pa.table({"n": range(50), "s": [{"a": n} for n in range(50)]}))
    delete_outside(main, 0, 10)
    main.table("trips").rename_column("n", "id")
    main.import_table(
        "trips", pa.table({"id": [50], "more": ["x"]}), mode="append", add_columns=True
    )
    table = (work := main.fork("work")).table("trips")
    choices = [{}, {"columns": ["more", "s"], "filter": "id % 5 = 0"}, {"filter": "id < 0"}]
    expected = [table.to_arrow(**choice) for choice in choices]
    assert list(map(len, expected)) == [50, 10, 0]
    datasets = [table.to_ray(**choice) for choice in choices]
    table.delete("true")
    work.delete()
    lake.expire(days=0)
    lake.gc(grace=0)
    for dataset, rows in zip(datasets, expected, strict=True):
        sent(dataset._logical_plan)
        assert dataset.schema().base_schema == rows.schema
        assert sorted(map(repr, dataset.take_all())) == sorted(map(repr, rows.to_pylist()))


def test_dataset_view_opens_as_a_ray_dataset_and_damage_is_noticed(sent, lake):
    main = lake.branch()
    rows = {"key": [f"k{n}" for n in range(40)], "label": [n % 4 for n in range(40)]}
    rows |= {"image": [b"%d" % n for n in range(40)], "note": [None, b"odd"] * 20}
    main.pack("d", pa.table(rows), shard_bytes=30_000)
    view = main.dataset("d").filter(labels=[1, 2]).to_ray()
    sent(view._logical_plan)
    wanted = [row for row in pa.table(rows).to_pylist() if row["label"] in (1, 2)]
    assert sorted(view.take_all(), key=lambda row: int(row["image"])) == wanted
    root, shard = lake._connection.storage.root, main.dataset("d")._manifest.shards[0]
    root.put(shard.key, bytes(shard.size))
    with pytest.raises(corrie.CorruptDataError, match="does not match its checksum"):
        view.take_all()


def test_lent_keys_read_one_table_and_are_renewed_until_the_grant_goes(sent, lake, server):
    from ray.cloudpickle import dumps

    from corrie.executors import worker_credentials

    main, ada = lake.branch(), server.connect("ada")
    for name in ("open", "secret"):
        main.import_table(name, pa.table({"n": [1]}))
    lake.access.grant("table", "secret", "group:finance")
    with pytest.raises(corrie.NotFoundError):
        ada.ref().table("secret").to_ray()
    table, stores_lent = ada.ref().table("open"), []
    with pytest.MonkeyPatch.context() as patch:
        lend = worker_credentials.lend
        patch.setattr(
            worker_credentials, "lend", lambda s: stores_lent.append(lend(s)) or stores_lent[-1]
        )
        dataset = table.to_ray()
    [store] = stores_lent
    assert ada._connection.settings.token.encode() not in dumps(dataset._logical_plan)
    locations = [store.key(main.table(name).metadata_location) for name in ("open", "secret")]

    def on_a_worker(_):
        stores._RENEW_WITH_SECONDS_LEFT, before = 3600, stores._RENEW_WITH_SECONDS_LEFT
        try:
            store.get(locations[0])
            with pytest.raises(corrie.AccessDeniedError):
                store.get(locations[1])
            with pytest.raises(corrie.AccessDeniedError):
                store.put(locations[0], b"")
            return store.credentials.access_key
        finally:
            stores._RENEW_WITH_SECONDS_LEFT = before

    def newest_key():
        worker_credentials._renewer(worker_credentials._job()).renew()
        return next(Cluster(HEAD).map(on_a_worker, [0]))[1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stores, "_RENEW_WITH_SECONDS_LEFT", 3600)  # all keys are about to end
        first = newest_key()
        assert newest_key() != first
        lake.access.grant("table", "open", "group:finance")
        last = newest_key()
        assert newest_key() == last


def test_a_loan_ends_some_time_after_its_ray_dataset_is_let_go(nodes, lake, monkeypatch):
    from corrie.executors import worker_credentials

    def count():
        gc.collect()
        renewer.renew()
        return len(renewer._stores)

    monkeypatch.setattr(worker_credentials, "_SECONDS_AFTER_RELEASE", 0)
    lake.branch().import_table("t", pa.table({"n": [1]}))
    renewer = worker_credentials._renewer(worker_credentials._job())
    before, derived = count(), lake.ref().table("t").to_ray().limit(1)
    assert count() == before + 1
    del derived
    assert count() == before


def test_loader_takes_its_rank_from_ray_train(nodes, lake, server):
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    lake.branch().pack("d", pa.table({"key": [*map(str, range(64))], "data": [b"x"] * 64}))
    url, token, commit = server.url, server.token("trainer", "writer"), lake.ref().commit

    def train():
        import ray.train

        with corrie.connect(url, token=token) as lake:
            loader = lake.ref(commit).dataset("d").loader(4, seed=1)
            keys = pa.table({"key": [key for batch in loader for key in batch["key"]]})
            lake.branch().import_table(f"rank{ray.train.get_context().get_world_rank()}", keys)

    results = RunConfig(storage_path=str(nodes.home / "results"))
    TorchTrainer(train, scaling_config=ScalingConfig(num_workers=2), run_config=results).fit()
    dataset = lake.ref().dataset("d")
    for rank in (0, 1):
        share = dataset.loader(4, seed=1, rank=rank, world_size=2)
        read = lake.ref().table(f"rank{rank}").to_arrow()["key"].to_pylist()
        assert read == [key for batch in share for key in batch["key"]]
        assert len(read) == 32


def test_sync_outlives_a_node_that_is_killed_while_it_parses(nodes, lake, tmp_path):
    """Last, since it leaves one node."""
    long = "".join(f"\n\n## Part {n}\n\nThis is part {n} of the rule." for n in range(20))
    folder = write(tmp_path, {path: text + long for path, text in handbook(32).items()})
    stage, alive = Stager._keep, []

    def kill_midway(self, *arguments):
        # Its worker may have to start first.
        if len(alive) >= 7 and nodes.second.runs("parser_process"):
            nodes.second.kill()
        alive.append(nodes.second.poll() is None)
        return stage(self, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stager, "_keep", kill_midway)
        result = sync(lake.branch(), "spread", folder, language="en", ray=HEAD, **OPEN)
    assert alive.count(False) > 2
    assert (result.added, result.failed, len(lake.ref().log())) == (32, (), 2)
    sync(lake.branch(), "local", folder, **OPEN)
    assert index(lake, "spread") == index(lake, "local")
