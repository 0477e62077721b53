"""Formats counts and values for error messages and warnings."""

import re


def counted(number: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown(value: object) -> str:
    """A value as messages quote it: short, and on one line."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def without_secrets(url: str) -> str:
    """A URL without its user, password and options, however badly those are escaped."""
    scheme, _, rest = url.partition("://")
    if re.search(r"[?;].*@", rest):
        return f"{scheme}://…"
    return f"{scheme}://{re.split('[?;]', rest.rpartition('@')[2])[0]}"
