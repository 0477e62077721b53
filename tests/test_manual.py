"""Each page's `sh` and `python` examples run as written, in order, on the demo's sample files.

Blocks fenced as `console` or `py` need what a test does not have, such as a cluster or a GPU.
"""

import ast
import re
import shlex

import pytest

from corrie_services.demo import samples
from support.commands import ROOT

AFTER_THE_README = "<!-- examples: after the README -->"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
NO_TELEMETRY = {"LANGSMITH_TRACING_V2": "false"}
SHOWN = {
    "README.md": "18 weeks",
    "tutorial.md": "Riders tip 0.1 of the fare, and 0.2 to the airport.",
    "history.md": "+ column tip_rate",
    "security.md": "hr.holidays",
    "files.md": "As it came.",
    "agents.md": "{'source': 'people/leave.md'}\n{'source': 'it/laptops.html'}",
}


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            assert words[0] == "corrie", f"fence other programs as `console`: {line}"
            yield words[1:]


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh", "python")], ids=name)
def test_examples_run(page, lake, cli, tmp_path, monkeypatch, capsys):
    samples.write(tmp_path)
    monkeypatch.chdir(tmp_path)
    for variable, value in (lake.env | NO_TELEMETRY).items():
        monkeypatch.setenv(variable, value)
    examples, names = blocks(page, "sh", "python"), {"__name__": "example"}
    if AFTER_THE_README in page.read_text():
        examples = blocks(ROOT / "README.md", "sh") + examples
    for language, code in examples:
        if language == "python":
            exec(code, names)
        else:
            for arguments in commands(code):
                print(cli(*arguments).stdout)
    assert SHOWN.get(name(page).removeprefix("docs/"), "") in capsys.readouterr().out
    assert lake.fsck().problems == ()


def test_examples_that_do_not_run_are_python():
    shown = [code for page in PAGES for _, code in blocks(page, "py")]
    assert all(ast.parse(code).body for code in shown)


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name(page)}: {path}#{anchor}")
    assert broken == []
