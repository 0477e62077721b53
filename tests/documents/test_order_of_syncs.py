"""A sync's job that runs late, as after a crash of the server, beside syncs that came after it."""

import pytest

import corrie
from corrie.catalog import jobs
from corrie_pipelines import sync


@pytest.fixture
def overtaken(lake, server, folder, monkeypatch):
    """Syncs a branch remotely. Just before its job is queued, a later sync changes main."""
    folder[".acl"], folder["old.md"] = "everyone", "An old text."
    sync(lake.branch(), "docs", folder, approve=True)
    lake.create_branch("side")
    submit = jobs.SqlJobs.submit

    def late(*arguments, **options):
        folder[".acl"], folder["new.md"] = "group:hr", "A new text."
        sync(lake.branch(), "docs", folder, approve=True)
        return submit(*arguments, **options)

    monkeypatch.setattr(jobs.SqlJobs, "submit", late)
    return lambda name: sync(server.connect("root", "admin").branch(name), "docs", folder)


def readers(ref):
    return {document.path: document.allow for document in ref.corpus("docs").documents()}


def test_late_sync_does_not_undo_a_later_one(overtaken, lake):
    with pytest.raises(corrie.ConflictError, match="out of date"):
        overtaken("main")
    assert readers(lake.ref()) == {"new.md": ("group:hr",), "old.md": ("group:hr",)}


def test_late_sync_of_another_branch_gives_no_revoked_right_back(overtaken, lake):
    overtaken("side")
    assert readers(lake.ref("side")) == {"old.md": ("group:hr",)}
