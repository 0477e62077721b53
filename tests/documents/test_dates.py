"""A document's own date and fields, from its reader to filters and citations."""

from datetime import UTC, datetime

import pytest

from corrie_pipelines import rebuild, sync
from corrie_pipelines.documents.extraction import Reading, dates, extract
from support.files import zipped

MAIL = (
    "From: a@b.test\nTo: c@d.test\nDate: {}\nSubject: Parking\n\nA permit costs 40 euros a month."
)
SENT = datetime(2019, 3, 4, 9, 30, tzinfo=UTC)
WORD = "http://schemas.openxmlformats.org"
DOCX = {
    "[Content_Types].xml": "<Types/>",
    "_rels/.rels": f'<Relationships xmlns="{WORD}/package/2006/relationships"><Relationship Id="r" '
    f'Type="{WORD}/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/>'
    "</Relationships>",
    "word/document.xml": f'<w:document xmlns:w="{WORD}/wordprocessingml/2006/main"><w:body><w:p>'
    "<w:r><w:t>Text.</w:t></w:r></w:p></w:body></w:document>",
    "docProps/core.xml": "<p><created>2001-01-01T00:00:00Z</created>"
    "<modified>2019-03-04T09:30:00Z</modified></p>",
}
PDF = (
    "%PDF-1.4\n1 0 obj\n<</Type/Catalog/Pages 2 0 R>>\nendobj\n"
    "2 0 obj\n<</Type/Pages/Kids[3 0 R]/Count 1>>\nendobj\n"
    "3 0 obj\n<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources<</Font<</F"
    "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>\nendobj\n"
    "4 0 obj\n<</Length 35>>stream\nBT /F 9 Tf 9 50 Td (Text.) Tj ET\nendstream\nendobj\n"
    "5 0 obj\n<</CreationDate(D:2001)/ModDate(D:20190304103000+01'00')>>\nendobj\n"
    "trailer\n<</Root 1 0 R/Info 5 0 R>>\n%%EOF\n"
)
FILES = {
    "a.eml": MAIL.format("Mon, 4 Mar 2019 04:30:00 -0500 (EST)").encode(),
    "a.md": b"---\ndate: 2001-01-01\nlastmod: 2019-03-04 10:30 +01:00\n---\nText.",
    "a.html": b'<html><meta property="article:modified_time" content="2019-03-04T09:30Z">Text.',
    "a.docx": zipped(DOCX),
    "a.pdf": PDF.encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_date_of_its_last_change(name):
    assert extract(FILES[name], name, Reading()).date == SENT


@pytest.mark.parametrize("text", ["2019-03-04", "2019/3/4", "4 March 2019", "March 4th, 2019"])
def test_a_date_is_read_in_any_clear_spelling(text):
    assert dates.parse(text) == datetime(2019, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize("text", ["04/03/2019", "2019", "March 4", "soon", "1970-01-01"])
def test_an_unclear_date_is_not_guessed_at(text):
    found = extract(f"---\ndate: {text}\n---\nText.".encode(), "a.md", Reading())
    assert found.date is None and text in found.warnings[0]


def test_filters_and_citations_use_what_a_document_says_of_itself(lake, folder, cli):
    main = lake.branch()
    folder["old.eml"] = FILES["a.eml"]
    folder["new.md"] = "---\nteam: hr\nsite: Lyon\n---\nBicycles park for free."
    sync(main, "docs", folder, approve=True, metadata={"site": "Oslo"})
    docs = main.corpus("docs")

    def found(**conditions):
        return [hit.path for hit in docs.search("parking", filter=conditions)]

    for _ in range(2):
        assert found(modified={"gte": "2026-01-01"}) == ["new.md"]
        assert found(modified={"lt": "2020-01-01"}) == ["old.eml"]
        assert found(metadata={"team": "hr"}) == ["new.md"]
        assert docs.document("new.md").metadata == {"team": "hr", "site": "Oslo"}
        rebuild(main, "docs")
    question = "How much does a parking permit cost?"
    assert docs.ask(question).citations[0].modified == SENT
    assert "[1] old.eml, Parking (2019-03-04)" in cli("ask", "docs", question).stdout


def test_the_fields_of_a_version_that_awaits_approval_stay_unseen(server, folder):
    main = server.lake.branch()
    folder["a.md"] = "---\nstate: open\n---\nThe office is open."
    sync(main, "docs", folder, allow=["everyone"], approve=True)
    folder["a.md"] = "---\nstate: closing\n---\nThe office is open."
    sync(main, "docs", folder)
    docs = server.connect().ref().corpus("docs")
    assert docs.document("a.md").metadata == docs.search("office")[0].metadata == {"state": "open"}
    assert not docs.search("office", filter={"metadata": {"state": "closing"}})
