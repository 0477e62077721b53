import random
import shlex
import sys

import pytest

from corrie.errors import AccessDeniedError, InvalidInputError, NotFoundError, UnavailableError
from corrie.sources import File
from corrie.sources.git import Git
from corrie.sources.git.address import page_of
from corrie_pipelines.documents.listing import list_documents
from sources.servers import LOGIN_PAGE, git_server
from support.mock_server import mock_server

pytestmark = pytest.mark.integration
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture
def host(repository):
    with git_server(repository.path.parent) as server:
        yield server


def contents(source):
    return {f.path: source.open(f).read().decode() for f in source.list() if isinstance(f, File)}


def days(source):
    return {file.path: str(file.modified.date()) for file in source.list() if file.dated}


def test_a_sync_follows_a_repository_and_cites_its_pages(synced, repository, host):
    repository["docs/leave.md"] = "Parental leave is 18 weeks."
    repository["docs/pay/.acl"], repository["docs/pay/bands é.md"] = "group:hr", "Five bands."
    repository["docs/old.md"], repository["setup.py"] = "Fax the form.", "print(1)"
    repository.commit("2023-05-06")
    synced.log_in(host.login)
    url = f"git+{host.url}/handbook#docs"
    assert synced(url).added == 3
    assert synced.readers == {"leave.md": (), "old.md": (), "pay/bands é.md": ("group:hr",)}

    repository["docs/leave.md"] = "Parental leave is 20 weeks."
    del repository["docs/old.md"]
    repository.commit("2024-02-03")
    result = synced(url)
    assert (result.updated, result.removed, result.unchanged, result.embedded) == (1, 1, 1, 1)
    bands = synced.documents["pay/bands é.md"]
    assert bands.url == f"{host.url}/handbook/blob/main/docs/pay/bands%20%C3%A9.md"
    assert (str(bands.modified.date()), bands.source) == ("2023-05-06", url)
    answer = synced.corpus.ask("How long is parental leave?", threshold=0)
    assert f"leave.md (2024-02-03) <{host.url}/handbook/blob/main/docs/leave.md>" in str(answer)
    assert synced(url).commit == result.commit


def test_a_repeat_fetches_only_new_commits(repository, host, settings):
    repository["large.txt"] = random.Random(0).randbytes(100_000).hex()
    repository.commit()
    source = Git(f"git+{host.url}/handbook", settings(host.login))
    list(source.list())
    assert host.sent > 100_000
    host.sent, host.requests = 0, []
    list(source.list())
    assert host.paths("POST") == []
    repository["new.txt"] = "New."
    repository.commit()
    assert contents(source)["new.txt"] == "New."
    assert host.sent < 3_000


@pytest.mark.parametrize("way", ["file", "http", "ssh"])
def test_a_revision_is_a_branch_a_tag_or_a_commit(way, repository, host, settings, monkeypatch):
    repository["a.md"] = "First"
    repository.commit()
    repository.git("tag", "--annotate", "--message=One", "v1")
    first = repository.git("rev-parse", "HEAD")
    repository["a.md"] = "Second"
    repository.commit()
    repository.git("branch", "release/2")
    repository["a.md"] = "Third"
    repository.commit()
    repository["a.md"] = "Not committed"
    # As in git's own tests, a stand-in for ssh runs the remote command here.
    ssh = [sys.executable, "-Sc", "import os, sys; os.execlp('sh', 'sh', '-c', sys.argv[-1])"]
    monkeypatch.setenv("GIT_SSH_COMMAND", shlex.join(ssh))
    url = {
        "file": repository.url,
        "http": f"git+{host.url}/handbook",
        "ssh": f"git+ssh://git@127.0.0.1{repository.path}",
    }[way]
    for rev, text in ((f"@{first[:8]}", "First"), ("@v1", "First"), ("@release/2", "Second")):
        source = Git(url + rev, settings(host.login))
        assert (contents(source), source.name) == ({"a.md": text}, url)
    assert contents(Git(url, settings(host.login))) == {"a.md": "Third"}
    for wrong, message in (("@v2", "no branch, tag or commit 'v2'"), ("#a.md", "no folder 'a.md'")):
        with pytest.raises(NotFoundError, match=message):
            contents(Git(url + wrong, settings(host.login)))


