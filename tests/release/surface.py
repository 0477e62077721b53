"""The public interface, read from the code as the lines of surface.txt."""

import ast
import dataclasses
import inspect
import operator
import sys
import typing
from pathlib import Path
from types import SimpleNamespace

import click

import corrie
import corrie_pipelines
from corrie import sources
from corrie.formats import ReadOptions
from corrie.settings import Settings
from corrie_services.api.app import create_app
from corrie_services.cli import main
from corrie_services.mcp.toolbox import TOOLS

SNAPSHOT = Path(__file__).with_name("surface.txt")


RESULTS = ("Diff", "Result", "Record", "Run")
# Functions whose `**options` are another's keywords.
PASSED_ON = {"import_table": ReadOptions, "watch": corrie_pipelines.sync}


def commands(group=main, path="corrie"):
    for name, command in sorted(group.commands.items()):
        if not command.hidden:
            yield f"{path} {name}", command
            if isinstance(command, click.Group):
                yield from commands(command, f"{path} {name}")


def openapi():
    return create_app(SimpleNamespace(settings=Settings())).openapi()


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}", operation


def fields(document, schema, path="", inside=()):
    """Each field of a JSON schema by its path, so that renaming a model breaks nothing."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name not in inside:
            yield from fields(
                document, document["components"]["schemas"][name], path, (*inside, name)
            )
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}{name}"
        yield from fields(document, inner, f"{path}{name}.", inside)
    nested = [schema.get("items"), schema.get("additionalProperties"), *schema.get("anyOf", [])]
    for inner in nested:
        if isinstance(inner, dict):
            yield from fields(document, inner, path, inside)


def json_schema(message):
    return message.get("content", {}).get("application/json", {}).get("schema", {})


def json_fields(document, message):
    return list(fields(document, json_schema(message)))


def members(cls):
    """The public methods and properties that `cls` has from Corrie's own classes."""
    for name in sorted(dir(cls)):
        member = inspect.getattr_static(cls, name)
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        function = getattr(function, "__func__", function)
        if (
            name[0] != "_"
            and inspect.isfunction(function)
            and function.__module__.startswith("corrie")
        ):
            yield (
                name,
                function,
                inspect.isfunction(member) or isinstance(member, classmethod | staticmethod),
            )


def hints(owner):
    """Its annotations, also those whose names are imported only for the type checker."""
    owner = inspect.unwrap(owner)
    module = sys.modules[owner.__module__]
    names = {}
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(ast.unparse(node.body), names)
    return typing.get_type_hints(owner, localns=names | vars(module))


def returned(owner):
    """Corrie's classes in a function's result or a dataclass's fields."""
    waiting = [
        h
        for name, h in hints(owner).items()
        if name == "return" or (inspect.isclass(owner) and name[0] != "_")
    ]
    while waiting:
        hint = waiting.pop()
        waiting.extend(typing.get_args(hint))
        if inspect.isclass(hint) and hint.__module__.startswith("corrie"):
            yield hint


def python_names():
    """The exported names, then the classes that users meet as their results."""
    found = {
        getattr(package, name): f"{package.__name__}.{name}"
        for package in (corrie, corrie_pipelines)
        for name in package.__all__
    }
    waiting = list(found)
    while waiting:
        thing = waiting.pop(0)
        owners = [thing, *(f for _, f, _ in members(thing))] if inspect.isclass(thing) else [thing]
        for cls in (cls for owner in owners for cls in returned(owner)):
            if cls not in found:
                found[cls] = cls.__name__
                waiting.append(cls)
    return [(name, thing) for thing, name in found.items()]


def parameters(function):
    """With `**options: Unpack[Options]` spelled out."""
    found = []
    for p in inspect.signature(function).parameters.values():
        hint = hints(function).get(p.name) if p.kind == p.VAR_KEYWORD else None
        if typing.get_origin(hint) is typing.Unpack:
            [options] = typing.get_args(hint)
            found += (
                p.replace(name=n, kind=p.KEYWORD_ONLY, default=...) for n in options.__annotations__
            )
        elif hint and function.__name__ in PASSED_ON:
            named = parameters(PASSED_ON[function.__name__])
            found += (p.replace(default=...) for p in named if p.kind == p.KEYWORD_ONLY)
        elif p.name not in ("self", "cls"):
            found.append(p)
    return found


