"""What the tools give, how they are bounded, and what a model learns from a refusal."""

import re

import pyarrow as pa
import pytest

from agents.conftest import LEAVE, URL
from corrie.corpus.records.documents import Chunk, Content, content_hash
from corrie.corpus.write.writer import CorpusWriter
from corrie_services.mcp import tool
from corrie_services.mcp.tool import MOST_BYTES
from support import corpus


def bounded(agent, name, **arguments):
    result = agent.result(name, **arguments)
    assert not result.is_error, result.content
    assert len(result.content[0].text.encode()) <= MOST_BYTES
    return result.structured_content


def test_hit_leads_to_its_place_in_the_document(service, reader):
    found = reader("search", query="time off for a new parent", k=1)
    [hit] = found["hits"]
    assert (hit["text"], hit["url"], found["truncated"]) == (LEAVE, URL, False)
    assert found["commit"] == service.lake.ref().commit
    page = reader("read_document", corpus=hit["corpus"], path=hit["path"], ref=found["commit"])
    assert page["text"][hit["start"] : hit["end"]] == LEAVE
    only = reader("search", query="parental leave", filter={"path": "lap*"})
    assert [hit["path"] for hit in only["hits"]] == ["laptops.txt"]


def test_ask_cites_or_declines_with_the_closest_passages(reader):
    answer = reader("ask", question="How long is parental leave?")
    assert answer["answered"] and "18 weeks" in answer["answer"]
    assert (answer["citations"][0]["number"], answer["citations"][0]["path"]) == (1, "leave.txt")
    declined = reader("ask", question="What is the boiling point of neon?")
    assert not declined["answered"] and declined["closest"]


def test_tables_are_listed_described_and_queried_at_a_commit(service, reader):
    whole = {"commit": service.lake.ref().commit, "truncated": False}
    assert reader("list_corpora") == whole | {"corpora": ["docs"]}
    assert reader("list_tables") == whole | {"tables": ["paid", "trips"]}
    columns = [{"name": "id", "type": "BIGINT"}, {"name": "fare", "type": "DOUBLE"}]
    assert reader("describe_table", table="Paid") == whole | {"columns": columns}
    found = reader("sql", query="from trips where fare > ? order by id", params=[6])
    assert found == whole | {"columns": columns, "rows": [[3, 12.5]]}


def test_pages_of_a_document_add_up_to_its_text(service, reader):
    text = '😀"\x01é' * 6000
    service.lake.create_branch("long")
    with CorpusWriter(corpus.checkout(service.lake, "long"), "docs", source="long") as writer:
        writer.stage(b"long", Content(text, [Chunk("😀", 0, 1)], "txt"), "long.txt")
        writer.put("long.txt", content_hash(b"long"), readers=["everyone"], approve=True)
        writer.commit("Write")
    pages = [{"end": 0, "truncated": True}]
    while pages[-1]["truncated"]:
        at = {"corpus": "docs", "path": "long.txt", "ref": "long", "start": pages[-1]["end"]}
        pages.append(bounded(reader, "read_document", **at))
    assert "".join(page["text"] for page in pages[1:]) == text
    assert f"start={pages[1]['end']}" in pages[1]["note"]


def test_writer_reads_the_approved_version_that_search_found(service, writer):
    service.lake.create_branch("drafts")
    drafts = {"leave.txt": "Leave is abolished.", "new.txt": "A draft."}
    corpus.write(service.lake, drafts, "drafts", approve=False)
    pages = [writer("read_document", corpus="docs", path=path, ref="drafts") for path in drafts]
    assert [(p["text"], p["approved"]) for p in pages] == [(LEAVE, True), ("A draft.", False)]


@pytest.mark.parametrize("width", [1, 2, 3, 997, 40_000])
def test_long_result_is_cut_at_a_whole_row_and_says_so(reader, width):
    query = f"select n * 1001, repeat('é', {width}), [n, n] from range(5000) t(n) order by n"
    found = bounded(reader, "sql", query=query, max_rows=5000 if width < 1000 else 3)
    kept = len(found["rows"])
    assert found["rows"] == [[n * 1001, "é" * width, [n, n]] for n in range(kept)]
    assert (MOST_BYTES - 500) // (2 * width + 25) <= kept < 5000
    assert found["truncated"] and f"after {kept} rows, at the limit of 32,000" in found["note"]


