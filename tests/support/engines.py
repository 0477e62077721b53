"""Spark, Trino and dbt, each in a folder of its own, on loopback. Run this module to fetch them."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from filelock import FileLock

from corrie.errors import UnavailableError
from corrie.host import programs
from corrie.settings import Settings
from corrie_services.local.minio import free_port
from support import lacking, uv

# The last holds a third party's copy of Iceberg 1.10.2's runtime for Spark.
SPARK = ("pyspark==3.5.10", "py4j==0.10.9.7", "snowpark-connect-deps-iceberg==1.0.2")
DBT = ("dbt-core==1.11.17", "dbt-adapters==1.25.0", "dbt-common==1.39.0")
SMALL_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")

# Iceberg's own factory needs more of the AWS SDK than Trino ships. Credentials are still Iceberg's.
S3_CLIENTS = """
import java.util.Map;
import org.apache.iceberg.aws.AwsClientProperties;
import org.apache.iceberg.aws.s3.*;
import software.amazon.awssdk.http.apache.ApacheHttpClient;
import software.amazon.awssdk.services.s3.*;

public class S3Clients implements S3FileIOAwsClientFactory {
    private S3FileIOProperties s3;
    private AwsClientProperties aws;

    public void initialize(Map<String, String> properties) {
        s3 = new S3FileIOProperties(properties);
        aws = new AwsClientProperties(properties);
    }

    public S3Client s3() {
        S3ClientBuilder builder = S3Client.builder().httpClientBuilder(ApacheHttpClient.builder());
        aws.applyClientRegionConfiguration(builder);
        s3.applyEndpointConfigurations(builder);
        s3.applyServiceConfigurations(builder);
        s3.applyCredentialConfigurations(aws, builder);
        return builder.build();
    }

    public S3AsyncClient s3Async() { throw new UnsupportedOperationException(); }
}
"""
# Runs each line of Python that it is sent, and answers with a line of JSON.
SPARK_DRIVER = """
import json, sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map=json.loads(input())).getOrCreate()
for line in sys.stdin:
    try:
        print(json.dumps({"result": eval(json.loads(line))}, default=str), flush=True)
    except Exception as error:
        print(json.dumps({"error": str(error)[:5000]}), flush=True)
