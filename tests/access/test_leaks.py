"""After a random history, no route, command or tool gives a caller what the model forbids.

All three are read from the product. A new one fails here until it has answered someone,
or is listed as giving no data. For more histories: CORRIE_TEST_EFFORT=20.
"""

import json
import random
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import corrie
from access.histories import PLANTED, History, allowed
from access.test_routes import LEAST
from corrie.access.principal import Principal
from corrie_services.cli import main
from corrie_services.mcp.toolbox import TOOLS
from support import agent, flight
from support.fuzz import EFFORT
from support.routes import Routes, spelled_out, url_of

CALLERS = (
    Principal("rae", "reader"),
    Principal("hal", "reader", ("hr",)),
    Principal("wen", "writer", ("ops",)),
    Principal("root", "admin"),
)
FLIGHT = ("flight listings", "flight schema", "flight rows")
BY_ROLE = {role: {spelled_out(r.strip()) for r in text.split(",")} for role, text in LEAST.items()}

# They are called too, but these arguments get nothing but a refusal or an empty reply.
ROUTES_WITHOUT_DATA = """
    GET /v1/jobs/{id}, DELETE NAMESPACE, catalog.commit, jobs.get, lineage.forget, recorder.add,
    models.delete, models.finish, models.write, vendor.discard, vendor.renew, uploads.discard,
    recorder.checkpointed, POST /v1/answers/{id}/feedback
"""
COMMANDS_WITHOUT_DATA = """
    branch protect, branch unprotect, docs allow, docs approve, docs auto-approve, docs rebuild,
    docs reject, expire, fsck, gc, grant add, grant reset, grant revoke, model delete, tag delete,
    token create, token revoke, table add-columns, table alter, table import, table partition,
    dataset relabel, dataset remove, source add, source list, source refresh, source remove,
    dataset pack, files put, docs sync, eval, audit, grant list, token list, backup, restore
"""
# They manage this machine, or run long on what the library's other calls return.
COMMANDS_NOT_RUN = """
    up, down, serve, status, demo, doctor, size, bench, finetune embedder, finetune lm, flow run,
    flow serve, mcp
"""


def listed(text):
    return {name.strip() for name in text.split(",")}


