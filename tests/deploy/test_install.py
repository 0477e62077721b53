"""Every install has wheels for every stated platform, and gets the PyTorch that suits it."""

import ast
import os
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from corrie_services.local import mlflow
from support import uv
from support.commands import ROOT

PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin"]
REQUIRED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
PYTHONS = list(SpecifierSet(REQUIRED).filter(f"3.{minor}" for minor in range(30)))


def resolve(folder, platform, python, *requirements):
    command = [uv(), "pip", "install", "--dry-run", "--no-build", "--python", sys.executable]
    command += ["--target", "empty", "--python-platform", platform, "--python-version", python]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(
        [*command, *requirements], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_extra_and_tool_installs_without_a_compiler(tmp_path, platform, python):
    export = [uv(), "export", "--quiet", "--frozen", "--all-extras", "--no-emit-project"]
    if (platform, python) == ("aarch64-apple-darwin", "3.14"):  # as docs/operations.md says
        export += ["--no-emit-package", "watchdog"]
    subprocess.run([*export, "--output-file", tmp_path / "pylock.toml"], cwd=ROOT, check=True)
    assert "+ torch==" in resolve(tmp_path, platform, python, "--offline", "-r", "pylock.toml")


@pytest.mark.integration
@pytest.mark.parametrize("platform", PLATFORMS)
def test_mlflows_server_installs_without_a_compiler(tmp_path, platform):
    server = f"mlflow=={mlflow.VERSION}"
    assert f"+ {server}" in resolve(tmp_path, platform, PYTHONS[0], server, "boto3")


def test_no_annotation_means_a_method_of_its_class_on_python_3_14():
    """There, `def list(self) -> list[str]` is evaluated once the class has its own `list`."""

    def shadowed(owner):
        methods = [each for each in owner.body if isinstance(each, ast.FunctionDef)]
        hints = [getattr(each, "annotation", None) for each in owner.body]
        hints += [getattr(each, "annotation", None) for m in methods for each in ast.walk(m.args)]
        used = (ast.walk(hint) for hint in [*hints, *(m.returns for m in methods)] if hint)
        return {getattr(n, "id", None) for each in used for n in each} & {m.name for m in methods}

    paths = [p for top in ("platform", "pipelines", "services") for p in (ROOT / top).rglob("*.py")]
    assert paths
    for text in (path.read_text() for path in paths):
        if "from __future__ import annotations" not in text:
            for owner in (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.ClassDef)):
                assert not shadowed(owner), owner.name


@pytest.fixture
def install(tmp_path):
    """Runs install.sh on a machine of shell scripts, which print what they are asked to install."""

    def run(system="Linux", machine="x86_64", macos="", driver=False, index=True, **variables):
        scripts = {
            "uname": f'[ "$1" = -s ] && echo {system} || echo {machine}',
            "sw_vers": f"echo {macos}",
            "nvidia-smi": f"exit {int(not driver)}",
            "python": 'echo "python $*"',
            "uv": f"""case "$*" in
                export*) exec {uv()} "$@" ;;
                *--requirements*) grep -Eo '^(torch|nvidia|duckdb)' ;;
                *--torch-backend*) {str(index).lower()} && echo "uv $*" ;;
                *) echo "uv $*" ;;
            esac""",
        }
        (tmp_path / "bin").mkdir()
        for name, script in scripts.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / "bin" / name).chmod(0o755)
        env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "UV_PROJECT_ENVIRONMENT": tmp_path}
        command = ["deploy/install.sh", "--no-dev"]
        return subprocess.run(
            command, cwd=ROOT, env=env | variables, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize(
    ("machine", "last"),
    [
        ({}, "uv pip install --torch-backend cpu torch==2.13.0+cpu"),
        ({"index": False}, "python -m pip install --quiet torch==2.13.0"),
        (
            {"driver": True, "TORCH": "cu126"},
            "uv pip install --torch-backend cu126 torch==2.13.0+cu126",
        ),
    ],
)
def test_another_pytorch_leaves_out_the_locked_one_and_its_cuda(install, machine, last):
    lines = install(**machine).stdout.splitlines()
    assert {"torch", "nvidia", "duckdb"}.intersection(lines) == {"duckdb"}
    assert lines[-1] == last


@pytest.mark.parametrize(
    "machine", [{"driver": True}, {"system": "Darwin", "machine": "arm64", "macos": "14.1"}]
)
def test_a_gpu_or_a_mac_gets_the_locked_pytorch(install, machine):
    assert install(**machine).stdout == "uv sync --frozen --inexact --no-install-project --no-dev\n"


def test_a_cuda_build_that_cannot_be_had_is_not_replaced_by_another(install):
    done = install(index=False, TORCH="cu126")
    assert (done.returncode, "torch==" in done.stdout) == (1, False)


@pytest.mark.parametrize(("machine", "macos"), [("x86_64", "15.2"), ("arm64", "13.7.1")])
def test_a_mac_without_a_pytorch_is_sent_to_compose(install, machine, macos):
    done = install("Darwin", machine, macos)
    assert (done.returncode, done.stdout) == (1, "")
    assert "docker compose up" in done.stderr
