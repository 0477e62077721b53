import grp
import os
import pwd

import pytest

from corrie.errors import InvalidInputError
from corrie.sources.acl import Mode, from_modes, parse_acl
from corrie_pipelines.documents.listing import list_documents, open_for_sync


def listed(folder, posix=False):
    listing = list_documents(open_for_sync(folder, None, posix=posix))
    return listing, {file.path: file.rule and file.rule.readers for file in listing.files.values()}


@pytest.mark.parametrize(
    "content",
    [
        b"user:ada\ngroup:Domain Users\n",
        b"# HR\r\n\r\n user:ada # the lead\r\ngroup:Domain Users",
        "user:ada, group:Domain Users".encode("utf-16"),
        "user:ada group:Domain Users".encode("utf-8-sig"),
    ],
)
def test_acl_is_read_as_people_write_it(content):
    assert parse_acl(content, ".acl").readers == ("group:Domain Users", "user:ada")


@pytest.mark.parametrize(
    "content", [b"everyone\nfinance", b"everyone\n-user:bo", b"user:", b"\xe9"]
)
def test_acl_with_any_doubtful_line_is_refused_whole(content):
    with pytest.raises(InvalidInputError):
        parse_acl(content, ".acl")


@pytest.mark.parametrize(
    ("file", "folder", "readers"),
    [
        (0o644, 0o755, ("everyone",)),
        (0o640, 0o755, ("group:staff", "user:ada")),
        (0o604, 0o755, ("user:ada",)),
        (0o644, 0o750, ("group:hr", "user:root")),
        (0o640, 0o750, ("user:ada",)),
        (0o644, 0o700, ("user:root",)),
        (0o600, 0o700, ()),
        (0o044, 0o755, ()),
    ],
)
def test_posix_readers_must_pass_the_folder_and_the_file(file, folder, readers):
    rule = from_modes(
        Mode("ada", "staff", file),
        [Mode("root", "hr", folder)],
        lambda *pair: pair == ("ada", "hr"),
    )
    assert rule.readers == readers


def test_nearest_acl_rules_and_a_broken_one_denies(folder):
    for name in ("top.md", "hr/a.md", "hr/deep/b.md", "hr/pay/c.md", "bad/d.md"):
        folder[name] = "text"
    folder["hr/.acl"], folder["hr/pay/.acl"], folder["bad/.acl"] = "group:hr", "user:ada", "all"
    listing, readers = listed(folder)
    assert readers == {
        "top.md": None,
        "hr/a.md": ("group:hr",),
        "hr/deep/b.md": ("group:hr",),
        "hr/pay/c.md": ("user:ada",),
        "bad/d.md": (),
    }
    assert [(f.path, f.reason[:13]) for f in listing.failed] == [("bad/.acl", "Line 1: 'all'")]


def test_acl_never_widens_posix_modes(folder):
    folder[".acl"], folder["shared.md"], folder["own.md"] = "everyone", "text", "text"
    for name, mode in (("", 0o755), ("shared.md", 0o640), ("own.md", 0o600)):
        (folder.path / name).chmod(mode)
    user = f"user:{pwd.getpwuid(os.getuid()).pw_name}"
    group = f"group:{grp.getgrgid(os.getgid()).gr_name}"
    assert listed(folder, posix=True)[1] == {"shared.md": (group, user), "own.md": (user,)}


def test_links_reach_nothing_outside_and_gain_no_readers(folder, tmp_path):
    (tmp_path / "outside.md").write_text("private")
    folder[".acl"], folder["hr/.acl"], folder["hr/pay.md"] = "everyone", "group:hr", "text"
    folder[".env"] = folder["~$lock.docx"] = folder[".git/config"] = folder["Thumbs.db"] = "text"
    links = {
        "in.md": "hr/pay.md",
        "out.md": "../outside.md",
        "up": "..",
        "env.md": ".env",
        "x": "x",
    }
    for name, target in links.items():
        (folder.path / name).symlink_to(target)
    os.mkfifo(folder.path / "pipe")
    listing, readers = listed(folder)
    assert readers == {"hr/pay.md": ("group:hr",), "in.md": ("group:hr",)}
    assert "out.md was skipped: it is a link that leads out of the source." in listing.warnings