def test_a_server_of_plain_files_serves_a_repository(repository, settings):
    def answer(request):
        file = repository.path / request.path.partition("?")[0].lstrip("/")
        return (200, {}, file.read_bytes()) if file.is_file() else (404, {}, b"")

    with mock_server(answer) as site:
        for text in ("First", "Second"):
            repository["a.md"] = text
            repository.commit()
            repository.git("update-server-info")
            source = Git(f"git+{site}/.git", settings())
            assert (contents(source), source.trusted) == ({"a.md": text}, True)


def test_a_schedule_keeps_a_relative_repository_by_its_whole_path(one_lake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    added = one_lake.sources.add("wiki", "git+file://.@v1#my docs", every="1d")
    assert one_lake.sources.remove(added.id).source == f"git+{tmp_path.as_uri()}@v1#my%20docs"


def test_dates_are_those_of_git_log_across_merges_and_rewrites(repository, settings):
    chance, source = random.Random(1), Git(f"{repository.url}#docs", settings())
    day = (f"2024-{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 29))

    def edit():
        repository[f"docs/{chance.randrange(3)}/{chance.randrange(3)}.md"] = str(chance.random())
        repository.commit(next(day))

    edit()
    for round in range(6):
        repository.git("switch", "--quiet", "--force-create", "side")
        edit(), edit()
        repository.git("switch", "--quiet", "main")
        edit()
        strategy = ["-Xours", "-Xtheirs", "-sours"][round % 3]
        repository.git("merge", "--quiet", "--no-edit", strategy, "side", day=next(day))
        if round == 4:
            repository.git("reset", "--quiet", "--hard", "HEAD~2")
        paths = repository.git("ls-files").split()
        logged = {p[5:]: repository.git("log", "-1", "--format=%cs", "--", p) for p in paths}
        assert days(source) == logged


def test_a_shallow_clone_claims_no_date_that_it_lacks(repository, settings, tmp_path):
    for name, day in (("a", "2020-01-01"), ("b", "2021-01-01"), ("c", "2022-01-01")):
        repository[name] = name
        repository.commit(day)
    repository.git("clone", "--quiet", "--depth=2", repository.path.as_uri(), tmp_path / "ci")
    source = Git(f"git+file://{tmp_path}/ci", settings())
    assert days(source) == {"c": "2022-01-01"}
    assert "shallow" in source.warnings[0]


def test_links_submodules_and_lfs_pointers_are_not_taken_for_text(repository, settings):
    repository["pay/.acl"], repository["pay/bands.md"] = "group:hr", "Five bands."
    repository[".env"], repository["scan.pdf"] = "KEY=1", POINTER
    links = {
        "bands.md": "pay/bands.md",
        "env.md": ".env",
        "out.md": "../x.md",
        "loop.md": "loop.md",
    }
    for name, target in links.items():
        (repository.path / name).symlink_to(target)
    repository.git("add", "--all")
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},theme")
    repository.git("commit", "--quiet", "--message=All")
    listing = list_documents(source := Git(repository.url, settings()))
    assert list(listing.files) == ["bands.md", "pay/bands.md", "scan.pdf"]
    assert source.open(listing.files["bands.md"]).read() == b"Five bands."
    assert listing.files["bands.md"].rule.readers == ("group:hr",)
    skipped = [warning.partition(" was skipped")[0] for warning in listing.warnings]
    assert skipped == ["env.md", "loop.md", "out.md", "theme"]
    with pytest.raises(InvalidInputError, match="Git LFS"):
        source.open(listing.files["scan.pdf"])


def test_an_acl_file_above_the_folder_holds(repository, settings):
    repository["hr/.acl"], repository["hr/pay/bands.md"] = "group:hr", "Five bands."
    repository.commit()
    listing = list_documents(Git(f"{repository.url}#hr/pay", settings()))
    assert listing.files["bands.md"].rule.readers == ("group:hr",)


def test_only_the_default_branch_lets_new_readers_in(synced, repository, server):
    synced.branch = server.connect("root", "admin").branch()  # the client must tell the server
    repository[".acl"], repository["pay.md"] = "everyone", "Five bands."
    repository.commit()
    repository.git("tag", "old")
    repository[".acl"] = "group:hr"
    repository.commit()
    synced(repository.url)
    assert "wait for `corrie docs approve`" in synced(f"{repository.url}@old").warnings[0]
    assert "until that is approved, group:hr" in synced.corpus.who("pay.md").reason
    repository[".acl"] = "group:hr, user:bo"
    repository.commit()
    synced(repository.url)
    document = synced.documents["pay.md"]
    assert (document.status, document.allow) == ("approved", ("group:hr", "user:bo"))


def test_a_kept_clone_stands_in_for_no_server(repository, host, settings):
    repository["a.md"] = "First"
    repository.commit()
    url = f"git+{host.url}/handbook"
    contents(source := Git(url, settings(host.login)))
    with pytest.raises(AccessDeniedError, match="CORRIE_SOURCE_CREDENTIALS"):
        contents(Git(url, settings()))
    with pytest.raises(NotFoundError, match="is no git repository"):
        contents(Git(f"{url}-2", settings(host.login)))
    host.instead["/handbook/info/refs"] = LOGIN_PAGE
    with pytest.raises(UnavailableError, match="login page"):
        contents(source)


def test_a_redirect_is_followed_only_on_the_same_server(repository, host, settings):
    repository["a.md"] = "First"
    repository.commit()
    source, asked = Git(f"git+{host.url}/old", settings(host.login)), []
    refs = "/handbook/info/refs?service=git-upload-pack"
    host.instead["/old/info/refs"] = 301, {"Location": host.url + refs}, b""
    assert contents(source) == {"a.md": "First"}
    with mock_server(lambda request: asked.append(request) or LOGIN_PAGE) as other:
        host.instead["/old/info/refs"] = 301, {"Location": other + refs}, b""
        with pytest.raises(UnavailableError, match=f"redirects to {other}"):
            contents(source)
    assert asked == []


@pytest.mark.parametrize("damaged", ["*.pack", "*.idx", "config", "HEAD", "dates"])
def test_a_damaged_clone_is_fetched_again(damaged, repository, host, settings, tmp_path):
    repository["a.md"] = "First"
    repository.commit()
    url = f"git+{host.url}/handbook"
    contents(Git(url, settings(host.login)))
    (file,) = (tmp_path / "cache").rglob(damaged)
    size = file.stat().st_size
    file.unlink()
    file.write_bytes(b"\xff" * size)
    assert contents(Git(url, settings(host.login))) == {"a.md": "First"}


@pytest.mark.parametrize(
    ("remote", "page"),
    [
        ("https://github.com/o/r.git", "https://github.com/o/r/blob/v1/hr/A%23b.md"),
        ("git@github.com:o/r.git", "https://github.com/o/r/blob/v1/hr/A%23b.md"),
        ("https://x:token@git.example:8443/r", "https://git.example:8443/r/blob/v1/hr/A%23b.md"),
        ("ssh://git@gitlab.example:22/o/r.git", "https://gitlab.example/o/r/-/blob/v1/hr/A%23b.md"),
        ("https://github.com/o/r.wiki.git", "https://github.com/o/r/wiki/A%23b"),
        ("https://gitlab.com/o/r.wiki.git", "https://gitlab.com/o/r/-/wikis/hr/A%23b"),
        ("https://bitbucket.org/o/r.git", "https://bitbucket.org/o/r/src/v1/hr/A%23b.md"),
        ("/srv/git/r.git", None),
        ("file:///srv/git/r.git", None),
    ],
)
def test_a_file_links_to_its_page_on_the_host(remote, page):
    assert page_of(remote, "v1", "hr/A#b.md") == page
