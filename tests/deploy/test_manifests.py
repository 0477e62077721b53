"""The files in deploy/ fit their schemas and each other, and name only what exists."""

import dataclasses
import os
import re
import socket
import subprocess
import sys
import tomllib
from pathlib import PurePosixPath

import httpx
import kubernetes_validate
import pytest
import yaml

from corrie.host import programs
from corrie.settings import Settings
from corrie_services.local import minio
from support.commands import BIN, ROOT, wait_for

FILES = sorted((ROOT / "deploy/kubernetes").glob("*.yaml"))
OBJECTS = [found for file in FILES for found in yaml.safe_load_all(file.read_text())]
SBATCH = ROOT / "deploy/slurm/train.sbatch"


def named(kind):
    return {o["metadata"]["name"]: o for o in OBJECTS if o["kind"] == kind}


DEPLOYMENT, JOB = named("Deployment")["corrie"], named("Job")["train"]


def pod(owner):
    spec = owner["spec"]["template"]["spec"]
    [container] = spec["containers"]
    return spec, container


def variables(container):
    found = {v["name"]: v.get("value") for v in container.get("env", [])}
    for source in container.get("envFrom", []):
        found |= named("ConfigMap")[source["configMapRef"]["name"]]["data"]
    return found


def secret_files(owner):
    spec, container = pod(owner)
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert mounts.keys() == {volume["name"] for volume in spec["volumes"]}
    secrets = [volume for volume in spec["volumes"] if "secret" in volume]
    return {f"{mounts[v['name']]}/{item['path']}" for v in secrets for item in v["secret"]["items"]}


def torchrun(arguments):
    from torch.distributed.run import get_args_parser

    return get_args_parser().parse_args(arguments)


@pytest.mark.parametrize("version", ["1.33", "1.37"])
def test_kubernetes_own_kinds_fit_its_strict_schemas(version):
    own = [o for o in OBJECTS if not o["apiVersion"].startswith("kueue.")]
    assert len(own) == 9
    for found in own:
        assert kubernetes_validate.validate(found, version, strict=True) == version
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(JOB | {"spec": JOB["spec"] | {"replicas": 2}}, version, True)


@pytest.mark.parametrize("owner", [DEPLOYMENT, JOB], ids=["service", "job"])
def test_pods_are_unprivileged_and_bounded_and_take_secrets_from_files(owner):
    spec, container = pod(owner)
    user = re.search(r"--uid (\d+)", (ROOT / "deploy/Dockerfile").read_text())[1]
    assert spec["securityContext"]["runAsUser"] == int(user) > 0
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert container["resources"]["limits"]["memory"] and container["resources"]["requests"]["cpu"]
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container["image"].endswith(f":{version}")
    secrets = {v for name, v in variables(container).items() if re.search("KEY|PASS|TOKEN", name)}
    assert secrets == secret_files(owner)


def test_every_variable_is_a_setting():
    settings = {f"CORRIE_{setting.name.upper()}" for setting in dataclasses.fields(Settings)}
    used = {v for file in (*FILES, SBATCH) for v in re.findall(r"CORRIE_\w+", file.read_text())}
    assert len(used) > 8
    assert {variable.removesuffix("_FILE") for variable in used} <= settings


def test_the_services_command_starts_and_answers_its_probes(lake, new_postgres_url, tmp_path):
    _, container = pod(DEPLOYMENT)
    (declared, flight), port, flight_port = container["ports"], minio.free_port(), minio.free_port()
    before, password, after = re.fullmatch("(.*):(.*)(@.*)", new_postgres_url()).groups()
    secrets = {
        "catalog-password": password,
        "s3-access-key": lake.env["CORRIE_S3_ACCESS_KEY"],
        "s3-secret-key": lake.env["CORRIE_S3_SECRET_KEY"],
    }
    (tmp_path / "secrets").mkdir()
    for name, value in secrets.items():
        (tmp_path / "secrets" / name).write_text(value)
    env = {k: f"{tmp_path}{v}" if v[0] == "/" else v for k, v in variables(container).items()}
    env["CORRIE_CATALOG_URL"] = before + after
    env["CORRIE_S3_ENDPOINT"] = lake.env["CORRIE_S3_ENDPOINT"]
    env["CORRIE_S3_BUCKET"] = f"{lake.env['CORRIE_S3_BUCKET']}-pod"
    here = {"corrie": BIN / "corrie", "0.0.0.0": "127.0.0.1"}
    here |= {
        str(declared["containerPort"]): str(port),
        str(flight["containerPort"]): str(flight_port),
    }
    assert here.keys() <= set(container["command"])
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    assert {probe["port"] for probe in probes} == {declared["name"]}
    scraped = DEPLOYMENT["spec"]["template"]["metadata"]["annotations"]["prometheus.io/path"]
    command = [here.get(word, word) for word in container["command"]]
    with subprocess.Popen(command, env=os.environ | env) as service:
        try:
            for path in (*(probe["path"] for probe in probes), scraped):
                url = f"http://127.0.0.1:{port}{path}"
                assert wait_for(lambda url=url: httpx.get(url).status_code, 60) == 200
            socket.create_connection(("127.0.0.1", flight_port)).close()
        finally:
            service.terminate()


