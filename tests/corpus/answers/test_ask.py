import json

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import corrie_pipelines
from corrie.errors import InvalidInputError, NotFoundError

ASK = "/v1/corpora/handbook/ask"
LEAVE, BUDGET = "How long is parental leave?", "What is the budget for the acquisition?"
MADRID, OFF_TOPIC = "What is the hotel limit in Madrid?", "Who painted Guernica?"


@pytest.fixture
def corpus(lake):
    return lake.ref("main").corpus("handbook")


def chat_client(server, **caller):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.token(**caller), max_retries=0)


def test_an_answer_cites_the_exact_span(lake, corpus):
    answer = corpus.ask(LEAVE)
    [cited] = answer.citations
    assert answer.sure and answer.answer == f"{cited.text} [1]"
    assert cited.text.startswith("Every new parent gets 18") and cited.text.endswith("adoption.")
    assert (cited.path, cited.section) == ("leave.md", "Parental leave")
    assert corpus.text("leave.md")[cited.start : cited.end] == cited.text
    assert cited.passage[cited.start - cited.passage_start :].startswith(cited.text)
    assert answer.commit == lake.ref("main").commit


def test_a_row_comes_with_its_header_and_a_procedure_with_its_steps(corpus):
    row = corpus.ask("What is the hotel limit in Paris?").answer
    assert row == "City | Limit per night\nParis | €190 [1]"
    steps = corpus.ask("How do I claim expenses?").answer
    assert "To claim an expense:\n1. Photograph the receipt.\n2. Upload" in steps
    assert "3. Pick" in steps


def test_a_reply_has_the_right_row_the_lead_in_of_a_ban_and_the_section_of_a_rule(
    new_lake, tmp_path
):
    teams = ["St. Louis Blues | 1", *(f"Town {n} Stars | 0" for n in range(60)), "Flyers | 2"]
    bans = [f"- store more than {n} boxes of paper in the corridor of floor {n}" for n in range(40)]
    expiry = "It expires {} after it is earned."
    pages = {
        "teams.md": "\n".join(["# Hockey\n", "Team | Stanley Cups", "--|--", *teams]),
        "conduct.md": "\n".join(["# Conduct\n\nEmployees will not:\n", *bans, "- gamble at work"]),
        "time.md": f"# Extra hours\n\n## Comp time\n\n{expiry.format('one year')}\n\n"
        f"## Travel comp time\n\n{expiry.format('six months')}",
    }
    for name, text in pages.items():
        (tmp_path / name).write_text(text)
    with new_lake() as lake:
        corrie_pipelines.sync(lake.branch(), "docs", tmp_path, approve=True)
        ask = lake.ref().corpus("docs").ask
        cups = ask("How many Stanley Cups have the Flyers won?").answer
        assert "Team | Stanley Cups\nFlyers | 2 [1]" in cups and "Blues" not in cups
        assert "Employees will not:\n- gamble at work [1]\n…" in ask("Can I gamble at work?").answer
        rules = ask("When does comp time expire?").answer
        assert f"> Comp time:\n{expiry.format('one year')}" in rules
        assert f"> Travel comp time:\n{expiry.format('six months')}" in rules


def test_doubt_shows_in_every_client(corpus, server, cli):
    answer = corpus.ask(MADRID)
    assert (answer.answered, answer.sure) == (True, False)
    assert answer.answer.startswith("Not sure: ") and "City | Limit" in answer.answer
    assert cli("ask", "handbook", MADRID, env=server.env()).stdout.startswith("Not sure: ")
    messages = [{"role": "user", "content": MADRID}]
    reply = chat_client(server).chat.completions.create(model="handbook", messages=messages)
    assert reply.choices[0].message.content.startswith("Not sure: ") and not reply.corrie["sure"]


def test_a_refusal_shows_the_closest_passages(corpus):
    answer = corpus.ask(OFF_TOPIC)
    assert (answer.answered, answer.sure, answer.citations) == (False, False, ())
    assert len(answer.closest) == str(answer).count("Closest: ") == 3
    assert all(
        corpus.text(near.path)[near.start : near.end] == near.text for near in answer.closest
    )


