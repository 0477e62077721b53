"""A real MinIO with nothing in it."""

import secrets
from contextlib import contextmanager

from corrie_services.local import minio


@contextmanager
def empty_store(folder):
    """The variables that name it."""
    port, keys = minio.free_port(), (secrets.token_hex(8), secrets.token_hex(16))
    with minio.running(folder, port, *keys):
        yield {
            "CORRIE_S3_ENDPOINT": f"http://127.0.0.1:{port}",
            "CORRIE_S3_ACCESS_KEY": keys[0],
            "CORRIE_S3_SECRET_KEY": keys[1],
        }