def test_result_is_truncated_only_if_a_row_is_missing(reader):
    assert not reader("sql", query="from trips", max_rows=3)["truncated"]
    assert "limit of max_rows" in reader("sql", query="from trips", max_rows=2)["note"]


def test_wide_table_is_described_in_pages(service, reader):
    names = [f"{'long_' * 100}{n}" for n in range(80)]
    service.lake.create_branch("wide").import_table("wide", pa.table({n: [1] for n in names}))
    first = bounded(reader, "describe_table", table="wide", ref="wide")
    start = len(first["columns"])
    rest = bounded(reader, "describe_table", table="wide", ref="wide", start=start)
    assert f"start={start}" in first["note"] and not rest["truncated"]
    assert [column["name"] for column in first["columns"] + rest["columns"]] == names
    assert "Ask for less" in reader.refusal("sql", query="from wide", ref="wide")


def test_listings_and_hits_are_cut_too(reader, monkeypatch):
    monkeypatch.setattr(tool, "MOST_BYTES", 330)
    found = reader("search", query="parental leave")
    assert found["truncated"] and [hit["path"] for hit in found["hits"]] == ["leave.txt"]
    names = [f"table_{n:02}" for n in range(30)]
    first = tool.listing("c", "tables", names, "")
    rest = tool.listing("c", "tables", names, first["tables"][-1])
    assert first["truncated"] and first["tables"] + rest["tables"] == names


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("sql", {"query": "from trips", "branch": "x"}, "branch: Extra.*sql takes .*ref"),
        ("sql", {}, "query: Field required"),
        ("sql", {"query": "from trip"}, "which has: .*trips"),
        ("sql", {"query": "select far from trips"}, '(?s)"far" not found.*"fare"'),
        ("sql", {"query": "delete from trips"}, "create_branch and write"),
        ("sql", {"query": "from trips", "ref": "mian"}, "no branch, tag or commit 'mian'"),
        ("sql", {"query": "select error(repeat('x', 100000))"}, r"x … \(cut\)$"),
        ("describe_table", {"table": "trips; select 1"}, "is not a table name"),
        ("search", {"query": "leave", "corpora": ["wiki"]}, "which has: docs"),
        ("search", {"query": "leave", "k": 0}, "k: .* greater than or equal to 1"),
        ("read_document", {"corpus": "docs", "path": "leave"}, "the path from a search"),
        ("read_document", {"corpus": "docs", "path": "leave.txt", "start": 99}, "39 characters"),
        ("merge", {}, "Use one of search, ask, .*, sql.$"),
    ],
)
def test_refusal_tells_the_model_what_to_change(reader, name, arguments, advice):
    assert re.search(advice, reader.refusal(name, **arguments))


def test_agent_writes_on_a_branch_which_a_person_merges(service, writer):
    service.lake.create_branch("release")
    made = writer("create_branch", branch="fares", source="release")
    assert (made["branch"], made["commit"]) == ("agent/fares", service.lake.ref().commit)
    change = {"branch": "agent/fares", "message": "Drop refunds"}
    assert "Nothing was written" in writer.refusal(
        "write", statements="delete from trips; insert into nowhere values (1)", **change
    )
    assert "use the tool sql" in writer.refusal("write", statements="from trips", **change)
    done = writer("write", statements="delete from trips where fare < ?", params=[0], **change)
    assert done["statements"][0]["rows"] == 1
    assert writer("sql", query="select count(*) from trips", ref="agent/fares")["rows"] == [[2]]
    branch = service.lake.branch("agent/fares")
    [commit] = branch.log(1)
    assert (commit.id, commit.author, commit.message) == (done["commit"], "wen", "Drop refunds")
    branch.merge("release", expect=done["commit"])
    assert service.lake.ref("release").sql("from trips").num_rows == 2
