"""One search or question over corpora with other embedders, and other readers."""

import openai
import pytest

import corrie_pipelines
from corrie.errors import InvalidInputError, NotFoundError

SALARY, LEAVE = "What is the salary of a director?", "How long is parental leave?"


@pytest.fixture(scope="module", autouse=True)
def pay(lake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pay")
    (folder / "bands.md").write_text("# Salaries\n\nA director's salary is 140,000 euros a year.")
    (folder / "gone.md").write_text("# Severance\n\nZoe Quill left with a golden parachute.")
    corrie_pipelines.sync(
        lake.branch(), "pay", folder, allow=["group:hr"], approve=True, model="fast"
    )


def test_each_question_is_answered_from_the_corpus_that_holds_it(lake):
    for question, corpus, words in ((SALARY, "pay", "140,000"), (LEAVE, "handbook", "18 weeks")):
        answer = lake.ref().ask(question)
        assert answer.sure and words in answer.answer
        assert answer.citations[0].corpus == corpus and f"[1] {corpus}: " in str(answer)
        first, second, *_ = lake.ref().search(question)
        assert first.corpus == corpus and first.score > second.score + 0.2


def test_a_corpus_in_which_the_caller_may_read_nothing_leaves_no_trace(server):
    outsider, no_id = server.client("bob"), {"id": None}  # Each answer has its own, at random.
    for route, field in (("search", "query"), ("ask", "question")):
        alone = outsider.post(f"/v1/corpora/handbook/{route}", json={field: SALARY}).json()
        for corpora in (None, ["pay", "handbook"]):
            body = {field: SALARY, "corpora": corpora}
            assert outsider.post(f"/v1/{route}", json=body).json() | no_id == alone | no_id


def test_every_client_names_several_corpora_with_commas(server, cli):
    env = server.env(groups=["hr"])
    assert "[1] pay: bands.md" in cli("ask", "handbook,pay", SALARY, env=env).stdout
    assert " 1. pay: bands.md" in cli("search", "handbook,pay", SALARY, env=env).stdout
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=env["CORRIE_TOKEN"])
    messages = [{"role": "user", "content": SALARY}]
    reply = client.chat.completions.create(model="handbook,pay@main", messages=messages)
    assert "140,000" in reply.choices[0].message.content


def test_corpora_with_other_rerankers_are_judged_by_one(lake, handbook):
    branch = lake.branch().fork("french")
    corrie_pipelines.sync(branch, "guide", handbook / "fr", approve=True)
    assert branch.ask("Combien de jours de congés payés par an ?").citations[0].corpus == "guide"
    assert branch.ask(SALARY).citations[0].corpus == "pay"


def test_an_unknown_corpus_or_none_is_an_error(lake):
    with pytest.raises(NotFoundError, match="nope"):
        lake.ref().search(LEAVE, corpora=["handbook", "nope"])
    with pytest.raises(InvalidInputError, match="corpora"):
        lake.ref().ask(LEAVE, corpora=[])


def test_an_erasure_blanks_a_logged_query_over_several_corpora(lake, server):
    server.connect("hana", groups=["hr"]).ref().search("Zoe Quill")
    lake.branch().corpus("pay").remove("gone.md", erase=True)
    [event] = lake._connection.directory.audit(subject="hana")
    assert (event.detail["corpus"], event.detail["query"]) == ("handbook,pay", None)
