"""Addresses as other tools write them, which a sync would take for a folder or a web site."""

import os
import re

from corrie.errors import InvalidInputError, NotFoundError

_GIT = "a repository is git+https://HOST/REPO[@REV][#FOLDER], or git+ssh://git@HOST/REPO"
_WEBDAV = "a WebDAV folder is webdav+https://HOST/PATH"
_RCLONE = "a remote is rclone://REMOTE/PATH, with a name that `rclone listremotes` shows"
_SITE = "a site is https://HOST/PATH, and a repository git+https://HOST/REPO"

_FORMS = {
    r"(git\+)?[\w.-]+@[\w.-]+:.*": _GIT,
    r"(git|ssh)://.*": _GIT,
    r"git\+ssh://(git@)?[\w.-]+:[^\d@][^@]*": _GIT,
    # A crawl would take the host's own pages about the repository for its documents.
    r"https?://[^/]+/[^?#]*\.git(/?|[@#].*)": _GIT,
    r"https?://(www\.)?(github\.com|gitlab\.com|bitbucket\.org)/.*": _GIT,
    r"(web)?davs?://.*|https?://[^?#]*/remote\.php/(web)?dav(/.*)?": _WEBDAV,
    r"rclone://[^/]*:[^@]*|\w[\w -]+:(?!//)[^@]*": _RCLONE,
    r"([^\s/]+:[^\s/]+@[\w.-]+|[\w.-]+\.(com|org|net|io|gov|edu))(:\d+)?/.*": _SITE,
    r"file://.*": "a folder is given by its path, and a repository as git+file://PATH",
}


def refuse(location: str) -> None:
    """Say how to write it. The message never quotes it, since it may hold a password."""
    for pattern, form in _FORMS.items():
        if re.fullmatch(pattern, location) and not os.path.lexists(location):
            if "://" in location:
                raise InvalidInputError(f"Write that address another way: {form}.")
            raise NotFoundError(f"There is no such folder. If that is an address: {form}.")
