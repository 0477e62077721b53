"""Settings: the environment first, then what `corrie up` saved for the embedded lake."""

import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from corrie.errors import InvalidInputError, check_format

SAVED_FORMAT = 1


def _cache(name: str) -> Path:
    return platformdirs.user_cache_path("corrie") / name


@dataclass(frozen=True)
class Settings:
    """Each field is the variable CORRIE_<FIELD>, or the file that CORRIE_<FIELD>_FILE names."""

    home: Path = field(default_factory=lambda: platformdirs.user_data_path("corrie"))
    url: str = ""
    token: str = field(default="", repr=False)

    catalog_url: str = field(default="", repr=False)
    catalog_password: str = field(default="", repr=False)
    s3_endpoint: str = ""
    s3_public_endpoint: str = ""
    s3_read_endpoints: str = ""
    s3_access_key: str = field(default="", repr=False)
    s3_secret_key: str = field(default="", repr=False)
    s3_region: str = "us-east-1"
    s3_bucket: str = "corrie"

    cache_dir: Path = field(default_factory=lambda: _cache("data"))
    cache_bytes: int = 10 * 2**30
    model_dir: Path = field(default_factory=lambda: _cache("models"))
    program_dir: Path = field(default_factory=lambda: _cache("programs"))
    source_credentials: str = field(default="", repr=False)

    requests_per_second: int = 500
    sql_seconds: int = 60
    sql_memory_bytes: int = 2 * 2**30
    sql_max_rows: int = 1_000_000
    sql_workers: int = 4
    flight_tls_cert: str = field(default="", repr=False)
    flight_tls_key: str = field(default="", repr=False)

    public_url: str = ""
    internal_url: str = ""
    mlflow_url: str = ""
    notebook_url: str = ""
    notebook_token: str = field(default="", repr=False)

    llm_url: str = ""
    llm_model: str = ""
    llm_api_key: str = field(default="", repr=False)
    llm_window: int = 4096
    llm_reply_tokens: int = 512
    llm_thinking_tokens: int = 8192
    embedding_url: str = ""
    embedding_api_key: str = field(default="", repr=False)
    rerank_url: str = ""
    rerank_api_key: str = field(default="", repr=False)

    oidc_issuer: str = ""
    oidc_audience: str = ""
    oidc_client_secret: str = field(default="", repr=False)
    oidc_scopes: str = ""
    oidc_subject_claim: str = "sub"
    oidc_groups_claim: str = "groups"
    oidc_reader_group: str = ""
    oidc_writer_group: str = ""
    oidc_admin_group: str = ""

    @property
    def saved_file(self) -> Path:
        """Where `corrie up` keeps the embedded lake's addresses and keys."""
        return self.home / "lake.json"

    @classmethod
    def load(cls, environ: Mapping[str, str] = os.environ) -> "Settings":
        settings = cls(**_from_environment(environ))
        saved = settings.saved()
        if not settings.s3_endpoint and "s3" in saved:
            settings = dataclasses.replace(settings, **saved["s3"])
        return dataclasses.replace(
            settings,
            catalog_url=settings.catalog_url or f"sqlite:///{settings.home / 'catalog.db'}",
            public_url=settings.public_url or saved.get("url", ""),
        )

    def saved(self) -> dict[str, Any]:
        try:
            saved = json.loads(self.saved_file.read_text())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"Cannot read {self.saved_file}: {error}") from error
        check_format(str(self.saved_file), saved["format"], SAVED_FORMAT)
        return saved


def _from_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting in dataclasses.fields(Settings):
        variable = f"CORRIE_{setting.name.upper()}"
        try:
            text = environ.get(variable, "")
            if not text and (file := environ.get(f"{variable}_FILE")):
                text = Path(file).read_text().strip()
            if not text:
                continue
            if setting.type is Path:
                values[setting.name] = Path(text).expanduser().absolute()
            else:
                values[setting.name] = int(text) if setting.type is int else text
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"{variable} cannot be used: {error}") from error
    return values
