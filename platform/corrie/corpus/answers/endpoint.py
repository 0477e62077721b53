"""A client for an OpenAI-compatible endpoint, such as llama.cpp, Ollama or vLLM."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx

from corrie.corpus.answers import events
from corrie.corpus.answers.prompt import Prompt

# On a CPU, reading a long prompt can take this long before the first word.
_TIMEOUT = httpx.Timeout(120, connect=5)
_LONGEST_BODY = 16 * 2**20
_REASONING_TOKENS = 8192
_DONE = object()
_UNSUPPORTED = re.compile(rb'"param":\s*"(max_tokens|temperature)"|max_completion_tokens. instead')
_CUT_SHORT = {
    "length": "it reached its limit of tokens",
    "content_filter": "its content filter cut the reply short",
}
_ADVICE = {
    400: "check CORRIE_LLM_MODEL and CORRIE_LLM_WINDOW",
    401: "check CORRIE_LLM_API_KEY",
    403: "check CORRIE_LLM_API_KEY",
    404: "check CORRIE_LLM_URL and CORRIE_LLM_MODEL",
}


class EndpointError(Exception):
    """The model failed. Callers see the message, so it holds no address, key or server's text."""


class _ReasoningModelError(EndpointError):
    """Those refuse `max_tokens` and a temperature, and count their hidden reasoning as reply."""


@dataclass(frozen=True)
class Endpoint:
    """`url` is the base that ends in `/v1`."""

    url: str
    key: str = field(default="", repr=False)

    def only_model(self) -> str:
        """The name of the model that the endpoint serves, where there is no choice."""
        with self._request("GET", "models") as reply:
            names = [model["id"] for model in json.loads(b"".join(_body(reply)))["data"]]
        if len(names) != 1:
            raise EndpointError(f"it serves {len(names)} models; name one in CORRIE_LLM_MODEL")
        return str(names[0])

    def complete(self, model: str, prompt: Prompt) -> Iterator[str]:
        """The reply in pieces. Raises EndpointError unless the model brings it to its end."""
        body = {"model": model, "messages": prompt.messages, "stream": True}
        try:
            # Not every server knows max_completion_tokens, which has replaced max_tokens.
            yield from self._complete(body | {"max_tokens": prompt.reply_tokens, "temperature": 0})
        except _ReasoningModelError:
            most = prompt.reply_tokens + _REASONING_TOKENS
            yield from self._complete(body | {"max_completion_tokens": most})

    def _complete(self, body: dict[str, Any]) -> Iterator[str]:
        with self._request("POST", "chat/completions", json=body) as reply:
            for event in _events(reply):
                if event is _DONE:
                    return
                if event.get("error"):
                    raise EndpointError("it reported an error")
                for choice in (event.get("choices") or [])[:1]:
                    if text := (choice.get("delta") or choice.get("message") or {}).get("content"):
                        yield text.encode(errors="replace").decode()
                    if (reason := choice.get("finish_reason")) in _CUT_SHORT:
                        raise EndpointError(_CUT_SHORT[reason])
                    if reason:
                        return
        raise EndpointError("its reply broke off")

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            base = httpx.URL(self.url)
            url = base.copy_with(path=f"{base.path.rstrip('/') or '/v1'}/{path}")
            with httpx.stream(method, url, headers=headers, timeout=_TIMEOUT, **options) as reply:
                if not reply.is_success:
                    raise _refusal(reply)
                yield reply
        except httpx.ReadTimeout as error:
            raise EndpointError("it did not answer in time") from error
        except (httpx.ReadError, httpx.RemoteProtocolError) as error:
            raise EndpointError("its reply broke off") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise EndpointError("it cannot be reached; check CORRIE_LLM_URL") from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise EndpointError("its reply is not in OpenAI's format") from error


def _refusal(reply: httpx.Response) -> EndpointError:
    advice = _ADVICE.get(reply.status_code, "see its log")
    message = f"it answered HTTP {reply.status_code}; {advice}"
    if reply.status_code == 400 and _UNSUPPORTED.search(b"".join(_body(reply))):
        return _ReasoningModelError(message)
    return EndpointError(message)


def _events(reply: httpx.Response) -> Iterator[Any]:
    """The JSON of each server-sent event, and `_DONE` for the closing one."""
    if "application/json" in reply.headers.get("content-type", ""):  # It does not stream.
        yield json.loads(b"".join(_body(reply)))
        yield _DONE
        return
    for _, data in events.read(_body(reply)):
        yield _DONE if data.strip() == b"[DONE]" else json.loads(data)


def _body(reply: httpx.Response) -> Iterator[bytes]:
    size = 0
    for block in reply.iter_bytes():
        if (size := size + len(block)) > _LONGEST_BODY:
            raise EndpointError(f"its reply is past {_LONGEST_BODY // 2**20} MiB")
        yield block
