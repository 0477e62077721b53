"""A real model server shows that the protocol works. A scripted one makes the faults happen."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import openai
import psutil
import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

import corrie_pipelines
from corrie.access.principal import Principal
from corrie.connections.checkout import Checkout
from corrie.corpus import answers
from corrie.corpus.answers import feedback
from corrie.corpus.answers.llm import prompt
from corrie_services.local.minio import free_port
from support.service import serving

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LEAVE = "How long is parental leave?"
SUPPORTED = "Parental leave is 18 weeks [1]."


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"data": [{"id": "scripted"}]}')

    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.server.pause()
        if refused := self.server.unsupported & self.server.requests[-1].keys():
            self.send_response(400)
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"param": min(refused)}}).encode())
            return
        self.send_response(
            self.server.status if self.headers["Authorization"] == "Bearer k" else 401
        )
        self.end_headers()
        limit = self.server.requests[-1].get("max_tokens", sys.maxsize)
        deltas = [{"content": p} if isinstance(p, str) else p for p in self.server.pieces]
        choices = [{"delta": delta} for delta in deltas[:limit]]
        with suppress(ConnectionError):
            for choice in choices + [{"finish_reason": "length"}] * (len(deltas) > limit):
                event = json.dumps({"choices": [choice], "error": None}, ensure_ascii=False)
                self.wfile.write(f"data: {event}\n\n".encode())
            self.wfile.write(self.server.ending)

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(lake):
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests, server.status, server.pieces = [], 200, []
        server.pause, server.unsupported = lambda: None, set()
        server.ending = b"data: [DONE]\n\n"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        connection = lake._connection.acting_as(Principal("bob"))
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        connection.settings = replace(connection.settings, llm_url=server.url, llm_api_key="k")
        server.ask = lambda *a, **k: answers.ask(Checkout(connection, "main"), "handbook", *a, **k)
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def real_url(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("llm") / "log"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with (
        log.open("w") as out,
        psutil.Popen(command + options, stdout=out, stderr=out) as server,
    ):
        try:
            while True:
                assert server.poll() is None, log.read_text()
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/health")
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            with suppress(psutil.NoSuchProcess):  # The model runs in a child of its own.
                for process in [server, *server.children(recursive=True)]:
                    process.kill()


def test_a_real_model_streams_an_answer_to_the_openai_client(lake, real_url):
    with serving(
        lake, llm_url=real_url, llm_model=MODEL, llm_window=370, llm_reply_tokens=92
    ) as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.token(), max_retries=0)
        messages = [{"role": "user", "content": "How many weeks of leave does a new parent get?"}]
        chunks = list(
            client.chat.completions.create(model="handbook", messages=messages, stream=True)
        )
    answer = chunks[-1].corrie
    assert answer["generator"] == MODEL, answer
    # A model this small stays on the topic, but cannot be held to the right number.
    assert "leave" in answer["answer"].lower() and len(chunks) > 6
    assert "".join(c.choices[0].delta.content or "" for c in chunks).startswith(answer["answer"])
    assert answer["citations"] or "cites no passage" in answer["warnings"][-1]


def test_the_token_estimate_is_not_below_a_real_tokenizers_count(handbook):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(MODEL)
    texts = [path.read_text() for path in handbook.rglob("*.md")]
    for text in [*texts, "INV-2024-001 | 1234567.89", "Отпуск длится 27 дней.", "休暇は27日です。"]:
        assert prompt.estimate_tokens(text) >= len(tokenizer.encode(text)), text


def test_a_citation_of_nothing_supplied_is_dropped_and_flagged(endpoint):
    endpoint.pieces = ["It is\u202818 weeks [", "1]. Pets too [4", "2]."]
    answer = endpoint.ask(LEAVE)
    assert answer.answer.startswith("It is\u202818 weeks [1]. Pets too.\n\nNot sure: ")
    assert answer.generator == "scripted"
    assert [(cited.number, cited.path) for cited in answer.citations] == [(1, "leave.md")]
    assert "42" in answer.warnings[0]


def test_a_follow_up_finds_its_subject_in_the_question_before(endpoint):
    endpoint.pieces = ["Yes [1]."]
    history = [{"role": "user", "content": LEAVE}, {"role": "assistant", "content": "18 weeks [1]"}]
    endpoint.ask("Is that negotiable?", history=history)
    _, asked, replied, last = endpoint.requests[0]["messages"]
    assert (asked["content"], replied["content"]) == (LEAVE, "18 weeks")
    assert "three blocks" in last["content"]


def test_the_model_is_sent_nothing_that_the_caller_may_not_read(endpoint):
    endpoint.ask("What is the budget for the acquisition, and the hotel limit in Paris?")
    assert "€190" in str(endpoint.requests) and "Skerry" not in str(endpoint.requests)


def test_the_model_decides_even_where_the_reranker_sees_nothing(lake, endpoint):
    endpoint.pieces = ["NO_", "ANSWER"]
    answer = endpoint.ask("Who painted Guernica?")
    assert "Documents:\n{" in endpoint.requests[0]["messages"][-1]["content"]
    assert (answer.answered, answer.generator, answer.warnings) == (False, "scripted", ())
    assert len(answer.closest) == 3
    missed = feedback.missed(lake._connection, "declined", 1)[0]
    assert answer.id and missed.question == "Who painted Guernica?"
    endpoint.pieces = ["I cannot tell. ", "NO_ANSWER"]
    assert not endpoint.ask(LEAVE).answered
    forced = endpoint.ask(LEAVE, threshold=0)
    assert "18 weeks" in forced.answer and not forced.sure


@pytest.mark.parametrize(
    ("reply", "sure"),
    [
        (SUPPORTED, True),
        ("New parents get 18 weeks on full pay. [1] You can split it into three blocks. [1]", True),
        ("Yes. Parental leave is paid in full [1].", True),
        ("Parental leave is:\n\n- 18 weeks long [1]\n- on full pay [1]", True),
        ("Parental leave is 26 weeks [1].", False),
        ("Parental leave is unpaid [1].", False),
        ("Parental leave cannot be split [1].", False),
        (f"{SUPPORTED} You also get a free car seat [1].", False),
        (f"{SUPPORTED} It can be split into three blocks.", False),
        ("Parental leave is 18 weeks [3].", False),
    ],
)
def test_a_reply_is_sure_only_if_each_sentence_follows_from_what_it_cites(endpoint, reply, sure):
    endpoint.pieces = [reply]
    answer = endpoint.ask(LEAVE)
    assert (answer.answered, answer.sure) == (True, sure), answer.warnings
    assert ("Not sure: " in answer.answer, bool(answer.warnings)) == (not sure, not sure)


def test_without_an_entailment_model_words_and_numbers_are_checked(lake, endpoint, handbook):
    corrie_pipelines.sync(lake.branch().fork("fr"), "guide", handbook / "fr", approve=True)
    with serving(lake, llm_url=endpoint.url, llm_api_key="k") as server:
        guide = server.connect(role="admin").ref("fr").corpus("guide")
        replies = {
            "Chaque salarié a 27 jours de congés payés [1].": True,
            "Chaque salarié a 40 jours de congés payés [1].": False,
            "Une voiture de fonction est offerte [1].": False,
        }
        for reply, sure in replies.items():
            endpoint.pieces = [reply]
            assert guide.ask("Combien de jours de congés payés ?").sure == sure, reply


@pytest.mark.parametrize(
    "thoughts",
    [
        ["\n<th", "ink>", *["Maybe [2], or NO_ANSWER. "] * 600, "</th", "ink>\n\n"],
        [{"reasoning": "Maybe [2]. "}] * 600,
        [{"reasoning_content": "Maybe [2]. "}] * 600,
        ["Maybe [2].", "</think>"],
    ],
    ids=["in tags", "as Ollama sends them", "as llama.cpp does", "opened by the template"],
)
def test_thoughts_neither_use_up_the_reply_nor_count_as_citations(endpoint, thoughts):
    endpoint.pieces = [*thoughts, SUPPORTED]
    for _ in range(2):
        answer = endpoint.ask(LEAVE)
        assert (answer.answer, answer.sure, len(answer.citations)) == (SUPPORTED, True, 1)
    assert len(endpoint.requests) <= 3


def test_the_limit_of_a_reply_is_a_setting(lake, endpoint):
    endpoint.pieces = [SUPPORTED]
    with serving(lake, llm_url=endpoint.url, llm_api_key="k", llm_reply_tokens=900) as server:
        server.connect().ref().corpus("handbook").ask(LEAVE)
    assert [request["max_tokens"] for request in endpoint.requests] == [900]


@pytest.mark.parametrize(
    ("status", "ending", "cause"),
    [
        (500, b"secret detail", "HTTP 500"),
        (200, b"data: <html>\n\n", "not in OpenAI's format"),
        (200, b'data: {"error": "secret detail"}\n\n', "reported an error"),
        (200, b"data: [DONE]\n\n", "empty"),
        (200, b"data: " + b"[" * 10**5 + b"\n\n", "not in OpenAI's format"),
        (200, b"data: " + b" " * 2**24, "past 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_when_the_endpoint_fails_the_reply_is_quoted_and_says_so(endpoint, status, ending, cause):
    endpoint.status, endpoint.ending = status, ending
    answer = endpoint.ask(LEAVE)
    assert "18 weeks" in answer.answer and answer.generator is None
    assert cause in str(answer) and "secret" not in str(answer)


def test_an_endpoint_that_has_stopped_is_reported(endpoint):
    endpoint.shutdown()
    endpoint.server_close()
    assert "cannot be reached" in endpoint.ask(LEAVE).warnings[0]


def test_a_reasoning_model_is_asked_again_without_the_options_that_it_refuses(endpoint):
    endpoint.pieces, endpoint.unsupported = [SUPPORTED], {"max_tokens", "temperature"}
    assert endpoint.ask(LEAVE).answer == SUPPORTED
    first, second = endpoint.requests
    assert second["max_completion_tokens"] > first["max_tokens"]
    assert {*first, *second} <= CompletionCreateParamsStreaming.__annotations__.keys()


@pytest.mark.parametrize("reason", [None, "length", "content_filter"])
def test_a_reply_that_breaks_off_is_marked_incomplete(endpoint, reason):
    last = json.dumps({"choices": [{"delta": {}, "finish_reason": reason}]})
    endpoint.pieces, endpoint.ending = ["It is 18 weeks [1], unless"], f"data: {last}\n\n".encode()
    assert "incomplete" in endpoint.ask(LEAVE).warnings[0]


def test_callers_who_wait_for_the_model_do_not_hold_up_others(lake, endpoint):
    callers = min(os.cpu_count(), 16) + 2  # More than may compute at once.
    endpoint.pause = threading.Barrier(callers, timeout=100).wait
    endpoint.pieces = [SUPPORTED]
    with (
        serving(lake, llm_url=endpoint.url, llm_api_key="k") as server,
        ThreadPoolExecutor(callers) as pool,
    ):
        post, body = server.client().post, {"question": LEAVE}
        replies = pool.map(lambda _: post("/v1/corpora/handbook/ask", json=body), range(callers))
        assert [reply.json()["answer"] for reply in replies] == [SUPPORTED] * callers
