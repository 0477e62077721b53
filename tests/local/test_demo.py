import json
import os
import subprocess
import sys

import httpx
import pytest

from corrie.corpus import models
from corrie.settings import Settings
from support import program
from support.commands import ROOT, corrie


@pytest.fixture
def installed(tmp_path):
    """The wheel in an environment of its own, with no extra and nothing that only tests need."""
    uv, bin = os.environ.get("UV") or program("uv"), tmp_path / "venv" / "bin"

    def run(*arguments, **options):
        return subprocess.check_output([uv, "--quiet", *arguments], cwd=ROOT, **options)

    run("build", "--wheel", "--out-dir", tmp_path)
    run("venv", "--python", sys.executable, bin.parent)
    # Without torch, which is gigabytes: converted models must run without it.
    locked = run(
        "export", "--frozen", "--no-dev", "--no-hashes", "--no-emit-project", "--prune=torch"
    )
    [wheel] = tmp_path.glob("*.whl")
    run("pip", "install", "--python", bin / "python", "--no-deps", wheel, "-r", "-", input=locked)
    preset = models.PRESETS["english"]
    models.prepare(
        Settings.load().model_dir,
        embedder=preset.embedder,
        reranker=preset.reranker,
        reader=preset.reader,
    )
    return bin


def test_demo_runs_twice_from_the_wheel_and_its_curl_line_works(installed, tmp_path, monkeypatch):
    program("curl")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    env = {"CORRIE_HOME": str(tmp_path / "home")}
    try:
        first, second = (corrie("demo", env=env, bin=installed).stdout for _ in range(2))
        pasted = subprocess.check_output(second.splitlines()[-1], shell=True)
        url = corrie("status", "--json", env=env).json["url"]
        assert httpx.get(f"{url}/console/main.js").is_success
    finally:
        corrie("down", env=env)

    answer = json.loads(pasted)
    assert "2.4 million" in answer["answer"]
    assert answer["citations"][0]["path"] == "finance/budget.md"
    for tour in (first, second):
        as_staff, as_finance = tour.split("== 4.")[1].split("with the finance token")
        assert "18 weeks" in as_staff
        assert "2.4 million" not in as_staff
        assert "2.4 million" in as_finance
    assert "as demo-2" in second
