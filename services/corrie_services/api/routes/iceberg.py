"""The Iceberg REST catalog. A client's `warehouse` is the ref, and becomes its `prefix`.

Apache Iceberg's own OpenAPI document describes these routes, so Corrie's lists only the first.
"""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Response
from fastapi.routing import APIRoute

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.errors import NotFoundError
from corrie_services.api.auth import Caller
from corrie_services.iceberg_rest import errors, messages, namespaces, tables, vending, views

Json = dict[str, Any]

router = APIRouter(prefix="/iceberg", tags=["iceberg"])
_catalog = APIRouter(prefix="/v1/{prefix}", include_in_schema=False)
_NAMESPACE = "/namespaces/{namespace}"
_TABLE = _NAMESPACE + "/tables/{table}"
_VIEW = _NAMESPACE + "/views/{view}"
_EMPTY: Json = {"status_code": 204, "response_class": Response}


def _checkout(prefix: str, caller: Caller) -> Checkout:
    # A prefix is one segment of a path, and no ref's name has a tilde.
    ref = prefix.replace("~", "/")
    try:
        caller.catalog.resolve(ref)
    except NotFoundError as error:
        raise errors.NoSuchWarehouseException(f"The warehouse is a ref. {error}") from error
    return Checkout(caller, ref)


Ref = Annotated[Checkout, Depends(_checkout)]
Delegation = Annotated[str, Header(alias="X-Iceberg-Access-Delegation")]


@router.get("/v1/config")
def configure(caller: Caller, warehouse: str = "") -> Json:
    """Where an Iceberg client starts. `warehouse` is a branch, a tag or a commit."""
    prefix = vending.path_segment(_checkout(warehouse or MAIN, caller).ref)
    routes = [route for route in _catalog.routes if isinstance(route, APIRoute)]
    return {
        "defaults": {},
        "overrides": {"prefix": prefix},
        "endpoints": [f"{verb} {route.path}" for route in routes for verb in route.methods or ()],
    }


@_catalog.get("/namespaces")
def list_namespaces(ref: Ref, parent: str = "") -> Json:
    if parent:
        namespaces.require(ref.state(), parent)
        return {"namespaces": []}
    return {"namespaces": [[name] for name in namespaces.names(ref.state())]}


@_catalog.post("/namespaces")
def create_namespace(ref: Ref, body: Json) -> Json:
    request = messages.CreateNamespace.parse(body)
    properties = request.properties or {}
    name = namespaces.create(ref, request.namespace, properties)
    return {"namespace": [name], "properties": properties}


@_catalog.get(_NAMESPACE)
def load_namespace(ref: Ref, namespace: str) -> Json:
    return {"namespace": [namespace], "properties": namespaces.describe(ref, namespace)}


@_catalog.head(_NAMESPACE, **_EMPTY)
def namespace_exists(ref: Ref, namespace: str) -> None:
    namespaces.require(ref.state(), namespace)


@_catalog.delete(_NAMESPACE, **_EMPTY)
def drop_namespace(ref: Ref, namespace: str) -> None:
    namespaces.drop(ref, namespace)


@_catalog.post(_NAMESPACE + "/properties")
def update_namespace(ref: Ref, namespace: str, body: Json) -> Json:
    return namespaces.update(ref, namespace, messages.UpdateNamespace.parse(body))


@_catalog.get(_NAMESPACE + "/tables")
def list_tables(ref: Ref, namespace: str) -> Json:
    return _identifiers(ref, namespace, "table")


@_catalog.post(_NAMESPACE + "/tables")
def create_table(ref: Ref, namespace: str, body: Json, keys: Delegation = "") -> Json:
    return vending.guarded(tables.create(ref, namespace, messages.CreateTable.parse(body)), keys)


@_catalog.get(_TABLE)
def load_table(ref: Ref, namespace: str, table: str, keys: Delegation = "") -> Json:
    return vending.guarded(tables.load(ref, (namespace, table)), keys)


@_catalog.head(_TABLE, **_EMPTY)
def table_exists(ref: Ref, namespace: str, table: str) -> None:
    tables.find(ref.state(), (namespace, table))


@_catalog.post(_TABLE)
def commit_table(ref: Ref, namespace: str, table: str, body: Json, keys: Delegation = "") -> Json:
    [reply] = tables.commit(ref, [((namespace, table), messages.CommitTable.parse(body))])
    return vending.guarded(reply, keys)


@_catalog.delete(_TABLE, **_EMPTY)
def drop_table(ref: Ref, namespace: str, table: str) -> None:
    tables.drop(ref, (namespace, table))


@_catalog.get(_TABLE + "/credentials")
def load_credentials(ref: Ref, namespace: str, table: str, staged: str = "") -> Json:
    return tables.credentials(ref, (namespace, table), staged)


@_catalog.post(_TABLE + "/metrics", **_EMPTY)
def report_metrics(ref: Ref) -> None:
    """Java's client reports each scan and commit, even of a staged table. None is kept."""


@_catalog.post("/tables/rename", **_EMPTY)
def rename_table(ref: Ref, body: Json) -> None:
    tables.rename(ref, messages.Rename.parse(body))


@_catalog.post("/transactions/commit", **_EMPTY)
def commit_transaction(ref: Ref, body: Json) -> None:
    changes = messages.CommitTransaction.parse(body).table_changes
    tables.commit(ref, [(change.identifier.parts, change) for change in changes])


@_catalog.get(_NAMESPACE + "/views")
def list_views(ref: Ref, namespace: str) -> Json:
    return _identifiers(ref, namespace, "view")


@_catalog.post(_NAMESPACE + "/views")
def create_view(ref: Ref, namespace: str, body: Json) -> Json:
    return views.create(ref, namespace, messages.CreateView.parse(body))


@_catalog.get(_VIEW)
def load_view(ref: Ref, namespace: str, view: str) -> Json:
    return views.load(ref, (namespace, view))


@_catalog.head(_VIEW, **_EMPTY)
def view_exists(ref: Ref, namespace: str, view: str) -> None:
    views.find(ref.state(), (namespace, view))


@_catalog.post(_VIEW)
def replace_view(ref: Ref, namespace: str, view: str, body: Json) -> Json:
    return views.commit(ref, (namespace, view), messages.CommitView.parse(body))


@_catalog.delete(_VIEW, **_EMPTY)
def drop_view(ref: Ref, namespace: str, view: str) -> None:
    views.drop(ref, (namespace, view))


@_catalog.post("/views/rename", **_EMPTY)
def rename_view(ref: Ref, body: Json) -> None:
    views.rename(ref, messages.Rename.parse(body))


def _identifiers(ref: Checkout, namespace: str, kind: str) -> Json:
    names = namespaces.contents(ref.state(), namespace, kind)
    return {"identifiers": [{"namespace": [namespace], "name": name} for name in names]}


router.include_router(_catalog)
