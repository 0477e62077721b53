import pytest
from playwright.sync_api import expect

from corrie.connections.checkout import Checkout
from corrie.corpus.records.documents import Chunk, Content, content_hash
from corrie.corpus.write.writer import CorpusWriter
from corrie_pipelines.evaluation import sets

LEAVE, HOTEL = "How long is parental leave?", "What is the hotel limit in Paris?"
RATES = "Hotel limits\n\nCity | Hotel limit\nOslo | €210\nParis | €190\nRome | €160"
SICK = (
    "You can use sick leave for:\n\n- Doctor appointments\n\n- Recovering from illness\n\n"
    "The canteen opens at noon.\n\nYou can also use sick leave for a family member's care."
)


def write(lake, ref, texts, url=None, approve=True):
    """Each text is one passage of a second corpus."""
    recipe = lake.ref().corpus("handbook").info().recipe
    with CorpusWriter(Checkout(lake._connection, ref), "wiki", source="test") as writer:
        writer.use(recipe)
        for path, text in texts.items():
            writer.stage(text.encode(), Content(text, [Chunk(text, 0, len(text))], "txt"), path)
            hash = content_hash(text.encode())
            writer.put(path, hash, readers=["everyone"], approve=approve, url=url)
        writer.commit("Write")


@pytest.fixture(scope="module")
def wiki(service):
    service.lake.branch().fork("both")
    write(service.lake, "both", {"rates.txt": RATES, "sick.txt": SICK}, "https://wiki.example/x")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def ask(page, question):
    expect(page.get_by_label("Question", exact=True)).to_be_focused()
    page.keyboard.insert_text(question)
    page.keyboard.press("Enter")
    card = page.get_by_role("article").filter(has=page.get_by_role("heading", name=question))
    expect(button(card, "Helpful")).to_be_visible()
    return card


def test_an_answer_highlights_its_passage_and_is_one_click_from_the_original(visit):
    page = visit("ask")
    card = ask(page, LEAVE)
    expect(card.locator(".answer")).to_contain_text("18 weeks")
    button(card, "Source 1").click()
    # Characters outside the BMP come before the span, where offsets could slip.
    cited = card.locator("mark")
    expect(cited).to_be_visible()
    assert cited.text_content().startswith(("Parental leave is", "Ask 👪"))
    assert cited.text_content().endswith(".")
    with page.expect_download() as original:
        button(card, "Original of people/leave.md").click()
    assert original.value.suggested_filename == "leave.md"
    assert original.value.path().read_text().startswith("# Leave 🌴")
    button(card, "Leave 🌴").click()
    expect(page.get_by_role("dialog").locator("mark")).to_have_text(cited.text_content())


def test_all_corpora_are_asked_and_lists_and_tables_look_so(wiki, visit, accessible):
    page = visit("ask?ref=both")
    answer = ask(page, HOTEL).locator(".answer")
    expect(answer.get_by_role("columnheader")).to_contain_text(["City", "Hotel limit"])
    expect(answer.get_by_role("cell")).to_contain_text(["Paris", "€190"])
    original = page.get_by_role("link", name="Original of rates.txt")
    expect(original).to_have_attribute("href", "https://wiki.example/x")

    card = ask(page, "What can I use sick leave for?")
    expect(card.locator(".answer").get_by_role("listitem")).to_contain_text(["Doctor", "illness"])
    expect(button(card, "Source 1")).to_have_count(2)
    expect(button(card, "sick.txt")).to_have_count(1)
    expect(ask(page, LEAVE)).to_contain_text("handbook · people/leave.md")
    button(card, "Source 1").first.click()
    expect(card.get_by_text("The canteen opens")).to_be_visible()
    button(card, "Not helpful").click()
    expect(card.get_by_label("What was wrong?")).to_be_focused()
    accessible(page)


def test_text_keeps_its_numbers_nesting_and_empty_cells_and_only_the_web_is_linked(visit):
    draw = """async (text) => {
      const { prose } = await import("./console/parts/prose.js");
      const noise = / (class|tabindex)="\\w+"|list-style-type: |&quot;/g;
      return prose(text).innerHTML.replaceAll(noise, "");
    }"""
    page = visit("ask")
    for text, html in {
        "2. b\n\n  - c\n    d\n\n5. e\nf": '<ol><li style="2. ;">b<ul><li>c\n    d</li></ul></li>'
        '<li style="5. ;">e</li></ol><p>f</p>',
        "| A | B\nx |  | z": "<div><table><thead><tr><td></td><th>A</th><th>B</th></tr></thead>"
        "<tbody><tr><td>x</td><td></td><td>z</td></tr></tbody></table></div>",
        "| A |\n| --- |\n| <b> |": "<div><table><thead><tr><th>A</th></tr></thead>"
        "<tbody><tr><td>&lt;b&gt;</td></tr></tbody></table></div>",
        "Run ls | wc.\n-5 is cold.": "<p>Run ls | wc.\n-5 is cold.</p>",
    }.items():
        assert page.evaluate(draw, text) == html
    linked = """async (urls) => {
      const { originalButton } = await import("./console/parts/reader.js");
      return urls.filter((url) => originalButton({ path: "a", url })[0]);
    }"""
    urls = ["http://a/", "HTTPS://a/", "javascript:1//https://", "file:///a", "//a", None]
    assert page.evaluate(linked, urls) == urls[:2]


