import time

import pytest

import corrie


def test_token_is_stored_only_as_a_hash(lake):
    new = lake.access.create_token("ada", "writer", ("finance",))
    stored = b"".join(f.read_bytes() for f in lake._connection.settings.home.glob("catalog.db*"))
    assert new.id.encode() in stored
    assert new.token.encode() not in stored
    assert new.token not in repr(new) + repr(lake.access.tokens()) + repr(lake.access.audit())


def test_revoked_expired_and_unknown_tokens_are_refused(server, cli):
    def whoami(token):
        with corrie.connect(server.url, token=token) as remote:
            return remote.access.whoami()

    new = cli("token", "create", "ada", "--group", "finance", "--json").json
    brief = server.lake.access.create_token("bob", days=1e-9)
    assert (whoami(new["token"]).groups, whoami(new["token"]).role) == (("finance",), "reader")

    cli("token", "revoke", new["id"])
    time.sleep(0.01)
    for token in (new["token"], brief.token, "corrie_guess", "x"):
        with pytest.raises(corrie.AuthenticationError, match="unknown, expired or revoked"):
            whoami(token)
    assert [t["revoked"] for t in cli("token", "list", "--json").json["tokens"]] == [False, True]


def test_token_without_a_url_never_gives_the_owners_rights(cli, lake):
    result = cli("whoami", env=lake.env | {"CORRIE_TOKEN": "corrie_x"}, exit_code=1)
    assert "needs a server" in result.stderr


def test_changes_of_rights_are_audited_for_admins_alone(server, cli):
    admin = server.env("root", "admin")
    cli("grant", "add", "table", "pay", "group:finance", env=admin)
    cli("grant", "revoke", "table", "pay", "group:finance", env=admin)
    cli("branch", "protect", "main", env=admin)

    events = cli("audit", "--subject", "root", "--json", env=admin).json["events"][:3]
    assert [e["action"] for e in events] == ["branch.protect", "grant.revoke", "grant.add"]
    assert events[2]["detail"]["principal"] == "group:finance"
    assert server.client("ada", "writer").get("/v1/audit").status_code == 403


def test_empty_token_does_not_open_the_lake_as_its_owner(lake, monkeypatch):
    for variable, value in lake.env.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(corrie.AuthenticationError, match="empty"):
        corrie.connect(token="")