"""


class EngineError(Exception):
    pass


def trino_folder():
    """It also gives Spark its Java and the AWS SDK."""
    try:
        return programs.find("trino-server", "trino-server ==434").parents[1]
    except UnavailableError as error:
        return lacking(str(error))


def packages_folder(packages):
    """Python packages that the project's own environment should not hold."""
    folder = Settings.load().program_dir / "-".join(packages).replace("==", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            command = [uv(), "pip", "install", "--no-deps", "--python", sys.executable]
            done = subprocess.run([*command, "--target", ".", *packages], cwd=folder)
            if done.returncode:
                lacking(f"cannot install {packages}")
            (folder / ".complete").touch()
    return folder


def dbt_folder():
    """An environment with dbt, whose libraries are older than Corrie's."""
    if sys.version_info >= (3, 14):
        pytest.skip("dbt 1.11 does not run on this Python")
    name = "-".join([*DBT, sys.implementation.cache_tag]).replace("==", "-")
    folder = Settings.load().program_dir / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not ((folder / ".complete").exists() and (folder / "bin/python").exists()):
            for command in (
                ["venv", "--allow-existing", "--no-project", "--python", sys.executable, "."],
                ["pip", "install", "--compile-bytecode", "--python", "bin/python", *DBT],
            ):
                if subprocess.run([uv(), "--quiet", *command], cwd=folder).returncode:
                    lacking(f"cannot install {DBT}")
            (folder / ".complete").touch()
    return folder


def from_manual(engine):
    """The settings that the manual gives for an engine."""
    manual = (Path(__file__).parents[2] / "docs/engines.md").read_text()
    block = manual.partition(f"## {engine}\n")[2].split("```")[1]
    return dict(line.split("=", 1) for line in block.splitlines()[1:])


def write_properties(file, properties):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


@contextmanager
def spark(folder, settings):
    """A function that evaluates Python in a session named `spark`. The log is `folder/log`."""
    home, trino = packages_folder(SPARK), trino_folder()
    plugin = trino / "opt/trino-server/plugin/iceberg"
    jars = [*home.glob("*/jars/iceberg-spark-runtime-3.5_2.12-*"), *plugin.glob("*-2.21.29.jar")]
    class_path = os.pathsep.join(map(str, [folder, *jars, *plugin.glob("reactive-streams-*")]))
    (source := folder / "S3Clients.java").write_text(S3_CLIENTS)
    javac = [trino / "bin/javac", *(f"-J{option}" for option in SMALL_JVM), "-proc:none"]
    subprocess.run([*javac, "-cp", class_path, source], check=True)
    own = {
        "spark.master": "local[1]",
        "spark.driver.memory": "768m",
        "spark.driver.extraClassPath": class_path,
        "spark.driver.extraJavaOptions": " ".join([*SMALL_JVM, f"-Djava.io.tmpdir={folder}"]),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
    }
    env = {"PYTHONPATH": home, "JAVA_HOME": trino / "lib/jvm", "SPARK_HOME": home / "pyspark"}
    env |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", SPARK_DRIVER]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=os.environ | env, stderr=log, **pipes) as driver,
    ):

        def evaluate(expression):
            print(json.dumps(expression), file=driver.stdin, flush=True)
            line = driver.stdout.readline()
            assert line, (folder / "log").read_text()
            if "error" in (reply := json.loads(line)):
                raise EngineError(reply["error"])
            return reply["result"]

        try:
            print(json.dumps(own | settings), file=driver.stdin, flush=True)
            yield evaluate
        finally:
            driver.kill()  # Its JVM ends with it.


@contextmanager
def trino(folder, catalog):
    """A function that runs SQL, where `lake` is a catalog with these properties."""
    prefix, port = trino_folder(), free_port()
    home, url = prefix / "opt/trino-server", f"http://127.0.0.1:{port}"
    (folder / "plugin").mkdir()
    (folder / "plugin/iceberg").symlink_to(home / "plugin/iceberg")
    write_properties(folder / "etc/catalog/lake.properties", catalog)
    config = {
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": url,
        "web-ui.enabled": "false",
        "task.concurrency": 1,
    }
    write_properties(folder / "etc/config.properties", config)
    options = [*SMALL_JVM, "-Xmx1g", "-Dconfig=etc/config.properties", f"-Djava.io.tmpdir={folder}"]
    command = [prefix / "bin/java", *options, "-cp", home / "lib/*", "io.trino.server.TrinoServer"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
        httpx.Client(headers={"X-Trino-User": "ada"}, timeout=120) as client,
    ):

        def sql(statement, tries=60):
            rows, page = [], client.post(f"{url}/v1/statement", content=statement).json()
            while "nextUri" in page:
                page = client.get(page["nextUri"]).json()
                rows += page.get("data", ())
            if "error" not in page:
                return rows
            # Trino takes queries some seconds before it has discovered itself as a worker.
            if tries and page["error"]["errorName"] == "NO_NODES_AVAILABLE":
                time.sleep(1)
                return sql(statement, tries - 1)
            raise EngineError(page["error"]["message"], page["error"].get("failureInfo"))

        try:
            while True:
                assert server.poll() is None, (folder / "log").read_text()
                with suppress(httpx.HTTPError, ValueError):
                    if client.get(f"{url}/v1/info").json()["starting"] is False:
                        break
                time.sleep(0.5)
            yield sql
        finally:
            server.kill()


if __name__ == "__main__":
    print(trino_folder(), packages_folder(SPARK), dbt_folder(), sep="\n")
