"""Which requests may go through the environment's proxy: none to this machine itself.

A proxy would get their keys and tokens, and would take the address for its own.
"""

import ipaddress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from corrie.errors import InvalidInputError

if TYPE_CHECKING:
    import httpx


def is_loopback(url: str) -> bool:
    try:
        host = (urlsplit(url).hostname or "").rstrip(".")
        if host.rpartition(".")[2] == "localhost":
            return True
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def http_client(url: str, **options: Any) -> "httpx.Client":
    """An httpx client for requests to the host of `url`. `options` are httpx's."""
    import httpx

    # Without `trust_env`, httpx would also ignore SSL_CERT_FILE.
    try:
        options["verify"] = options.get("verify") or httpx.create_ssl_context()
    except OSError as error:
        raise InvalidInputError("SSL_CERT_FILE names no readable file of certificates.") from error
    return httpx.Client(trust_env=not is_loopback(url), **options)


def proxy_options(url: str) -> dict[str, str]:
    """The proxy for `url`, as settings of the HTTP client inside obstore and Lance."""
    from urllib.request import getproxies

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if proxy and not is_loopback(url):
        return {"proxy_url": proxy, "proxy_excludes": proxies.get("no", "")}
    # That client has no setting for "no proxy", so it gets one that is never used.
    return {"proxy_url": url, "proxy_excludes": f"*,{parts.hostname},0.0.0.0/0,::/0"}