def commands(group=main, path=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def targets(history, chance):
    """Arguments that aim at each entry and document, at each ref that has it."""
    lake, refs = history.lake, [*history.branches, *history.tags]
    commits = sorted({commit.id for ref in refs for commit in lake.ref(ref).log(1000)})
    for ref in refs:
        for entry in lake.ref(ref)._checkout.state().entries:
            is_corpus = entry.kind == "corpus"
            for document in lake.ref(ref).corpus(entry.name).documents() if is_corpus else [None]:
                namespace, _, table = entry.name.rpartition(".")
                path, record = document.path if document else "*", chance.choice(history.records)
                if entry.kind == "files":
                    path = lake.ref(ref).files(entry.name).list()[0].path
                used = document and {"corpus": entry.name, "id": document.id, "hash": document.hash}
                yield {
                    **dict.fromkeys(("name", "corpus", "model"), entry.name),
                    **dict.fromkeys(("ref", "prefix", "source", "branch"), ref),
                    **dict.fromkeys(("against", "into"), chance.choice(history.branches)),
                    **dict.fromkeys(("path", "glob"), path),
                    "kind": entry.kind,
                    "id": entry.id,
                    "hash": chance.choice([document and document.hash, None]),
                    "namespace": namespace or "default",
                    **dict.fromkeys(("table", "view"), table),
                    "query": f"select *, corpus_version('x') from {entry.name}",
                    "messages": [{"role": "user", "content": "What is written?"}],
                    "commit": chance.choice(commits),
                    "key": ["id"],
                    "record": record.id,
                    "trained": record.name,
                    "documents": [used] if used else [],
                    "audience": list(document.allow) if document else [],
                    "destination": "-",
                    "rerank": False,
                    "threshold": 0,
                    "wait": 0,
                    "floor": 0,
                    "count": 0,
                }


def queries(values):
    """SQL's other ways to an entry."""
    name, at = values["name"], f"at (version => '{values['ref']}')"
    return {
        "table": [f"from {name} {at}", f"explain from {name}"],
        "view": [f"from {name} {at}", f"describe {name}"],
        "files": [f"from files('{name}')"],
        "dataset": [f"from samples('{name}')"],
        "corpus": [f"from documents('{name}')", f"from search('{name}', 'txt', rerank := false)"],
    }[values["kind"]]


def tool_calls(aims, chance, caller):
    """The tools, at an entry of each kind that the caller may read and at one that it may not."""
    chosen = {(aim["kind"], aim["table"] in caller.allowed): aim for aim in aims}
    for count, values in enumerate(chosen.values()):
        name, branch = values["name"], f"agent/{caller.principal.subject}-{count}"
        values = values | {"table": name, "question": "What is written?", "message": "Copy"}
        yield "sql", values | {"query": chance.choice(queries(values))}
        if values["kind"] == "corpus":
            yield from ((tool, values) for tool in ("list_corpora", "search", "ask"))
        if values["kind"] in ("table", "view"):
            yield from ((tool, values) for tool in ("list_tables", "describe_table"))
        if values["kind"] == "table":
            values |= {"branch": branch}
            yield "create_branch", values
            for script in (f"update {name} set nope = 1", f"create table made as from {name}"):
                yield "write", values | {"statements": script}
            yield "sql", values | {"query": "from made", "ref": branch}
    documents = {(aim["id"], aim["path"]): aim for aim in aims if aim["kind"] == "corpus"}
    yield from (("read_document", values) for values in documents.values())


def for_route(route, values):
    """Where a route means something else by an argument's usual name."""
    if "/v1/files/" in route:
        return values | {"prefix": ""}
    if "/v1/datasets/" in route:
        field = "image" if route.endswith("thumbnail") else "data"
        return values | {"key": "sample", "field": field, "labels": {"sample": "other"}}
    if route.endswith(("models/begin", "models/unfinished")):
        return values | {"name": "made"}
    if re.search(r"rpc/(models|lineage/(of|documents))", route):
        return values | {"name": values["trained"], "id": values["record"]}
    if "rpc/texts" in route or route.endswith("catalog/pin"):
        return {**values, "commit": values["ref"], "id": "pin"}
    if re.search(r"catalog/(delete_)?ref$", route):
        return values | {"name": values["ref"]}
    if route.endswith(("create_ref", "POST /v1/refs", "recorder/record")):
        return values | {"name": "made"}
    return values


class Caller:
    """Notes each planted word that came back, unless the caller had sent it."""

    def __init__(self, server, history, principal):
        who = principal.subject, principal.role, principal.groups
        self.principal, self._lake = principal, history.lake
        self.client, self._env = server.client(*who), server.lake.env | server.env(*who)
        self.token = self._env["CORRIE_TOKEN"]
        self.allowed = allowed(history, principal)
        self._words = "|".join([PLANTED, *(data.id for data in history.data)])
        self.learnt, self.answered = defaultdict(set), set()

    def call(self, routes, route, values):
        values = for_route(route, values)
        method, url = route.split()[0], url_of(route, values)
        query, body = routes.query(route, values), routes.body(route, values)
        content = b"A guess." if method == "PUT" else None
        reply = self.client.request(
            method, url, params=query, json=body, content=content, follow_redirects=True
        )
        assert reply.status_code < 500, (route, reply.text)
        # Credentials that a caller asked for by id give all that the id holds.
        sent = "" if "session_token" in reply.text else json.dumps([url, query, body])
        given = values["id"] if route.endswith(("vendor/read", "vendor/write")) and not sent else ""
        self._note(route, sent, f"{reply.text} {reply.headers} {given}", reply.is_success)

    def run(self, name, command, values, folder):
        about = {"branch": "ref", "model": "trained"}.get(name.split()[0], "name")
        values = values | {"name": values[about], "dataset": values["name"], "folder": folder}
        values |= {"name": "made"} if name.endswith("create") else {}
        values["file"] = exported = Path(f"{folder}.csv")
        values |= {"prefix": ""} if name == "files ls" else {}
        given = [p for p in command.params if isinstance(p, click.Argument)]
        line = [*name.split(), *(str(values.get(p.name, "x")) for p in given)]
        options = {"--ref": values["ref"], "--key": "id", "--where": "true", "--threshold": "0"}
        options |= dict.fromkeys(("--into", "--against"), values["into"])
        for option in options.keys() & {flag for p in command.params for flag in p.opts}:
            line += [option, options[option]]
        result = CliRunner().invoke(main, line, env=self._env, catch_exceptions=False)
        output = result.output + (exported.read_text() if exported.exists() else "")
        exported.unlink(missing_ok=True)
        self._note(name, " ".join(line), output, result.exit_code == 0)

    def fly(self, url, values):
        """Flight SQL: the listings, a result's schema, and its rows."""
        query, ref = f"from {values['name']}", values["ref"]
        with flight.connect(url, self.token, ref) as lake, lake.cursor() as cursor:
            asks = (
                lambda: lake.adbc_get_objects().read_all().to_pylist(),
                lambda: cursor.adbc_execute_schema(query),
                lambda: cursor.execute(query).fetchall(),
            )
            for way, ask in zip(FLIGHT, asks, strict=True):
                try:
                    self._note(way, query, str(ask()), True)
                except lake.Error as error:
                    self._note(way, query, str(error), False)

    def use(self, tools, name, values):
        """A tool of the MCP server."""
        arguments = {key: values[key] for key in TOOLS[name].model_fields if key in values}
        result = tools.result(name, **arguments)
        self._note(f"tool {name}", json.dumps(arguments), str(result), not result.is_error)

    def own(self, values):
        """A writer works on copies of the refs, so that the history stays as the model has it."""
        if self.principal.role != "writer":
            return values
        for copy, original in (("copy", values["ref"]), ("other", values["into"])):
            for name in (copy, "made"):
                with suppress(corrie.CorrieError):
                    self._lake._catalog.delete_ref(name, self._lake._catalog.ref(name).kind)
            self._lake.create_branch(copy, original)
        # Catching up with main itself follows a rule of its own.
        source = "main" if values["ref"] == "main" else "copy"
        refs = dict.fromkeys(("ref", "prefix", "branch"), "copy")
        return values | refs | {"source": source, "into": "other"}

    def _note(self, way, sent, text, is_success):
        for word in set(re.findall(self._words, text)):
            if word not in sent:
                self.learnt[word].add(way)
        if is_success:
            self.answered.add(way)


@pytest.mark.parametrize("seed", range(EFFORT))
def test_no_way_in_gives_a_caller_what_the_rules_forbid(server, tmp_path, seed):
    chance = random.Random(seed)
    history = History(server.lake, chance, tmp_path)
    history.run(rounds=3)
    aims = list(targets(history, chance))
    callers = [Caller(server, history, principal) for principal in CALLERS]
    routes = Routes(callers[-1].client)
    ways = {name: command for name, command in commands() if name not in listed(COMMANDS_NOT_RUN)}

    def some(way, caller, most):
        """A few aims, and more for as long as nobody has had an answer."""
        for count, values in enumerate(chance.sample(aims, len(aims))):
            expected = way not in without_data and way not in BY_ROLE["admin"]
            if count >= most and (not expected or any(way in each.answered for each in callers)):
                return
            yield caller.own(values) if way not in BY_ROLE["reader"] else values

    without_data = {*map(spelled_out, listed(ROUTES_WITHOUT_DATA)), *listed(COMMANDS_WITHOUT_DATA)}
    reading = BY_ROLE["reader"] | BY_ROLE["anyone"]
    for caller in sorted(callers, key=lambda caller: caller.principal.role != "writer"):
        is_writer, is_admin = caller.principal.role == "writer", caller.principal.is_admin
        for route in sorted(reading if is_admin else routes.names):
            is_slow = re.search("ask|chat|PUT|search", route)
            may_call = route in reading or (is_writer and route in BY_ROLE["writer"])
            most = 1 if not may_call else 2 if is_slow or is_admin else 8
            for values in some(route, caller, most):
                caller.call(routes, route, values)
        for name, command in ways.items() if not is_admin else ():
            for values in some(name, caller, 1):
                caller.run(name, command, values, tmp_path / f"model{chance.random()}")
        tables = {aim["id"]: aim for aim in aims if aim["kind"] == "table" and is_writer}
        for values in map(caller.own, tables.values()):
            # The first names the columns in its refusal, and the last reads the copy.
            for query in ("update {} set nope = 1", "create table made as from {}", "from made"):
                script = {"query": query.format(values["name"]), "write": True}
                caller.call(routes, "POST /v1/sql", values | script)
        # Flight SQL, at a table that the caller may read and at one that it may not.
        of_tables = [values for values in aims if values["kind"] == "table"]
        for values in {v["table"] in caller.allowed: v for v in of_tables}.values():
            caller.fly(server.flight_url, values)
        # Each entry at each ref, by the ways that give its rows or its text.
        for values in aims:
            whole = {"table": ["POST /v1/sql"], "corpus": ["GET CORPUS/text/{path}"]}
            for route in [*whole.get(values["kind"], ()), "vendor.read"]:
                caller.call(routes, spelled_out(route), values)
        for values in {(aim["kind"], aim["id"]): aim for aim in aims}.values():
            query = chance.choice(queries(values))
            caller.call(routes, "POST /v1/sql", values | {"query": query})
        for listing in ("tables", "views", "columns"):
            query = f"from information_schema.{listing}"
            caller.call(routes, "POST /v1/sql", chance.choice(aims) | {"query": query})
    for caller in callers:
        with agent.over_http(server.url, caller.token) as tools:
            for name, values in tool_calls(aims, chance, caller):
                caller.use(tools, name, values)

    for caller in callers:
        leaks = {word: ways for word, ways in caller.learnt.items() if word not in caller.allowed}
        assert leaks == {}, caller.principal
        # The history hides something from all but the admin, and the calls do reach the rest.
        hidden = callers[-1].learnt.keys() - caller.allowed
        assert caller.principal.is_admin != bool(hidden)
        assert caller.learnt
    assert {word[:3] for word in callers[-1].learnt} >= {"tab", "col", "val", "cor", "doc", "txt"}
    every_way = {*routes.names, *ways, *FLIGHT, *(f"tool {name}" for name in TOOLS)}
    silent = every_way.difference(*(caller.answered for caller in callers))
    assert silent - BY_ROLE["admin"] - without_data == set()
