"""What the storage credentials of each caller can do on a real MinIO."""

import pickle
from dataclasses import replace

import pyarrow as pa
import pytest
from minio import MinioAdmin
from minio.credentials import StaticProvider
from minio.error import MinioAdminException

import corrie
from corrie import AccessDeniedError
from corrie.catalog.model import Change
from corrie.storage.store import Store
from corrie.training.shards.manifest import read_manifest


@pytest.fixture
def tables(lake):
    for name in ("trips", "pay"):
        lake.branch().import_table(name, pa.table({"n": [1, 2]}))
    lake.access.grant("table", "pay", "group:finance")
    return {entry.name: entry for entry in lake._catalog.state("main").entries}


def key_of(lake, entry):
    return lake._connection.storage.root.key(entry.location)


def test_read_credentials_reach_one_table_and_change_nothing(server, tables):
    own, other = (key_of(server.lake, tables[name]) for name in ("trips", "pay"))
    store = server.connect()._connection.storage.reader(tables["trips"])

    assert store.get(own)
    assert own in [found.key for found in store.list(store.prefix)]
    for forbidden in (
        lambda: store.get(other),
        lambda: list(store.list("")),
        lambda: list(store.list("tables/")),
        lambda: store.put(f"{store.prefix}new", b"x"),
    ):
        with pytest.raises(AccessDeniedError):
            forbidden()


def test_write_credentials_add_under_one_fresh_prefix_and_cannot_delete(server, tables):
    committed = key_of(server.lake, tables["trips"])
    storage = server.connect("bob", "writer")._connection.storage
    store, another = (storage.writer("table", "trips", tables["trips"].id) for _ in range(2))

    store.put(f"{store.prefix}new", b"x")
    for key in (committed, f"{another.prefix}new", "corpora/new"):
        with pytest.raises(AccessDeniedError):
            store.put(key, b"x")
    for key in (committed, f"{store.prefix}new"):
        with pytest.raises(corrie.CorrieError):
            store.delete([key])
        assert store.get(key)


def test_credentials_cannot_make_wider_ones(server, tables, store_name):
    if store_name != "minio":
        pytest.skip("service accounts are MinIO's")
    keys = server.connect()._connection.storage.reader(tables["trips"]).credentials
    admin = MinioAdmin(
        endpoint=keys.endpoint.removeprefix("http://"),
        credentials=StaticProvider(keys.access_key, keys.secret_key, keys.session_token),
        secure=False,
    )
    with pytest.raises(MinioAdminException, match="AccessDenied"):
        admin.add_service_account()


def test_no_credentials_without_the_right(server, tables):
    pay = tables["pay"]
    reader, writer = (server.connect("bob", r)._connection.storage for r in ("reader", "writer"))
    admin = server.connect("root", "admin")._connection.storage
    for forbidden in (
        lambda: reader.reader(pay),
        lambda: reader.writer("table", "trips", tables["trips"].id),
        lambda: writer.writer("table", "alias", pay.id),
        lambda: admin.vendor.read("corpus", pay.id),
    ):
        with pytest.raises(AccessDeniedError):
            forbidden()
    with pytest.raises(corrie.InvalidInputError):
        writer.writer("table", "all", "*")
    assert server.connect("ada", groups=["finance"]).ref().table("pay").to_arrow().num_rows == 2


def test_closed_table_cannot_be_committed_under_another_name(server, tables):
    bob = server.connect("bob", "writer")
    assert bob.ref().tables() == ["trips"]
    alias = Change(None, replace(tables["pay"], name="mine"))
    with pytest.raises(AccessDeniedError):
        bob._catalog.commit("main", [alias], "Alias", "1")
    borrowed = Change(tables["trips"], replace(tables["trips"], location=tables["pay"].location))
    with pytest.raises((AccessDeniedError, corrie.InvalidInputError)):
        bob._catalog.commit("main", [borrowed], "Borrow", "2")
    assert len(bob.ref().log()) == 3


