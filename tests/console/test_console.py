import httpx
from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def submit(page, verb):
    button(page.get_by_role("dialog"), verb).click()


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).first.click()
    return download.value


def ask(page, question):
    expect(page.get_by_label("Question")).to_be_focused()
    page.keyboard.insert_text(question)
    page.keyboard.press("Enter")


def test_the_page_allows_nothing_inline_or_foreign_and_serves_only_its_files(service):
    policy = httpx.get(service.url).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert httpx.get(f"{service.url}/console/%2e%2e/__init__.py").status_code == 404


def test_a_wrong_token_is_explained_and_signing_out_forgets_the_right_one(service, visit):
    page = visit("jobs")
    button(page, "Sign out").click()
    page.reload()
    page.get_by_label("Token").fill("wrong")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("token")
    assert page.evaluate("sessionStorage.length") == 0


def test_an_answer_highlights_its_passage_and_is_one_click_from_the_original(visit):
    page = visit("ask")
    ask(page, "How long is parental leave?")
    expect(page.locator(".answer")).to_contain_text("18 weeks")
    # Characters outside the BMP come before the span, where offsets could slip.
    cited = page.locator(".source mark").filter(has_text="18 weeks")
    assert cited.text_content().startswith(("Parental leave is", "Ask 👪"))
    assert cited.text_content().endswith(".")
    original = downloaded(page, "Original of people/leave.md")
    assert original.suggested_filename == "leave.md"
    assert original.path().read_text().startswith("# Leave 🌴")
    page.locator(".source .link").first.click()
    expect(page.get_by_role("dialog").locator("mark")).to_have_text(cited.text_content())
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_doubt_is_marked_and_a_follow_up_keeps_its_subject(visit):
    page = visit("ask")
    ask(page, "Who pays for the nursery during parental leave?")
    expect(page.locator(".answer.doubt")).to_contain_text("Not sure")
    with page.expect_request("**/ask") as sent:
        ask(page, "How long is it?")
    assert "nursery" in sent.value.post_data_json["history"][0]["content"]
    expect(page.locator(".exchange").first.locator(".answer")).to_contain_text("18 weeks")


def test_a_reader_is_declined_and_sees_no_trace_of_a_closed_document(visit):
    page = visit("ask")
    ask(page, "What is the marketing budget?")
    expect(page.locator(".answer.declined")).to_be_visible()
    expect(page.get_by_text("The closest passages")).to_be_visible()
    expect(page.locator(".source").first).to_be_visible()
    assert "420,000" not in page.content()
    page.get_by_role("link", name="Documents").click()
    expect(button(page, "people/leave.md")).to_be_visible()
    assert "finance" not in page.content()
    expect(button(page, "Upload")).to_have_count(0)


def test_an_upload_waits_for_approval_gets_readers_and_shows_as_text(service, visit):
    corpus = service.lake.branch("main").fork("uploads").corpus("handbook")
    page = visit("documents?ref=uploads", "admin")
    name, path = "a #1 [é]?.txt", "notes/a #1 [é]?.txt"
    button(page, "Upload").click()
    page.get_by_label("Files").set_input_files(
        [
            {"name": name, "mimeType": "text/plain", "buffer": f"Never write {HOSTILE}".encode()},
            {"name": "broken.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.7 cut short"},
        ]
    )
    page.get_by_label("Folder").fill("notes")
    submit(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("1 of 2 files could not be added")
    page.keyboard.press("Escape")

    row = page.get_by_role("row").filter(has_text=path)
    expect(row).to_contain_text("pending")
    button(page, f"Approve {path}").click()
    expect(row).to_contain_text("approved")
    button(page, f"Readers of {path}").click()
    page.get_by_role("textbox", name="Readers").fill("finance")
    submit(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("not a principal")
    page.get_by_role("textbox", name="Readers").fill("group:finance, user:bo")
    submit(page, "Save")
    expect(row).to_contain_text("user:bo")
    document = corpus.document(path)
    assert (document.status, document.allow) == ("approved", ("group:finance", "user:bo"))

    button(page, path).click()
    expect(page.locator(".reading")).to_contain_text(HOSTILE)
    assert page.title() == "Documents · Corrie"
    page.keyboard.press("Escape")
    button(page, f"Remove {path}").click()
    submit(page, "Remove")
    expect(row).to_have_count(0)
    assert corpus.documents("notes/*") == []

    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_role("row").filter(has_text="done")).to_contain_text("1 added")
    expect(page.get_by_role("row").filter(has_text="failed")).to_contain_text("broken.pdf")


def test_pages_have_empty_loading_and_error_states(visit):
    page = visit("ask?ref=bare")
    expect(page.get_by_role("heading", name="No documents that you may read")).to_be_visible()
    held = []
    page.route("**/v1/jobs", lambda route: held.append(route), times=1)
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_text("Loading…")).to_be_visible()
    while not held:
        page.wait_for_timeout(20)
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    button(page, "Try again").click()
    expect(page.get_by_role("heading", name="No jobs yet")).to_be_visible()


def test_every_page_is_reached_by_keyboard_and_fits_a_narrow_screen(visit):
    page = visit("jobs", "admin", viewport={"width": 340, "height": 700})
    for title in ("Branches", "SQL", "Documents", "Ask"):
        link = page.get_by_role("link", name=title, exact=True)
        for _ in range(10):
            page.keyboard.press("Shift+Tab")
            if link.evaluate("link => link === document.activeElement"):
                break
        expect(link).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
        expect(page.locator(".waiting")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
