"""Requests with one part changed: each is refused, or leaves a table that Corrie can use."""

import copy
import itertools
import json

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from support.fuzz import cases

FIELDS = [
    {"id": 1, "name": "id", "type": "long", "required": False},
    {"id": 2, "name": "fare", "type": "double", "required": False},
]
SCHEMA = {"type": "struct", "schema-id": 7, "fields": FIELDS, "identifier-field-ids": []}
SPEC = {
    "spec-id": 1,
    "fields": [{"source-id": 1, "field-id": 1000, "name": "p", "transform": "bucket[2]"}],
}
SORTED = {"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-last"}
ORDER = {"order-id": 1, "fields": [SORTED]}
PROPERTIES = {
    "write.parquet.compression-codec": "zstd",
    "write.target-file-size-bytes": "1000",
    "write.metadata.metrics.default": "counts",
    "schema.name-mapping.default": "[]",
    "corrie.lineage": "{}",
}
UPDATES = [
    [{"action": "add-schema", "schema": SCHEMA}, {"action": "set-current-schema", "schema-id": -1}],
    [{"action": "add-spec", "spec": SPEC}, {"action": "set-default-spec", "spec-id": -1}],
    [
        {"action": "add-sort-order", "sort-order": ORDER},
        {"action": "set-default-sort-order", "sort-order-id": -1},
    ],
    [{"action": "set-properties", "updates": PROPERTIES}],
    [{"action": "remove-partition-specs", "spec-ids": [1]}],
    [{"action": "set-snapshot-ref", "ref-name": "v", "type": "tag", "snapshot-id": 1}],
]
TABLES = "namespaces/default/tables"
NEW = {"name": "new", "schema": SCHEMA, "partition-spec": SPEC, "write-order": ORDER}
NAMES = [{"namespace": ["default"], "name": name} for name in ("trips", "other")]
REQUESTS = [
    *((f"{TABLES}/trips", {"requirements": [], "updates": updates}) for updates in UPDATES),
    (TABLES, NEW),
    (TABLES, NEW | {"properties": PROPERTIES}),
    ("namespaces", {"namespace": ["sales"], "properties": {"k": "v"}}),
    ("tables/rename", dict(zip(["source", "destination"], NAMES, strict=True))),
]
ODD = [None, True, [], {}, -1, 0, 1, 2, 2**31, 2**63, 1.5, "", "x", "FARE", "\0", "\ud800"]
ODD += ["string", "uuid", "timestamp_ns", "unknown", "fixed[0]", "decimal(39, 2)", "decimal(2, 3)"]
ODD += ["void", "day", "bucket[0]", "truncate[99999999999]", {"type": "struct", "fields": []}]
ODD += [{"type": "list", "element-id": 1, "element": "int", "element-required": True}]


def places(node):
    """Each list or object in a JSON value, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


_numbers = itertools.count()


def test_a_changed_request_is_refused_or_leaves_tables_that_work(server, main):
    client = server.client("ada", "writer")

    @cases(50)
    @given(st.sampled_from(REQUESTS), st.sampled_from(ODD), st.data())
    def attempt(request, value, data):
        path, body = copy.deepcopy(request)
        found = list(places(body))
        node, key = found[data.draw(st.sampled_from(range(len(found))))]
        node[key] = value
        branch = main.fork(f"try{next(_numbers)}")
        url, headers = f"/iceberg/v1/{branch.name}/{path}", {"Content-Type": "application/json"}
        reply = client.post(url, content=json.dumps(body), headers=headers)
        assert reply.status_code < 500, (body, reply.text)
        if reply.is_error:
            assert branch.commit == main.commit, body
            return
        for name in branch.tables():
            rows = branch.table(name).to_arrow()
            assert len(rows) == (3 if name == "trips" or "rename" in path else 0), body
            if all(field.nullable for field in rows.schema):
                nulls = pa.Table.from_pylist([{}], rows.schema)
                assert branch.import_table(name, nulls, mode="append").rows == 1, body

    attempt()