def test_a_caller_sets_the_threshold(corpus, server, cli):
    assert not corpus.ask(LEAVE, threshold=1).answered
    forced = cli("ask", "handbook", OFF_TOPIC, "--threshold", 0, "--json", env=server.env()).json
    assert (forced["answered"], forced["sure"]) == (True, False)
    for wrong in (-0.1, 2, float("nan"), "0"):
        with pytest.raises(InvalidInputError, match="threshold"):
            corpus.ask(LEAVE, threshold=wrong)


@pytest.mark.parametrize(
    ("questions", "expected"),
    [
        (["How many holiday days carry over?", "When do they expire?"], "31 March"),
        ([LEAVE, "Can it be split?"], "three blocks"),
        ([LEAVE, "Is it paid?", "Can it be split?"], "three blocks"),
        (["What is the hotel limit in Paris?", "And in Tokyo?"], "28,000"),
        ([LEAVE, "What is the hotel limit in Paris?"], "190"),
        ([LEAVE, "What is the hotel limit in Paris?", "And in Tokyo?"], "28,000"),
    ],
)
def test_a_follow_up_keeps_its_subject_and_a_new_question_does_not(corpus, questions, expected):
    history = []
    for question in questions:
        answer = corpus.ask(question, history=history)
        history += [{"role": "user", "content": question}]
        history += [{"role": "assistant", "content": answer.answer}]
    assert expected in answer.answer


def test_a_short_question_on_another_subject_does_not_get_the_last_answer_again(corpus):
    history = [{"role": "user", "content": LEAVE}, {"role": "assistant", "content": "18 weeks"}]
    for question in ("Where is the smoking area?", OFF_TOPIC):
        assert not corpus.ask(question, history=history).answered


@pytest.mark.parametrize("language", ["en", "fr"])
def test_a_handbook_answers_factual_yes_no_and_how_to_questions(new_lake, handbook, language):
    with new_lake() as lake:
        main = lake.branch("main")
        corrie_pipelines.sync(main, "handbook", handbook / language, approve=True)
        scores = corrie_pipelines.evaluate(main, "handbook", handbook / f"{language}.csv").metrics
    assert min(scores["correct"], scores["cited"], scores["doubted"]) >= 0.8, scores


def test_outside_finance_a_finance_question_looks_like_any_unanswerable_one(server):
    inside = server.client(groups=["finance"]).post(ASK, json={"question": BUDGET}).json()
    assert "4.2 million" in inside["answer"]
    assert inside["citations"][0]["path"] == "finance/budget.md"
    outsider = server.client("bob")
    outside = outsider.post(ASK, json={"question": BUDGET}).json()
    assert not outside["answered"] and outside["closest"]
    assert "finance/" not in str(outside) and "4.2 million" not in str(outside)


def test_the_audit_log_has_who_asked_what_and_the_documents_cited(lake, server):
    answer = server.connect("cleo").ref("main").corpus("handbook").ask(LEAVE)
    [event] = lake._connection.directory.audit(subject="cleo")
    assert (event.action, event.detail["query"]) == ("ask", LEAVE)
    assert event.detail["documents"] == [answer.citations[0].document]


def test_direct_remote_streamed_and_command_line_answers_agree(corpus, server, cli):
    direct = corpus.ask(LEAVE)
    assert server.connect(role="admin").ref("main").corpus("handbook").ask(LEAVE) == direct
    assert cli("ask", "handbook", LEAVE, "--json").json["answer"] == direct.answer
    printed = cli("ask", "handbook", LEAVE, env=server.env()).stdout
    assert printed == f"{direct.answer}\n\n[1] leave.md, Parental leave\n"
    reply = server.client().post(ASK, json={"question": LEAVE, "stream": True})
    assert reply.headers["content-type"].startswith("text/event-stream")
    name, data = reply.text.strip().split("\n")[-2:]
    assert (name, json.loads(data[6:])["answer"]) == ("event: answer", direct.answer)


