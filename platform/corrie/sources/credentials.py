"""Finds the login for a source's server. A login belongs to one origin, and is sent to no other."""

import base64
import netrc
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from corrie.errors import InvalidInputError
from corrie.host.network import is_loopback
from corrie.host.wording import without_secrets
from corrie.settings import Settings

VARIABLE = "CORRIE_SOURCE_CREDENTIALS"
_PORTS = {"http": 80, "https": 443}

Origin = tuple[str, str, int | None]


@dataclass(frozen=True)
class Login:
    """A user and a password. Without a user, the password is a bearer token."""

    user: str = field(repr=False)
    password: str = field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        pair = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        return {"Authorization": f"Basic {pair}" if self.user else f"Bearer {self.password}"}


def origin(url: str) -> Origin:
    """A URL's scheme, host and port. Raises `ValueError` if it is malformed."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or _PORTS.get(parts.scheme)


def login_for(url: str, settings: Settings) -> Login | None:
    """The login for an http(s) URL: from the settings, or else from `.netrc`."""
    scheme, host, _ = wanted = origin(url)
    for number, entry in enumerate(settings.source_credentials.lstrip("\ufeff").split(), 1):
        try:
            parts, given = urlsplit(entry), origin(entry)
            login = Login(unquote(parts.username or ""), unquote(parts.password or ""))
        except ValueError:
            login = None
        is_token = login and login.password.isascii() and login.password.isprintable()
        if not (login and login.password and given[0] in _PORTS and (login.user or is_token)):
            raise InvalidInputError(
                f"Entry {number} of {VARIABLE} is not of the form https://USER:PASSWORD@HOST. "
                "Percent-encode any of / ? # @ and spaces in the password."
            )
        if given == wanted:
            return login
    # .netrc names no scheme, so its passwords never cross a network in the clear.
    return _from_netrc(host) if scheme == "https" or is_loopback(url) else None


def refuse_in_url(url: str) -> None:
    """A source's URL is stored and shown, so it holds no secret. A user can be a token, too."""
    try:
        scheme, _, _ = origin(url)
        parts = urlsplit(url)
        may_have_at = scheme in ("git+ssh", "git+file")  # for an account, or a revision
        is_clean = parts.password is None and (parts.username is None or may_have_at)
    except ValueError:
        is_clean = False
    if not is_clean:
        raise InvalidInputError(
            "The source is not of the form SCHEME://HOST[:PORT]/PATH. A user and a password do "
            f"not belong in it: give those in {VARIABLE}, as https://USER:PASSWORD@HOST."
        )


def refusal(url: str) -> str:
    """The message for a server's 401 or 403."""
    return f"{url} takes a login, or refuses the one given. Set one for that server in {VARIABLE}."


def redirect(url: str, target: str) -> str:
    """The message for a redirect that is not followed."""
    return f"{url} redirects to {without_secrets(target)}. Sync that, unless it is a login page."


def unreachable(error: Exception) -> str:
    """Why a request got no answer, with the way on if the server's certificate is the cause."""
    if found := re.search(r"certificate verify failed: ([^(]+)", str(error)):
        return (
            f"its certificate is not trusted ({found[1].rstrip(' .')}). If your own authority "
            "signs it, name that one's PEM file in SSL_CERT_FILE"
        )
    return str(error).rstrip(".") or type(error).__name__


def scrubbed(message: str, settings: Settings) -> str:
    """Another program's message on one line, without the secrets that it may quote."""
    for secret in re.findall(r"://[^:\s]*:(\S+)@", settings.source_credentials):
        message = message.replace(secret, "…").replace(unquote(secret), "…")
    message = re.sub(r"\w+://[^\s\"']+", lambda url: without_secrets(url[0]), message)
    message = re.sub(r"\b(Basic|Bearer) [^\s\"']+", r"\1 …", message)
    return " ".join(message.split())[:500].rstrip(".")


def _from_netrc(host: str) -> Login | None:
    try:
        # Its `default` entry would go to every host.
        entry = netrc.netrc(os.environ.get("NETRC")).hosts.get(host) if host != "default" else None
    except FileNotFoundError:
        return None
    except (OSError, ValueError, netrc.NetrcParseError):  # whose message quotes the file
        raise InvalidInputError(
            "The .netrc file cannot be used. Check its syntax, and that only you may read it."
        ) from None
    return Login(entry[0], entry[2]) if entry and entry[2] else None