def is_made_by_users(name, thing):
    """Handles such as `Branch` come from other calls, and their constructors are private."""
    if issubclass(thing, Exception) or "." not in name or name.endswith(RESULTS):
        return False
    return not {p.name for p in parameters(thing)} & {"checkout", "connection", "plan"}


def needs(name, required):
    """A new argument without a default breaks callers too."""
    return [f"{name} needs {', '.join(required) or 'nothing'}"]


def broken(promised, present):
    """The promised lines that no longer hold. A call may need fewer arguments than it did."""

    def needed(line):
        name, _, required = line.partition(" needs ")
        return name, set(required.split(", ")) - {"nothing"}

    now = dict(needed(line) for line in present if " needs " in line)

    def needs_less(line):
        name, then = needed(line)
        return " needs " in line and name in now and now[name] <= then

    return sorted(line for line in promised - present if not needs_less(line))


def command_lines():
    for path, command in commands():
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        yield from (f"{path} <argument {n}>" for n in range(1, len(arguments) + 1))
        required = [f"{sum(p.required for p in arguments)} argument(s)"]
        for option in (p for p in command.params if isinstance(p, click.Option) and not p.hidden):
            yield from (f"{path} {flag}" for flag in option.opts + option.secondary_opts)
            yield from (f"{path} {option.opts[0]}={c}" for c in getattr(option.type, "choices", ()))
            required += option.opts[:1] if option.required else []
        yield from needs(path, required)


def route_lines():
    document = openapi()
    for route, operation in operations(document):
        query = [p for p in operation.get("parameters", []) if p["in"] == "query"]
        body = operation.get("requestBody", {})
        model = json_schema(body).get("$ref", "").rpartition("/")[2]
        required = document["components"]["schemas"].get(model, {}).get("required", [])
        yield from needs(route, sorted([*required, *(p["name"] for p in query if p["required"])]))
        yield from (f"{route} ?{p['name']}" for p in query)
        yield from (f"{route} < {field}" for field in json_fields(document, body))
        for status, reply in operation["responses"].items():
            if status.startswith("2"):
                yield from (f"{route} > {field}" for field in json_fields(document, reply))


def call_lines(name, function):
    named = [p for p in parameters(function) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield from needs(f"{name}()", [p.name for p in named if p.default is p.empty])
    for place, p in enumerate(named):
        yield f"{name}({p.name}=)" if p.kind == p.KEYWORD_ONLY else f"{name}({place}: {p.name})"


def python_lines():
    for name, thing in python_names():
        yield name
        if not inspect.isclass(thing) or is_made_by_users(name, thing):
            yield from call_lines(name, thing)
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{f.name}" for f in dataclasses.fields(thing) if f.name[0] != "_")
        if inspect.isclass(thing) and issubclass(thing, Exception):
            yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-3])
        for member, function, is_method in members(thing) if inspect.isclass(thing) else ():
            path = f"{name}.{member}"
            yield from call_lines(path, function) if is_method else [path]


def source_lines():
    """What a source in another package builds on. The rest of `corrie.sources` is private."""
    for name in ("File", "Failure", "Skipped", "login_for", "Source.list", "Source.open"):
        yield from call_lines(f"corrie.sources.{name}", operator.attrgetter(name)(sources))
    yield from (f"corrie.sources.{name}" for name in vars(sources).keys() & {"UNKNOWN_SIZE"})


def tool_lines():
    for name, tool in TOOLS.items():
        yield f"mcp {name}"
        yield from (f"mcp {name} {argument}" for argument in tool.model_fields)


def lines():
    settings = (f"CORRIE_{field.name.upper()}" for field in dataclasses.fields(Settings))
    doors = command_lines, route_lines, tool_lines, python_lines, source_lines
    return [*(line for door in doors for line in door()), *settings]
