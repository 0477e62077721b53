"""A remote client through deploy/nginx.conf, with TLS to both the service and the store."""

import os
import socket
import subprocess
import sys

from corrie_services.local.minio import free_port
from support import flight, program
from support.commands import ROOT, corrie, wait_for
from support.service import serving

CLIENT = """
import corrie, pyarrow as pa
main = corrie.connect().branch()
main.import_table("t", pa.table({"n": [1, 2]}))
main.pack("files", "files")
[batch] = main.dataset("files").loader(batch_size=1)
print(main.sql("select sum(n) from t")[0][0], bytes(batch["data"][0]))
print(main._checkout.connection.storage.reader(main._checkout.state().entries[0]).credentials.endpoint)
"""


def test_client_reads_and_writes_through_the_documented_proxy(lake, tmp_path):
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN={0} -keyout {0}key.pem -out {1}.pem"
    leaf = "-CA ca.pem -CAkey cakey.pem -addext subjectAltName=IP:127.0.0.1"
    leaf += " -addext basicConstraints=CA:FALSE"
    for arguments in (
        # Python 3.13 refuses an authority that does not say it signs.
        certificate.format("ca", "ca") + " -addext keyUsage=critical,keyCertSign",
        f"{certificate.format('lake', 'cert')} {leaf}",
    ):
        subprocess.run(
            [program("openssl"), *arguments.split()], cwd=tmp_path, check=True, capture_output=True
        )
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "a.bin").write_bytes(b"sample")
    api, store, grpc = free_port(), free_port(), free_port()

    with serving(lake, s3_public_endpoint=f"https://127.0.0.1:{store}") as server:
        site = (ROOT / "deploy" / "nginx.conf").read_text()
        for theirs, ours in {
            "/etc/corrie/cert.pem": f"{tmp_path}/cert.pem",
            "/etc/corrie/key.pem": f"{tmp_path}/lakekey.pem",
            "listen 443": f"listen 127.0.0.1:{api}",
            "listen 8443": f"listen 127.0.0.1:{grpc}",
            "grpc://127.0.0.1:8815": server.flight_url,
            "listen 9443": f"listen 127.0.0.1:{store}",
            "http://127.0.0.1:8470": server.url,
            "http://127.0.0.1:9000": lake.env["CORRIE_S3_ENDPOINT"],
        }.items():
            site = site.replace(theirs, ours)
        folders = "".join(
            f"{use}_temp_path {tmp_path};"
            for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}"
            f"http {{ {folders}\n{site} }}"
        )
        with subprocess.Popen(
            [program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]
        ) as proxy:
            try:
                wait_for(lambda: socket.create_connection(("127.0.0.1", store))).close()
                env = server.env("ada", "writer") | {"CORRIE_URL": f"https://127.0.0.1:{api}"}
                untrusted = corrie("whoami", env=env, exit_code=1).stderr
                env = os.environ | env | {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}
                printed = subprocess.check_output(
                    [sys.executable, "-c", CLIENT], env=env, cwd=tmp_path, text=True
                )
                root = {"tls_root_certs": (tmp_path / "ca.pem").read_bytes()}
                with flight.Client(f"grpc+tls://127.0.0.1:{grpc}", server.token(), **root) as sql:
                    assert sql.get(sql.info("from t")).read_all().to_pydict() == {"n": [1, 2]}
            finally:
                proxy.kill()
    assert "CERTIFICATE_VERIFY_FAILED" in untrusted
    assert printed.splitlines() == ["3 b'sample'", f"https://127.0.0.1:{store}"]
