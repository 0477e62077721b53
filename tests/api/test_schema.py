"""Generated requests, valid and not, against the OpenAPI document."""

import os
import subprocess

import pyarrow as pa

from support import corpus
from support.commands import BIN

EXAMPLES = os.environ.get("CORRIE_TEST_EXAMPLES", "3")
CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)

# Names that exist, so that requests get past the first lookup.
CONFIG = """
[parameters]
"path.corpus" = "docs"
"path.prefix" = "main"
"path.name" = "raw"
"path.namespace" = "default"
"path.table" = "t"
"path.ref" = "main"
"query.ref" = "main"
"query.wait" = "0"
"""


def test_no_request_gets_a_5xx_or_a_reply_outside_its_schema(server, tmp_path):
    server.lake.branch().import_table("t", pa.table({"n": [1]}))
    corpus.write(server.lake, {"leave.txt": "Parental leave is 18 weeks."})
    server.lake.branch().files("raw").put({"a": b"1"})
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [
        *(BIN / "schemathesis", "run", f"{server.url}/openapi.json", "--checks", CHECKS),
        *("--header", f"Authorization: Bearer {server.token('root', 'admin')}"),
        *("--phases", "examples,fuzzing", "--max-examples", EXAMPLES, "--seed", "1"),
        *("--no-shrink", "--continue-on-failure", "--suppress-health-check", "all"),
        *("--request-timeout", "120", "--no-color"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "passed" in done.stdout