def test_merge_needs_the_right_to_write_what_it_changes(server, tables):
    lake, bob = server.lake, server.connect("bob", "writer")
    mine = bob.create_branch("mine")
    lake.create_branch("raise").import_table("pay", pa.table({"n": [3]}), mode="append")
    assert not bob.ref("raise").diff()
    with pytest.raises(AccessDeniedError, match="something that you may not read"):
        bob.branch("raise").merge()

    lake.branch("raise").merge()
    bob.branch("main").merge(into=mine)
    assert lake.ref("mine").table("pay").to_arrow().num_rows == 3


def test_revoking_the_last_grant_does_not_open_the_table(server, tables):
    server.lake.access.revoke("table", "pay", "group:finance")
    assert server.connect("ada", groups=["finance"]).ref().tables() == ["trips"]
    server.lake.access.reset_grants("table", "pay")
    assert server.connect("bob").ref().tables() == ["pay", "trips"]


def test_credentials_are_renewed_until_their_prefix_is_committed(server, tables):
    bob = server.connect("bob", "writer")
    store = bob._connection.storage.writer("table", "trips", tables["trips"].id)
    ending = replace(store.credentials, expires_at=1.0)
    renewed = pickle.loads(pickle.dumps(Store(ending, store.prefix, store._renew)))
    renewed.put(f"{store.prefix}new", b"x")
    assert renewed.credentials.access_key != ending.access_key

    bob.branch().import_table("trips", pa.table({"n": [3]}), mode="append")
    written = key_of(server.lake, bob._catalog.state("main").require("table", "trips"))
    with pytest.raises(AccessDeniedError, match="committed"):
        bob._connection.storage.vendor.renew("/".join(written.split("/")[:3]) + "/")


def test_run_belongs_to_its_first_writer(server):
    ada, bob = (server.connect(name, "writer")._connection.storage for name in ("ada", "bob"))
    store = ada.writer("run", "cnn", "cnn")
    store.put(f"{store.prefix}weights", b"x")
    with pytest.raises(AccessDeniedError, match="another caller's"):
        bob.run("cnn")
    with pytest.raises(AccessDeniedError):
        bob.vendor.discard("cnn", store.prefix)
    ada.vendor.discard("cnn", store.prefix)
    assert list(ada.run("cnn").list("runs/cnn/")) == []


def test_a_shard_committed_under_another_writes_manifest_is_closed_too(server):
    server.lake.branch().pack("notes", pa.table({"text": ["a"]}))
    connection = server.connect("bob", "writer")._connection
    entry = connection.catalog.state("main").require("dataset", "notes")
    shards, other = (connection.storage.writer("dataset", "notes", entry.id) for _ in range(2))
    manifest = read_manifest(other, entry)
    [shard] = manifest.shards
    shards.put(key := f"{shards.prefix}shard.tar", other.get(shard.key))
    moved = replace(manifest, shards=(replace(shard, key=key),))
    other.put(key := f"{other.prefix}manifest.json", moved.encode())
    change = Change(entry, replace(entry, location=other.uri(key)))
    connection.catalog.commit("main", [change], "Move a shard", "0" * 32)
    with pytest.raises(AccessDeniedError, match="committed"):
        connection.storage.vendor.renew(shards.prefix)


def test_only_a_datasets_writers_edit_it(server):
    main = server.lake.branch()
    main.pack("pay", pa.table({"key": ["a", "b"], "label": ["x", "y"], "text": ["a", "b"]}))
    server.lake.access.grant("dataset", "pay", "group:staff")
    commit = main.commit
    for role in ("reader", "writer"):
        theirs = server.connect(role, role, ("staff",)).branch()
        assert theirs.dataset("pay")["a"]["text"] == b"a"
        for edit, arguments in (
            (theirs.relabel, [{"a": "y"}]),
            (theirs.remove_samples, [["a"]]),
            (theirs.compact_dataset, []),
        ):
            with pytest.raises(AccessDeniedError):
                edit("pay", *arguments)
    assert main.commit == commit
