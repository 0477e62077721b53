"""Rewords messages for someone in a browser, who has no shell and no business with our folders.

The library's messages name commands, flags, variables and paths. Programs get them as they are.
"""

import re
from contextvars import ContextVar
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

_COMMAND = r"`(?:corrie|make|hf) [^`]*`"
_FLAG = r"(?<![^\s(])--[a-z][a-z-]*"
_ADVICE = re.compile(rf"{_COMMAND}|{_FLAG}|\b(?:CORRIE|AWS)_[A-Z0-9_*]+")
_ASIDE = re.compile(rf" with {_COMMAND}| \((?:{_COMMAND}|{_FLAG})\)")
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")""")
_CLAUSE_END = re.compile(r"(?<=[.;:,]) ")
_SENTENCE_END = re.compile(r"(?<=[^\s][.?]) (?=[A-Z`])")
_FOLDERS = re.compile(r"""(?:(?<![^\s'"(=\[])|(?<=file://))/(?!v1/|iceberg/)(?:[^\s/'"]+/)+""")
_MESSAGES = ("reason", "warnings", "notes", "cause")

_is_browser = ContextVar("is_browser", default=False)


class Audience:
    """ASGI middleware that notes whether a request is a browser's."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            _is_browser.set(Headers(scope=scope).get("user-agent", "").startswith("Mozilla/"))
        await self._app(scope, receive, send)


def for_caller(message: str) -> str:
    """A message as the present request's caller should get it."""
    return plain(message) if _is_browser.get() else message


def in_report(value: Any, is_message: bool = False) -> Any:
    """JSON with `for_caller` applied to its warnings and reasons, and not to its data."""
    if isinstance(value, dict):
        return {key: in_report(each, key in _MESSAGES) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [in_report(each, is_message) for each in value]
    return for_caller(value) if is_message and isinstance(value, str) else value


def plain(message: str) -> str:
    """Without advice for a shell, and with only the last name of each path.

    What DuckDB quotes of the caller's own SQL stays as it is.
    """
    own, marker, quoted = message.partition("\nLINE ")
    cause, *rest = _SENTENCE_END.split(_FOLDERS.sub("…/", _ASIDE.sub("", own)))
    kept = [_without_advice(cause), *(each for each in rest if not _advice_in(each))]
    return " ".join(kept) + marker + quoted


def _without_advice(cause: str) -> str:
    """The first sentence must stay. It ends before its advice, or else spells that as words."""
    if not (advice := _advice_in(cause)):
        return cause
    if ends := list(_CLAUSE_END.finditer(cause, 0, advice.start())):
        return cause[: ends[-1].start() - 1] + "."
    return _ADVICE.sub(lambda found: _as_words(found[0]), cause)


def _advice_in(sentence: str) -> re.Match[str] | None:
    """What stands in quotes is the caller's text."""
    return _ADVICE.search(_QUOTED.sub(lambda quoted: "'" * len(quoted[0]), sentence))


def _as_words(advice: str) -> str:
    words = re.findall(r"[a-z0-9]+", advice.lower())
    return " ".join(word for word in words if word != "corrie")
