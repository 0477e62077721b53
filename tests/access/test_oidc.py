"""Sign-in through Glewlwyd, a real OpenID Connect provider, on loopback."""

import json
import secrets
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

import corrie
from corrie.access import oidc
from corrie.settings import Settings
from corrie_services.local.minio import free_port
from support import program
from support.commands import wait_for
from support.service import serving

SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
MODULES = "/usr/lib/glewlwyd"


class Glewlwyd:
    def __init__(self, http):
        self.http = http
        self.issuer = f"{http.base_url}oidc"
        self.password = secrets.token_hex(8)
        self.send("POST", "auth/", username="admin", password="password")  # a new database's own
        self.send("POST", "mod/plugin/", **self.with_new_key())
        for client in ("corrie", "another-app"):
            self.send(
                "POST",
                "client/",
                client_id=client,
                confidential=True,
                password=self.password,
                authorization_type=["password"],
                token_endpoint_auth_method=["client_secret_basic"],
                enabled=True,
            )
        for name, groups in {"ada": ["finance", "engineers"], "bob": []}.items():
            user = {"username": name, "password": self.password, "groups": groups}
            self.send("POST", "user/", **user, scope=["openid"], enabled=True)

    def send(self, method, path, **body):
        reply = self.http.request(method, path, json=body)
        assert reply.is_success, reply.text

    def with_new_key(self):
        self.key, self.kid = rsa.generate_private_key(65537, 2048), secrets.token_hex(4)
        jwk = jwt.algorithms.RSAAlgorithm.to_jwk(self.key, as_dict=True)
        del jwk["key_ops"]
        claims = {"groups": "groups", "login": "username"}
        parameters = {
            "iss": self.issuer,
            "jwks-private": json.dumps({"keys": [jwk | {"kid": self.kid, "alg": "RS256"}]}),
            "jwks-show": True,
            "allow-non-oidc": True,
            "auth-type-password-enabled": True,
            "allowed-scope": ["openid"],
            "claims": [
                {"name": name, "user-property": source, "type": "string", "mandatory": True}
                for name, source in claims.items()
            ],
        }
        return {"module": "oidc", "name": "oidc", "display_name": "", "parameters": parameters}

    def rotate(self):
        self.send("PUT", "mod/plugin/oidc", **self.with_new_key())
        self.send("PUT", "mod/plugin/oidc/reset")

    def sign_in(self, user, client="corrie"):
        form = {"grant_type": "password", "scope": "openid", "username": user}
        reply = self.http.post(
            "oidc/token", data=form | {"password": self.password}, auth=(client, self.password)
        )
        return reply.raise_for_status().json()["id_token"]


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    command, folder, port = program("glewlwyd"), tmp_path_factory.mktemp("oidc"), free_port()
    groups = '"groups":{"multiple":true,"read":true,"write":true},'
    with closing(sqlite3.connect(folder / "db")) as database:
        database.executescript(SCHEMA.read_text().replace('"picture":{', groups + '"picture":{'))
    (folder / "conf").write_text(f"""
        port={port}; bind_address="127.0.0.1"; external_url="http://127.0.0.1:{port}"
        api_prefix="api"; log_mode="console"; log_level="ERROR"; cookie_secure=0
        user_module_path="{MODULES}/user"; client_module_path="{MODULES}/client"
        user_auth_scheme_module_path="{MODULES}/scheme"; plugin_module_path="{MODULES}/plugin"
        database={{ type="sqlite3"; path="{folder}/db" }}
    """)
    with subprocess.Popen([command, f"--config-file={folder}/conf"]) as process:
        try:
            wait_for(lambda: httpx.get(f"http://127.0.0.1:{port}/config"))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}/api/", timeout=60) as http:
                yield Glewlwyd(http)
        finally:
            process.kill()


@pytest.fixture
def whoami(lake, provider):
    with serving(
        lake,
        oidc_issuer=provider.issuer,
        oidc_audience="corrie",
        oidc_subject_claim="login",
        oidc_writer_group="engineers",
    ) as service:
        yield lambda token: httpx.get(
            f"{service.url}/v1/whoami", headers={"Authorization": f"Bearer {token}"}
        )


def test_groups_and_role_come_from_the_providers_claims(provider, whoami, lake):
    ada = {"subject": "ada", "role": "writer", "groups": ["engineers", "finance"]}
    assert whoami(provider.sign_in("ada")).json() == ada
    assert whoami(provider.sign_in("bob")).json() == {
        "subject": "bob",
        "role": "reader",
        "groups": [],
    }
    assert whoami(lake.access.create_token("eve").token).json()["subject"] == "eve"


def test_signature_issuer_audience_and_expiry_are_each_checked(provider, whoami):
    claims = jwt.decode(provider.sign_in("bob"), options={"verify_signature": False})

    def signed(key=provider.key, algorithm="RS256", **changes):
        return jwt.encode(claims | changes, key, algorithm, {"kid": provider.kid})

    assert whoami(signed()).status_code == 200
    for cause, token in [
        ("Signature", signed(key=rsa.generate_private_key(65537, 2048))),
        ("alg", signed(key=None, algorithm="none")),
        ("alg", signed(key=secrets.token_hex(32), algorithm="HS256")),
        ("issuer", signed(iss="http://127.0.0.1:1/other")),
        ("Audience", provider.sign_in("bob", client="another-app")),
        ("expired", signed(exp=int(time.time()) - 60)),
        ("segments", "not-a-token"),
    ]:
        reply = whoami(token)
        assert (reply.status_code, cause in reply.json()["detail"]) == (401, True), reply.text


def test_rotated_key_is_picked_up_and_the_old_one_dropped(provider, whoami, monkeypatch):
    monkeypatch.setattr(oidc, "_SECONDS_BETWEEN_FETCHES", 0)
    old = provider.sign_in("bob")
    assert whoami(old).status_code == 200
    provider.rotate()
    assert whoami(provider.sign_in("bob")).status_code == 200
    assert whoami(old).status_code == 401


def test_issuer_that_is_not_the_providers_own_is_named(provider):
    settings = Settings(oidc_issuer=f"{provider.issuer}/", oidc_audience="corrie")
    with pytest.raises(corrie.UnavailableError, match=f"calls itself {provider.issuer}. "):
        oidc.Provider(settings).identify(provider.sign_in("bob"))


@pytest.mark.parametrize("verified", [False, "false"])
def test_unverified_address_is_no_subject(verified):
    claims = {"email": "ada@example.com", "email_verified": verified}
    with pytest.raises(corrie.AuthenticationError, match="not verified"):
        oidc.principal_from(claims, Settings(oidc_subject_claim="email"))