def test_job_finds_the_service_and_its_peers():
    spec, container = pod(JOB)
    service = named("Service")["corrie"]
    port, _ = ports = service["spec"]["ports"]
    assert [p["targetPort"] for p in ports] == [p["name"] for p in pod(DEPLOYMENT)[1]["ports"]]
    assert service["spec"]["selector"] == DEPLOYMENT["spec"]["template"]["metadata"]["labels"]
    address = "http://{name}.{namespace}:".format(**service["metadata"]) + str(port["port"])
    assert variables(container)["CORRIE_URL"] == address

    program, *arguments = container["command"]
    assert (BIN / program).exists()
    assert set(re.findall(r"\$\((\w+)\)", " ".join(arguments))) <= variables(container).keys()
    run = torchrun([word.replace("$(NODE_RANK)", "0") for word in arguments])
    assert int(run.nnodes) == JOB["spec"]["completions"] == JOB["spec"]["parallelism"]
    assert int(run.nproc_per_node) == container["resources"]["limits"]["nvidia.com/gpu"]
    assert run.master_addr == f"{JOB['metadata']['name']}-0.{spec['subdomain']}"
    assert named("Service")[spec["subdomain"]]["spec"]["clusterIP"] == "None"
    script = ROOT / "examples" / PurePosixPath(run.training_script).name
    # It checks its arguments first, and then that a launcher started it.
    done = subprocess.run([sys.executable, script, *run.training_script_args], capture_output=True)
    assert b"start this with torchrun" in done.stderr


def test_job_fits_the_quota_of_the_queue_that_it_names():
    queues = {
        (o["metadata"]["namespace"], o["metadata"]["name"]): o["spec"]["clusterQueue"]
        for o in OBJECTS
        if o["kind"] == "LocalQueue"
    }
    for (namespace, _), name in queues.items():
        spec = named("ClusterQueue")[name]["spec"]
        assert namespace in named("Namespace")
        assert [*spec["namespaceSelector"]["matchLabels"].values()] == [namespace]
        [group] = spec["resourceGroups"]
        [flavor] = group["flavors"]
        assert flavor["name"] in named("ResourceFlavor")
        assert [quota["name"] for quota in flavor["resources"]] == group["coveredResources"]

    def amount(quantity):
        number, unit = re.fullmatch(r"(\d+)(\D*)", str(quantity)).groups()
        return int(number) * {"": 1, "Gi": 2**30, "Ti": 2**40}[unit]

    job = JOB["metadata"]
    queue = named("ClusterQueue")[
        queues[job["namespace"], job["labels"]["kueue.x-k8s.io/queue-name"]]
    ]
    quotas = queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"]
    nominal = {quota["name"]: amount(quota["nominalQuota"]) for quota in quotas}
    for resource, wanted in pod(JOB)[1]["resources"]["requests"].items():
        assert JOB["spec"]["parallelism"] * amount(wanted) <= nominal[resource]


def test_slurm_script_passes_shellcheck_and_gives_torchrun_its_allocation(tmp_path):
    subprocess.run([programs.find("shellcheck", "shellcheck ==0.11.0"), SBATCH], check=True)
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "srun").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CORRIE_URL": "u", "CORRIE_TOKEN_FILE": "f"}
    slurm = {"JOB_ID": "7", "JOB_NUM_NODES": "3", "GPUS_ON_NODE": "4", "CPUS_PER_TASK": "2"}
    env |= {f"SLURM_{name}": value for name, value in slurm.items()}
    words = subprocess.check_output(["bash", SBATCH, "a.py", "--ref", "v1"], env=env, text=True)
    run = torchrun(words.partition("torchrun\n")[2].splitlines())
    assert (run.nnodes, run.nproc_per_node, run.training_script_args) == ("3", "4", ["--ref", "v1"])
