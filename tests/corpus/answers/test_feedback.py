import csv
import io
import time

import pytest

from corrie.catalog.auth import audit
from corrie.catalog.schema.access import answers
from corrie.corpus.answers import feedback
from corrie_pipelines.evaluation import sets
from support import corpus
from support.service import serving

LEAVE, BONUS, ART = (
    "How long is parental leave?",
    "What is the bonus pool?",
    "Who painted Guernica?",
)
TEXTS = {
    "leave.txt": "Parental leave is 18 weeks at full pay.",
    "bonus.txt": "The bonus pool is 2.4 million euros this year.",
}


@pytest.fixture(scope="module")
def lake(new_lake):
    with new_lake() as lake:
        corpus.write(lake, TEXTS)
        yield lake


@pytest.fixture(scope="module")
def server(lake):
    with serving(lake) as server:
        yield server


@pytest.fixture
def admin(server):
    """With an empty log."""
    with server.connection.database.write() as sql:
        audit.expire(sql, server.connection.principal, time.time())
    return server.client("root", "admin")


def ask(client, question, **options):
    return client.post("/v1/ask", json={"question": question, **options}).json()["id"]


def rate(client, id, helpful=False, **comment):
    return client.post(f"/v1/answers/{id}/feedback", json={"helpful": helpful, **comment})


def missed(admin, *fields, **query):
    listed = admin.get("/v1/questions", params=query).json()["questions"]
    return [tuple(each[field] for field in fields) for each in listed]


def log(connection, question):
    asked = {"corpus": "docs", "commit": "", "query": question, "documents": []}
    return feedback.record(connection, asked, declined=True)


def test_only_the_asker_rates_and_the_last_rating_counts(server, admin):
    ada = server.client("ada")
    id = server.connect("ada").ref().corpus("docs").ask(LEAVE).id
    unknown = rate(ada, "0" * len(id))
    for other in (server.client("bo"), admin):
        assert (rate(other, id).json(), unknown.status_code) == (unknown.json(), 404)
    assert missed(admin) == []
    assert rate(ada, id, comment=" Old. ").json() == {"helpful": False, "comment": "Old."}
    assert missed(admin, "subject", "question", "comment", "shown") == [
        ("ada", LEAVE, "Old.", ["leave.txt"])
    ]
    for bad in ({"helpful": "no"}, {"comment": "x" * 4001}, {"stars": 5}):
        assert rate(ada, id, **bad).status_code == 422
    assert rate(ada, id, True).is_success and missed(admin) == []


def test_admins_page_through_declined_and_badly_rated_questions(server, admin):
    ada = server.client("ada")
    ask(ada, ART), rate(ada, ask(ada, LEAVE)), ask(ada, BONUS)
    assert missed(admin, "question", "declined") == [(LEAVE, False), (ART, True)]
    assert missed(admin, "question", outcome="declined") == [(ART,)]
    assert missed(admin, "question", outcome="unhelpful") == [(LEAVE,)]
    after = admin.get("/v1/questions?limit=1").json()["next"]
    last = admin.get(f"/v1/questions?limit=1&after={after}").json()
    assert ([each["question"] for each in last["questions"]], last["next"]) == ([ART], None)


def test_the_export_is_inert_in_a_spreadsheet_and_eval_reads_it(server, admin, cli, tmp_path):
    odd = ['=HYPERLINK("x")', "@all", '# 2; "é", 中', "N/A", "0042", "a\x00b\r\nc", "Total"]
    for question in (*odd, ART, f"{ART} "):
        log(server.connection, question)
    rate(admin, ask(admin, LEAVE), comment="+1\nfor this")
    exported = admin.get("/v1/questions.csv").content
    rows = list(csv.DictReader(io.StringIO(exported.decode("utf-8-sig"))))
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert list(rows[0].values())[3:] == ["unhelpful", "docs", "leave.txt", "'+1 for this"]

    (path := tmp_path / "questions.csv").write_bytes(exported)
    guarded = ["'" + odd[0], "'@all", *odd[2:5], "a b c", "Total"]
    assert [case.question for case in sets.read(path).cases] == [LEAVE, ART, *reversed(guarded)]
    path.write_text(exported.decode().replace(f"{LEAVE},,,", f"{LEAVE},leave.txt,18 weeks,"))
    scored = cli("eval", "docs", path, "--no-store", "--json").json
    assert (len(scored["outcomes"]), scored["metrics"]["correct"]) == (9, 1)


def test_ratings_expire_with_the_audit_log(server, admin):
    id = log(server.connection, ART)
    feedback.rate(server.connection, id, False, "It was Picasso.")
    server.lake.expire(days=1, audit_days=0)
    with server.connection.database.read() as sql:
        assert sql.execute(answers.select()).all() == []


def test_an_erasure_blanks_the_comments_that_could_hold_the_document(server, admin):
    corpus.write(server.lake, {"case.txt": "Zebulon was dismissed for theft of a stapler."})
    ada, only_leave = server.client("ada"), {"filter": {"path": "leave.txt"}}
    about = ask(ada, "Why was Zebulon dismissed?")
    rate(ada, about, comment="Unfair to Zebulon.")
    rate(ada, ask(ada, LEAVE, **only_leave), comment="See: Zebulon was dismissed for theft.")
    rate(ada, ask(ada, ART, **only_leave), comment="Everyone knows that.")
    corpus.corpus(server.lake).remove("case.txt", erase=True)
    assert rate(ada, about, comment="It said Zebulon stole.").json()["comment"] is None
    assert missed(admin, "question", "comment") == [
        (ART, "Everyone knows that."),
        (LEAVE, None),
        (None, None),
    ]
    for route in ("questions", "questions.csv", "audit?paths=true"):
        text = admin.get(f"/v1/{route}").text
        assert "Zebulon" not in text and "case.txt" not in text


def test_ratings_work_on_postgresql(new_lake, new_postgres_url):
    with new_lake(new_postgres_url()) as lake:
        feedback.rate(lake._connection, log(lake._connection, "a\x00b"), False, "No.")
        [found] = feedback.missed(lake._connection, None, 10)
        assert (found.question, found.comment) == ("a\x00b", "No.")
        assert lake.expire(days=1, audit_days=0).audit_events == 1
