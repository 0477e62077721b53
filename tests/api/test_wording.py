import ast
import re
from pathlib import Path

import pytest

import corrie
import corrie_pipelines
from corrie_services.api.wording import plain

FOR_A_SHELL = re.compile(r"(^|[\s(])--[a-z]|`corrie |CORRIE_[A-Z]")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("It is gone. Run `corrie fsck`.", "It is gone."),
        (
            "It expired. An admin makes one with `corrie token create`.",
            "It expired. An admin makes one.",
        ),
        ("An upsert needs a key: pass --key.", "An upsert needs a key."),
        ("`corrie gc` took it. Run it again.", "gc took it. Run it again."),
        ('Cannot open "/home/me/.cache/x.parquet": full', 'Cannot open "…/x.parquet": full'),
        ("git+file:///srv/git/wiki is empty.", "git+file://…/wiki is empty."),
        ("See /v1/jobs/7, or https://a.example/b/c, or hr/pay/x.md.", None),
        ("docs has no document 'a --b.txt'. Try 1 / 2.", None),
        ("Parser Error: at end\n\nLINE 1: select '/a/b' --note. Here", None),
    ],
)
def test_a_message_keeps_its_cause_and_the_callers_own_text(message, expected):
    assert plain(message) == (expected or message)


def messages(file):
    """Its strings of several words, with X for each value."""
    pending = [ast.parse(file.read_text())]
    while pending:
        match node := pending.pop():
            case ast.JoinedStr(parts):
                yield "".join(p.value if isinstance(p, ast.Constant) else "X" for p in parts)
            case ast.Constant(str(text)):
                yield text
            case ast.Expr(ast.Constant()):
                pass
            case _:
                pending += ast.iter_child_nodes(node)


def test_no_message_of_the_library_reaches_a_browser_with_a_command_or_a_flag():
    folders = (Path(package.__file__).parent for package in (corrie, corrie_pipelines))
    files = (f for top in folders for f in top.rglob("*.py") if FOR_A_SHELL.search(f.read_text()))
    found = [m for file in files for m in messages(file) if " " in m and FOR_A_SHELL.search(m)]
    assert len(found) > 100
    assert [m for m in map(plain, found) if FOR_A_SHELL.search(m) or not m] == []
