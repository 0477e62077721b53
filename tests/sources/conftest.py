import secrets
from dataclasses import replace

import pytest

from corrie.settings import Settings
from corrie_pipelines import sync
from sources.servers import Repository


@pytest.fixture(autouse=True)
def _no_logins_of_the_developer(monkeypatch, tmp_path):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("RCLONE_CONFIG", str(tmp_path / "rclone.conf"))


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "handbook")


@pytest.fixture
def settings(tmp_path):
    """`settings(LOGIN…)`, with a cache of this test's own."""
    return lambda *logins: Settings(
        cache_dir=tmp_path / "cache", source_credentials="\n".join(logins)
    )


@pytest.fixture(scope="session")
def one_lake(new_lake):
    with new_lake() as lake:
        yield lake


@pytest.fixture
def synced(one_lake, monkeypatch):
    return Synced(one_lake.branch("main"), monkeypatch)


class Synced:
    """Syncs into a new corpus of a lake that the tests share."""

    def __init__(self, branch, monkeypatch):
        self.branch, self.name, self._patch = branch, f"c{secrets.token_hex(4)}", monkeypatch

    def __call__(self, source, **options):

        given = {"approve": True, "model": "fast", "language": "en", "notify": lambda _: None}
        return sync(self.branch, self.name, source, **given | options)

    def log_in(self, login):

        connection = self.branch._checkout.connection
        changed = replace(connection.settings, source_credentials=login)
        self._patch.setattr(connection, "settings", changed)

    @property
    def corpus(self):
        return self.branch.corpus(self.name)

    @property
    def documents(self):
        return {document.path: document for document in self.corpus.documents()}

    @property
    def readers(self):
        return {path: document.allow for path, document in self.documents.items()}
