"""The address of documents in a repository, and their pages on its host."""

import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from corrie.errors import InvalidInputError
from corrie.host.wording import without_secrets

_FORM = re.compile(
    r"git\+(?P<remote>file://[^@#]+|\w+://[^/#?]+(/[^@#?]*)?)(@(?P<rev>[^#?]+))?(#(?P<folder>.*))?"
)
# Also the form that scp has: git@HOST:PATH.
_REMOTE = re.compile(r"(?:https?|ssh)://.*|(?P<host>[^/:]{2,}):(?!//)(?P<path>[^:]+)")
_WIKI_PAGES = {".md", ".markdown", ".adoc", ".asciidoc", ".rst", ".org", ".rdoc", ".textile"}


@dataclass(frozen=True)
class Address:
    """`git+URL[@REV][#FOLDER]`, as pip and npm write it. An empty `rev` is the default branch."""

    remote: str
    rev: str
    folder: str

    @classmethod
    def parse(cls, url: str) -> Self:
        found = _FORM.fullmatch(url)
        if not found or not url.isprintable():
            raise InvalidInputError(
                f"{without_secrets(url)} is not of the form git+URL[@REV][#FOLDER]."
            )
        remote, folder = found["remote"].rstrip("/"), unquote(found["folder"] or "")
        if remote.startswith("file:"):
            path = Path(unquote(found["remote"].removeprefix("file://")))
            remote = path.expanduser().resolve().as_uri()
        elif remote.count("/") == 2:  # without a path, @REV would read as a user
            remote += "/"
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        return cls(remote, unquote(found["rev"] or ""), "/".join(parts))

    def __str__(self) -> str:
        rev = f"@{quote(self.rev)}" if self.rev else ""
        return f"git+{self.remote}{rev}" + (f"#{quote(self.folder)}" if self.folder else "")

    @property
    def name(self) -> str:
        """Another revision is the same source, and hosts serve it with and without `.git`."""
        remote = (
            self.remote if self.remote.startswith("file:") else self.remote.removesuffix(".git")
        )
        return str(replace(self, remote=remote, rev=""))


def page_of(remote: str, rev: str, path: str) -> str | None:
    """Where the host shows a file. An unknown host is taken to follow GitHub, as most do."""
    if not (found := _REMOTE.fullmatch(remote)):
        return None
    try:
        parts = urlsplit(f"ssh://{found['host']}/{found['path']}" if found["host"] else remote)
    except ValueError:
        return None
    host = parts.hostname or ""
    site = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    site = f"https://{host}" if parts.scheme == "ssh" else site
    project = f"{site}/{parts.path.strip('/').removesuffix('.git')}".rstrip("/")
    rev, file = quote(rev), PurePosixPath(quote(path, errors="surrogateescape"))
    if project.endswith(".wiki"):
        project, is_page = project.removesuffix(".wiki"), file.suffix.lower() in _WIKI_PAGES
        if "gitlab" in host:
            return f"{project}/-/wikis/{file.with_suffix('') if is_page else file}"
        return f"{project}/wiki/{file.stem if is_page else file}"
    if "/_git/" in project:  # Azure DevOps
        return f"{project}?path=/{file}"
    view = "-/blob" if "gitlab" in host else "src" if host == "bitbucket.org" else "blob"
    return f"{project}/{view}/{rev}/{file}"
