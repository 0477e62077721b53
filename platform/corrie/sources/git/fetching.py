"""Brings a revision of a repository to this machine, into a clone that is kept between syncs."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dulwich import client
from dulwich.errors import GitProtocolError, NotGitRepository
from dulwich.objects import Commit, ObjectID
from dulwich.objectspec import AmbiguousShortId, parse_commit
from dulwich.refs import HEADREF, Ref
from dulwich.repo import Repo
from filelock import FileLock

from corrie.errors import AccessDeniedError, CorrieError, NotFoundError, UnavailableError
from corrie.settings import Settings
from corrie.sources import credentials
from corrie.sources.git.address import Address
from corrie.sources.source import state_folder

_SECONDS = 60
# Each fetch adds a pack, and each pack is an open file.
_MOST_PACKS = 200
_SSH_OPTIONS = f"-o BatchMode=yes -o ConnectTimeout={_SECONDS} -o ServerAliveInterval=20"
_PREFIXES = (b"refs/tags/", b"refs/heads/", b"")
_COMMIT = re.compile("[0-9a-f]{4,64}")
_BRANCH_OR_TAG = re.compile(rb"refs/(heads|tags)/[^^]+")


@dataclass(frozen=True)
class Revision:
    """A commit in a local repository. `origin` and `label` say where its host shows it."""

    repo: Repo
    commit: Commit
    origin: str
    label: str
    is_default: bool
    """Whether it is the head of the default branch."""


def clone_of(address: Address, settings: Settings) -> Path:
    return state_folder(address.remote, settings) / "clone"


def fetch(address: Address, settings: Settings) -> Revision:
    """It always asks the server, so that a kept clone never outlasts a revoked login."""
    try:
        if address.remote.startswith("file:"):
            return _local(address)
        return _remote(address, settings)
    except CorrieError:
        raise
    except client.HTTPUnauthorized:
        raise AccessDeniedError(credentials.refusal(address.remote)) from None
    except NotGitRepository:
        raise NotFoundError(
            f"{address.remote} is no git repository, or is hidden from this login. Give the "
            "address that `git clone` takes, and then any @REV and #FOLDER."
        ) from None
    except Exception as error:  # dulwich passes on whatever its transports and parsers raise
        cause = credentials.scrubbed(credentials.unreachable(error), settings)
        if isinstance(error, ValueError):
            cause = "its answer is not git's, and may be a login page"
        raise UnavailableError(f"{address.remote} cannot be fetched: {cause}.") from None


def _local(address: Address) -> Revision:
    repo, origin = Repo(url2pathname(urlsplit(address.remote).path)), b""
    with suppress(KeyError):
        origin = repo.get_config().get((b"remote", b"origin"), b"url")
    return _revision(repo, address, repo.get_refs(), repo.refs.get_symrefs(), os.fsdecode(origin))


def _remote(address: Address, settings: Settings) -> Revision:
    clone = clone_of(address, settings)
    with FileLock(f"{clone}.lock"):
        if 0 < len([*clone.glob("objects/pack/*.pack")]) < _MOST_PACKS:
            try:
                return _update(Repo(clone), address, settings)
            except (CorrieError, GitProtocolError, client.HTTPUnauthorized):
                raise
            except Exception:  # the kept clone may be what is at fault
                pass
        shutil.rmtree(clone, ignore_errors=True)
        return _update(Repo.init_bare(clone, mkdir=True), address, settings)


def _update(clone: Repo, address: Address, settings: Settings) -> Revision:
    def wants(refs: Mapping[Ref, ObjectID], depth: int | None = None) -> list[ObjectID]:
        if id := _named(address.rev, refs):
            ids = {id}
        elif not address.rev or _COMMIT.fullmatch(address.rev):  # fetch all that may lead to it
            ids = {id for ref, id in refs.items() if _BRANCH_OR_TAG.fullmatch(ref)}
        else:
            ids = set()
        return [id for id in ids if id not in clone.object_store]

    transport, path = _transport(address.remote, settings)
    # In version 0 of the protocol, a server cannot send the client elsewhere for its packs.
    found = transport.fetch(path, clone, wants, protocol_version=0)
    # A server of plain files names its default branch, and does not list it as HEAD.
    refs = {HEADREF: found.refs.get(found.symrefs.get(HEADREF, HEADREF))} | found.refs
    revision = _revision(clone, address, refs, found.symrefs, address.remote)
    # The next fetch offers this as what it has.
    name = hashlib.sha256(address.rev.encode()).hexdigest()[:16]
    clone.refs[Ref(f"refs/heads/{name}".encode())] = revision.commit.id
    return revision


def _named(rev: str, refs: Mapping[Ref, ObjectID | None]) -> ObjectID | None:
    names = (Ref(prefix + rev.encode()) for prefix in _PREFIXES) if rev else [HEADREF]
    return next(filter(None, map(refs.get, names)), None)


def _revision(
    repo: Repo,
    address: Address,
    refs: Mapping[Ref, ObjectID | None],
    symrefs: Mapping[Ref, Ref],
    origin: str,
) -> Revision:
    commit = None
    if id := _named(address.rev, refs):
        commit = parse_commit(repo, id)
    elif _COMMIT.fullmatch(address.rev):
        with suppress(KeyError, AmbiguousShortId):
            commit = parse_commit(repo, address.rev)
    if commit is None:
        repo.close()
        what = f"branch, tag or commit {address.rev!r}" if address.rev else "default branch"
        raise NotFoundError(f"{address.remote} has no {what}. Name one with @REV.")
    default = os.fsdecode(symrefs.get(HEADREF, commit.id)).removeprefix("refs/heads/")
    return Revision(repo, commit, origin, address.rev or default, commit.id == refs.get(HEADREF))


def _transport(remote: str, settings: Settings) -> tuple[client.GitClient, str]:
    if remote.startswith("ssh:"):
        command = f"{os.environ.get('GIT_SSH_COMMAND') or 'ssh'} {_SSH_OPTIONS}"
        return client.get_transport_and_path_from_url(remote, quiet=True, ssh_command=command)
    pool: Any = client.default_urllib3_manager(None, base_url=remote, timeout=_SECONDS)
    if login := credentials.login_for(remote, settings):
        pool.headers |= login.headers
    urlopen = pool.urlopen

    def within_origin(method: str, url: str, **options: Any) -> Any:
        if credentials.origin(url) != credentials.origin(remote):
            raise UnavailableError(credentials.redirect(remote, url))
        return urlopen(method, url, **options)

    pool.urlopen = within_origin  # urllib3 calls it again for each redirect
    return client.get_transport_and_path_from_url(remote, quiet=True, pool_manager=pool)
