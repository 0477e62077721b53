"""`docs sync --query`: the rows of a query as documents."""

from datetime import UTC, datetime

import pytest

import corrie
import corrie_pipelines

QUERY = (
    "select 'tickets/' || id as path, topic, body as text, day as modified, readers from tickets"
)


@pytest.fixture
def main(lake):
    main = lake.branch()
    main.execute("""create table tickets as from (values
        (1, 'VPN', 'Restart the *client*.', date '2025-03-01', ['everyone']),
        (2, null, 'Pay is late.', null, ['group:hr']),
        (3, 'Orphan', null, null, null)) as t(id, topic, body, day, readers)""")
    return main


def test_a_sync_follows_the_rows_and_their_readers(server, main, cli):
    def sync(**options):
        line = "docs", "sync", "help", "--query", QUERY, "--model", "fast", "--approve", "--json"
        result = cli(*line, **options).json
        return [result[key] for key in ("added", "updated", "removed", "unchanged")]

    assert sync() == [3, 0, 0, 0]
    corpus = main.corpus("help")
    assert [(d.allow, corpus.text(d.path)) for d in corpus.documents()] == [
        (("everyone",), "topic: VPN\n\nRestart the *client*."),
        (("group:hr",), "Pay is late."),
        ((), "topic: Orphan"),
    ]
    assert corpus.document("tickets/1").modified == datetime(2025, 3, 1, tzinfo=UTC)
    assert "tickets" not in corpus.document("tickets/1").source

    main.execute("delete from tickets where id = 3; update tickets set body = 'Paid.' where id = 2")
    assert sync(env=server.env("root", "admin")) == [0, 1, 1, 1]
    assert [d.path for d in server.connect().ref().corpus("help").documents()] == ["tickets/1"]


def test_rows_that_cannot_be_documents_refuse_the_sync(server, main):
    head = main.commit
    for query, cause in [
        ("select body as text from tickets", "must give `path`"),
        ("select 'a' as path, body from tickets", "Two rows have the path 'a'"),
        ("select topic as path, body from tickets", "has the path None"),
        ("select '.acl' as path, 'everyone' as text", "not hidden"),
        ("select 'a' as path, 'b' as text, 'hr' as readers", "The readers of a"),
        ("select 'a' as path, 'b'::blob as text, 1 as n", "'n' has no place"),
        ("select 'a' as path, 'b' as text, 'soon' as modified", "soon"),
    ]:
        with pytest.raises(corrie.InvalidInputError, match=cause):
            corrie_pipelines.sync(main, "help", query, query=True)
    server.lake.access.grant("table", "tickets", "group:hr")
    with pytest.raises(corrie.NotFoundError, match="no table 'tickets'"):
        corrie_pipelines.sync(server.connect("wen", "writer").branch(), "help", QUERY, query=True)
    assert main.commit == head
