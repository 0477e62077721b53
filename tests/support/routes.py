"""Every route that the service has, read from the service, each with a body that fits."""

import re

SHORT = {
    "TABLE": "NAMESPACE/tables/{table}",
    "VIEW": "NAMESPACE/views/{view}",
    "NAMESPACE": "ICEBERG/namespaces/{namespace}",
    "ICEBERG": "/iceberg/v1/{prefix}",
    "CORPUS": "/v1/corpora/{corpus}",
}


def spelled_out(route):
    for short, long in SHORT.items():
        route = route.replace(short, long)
    return route if " " in route else f"POST /v1/rpc/{route.replace('.', '/')}"


def url_of(route, values):
    return re.sub(r"\{(.*?)\}", lambda found: values.get(found[1], "x"), route.split()[1])


class Routes:
    """The Iceberg catalog lists its own; the others are in the OpenAPI document."""

    def __init__(self, client):
        self._document = client.get("/openapi.json").json()
        self._operations = {
            f"{method.upper()} {path}": operation
            for path, methods in self._document["paths"].items()
            for method, operation in methods.items()
        }
        iceberg = client.get("/iceberg/v1/config").json()["endpoints"]
        self.names = [*self._operations, *(route.replace(" ", " /iceberg") for route in iceberg)]

    def query(self, route, values):
        parameters = self._operations.get(route, {}).get("parameters", ())
        names = (parameter["name"] for parameter in parameters if parameter["in"] == "query")
        return {name: values[name] for name in names if values.get(name) is not None}

    def body(self, route, values):
        """The least that fits, and whatever else `values` has a value for."""
        if route.endswith("/properties"):
            return {"updates": {"owner": "x"}}
        if route not in self._operations:
            return _iceberg_body(values) if route.startswith("POST") else None
        content = self._operations[route].get("requestBody", {}).get("content", {})
        json = content.get("application/json")
        return json and self._example("", json["schema"], values)

    def _example(self, name, schema, values):
        if "$ref" in schema:
            schema = self._document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if "anyOf" in schema:
            return self._example(name, schema["anyOf"][0], values)
        choices = schema.get("enum")
        if name in values and (not choices or values[name] in choices):
            return values[name]
        if choices:
            return choices[0]
        if schema.get("type") == "object":
            wanted = {*schema.get("required", ()), *values}
            fields = schema.get("properties", {}).items()
            return {
                key: self._example(key, field, values) for key, field in fields if key in wanted
            }
        if schema.get("type") == "array":
            return [self._example(name, schema["items"], values)] * schema.get("minItems", 0)
        return {"integer": 1, "number": 86400, "boolean": False}.get(schema.get("type"), "x")


def _iceberg_body(values):
    table = {"namespace": [values["namespace"]], "name": values["table"]}
    column = {"id": 1, "name": "n", "type": "long", "required": False}
    change = {"identifier": table, "requirements": [], "updates": []}
    query = {"type": "sql", "dialect": "duckdb", "sql": "select 1 as n"}
    return {
        "namespace": ["new"],
        "name": "new",
        "view-version": {"schema-id": 0, "representations": [query], "default-namespace": []},
        "schema": {"type": "struct", "fields": [column]},
        "requirements": [],
        "updates": [],
        "source": table | {"name": values.get("renamed", values["table"])},
        "destination": table | {"name": "u"},
        "table-changes": [change],
    }