def test_a_filter_narrows_what_may_answer(corpus, cli):
    assert not corpus.ask(LEAVE, filter={"path": "travel.md"}).answered
    assert not cli("ask", "handbook", LEAVE, "--path", "travel.md", "--json").json["answered"]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"question": " "}, "question"),
        ({"question": "x" * 5000}, "question"),
        ({"question": "\ud800"}, "question"),
        ({"question": "a", "stream": True, "filter": {"colour": "red"}}, "colour"),
        ({"question": "a", "history": [{"role": "system", "content": "b"}]}, "history"),
    ],
)
def test_a_bad_request_gets_a_4xx_that_names_the_field(server, body, field):
    headers = {"Content-Type": "application/json"}
    reply = server.client().post(ASK, content=json.dumps(body), headers=headers)
    assert reply.status_code in (400, 422) and field in reply.json()["detail"]


def test_bad_calls_raise_corrie_errors(lake, corpus):
    with pytest.raises(InvalidInputError, match="history"):
        corpus.ask(LEAVE, history=["hello"])
    with pytest.raises(NotFoundError):
        lake.ref("main").corpus("nothing").ask(LEAVE)


def test_the_openai_client_gets_plain_and_streamed_answers_under_its_own_rights(server):
    client = chat_client(server, groups=["finance"])
    assert [model.id for model in client.models.list()] == ["handbook"]
    assert client.models.retrieve("handbook").id == "handbook"
    request = {
        "model": "handbook@main",
        "temperature": 0.2,
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": BUDGET}]},
        ],
    }
    plain = client.chat.completions.create(**request)
    text = plain.choices[0].message.content
    assert "4.2 million" in text and "[1] finance/budget.md" in text
    assert plain.corrie["citations"][0]["path"] == "finance/budget.md"
    chunks = list(client.chat.completions.create(**request, stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert chunks[-1].choices[0].finish_reason == "stop"
    outside = chat_client(server, subject="bob").chat.completions.create(**request)
    assert "4.2 million" not in outside.to_json() and "finance" not in outside.to_json()


def test_chat_replies_have_the_fields_that_openais_schema_requires(server):
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    messages = [
        {"role": "user", "content": [picture, {"type": "text", "text": "long " * 300_000}]},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
        {"role": "user", "content": LEAVE},
    ]
    post, request = server.client().post, {"model": "handbook", "messages": messages}
    whole = post("/v1/chat/completions", json=request).json()
    usage = ChatCompletion.model_validate(whole).usage
    assert 0 < usage.prompt_tokens < usage.total_tokens
    assert whole["choices"][0]["logprobs"] is whole["choices"][0]["message"]["refusal"] is None

    request |= {"stream": True, "stream_options": {"include_usage": True}}
    *events, done = post("/v1/chat/completions", json=request).text.strip().split("\n\n")
    *chunks, last = (ChatCompletionChunk.model_validate_json(event[6:]) for event in events)
    assert (last.choices, last.usage, done) == ([], usage, "data: [DONE]")
    assert all("usage" in chunk.model_fields_set and not chunk.usage for chunk in chunks)


@pytest.mark.parametrize(
    "wish",
    [
        {"response_format": {"type": "json_object"}},
        {"tool_choice": "required"},
        {"messages": [{"role": "user", "content": [{"type": "file", "file": {}}]}]},
    ],
    ids=min,
)
def test_what_a_chat_client_would_rely_on_is_refused_and_not_ignored(server, wish):
    request = {"model": "handbook", "messages": [{"role": "user", "content": LEAVE}]} | wish
    with pytest.raises(openai.BadRequestError, match=min(wish)) as refusal:
        chat_client(server).chat.completions.create(**request)
    assert refusal.value.body.keys() == {"message", "type", "param", "code"}


def test_the_openai_client_gets_its_own_errors(server):
    create = chat_client(server).chat.completions.create
    with pytest.raises(openai.NotFoundError):
        create(model="gpt-4", messages=[{"role": "user", "content": "hi"}], stream=True)
    with pytest.raises(openai.BadRequestError, match="messages"):
        create(model="handbook", messages=[{"role": "system", "content": "hi"}])
