import json
import os
import re
import subprocess
import sys

import httpx
import pytest

from corrie import models
from corrie.host import programs
from corrie.settings import Settings
from corrie_services.local import minio
from support import isolated, program, uv
from support.commands import ROOT, corrie

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel in an environment of its own, with no extra and nothing that only tests need."""
    folder = tmp_path_factory.mktemp("installed")
    bin = folder / "venv" / "bin"

    def run(*arguments, **options):
        return subprocess.check_output([uv(), "--quiet", *arguments], cwd=ROOT, **options)

    run("build", "--wheel", "--out-dir", folder)
    run("venv", "--python", sys.executable, bin.parent)
    # Without torch, which is gigabytes: converted models must run without it.
    locked = run(
        "export", "--frozen", "--no-dev", "--no-hashes", "--no-emit-project", "--prune=torch"
    )
    [wheel] = folder.glob("*.whl")
    run("pip", "install", "--python", bin / "python", "--no-deps", wheel, "-r", "-", input=locked)
    preset = models.PRESETS["english"]
    models.prepare(
        Settings.load().model_dir,
        embedder=preset.embedder,
        reranker=preset.reranker,
        reader=preset.reader,
    )
    return bin


@pytest.mark.timeout(900)  # with the build and the installation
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
        staff = {"CORRIE_URL": url, "CORRIE_TOKEN": re.findall(r"staff token +(\S+)", second)[0]}
        corrie("files", "ls", "demo-raw", env=env | staff)
        corrie("files", "ls", "demo-documents", env=env | staff, exit_code=1)
    finally:
        corrie("down", env=env)

    answer = json.loads(pasted)
    assert "2.4 million" in answer["answer"]
    assert answer["citations"][0]["path"] == "finance/budget.md"
    for tour in (first, second):
        as_staff, as_finance = tour.split("== 5.")[1].split("with the finance token")
        assert "18 weeks" in as_staff
        assert "2.4 million" not in as_staff
        assert "2.4 million" in as_finance
        made = tour.split("$ corrie lineage demo-raw")[1]
        assert "table demo.trips" in made and "dataset demo-shapes" in made
    assert "as demo-2" in second


def test_demo_calls_nothing_but_loopback_once_its_models_and_minio_are_here(installed, tmp_path):
    programs.find("minio", minio.PACKAGE)
    trace = [program("strace"), "-f", "--seccomp-bpf", "-e", "trace=connect,sendto", "-o", "calls"]
    script = f'{program("ip")} link set lo up && "$0" demo && "$0" down'
    subprocess.run(
        [*isolated(), *trace, "sh", "-c", script, installed / "corrie"],
        env=os.environ | {"CORRIE_HOME": str(tmp_path / "home")},
        cwd=tmp_path,
        check=True,
    )
    called = re.findall(r'port=htons\((\d+)\)[^"]*"([^"]+)"', (tmp_path / "calls").read_text())
    assert {address for _, address in called} == {"127.0.0.1"}
    assert "53" not in {port for port, _ in called}, "it looked up a name"