@pytest.mark.usefixtures("sees_requests")
def test_a_thread_and_unsent_text_outlast_back_reload_and_a_redraw(visit):
    page, nursery = visit("ask"), "Who pays for the nursery during parental leave?"
    expect(ask(page, nursery).locator(".answer.doubt")).to_contain_text("Not sure")
    page.keyboard.insert_text("How long")
    question, asked = page.get_by_label("Question"), page.get_by_role("article")
    page.get_by_role("link", name="Branches").click()
    expect(asked).to_have_count(0)
    for move in (page.go_back, page.reload):
        move()
        expect(asked).to_contain_text([nursery])
        expect(question).to_have_value("How long")
    page.get_by_label("Corpus").select_option("handbook")
    expect(page.get_by_placeholder("Ask about handbook")).to_have_value("How long")
    with page.expect_request("**/ask") as sent:
        expect(ask(page, " is it?").locator(".answer")).to_contain_text("18 weeks")
    body = sent.value.post_data_json
    assert (body["question"], body["corpora"]) == ("How long is it?", ["handbook"])
    assert body["history"][0]["content"] == nursery
    button(page, "New thread").click()
    expect(asked).to_have_count(0)
    page.go_back()
    expect(asked).to_have_count(2)


def test_a_question_that_a_reload_cut_off_can_be_asked_again(visit):
    page = visit("ask")
    page.route("**/v1/ask", lambda route: None, times=1)
    page.get_by_label("Question").fill(LEAVE)
    with page.expect_request("**/v1/ask"):
        page.keyboard.press("Enter")
    page.reload()
    button(page, "Ask again").click()
    expect(page.locator(".answer")).to_contain_text("18 weeks")


def test_a_citation_opens_after_its_document_has_a_new_version(service, wiki, visit):
    corpus = service.lake.branch("both").fork("edited").corpus("wiki")
    page = visit("ask?ref=edited")
    card, dialog = ask(page, HOTEL), page.get_by_role("dialog")
    raised = RATES.replace("190", "250")
    write(service.lake, "edited", {"rates.txt": raised})
    button(card, "rates.txt").click()
    expect(dialog.locator("mark").last).to_have_text("€190")
    button(dialog, "Show the latest").click()
    expect(dialog).to_contain_text("€250")
    expect(dialog).to_contain_text("cited words are no longer in it")

    # Once content that was pending at the answer's commit is approved, readers get only that.
    write(service.lake, "edited", {"rates.txt": "New.\n\n" + raised}, approve=False)
    page.keyboard.press("Escape")
    button(page, "New thread").click()
    expect(card).to_have_count(0)
    card = ask(page, HOTEL)
    corpus.approve("rates.txt")
    button(card, "rates.txt").click()
    expect(dialog).to_contain_text("This is its latest version")
    expect(dialog.locator("mark").last).to_have_text("€250")


def test_a_refusal_shows_the_closest_is_rated_and_reaches_the_admins(visit, accessible, tmp_path):
    page, budget = visit("ask"), "What is the marketing budget?"
    card = ask(page, budget)
    expect(card.locator(".answer.declined")).to_be_visible()
    expect(card.get_by_text("18 weeks")).to_be_visible()
    assert "420,000" not in page.content() and "finance" not in page.content()
    expect(page.get_by_role("link", name="Missed questions")).to_have_count(0)
    button(card, "Not helpful").click()
    card.get_by_label("What was wrong?").fill("We <b>have</b> one.")
    page.reload()
    button(card, "Send").click()
    expect(card).to_contain_text("You wrote: We <b>have</b> one.")

    page = visit("ask", "admin")
    page.get_by_role("link", name="Missed questions").click()
    page.get_by_role("radiogroup").get_by_text("Declined").click()
    page.reload()
    expect(page.get_by_role("row").filter(has_text=budget)).to_contain_text("We <b>have</b> one.")
    with page.expect_download() as export:
        button(page, "Export as an evaluation set").click()
    export.value.save_as(path := tmp_path / export.value.suggested_filename)
    assert [case.question for case in sets.read(path).cases] == [budget]
    accessible(page)


def test_an_unknown_corpus_and_a_closed_lake_say_so(service, visit):
    page = visit("ask?corpus=nope")
    expect(page.get_by_role("heading", name="There is no corpus “nope” at main")).to_be_visible()
    page.get_by_role("link", name="Ask all that you may read").click()
    expect(page.get_by_label("Question")).to_be_visible()
    service.lake.branch().fork("closed").corpus("handbook").remove("people/*")
    page.goto(f"{service.url}/#/ask?ref=closed")
    expect(page.locator(".empty")).to_contain_text("Ask an admin")
    expect(page.get_by_role("link", name="Add documents")).to_have_count(0)
    assert "handbook" not in page.content()
