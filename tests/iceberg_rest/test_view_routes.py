"""Views through the catalog: pyiceberg for what it offers, and plain requests for the rest."""

import pytest
from pyiceberg import exceptions
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField
from pyiceberg.view.metadata import ViewVersion

import corrie
from corrie.ref import checkout_of
from corrie.views.edits import create_view

IDS = Schema(NestedField(1, "id", LongType()))


def version(sql, dialect="duckdb", namespace=("default",)):
    query = {"type": "sql", "sql": sql, "dialect": dialect}
    return {"schema-id": -1, "representations": [query], "default-namespace": namespace}


def test_pyiceberg_reads_a_view_with_the_columns_that_it_has_now(server, catalog, work):
    create_view(checkout_of(work), "sales.dear", "from trips where fare > 5")
    work.table("trips").add_columns({"twice": "fare * 2"})
    rest = catalog()
    assert rest.list_views("sales") == [("sales", "dear")]
    assert (rest.list_tables("sales"), catalog("main").list_views("default")) == ([], [])
    view = rest.load_view("sales.dear")
    assert view.sql_for("duckdb").sql == "from trips where fare > 5"
    assert view.current_version().default_namespace == ("default",)
    columns = [(field.name, str(field.field_type)) for field in view.schema().fields]
    assert columns == [("id", "long"), ("fare", "double"), ("twice", "double")]
    with pytest.raises(exceptions.NamespaceNotEmptyError):
        rest.drop_namespace("sales")

    server.lake.access.grant("table", "trips", "group:hr")
    with pytest.raises(exceptions.BadRequestError, match="no table 'trips'"):
        rest.load_view("sales.dear")
    rest.drop_view("sales.dear")
    assert not rest.view_exists("sales.dear")
    with pytest.raises(exceptions.NoSuchViewError):
        rest.load_view("sales.dear")


def test_pyiceberg_creates_views_and_corrie_reads_those_in_its_dialect(catalog, work):
    work.import_table("sales.trips", {"id": [9]})
    rest = catalog()

    def create(name, *arguments, **options):
        return rest.create_view(name, IDS, ViewVersion(**version(*arguments)), **options)

    made = create(
        "default.ids", "select id from trips;", "DuckDB", ["sales"], properties={"k": "v"}
    )
    assert (made.schema(), made.properties) == (IDS, {"k": "v"})
    assert work.sql("from ids").to_pydict() == {"id": [9]}

    create("default.theirs", "select `id` from trips", "spark")
    assert rest.load_view("default.theirs").sql_for("spark").sql == "select `id` from trips"
    with pytest.raises(corrie.InvalidInputError, match="in the SQL of spark"):
        work.sql("from theirs")

    for taken in ("default.ids", "default.trips"):
        with pytest.raises(exceptions.ViewAlreadyExistsError):
            create(taken, "select 1 as id")
    with pytest.raises(exceptions.TableAlreadyExistsError):
        rest.create_table("default.ids", IDS)
    with pytest.raises(exceptions.BadRequestError, match="gives the columns fare"):
        create("default.wrong", "select fare from trips")


def test_a_view_is_replaced_and_renamed(server, work):
    create_view(checkout_of(work), "ids", "select id from trips")
    client, url = server.client("ada", "writer"), "/iceberg/v1/work/namespaces/default/views/ids"
    uuid = client.get(url).json()["metadata"]["view-uuid"]

    def commit(*updates, uuid=uuid):
        requirement = {"type": "assert-view-uuid", "uuid": uuid}
        return client.post(url, json={"requirements": [requirement], "updates": updates})

    new = version("select 7 as id") | {"schema-id": 0, "version-id": 2}
    reply = commit(
        {"action": "add-view-version", "view-version": new},
        {"action": "set-current-view-version", "view-version-id": -1},
        {"action": "set-properties", "updates": {"a": "1", "b": "2"}},
        {"action": "remove-properties", "removals": ["a"]},
    )
    assert reply.json()["metadata"]["properties"] == {"b": "2"}
    assert commit(uuid="another").status_code == 409
    assert commit({"action": "add-view-version"}).status_code == 400
    assert commit({"action": "set-current-view-version", "view-version-id": 5}).status_code == 400

    def rename(new):
        ends = ({"namespace": ["default"], "name": name} for name in ("ids", new))
        body = dict(zip(("source", "destination"), ends, strict=True))
        return client.post("/iceberg/v1/work/views/rename", json=body).status_code

    assert (rename("trips"), rename("seven")) == (409, 204)
    assert work.sql("from seven").to_pydict() == {"id": [7]}
